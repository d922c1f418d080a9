"""Reads the JSON values in a text one at a time: a value a line, documents in a row, or the items of one list."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

from forkmind.wire import jsontext

MAX_RECORD_CHARACTERS = 512 << 20

_CHUNK_CHARACTERS = 1 << 20
_LONGEST_TOKEN = 16  # An error this near the end of what has been read may only be a token that is cut in two.
_BYTE_ORDER_MARK = "\ufeff"  # Files that were joined each keep theirs.
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_TOO_LARGE = "it is over 512 MiB, so the rest was not read"
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "it is not UTF-8 text; save the file as UTF-8"
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)  # Python writes NaN, which JSON does not have.


class Record(NamedTuple):
    """A JSON value, and where it starts. `item` is its number, if it is an item of the file's list."""

    value: Any
    line: int
    item: int | None = None


class Damage(NamedTuple):
    """A place that holds no JSON value."""

    line: int
    reason: str


def json_records(text: IO[str]) -> Iterator[Record | Damage]:
    """Yield the values in order. Reading goes on after a damaged line, but not after a damaged document."""
    start = text.read(_CHUNK_CHARACTERS)
    if _has_a_value_a_line(start):
        return _line_records(start, text)
    return _DocumentReader(start, text).records()


def _has_a_value_a_line(start: str) -> bool:
    lines = [line.strip() for line in start.lstrip(_BYTE_ORDER_MARK).split("\n", 100)[:100] if line.strip()]
    if not lines:
        return True
    if len(lines) == 1:
        return not lines[0].startswith("[")
    if _is_whole(lines[0]):
        return True
    opens_a_document = lines[0].endswith(("{", "[", ",")) or lines[0].startswith("[")
    goes_on_with_lines = len(lines) > 2 and _is_whole(lines[1]) and _is_whole(lines[2])
    return goes_on_with_lines or not opens_a_document


def _is_whole(line: str) -> bool:
    return isinstance(_line_record(line, 0), Record)


def _line_records(start: str, text: IO[str]) -> Iterator[Record | Damage]:
    first_lines = (start + text.readline(MAX_RECORD_CHARACTERS)).removesuffix("\n").split("\n")
    later_lines = iter(lambda: text.readline(MAX_RECORD_CHARACTERS), "")
    for number, line in enumerate(chain(first_lines, later_lines), 1):
        if len(line) >= MAX_RECORD_CHARACTERS:
            yield Damage(number, _TOO_LARGE)
            return
        if _NOT_SPACE.search(line):
            yield _line_record(line, number)


def _line_record(line: str, number: int) -> Record | Damage:
    line = line.lstrip(_BYTE_ORDER_MARK)
    try:
        return Record(jsontext.loads(line.encode()), number)
    except UnicodeEncodeError:
        return Damage(number, _NOT_UTF8)
    except jsontext.NotJsonError as error:
        value = jsontext.loads_leniently(line.encode())
        if isinstance(value, dict):
            return Record(value, number)
        cause = error.__cause__
        reason = f"{cause.msg}: column {cause.colno}" if isinstance(cause, json.JSONDecodeError) else str(error)
        return Damage(number, f"it is not valid JSON ({reason})")


class _DocumentReader:
    """Reads JSON that is laid out in any way. It holds one document, or one item of a list, at a time."""

    def __init__(self, start: str, text: IO[str]) -> None:
        self._text = text
        self._buffer = start
        self._position = 0
        self._line = 1  # That of the position.

    def records(self) -> Iterator[Record | Damage]:
        try:
            while character := self._next_character():
                if character == "[":
                    yield from self._items()
                else:
                    yield self._record()
        except json.JSONDecodeError as error:
            self._advance(error.pos)
            yield Damage(self._line, f"it is not valid JSON ({error.msg}), so the rest was not read")
        except (ValueError, RecursionError) as error:
            yield Damage(self._line, f"it cannot be read ({error}), so the rest was not read")

    def _items(self) -> Iterator[Record]:
        self._advance(self._position + 1)
        number = 0
        while self._next_character() != "]":
            number += 1
            yield self._record(item=number)
            following = self._next_character()
            if following == ",":
                self._advance(self._position + 1)
            elif following != "]":
                raise json.JSONDecodeError("Expecting ',' or ']'", self._buffer, self._position)
        self._advance(self._position + 1)

    def _record(self, item: int | None = None) -> Record:
        line = self._line
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - _LONGEST_TOKEN
                if may_be_cut and self._read_more():
                    continue
                raise
            if end - self._position > jsontext.MAX_DEPTH:  # Decoding it again refuses what is nested too deep.
                jsontext.loads(jsontext.dumps(value))
            if _UNDECODED_BYTE.search(self._buffer, self._position, end):
                raise ValueError(_NOT_UTF8)
            self._advance(end)
            return Record(value, line, item)

    def _next_character(self) -> str:
        """Move to the next character that is not white space. It is empty at the end of the text."""
        while not (found := _NOT_SPACE.search(self._buffer, self._position)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found.group()

    def _advance(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Double what is held, so that a large value is decoded only a few times."""
        held = len(self._buffer) - self._position
        if held >= MAX_RECORD_CHARACTERS:
            raise ValueError("it is over 512 MiB")
        more = self._text.read(max(held, _CHUNK_CHARACTERS))
        if not more:
            return False
        self._buffer = self._buffer[self._position :] + more
        self._position = 0
        return True
