"""Copying and comparing requests whose histories share their items.

An edit puts a new item in a history's list, and leaves the old item as it was. So a long history is copied without its
items, and only the items that two histories do not share are compared.
"""

from collections.abc import Sequence
from typing import Any

from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, same_text


def editable(dialect: Dialect, request: Json) -> Json:
    """A copy in which fields and history items can be added, removed and replaced."""
    return {**request, dialect.history_field: list(request[dialect.history_field])}


def same_start(left: Sequence[Any], right: Sequence[Any]) -> int:
    """How many items at the start of two histories are written alike."""
    for index, (left_item, right_item) in enumerate(zip(left, right, strict=False)):
        if left_item is not right_item and not same_text(left_item, right_item):
            return index
    return min(len(left), len(right))


def same_request(left: Json, right: Json) -> bool:
    """Whether two requests are written alike, as `same_text` has it."""
    return list(left) == list(right) and all(map(_same_field, left.values(), right.values()))


def _same_field(left: Any, right: Any) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) == same_start(left, right)
    return left is right or same_text(left, right)
