"""Recorded bytes as readers get them: as text if they are text, and cut to a length."""

from forkmind.history.models import Model


class Excerpt(Model, frozen=True, kw_only=True):
    """The start of some recorded bytes. `text` is null if they are binary, and `cut` says that it is not all."""

    size_bytes: int
    text: str | None
    cut: bool


def as_text(data: bytes) -> str | None:
    """The bytes as text, or None if they are binary. A byte that is not UTF-8 is written as in `\\xe9`."""
    if b"\0" in data:
        return None
    return data.decode(errors="backslashreplace")


def excerpt_of(data: bytes, max_characters: int | None) -> Excerpt:
    text = as_text(data)
    if text is None:
        return Excerpt(size_bytes=len(data), text=None, cut=False)
    shown = text[:max_characters]
    return Excerpt(size_bytes=len(data), text=shown, cut=len(shown) < len(text))
