"""Stores JSON values in a table that holds each distinct part once. `web/src/standalone/valueTable.ts` reads it.

Every request of an agent repeats those before it, so written out, they would grow with the square of the steps.
An entry is a JSON scalar, or one of these, in which each number is the place of an earlier entry:

    ["empty"]                      the empty list
    ["list", REST, LAST]           a list and one more item, so lists that start alike share that start
    ["object", NAMES, VALUE, ...]  NAMES is a list
    ["text", PIECES]               a long text, as the list of its pieces
"""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from forkmind.wire.jsontext import dumps

_LONG_TEXT_CHARACTERS = 2000
_LINE = re.compile(rf"[^\n]{{1,{_LONG_TEXT_CHARACTERS}}}\n*|\n+")  # A very long line counts as several.
_LINES_PER_PIECE = 16  # On average.


class ValueTable:
    """A table under construction. `size_bytes` is that of its JSON so far."""

    def __init__(self) -> None:
        self._places: dict[bytes, int] = {}  # By the entry's JSON, in the table's order.
        self._places_by_digest: dict[bytes, int] = {}  # Spares taking apart a value that was seen before.
        self.size_bytes = 0

    def add(self, value: object) -> int:
        """Store a value, which may hold structs, and return its place."""
        return self._add(json.loads(dumps(value)))

    def to_json(self) -> bytes:
        return b"[%s]" % b",".join(self._places)

    def _add(self, value: Any) -> int:
        text = dumps(value)
        is_long_text = isinstance(value, str) and len(value) > _LONG_TEXT_CHARACTERS
        if not is_long_text and not isinstance(value, dict | list):
            return self._place_of(text)
        digest = hashlib.sha256(text).digest()
        if digest not in self._places_by_digest:
            self._places_by_digest[digest] = self._add_in_parts(value)
        return self._places_by_digest[digest]

    def _add_in_parts(self, value: str | list[Any] | dict[str, Any]) -> int:
        if isinstance(value, list):
            return self._add_list(map(self._add, value))
        if isinstance(value, str):
            pieces = self._add_list(self._place_of(dumps(piece)) for piece in _pieces_of(value))
            return self._place_of(dumps(["text", pieces]))
        return self._place_of(dumps(["object", self._add(list(value)), *map(self._add, value.values())]))

    def _add_list(self, item_places: Iterable[int]) -> int:
        place = self._place_of(b'["empty"]')
        for item_place in item_places:
            place = self._place_of(b'["list",%d,%d]' % (place, item_place))
        return place

    def _place_of(self, entry: bytes) -> int:
        if entry not in self._places:
            self._places[entry] = len(self._places)
            self.size_bytes += len(entry) + 1
        return self._places[entry]


def _pieces_of(text: str) -> Iterator[str]:
    """Cut a text after some of its lines. A line's own content decides, so a text that grows is cut as before."""
    start = 0
    for line in _LINE.finditer(text):
        is_long = len(line[0]) >= _LONG_TEXT_CHARACTERS
        if is_long or zlib.crc32(line[0].encode(errors="replace")) % _LINES_PER_PIECE == 0:
            yield text[start : line.end()]
            start = line.end()
    yield text[start:]
