"""The `values` of a test's file, which hold once each large value that the file would otherwise repeat.

`{"$value": NAME}` stands wherever such a value belongs. The name comes from the content, so it is the same in every
version of the file. An object of the user's that looks like this is written with one more `$`.
"""

import hashlib
import re
from collections import Counter
from typing import Any

from forkmind.regression.long_texts import dumps_whole
from forkmind.wire.jsontext import Json

LARGE_BYTES = 2000
_MAX_EXPANDED_BYTES = 1 << 30  # Of one step or call. Values may name others, so a small file could stand for any size.
_REFERENCE = "$value"
_LIKE_REFERENCE = re.compile(r"\$+value")


class ValueWriter:
    """Moves repeated large values into `values`. Give it every item to `count`, and then each to `shorten`."""

    def __init__(self) -> None:
        self.values: Json = {}
        self._counts: Counter[str] = Counter()
        self._has_repeats = False

    def count(self, item: Any) -> None:
        """Note the large values within a step, a call or a request."""
        for inner in _inner_values(item):
            text = dumps_whole(inner)
            if len(text) < LARGE_BYTES:
                continue
            name = _name_of(text)
            self._counts[name] += 1
            if self._counts[name] == 1:
                self.count(inner)
            else:
                self._has_repeats = True

    def shorten(self, item: Any) -> Any:
        """Return the item as the file holds it. In a file without `values`, that is as it is."""
        if not self._has_repeats:
            return item
        if isinstance(item, list):
            return [self._written(inner) for inner in item]
        if isinstance(item, dict):
            escape = "$" if _looks_like_reference(item) else ""
            return {escape + name: self._written(inner) for name, inner in item.items()}
        return item

    def _written(self, value: Any) -> Any:
        text = dumps_whole(value)
        if len(text) < LARGE_BYTES:
            return self.shorten(value) if _REFERENCE.encode() in text else value
        name = _name_of(text)
        if self._counts[name] < 2:
            return self.shorten(value)
        if name not in self.values:
            self.values[name] = self.shorten(value)
        return {_REFERENCE: name}


class ValueReader:
    """Puts a file's `values` back in their places. A value is one object, however often it is named."""

    def __init__(self, values: object) -> None:
        if not isinstance(values, dict):
            raise ValueError("`values` is not an object")
        self._unread = dict(values)
        self._read: dict[str, tuple[Any, int]] = {}  # Each value with its size in bytes, by name.
        self._named_bytes = 0  # Of the values that the current item has named so far.

    def expand(self, item: Any) -> Any:
        """Return a step, a call or a request with its values. Raises ValueError if one cannot be had."""
        self._named_bytes = 0
        try:
            return self._expanded(item)
        except RecursionError as error:
            raise ValueError("`values` are nested too deep") from error

    def _expanded(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._expanded(inner) for inner in value]
        if not isinstance(value, dict):
            return value
        if not _looks_like_reference(value):
            return {name: self._expanded(inner) for name, inner in value.items()}
        [(name, inner)] = value.items()
        if name == _REFERENCE:
            return self._named(str(inner))
        return {name.removeprefix("$"): self._expanded(inner)}

    def _named(self, name: str) -> Any:
        bytes_before = self._named_bytes
        if name in self._unread:
            written = self._unread.pop(name)
            expanded = self._expanded(written)
            self._read[name] = (expanded, len(dumps_whole(written)) + self._named_bytes - bytes_before)
        if name not in self._read:
            raise ValueError(f"`values` has no {name!r}, or that value names itself")
        value, size = self._read[name]
        self._named_bytes = bytes_before + size
        if self._named_bytes > _MAX_EXPANDED_BYTES:
            raise ValueError(f"`values` make one call larger than {_MAX_EXPANDED_BYTES >> 20} MiB")
        return value


def _inner_values(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []


def _name_of(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:20]


def _looks_like_reference(value: Json) -> bool:
    return len(value) == 1 and bool(_LIKE_REFERENCE.fullmatch(next(iter(value))))
