"""Keeping a result within the cap. Whatever is left out is marked, with the way to get it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from forkmind.history.paging import offset_of
from forkmind.wire.jsontext import Json, dumps

_Item = TypeVar("_Item")

_ENVELOPE = 1500  # Room for a result's other fields.
_STEPS = ((8000, 1000), (2000, 200), (500, 60), (200, 20), (100, 8), (40, 3))  # Characters a text, items a list


def text_of(value: object) -> str:
    return dumps(value).decode()


def page(items: Sequence[_Item], cursor: str | None, cap: int) -> tuple[list[_Item], Json]:
    """As many whole items as fit, and at least one. The second value has `nextCursor` if there are more."""
    start = end = offset_of(cursor)
    room = cap - _ENVELOPE
    while end < len(items) and ((room := room - len(text_of(items[end])) - 1) >= 0 or end == start):
        end += 1
    return list(items[start:end]), following(f"{end}.0" if end < len(items) else None)


def fitting_page(read: Callable[[int], Json], limit: int, cap: int) -> Json:
    """Reads with a smaller limit until the page fits, since its cursor would skip items that were cut from it."""
    while len(text_of(result := read(limit))) > cap and limit > 1:
        limit //= 2
    return result


def following(cursor: str | None) -> Json:
    return {"nextCursor": cursor} if cursor else {}


def _shortened(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(inner, characters, items) for name, inner in value.items()}
    if isinstance(value, str) and len(value) > characters:
        return f"{value[:characters]}… [{len(value) - characters} more characters]"
    if not isinstance(value, list):
        return value
    if len(value) > items:  # A conversation's start and its end say the most.
        value = [value[0], f"[{len(value) - items} more items]", *value[1 - items :]]
    return [_shortened(inner, characters, items) for inner in value]


def piece(value: object, offset: int, cap: int) -> str:
    whole, size = text_of(value), cap - 200
    while True:
        end = offset + size
        result = {"text": whole[offset:end], "characters": len(whole), "nextOffset": end if end < len(whole) else None}
        if len(text := text_of(result)) <= cap:
            return text
        size = size * 4 // 5


def fitted(value: object, cap: int, remedy: str) -> str:
    """The same shape with its long texts and lists shortened, and a `truncated` field that says so."""
    if len(whole := text_of(value)) <= cap:
        return whole
    note = {"truncated": f"This result has {len(whole)} characters, over the cap of {cap}, and is shortened. {remedy}"}
    plain = msgspec.to_builtins(value)
    attempts = (text_of({**note, **_shortened(plain, *step)}) for step in _STEPS)
    return next((text for text in attempts if len(text) <= cap), text_of(note))
