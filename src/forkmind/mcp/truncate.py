"""Keeping a tool's result within the cap on its characters. Whatever is left out is marked, with the way to get it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from forkmind.history.paging import offset_of
from forkmind.wire.jsontext import Json, dumps

_Item = TypeVar("_Item")

_ROOM_BESIDE_A_PAGE = 1500  # Characters for a result's other fields.
_ROOM_BESIDE_A_PIECE = 200
# The limits that `shortened_to_fit` tries in turn: characters in a text, and items in a list.
_SHORTENING_STEPS = ((8000, 1000), (2000, 200), (500, 60), (200, 20), (100, 8), (40, 3))


def json_text(value: object) -> str:
    return dumps(value).decode()


def cursor_field(cursor: str | None) -> Json:
    """Return the field that tells a client of a next page, or nothing on the last."""
    return {"nextCursor": cursor} if cursor else {}


def page(items: Sequence[_Item], cursor: str | None, cap: int) -> tuple[list[_Item], Json]:
    """Return as many whole items as fit, and at least one. The second value has `nextCursor` if there are more."""
    start = offset_of(cursor)
    end = start
    room = cap - _ROOM_BESIDE_A_PAGE
    while end < len(items):
        room -= len(json_text(items[end])) + len(",")
        if room < 0 and end > start:
            break
        end += 1
    next_cursor = f"{end}.0" if end < len(items) else None
    return list(items[start:end]), cursor_field(next_cursor)


def fitting_page(read: Callable[[int], Json], limit: int, cap: int) -> Json:
    """Read with a smaller limit until the page fits. Cutting it afterwards would make its cursor skip items."""
    while True:
        result = read(limit)
        if len(json_text(result)) <= cap or limit <= 1:
            return result
        limit //= 2


def exact_piece(value: object, offset: int, cap: int) -> str:
    """Return a result that holds a piece of the value's exact JSON, from `offset`, and says where the next starts."""
    whole = json_text(value)
    size = cap - _ROOM_BESIDE_A_PIECE
    while True:
        end = offset + size
        next_offset = end if end < len(whole) else None
        result = json_text({"text": whole[offset:end], "characters": len(whole), "nextOffset": next_offset})
        if len(result) <= cap:
            return result
        size = size * 4 // 5  # Escaping made it longer.


def shortened_to_fit(value: object, cap: int, remedy: str) -> str:
    """Return the value as JSON. Over the cap, its long texts and lists are shortened, and `truncated` says so."""
    whole = json_text(value)
    if len(whole) <= cap:
        return whole
    note = {"truncated": f"This result has {len(whole)} characters, over the cap of {cap}, and is shortened. {remedy}"}
    fields = msgspec.to_builtins(value)
    for max_characters, max_items in _SHORTENING_STEPS:
        result = json_text(note | _shortened(fields, max_characters, max_items))
        if len(result) <= cap:
            return result
    return json_text(note)


def _shortened(value: Any, max_characters: int, max_items: int) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(inner, max_characters, max_items) for name, inner in value.items()}
    if isinstance(value, list):
        if len(value) > max_items:  # A conversation's start and its end say the most.
            last_items = value[-(max_items - 1) :]
            value = [value[0], f"[{len(value) - max_items} more items]", *last_items]
        return [_shortened(inner, max_characters, max_items) for inner in value]
    if isinstance(value, str) and len(value) > max_characters:
        return f"{value[:max_characters]}… [{len(value) - max_characters} more characters]"
    return value
