"""Limits and cursors, the same for every list."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from forkmind.errors import InputError
from forkmind.history.models import Page

DEFAULT_LIMIT = 50
MAX_LIMIT = 1000

_Row = TypeVar("_Row")


def check_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_LIMIT:
        raise InputError(f"A page holds 1 to {MAX_LIMIT} items, not {limit}. Use the cursor to read on.")
    return limit


def cursor_parts(cursor: str, second: str = "[0-9]{1,18}") -> tuple[int, str]:
    """Split a cursor at its dot, into a number and a text that matches the pattern `second`."""
    match = re.fullmatch(rf"([0-9]{{1,18}})\.({second})", cursor)
    if not match:
        raise InputError(f"{cursor!r} is not a cursor of this list. Pass the previous page's next cursor.")
    return int(match[1]), match[2]


def cut(rows: Sequence[_Row], limit: int, cursor_of: Callable[[_Row], str]) -> tuple[Sequence[_Row], str | None]:
    """Split up to `limit + 1` rows into the page and the cursor that follows it. The extra row shows there is more."""
    next_cursor = cursor_of(rows[limit - 1]) if len(rows) > limit else None
    return rows[:limit], next_cursor


def offset_of(cursor: str | None) -> int:
    """Where the page starts, in a list that is paged by position."""
    if not cursor:
        return 0
    offset, _ = cursor_parts(cursor)
    return offset


def page_of(items: Sequence[_Row], limit: int, cursor: str | None) -> Page[_Row]:
    """One page of a list that is already in memory."""
    start = offset_of(cursor)
    end = start + check_limit(limit)
    next_cursor = f"{end}.0" if len(items) > end else None
    return Page(list(items[start:end]), next_cursor)
