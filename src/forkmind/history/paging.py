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
    if not (parts := re.fullmatch(rf"([0-9]{{1,18}})\.({second})", cursor)):
        raise InputError(f"{cursor!r} is not a cursor of this list. Pass the previous page's next cursor.")
    return int(parts[1]), parts[2]


def cut(rows: Sequence[_Row], limit: int, cursor_of: Callable[[_Row], str]) -> tuple[Sequence[_Row], str | None]:
    """Given up to `limit + 1` rows, the page and the cursor that follows it."""
    return rows[:limit], cursor_of(rows[limit - 1]) if len(rows) > limit else None


def offset_of(cursor: str | None) -> int:
    """For a list that is paged by position."""
    return cursor_parts(cursor)[0] if cursor else 0


def page_of(items: Sequence[_Row], limit: int, cursor: str | None) -> Page[_Row]:
    end = (start := offset_of(cursor)) + check_limit(limit)
    return Page(list(items[start:end]), f"{end}.0" if len(items) > end else None)
