"""Building up a response from a stream's fragments: strings that grow, inside JSON that is otherwise plain."""

import io
from typing import Any

from forkmind.wire.jsontext import Json, as_text


class Growing:
    """A string with cheap appends."""

    def __init__(self, start: str = "") -> None:
        self._buffer = io.StringIO(newline="")
        self._buffer.write(start)

    def add(self, fragment: str) -> None:
        self._buffer.write(fragment)

    def equals(self, text: str) -> bool:
        return self._buffer.tell() == len(text) and self._buffer.getvalue() == text

    def __bool__(self) -> bool:
        return self._buffer.tell() > 0

    def __str__(self) -> str:
        # A server that counts in UTF-16 may put the two halves of an emoji in separate fragments.
        return self._buffer.getvalue().encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def grow(target: Json, name: str, fragment: str) -> None:
    """Append a fragment to the text in this field."""
    if not isinstance(target.get(name), Growing):
        target[name] = Growing(as_text(target.get(name)))
    target[name].add(fragment)


def settle(value: Any) -> Any:
    """A copy with every `Growing` turned into a string."""
    if isinstance(value, Growing):
        return str(value)
    if isinstance(value, dict):
        return {name: settle(item) for name, item in value.items()}
    if isinstance(value, list):
        return [settle(item) for item in value]
    return value


def overlay(target: Json, update: Json) -> None:
    """Take the newer value of each field, at any depth. A null or a zero never erases a value."""
    for name, value in update.items():
        if isinstance(value, dict) and isinstance(target.get(name), dict):
            overlay(target[name], value)
        elif value not in (None, 0) or target.get(name) is None:
            target[name] = value


def split_words(text: str) -> list[str]:
    """Fragments for streaming `text`, which join back to exactly it."""
    first_word, *later_words = text.split(" ")
    later_fragments = [f" {word}" for word in later_words]
    return [first_word, *later_fragments] if first_word else later_fragments
