"""What a response says that its price depends on. `providers.prices` turns that into dollars."""

from typing import Literal

from msgspec import Struct

from forkmind.wire.jsontext import Json, as_text

# The names that providers give to their ordinary tier, speed and region.
_ORDINARY = frozenset({"", "auto", "default", "standard", "on_demand", "global", "not_available"})


class ModelPass(Struct, frozen=True, kw_only=True):
    """One model's work on a call. Most calls have one pass."""

    model: str | None
    tokens: dict[str, int | None]  # The fields of a `Usage`.
    reported: Json  # The usage object, as the provider wrote it.


class Bill(Struct, frozen=True, kw_only=True):
    """All that a call is charged for."""

    shape: Literal["chat", "responses", "messages", "gemini", "bedrock"]  # Of the usage objects.
    reported: Json  # The whole call's usage object, which may state the charge.
    passes: tuple[ModelPass, ...]  # The one that answered is first.
    terms: dict[str, str]  # The tier, speed and region, where they are not the ordinary ones.
    web_searches: int = 0
    file_searches: int = 0
    is_whole: bool = True  # False when the call may be charged for more or less than these fields show.


def special_terms(**terms: object) -> dict[str, str]:
    """Those of a call's terms that are not the ordinary ones."""
    return {name: text for name, value in terms.items() if (text := as_text(value)) not in _ORDINARY}
