"""Cuts a text that may hold JSON. JSON is cut by its values, and the text in its strings is cut like any other."""

import json
import re
from collections.abc import Iterator

from forkmind.blame.spans.pieces import MAX_LEAF_CHARACTERS, TextPiece, grouped
from forkmind.blame.spans.prose import cut_prose

_DECODER = json.JSONDecoder()
_OPENING = re.compile(r'\{\s*+"|\[\s*+["{\[]|\A\s*+["\[{]')
_SEPARATORS = re.compile(r"[ \t\r\n,:]*")
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.|.", re.DOTALL)
_SENTENCE = re.compile(r" .*[.!?]$|[。！？]")

_MAX_FALSE_STARTS = 200  # Each costs a pass over the text.
_MAX_DEPTH = 30  # JSON below this is left out whole.
_MIN_INLINE_JSON = 80  # Shorter JSON is part of the line that it is in.
_MIN_PROSE_BYTES = 32  # A shorter string means little without its name.


def cut_text(text: str, json_path: str = "", depth: int = 0) -> TextPiece | None:
    """The text's tree of pieces. None if nothing in it can be left out."""
    pieces = []
    position = 0
    for start, end in _json_ranges(text):
        pieces += cut_prose(text, position, start)
        pieces += _cut_value(text, start, end, json_path, depth)
        position = end
    pieces += cut_prose(text, position, len(text))
    if not pieces:
        return None
    [root] = grouped(text, 0, len(text), pieces)
    root.stays = position > 0
    return root


def _json_ranges(text: str) -> Iterator[tuple[int, int]]:
    """Where the text has JSON: as a whole, on lines of its own, or at some length within a line."""
    position = 0
    false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (opening := _OPENING.search(text, position)):
        start = opening.end() - len(opening[0].lstrip())
        position = start + 1
        try:
            _, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            false_starts += 1
            continue
        if text[start] == '"' and text[end:].strip():  # Prose that opens with a quotation.
            continue
        position = end
        before = text[max(0, start - _MIN_INLINE_JSON) : start].rpartition("\n")[2]
        after = text[end : end + _MIN_INLINE_JSON].partition("\n")[0]
        if end - start >= _MIN_INLINE_JSON or not (before + after).strip():
            yield start, end


def _cut_value(text: str, start: int, end: int, path: str, depth: int) -> list[TextPiece]:
    """A piece for the inside of a string, an object or an array. No piece if there is nothing inside."""
    if text[start] == '"':
        children = _cut_string(text, start, end, path, depth)
    else:
        children = _cut_members(text, start, end, path, depth)
    if not children:
        return []
    return [TextPiece(start=start, end=end, text=text[start:end], children=children, json_path=path, stays=True)]


def _cut_string(text: str, start: int, end: int, path: str, depth: int) -> list[TextPiece]:
    """The pieces of a string's content, with their ranges moved to where they are written in the text."""
    content, _ = _DECODER.raw_decode(text, start)
    root = cut_text(content, path, depth + 1)
    if root is None:
        return []
    offsets: range | list[int] = range(start + 1, end)
    if len(content) != end - start - 2:  # It has escapes.
        offsets = [character.start() for character in _CHARACTER.finditer(text, start + 1, end)]
    for piece in root.walk():
        piece.json_path = piece.json_path or path
        piece.start = offsets[piece.start]
        piece.end = offsets[piece.end]
        if piece.previous_end is not None:
            piece.previous_end = offsets[piece.previous_end]
        if piece.next_start is not None:
            piece.next_start = offsets[piece.next_start]
    return [root]


def _cut_members(text: str, start: int, end: int, path: str, depth: int) -> list[TextPiece]:
    pieces = []
    previous_end = None
    index = 0
    position = _next_token(text, start + 1)
    while position < end - 1:
        name = ""
        value_start = position
        member_path = f"{path}[{index}]"
        if text[start] == "{":
            name, name_end = _DECODER.raw_decode(text, position)
            value_start = _next_token(text, name_end)
            member_path = f"{path}.{name}" if path else name
        value, value_end = _DECODER.raw_decode(text, value_start)
        following = _next_token(text, value_end)

        is_named_by_sentence = name.count(" ") > 2 and value_end - position <= MAX_LEAF_CHARACTERS
        inside = []
        if _has_parts(value) and depth < _MAX_DEPTH and not is_named_by_sentence:
            inside = _cut_value(text, value_start, value_end, member_path, depth + 1)
        pieces += inside or [
            TextPiece(
                start=position,
                end=value_end,
                text=text[position:value_end][:MAX_LEAF_CHARACTERS],
                json_path=member_path,
                is_member=True,
                previous_end=previous_end,
                next_start=following if following < end - 1 else None,
            )
        ]
        previous_end = value_end
        position = following
        index += 1
    return pieces


def _has_parts(value: object) -> bool:
    if isinstance(value, str):
        return len(value.encode(errors="replace")) >= _MIN_PROSE_BYTES or bool(_SENTENCE.search(value))
    return isinstance(value, dict | list)


def _next_token(text: str, position: int) -> int:
    separators = _SEPARATORS.match(text, position)
    return separators.end() if separators else position
