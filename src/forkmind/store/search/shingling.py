"""SQLite's index of shingles. It is filled after the commits, in steps of bounded length.

A row is one window of a passage. Its id is the passage's, with the window's number in the high bits.
"""

from collections.abc import Iterable

from sqlalchemy import Connection

from forkmind.store.database import get_fact, set_fact
from forkmind.store.raw_sql import insert, rows
from forkmind.store.search import shingles
from forkmind.store.search.folding import fold_packed

_NEXT = "next_to_shingle"
_WINDOW_SHIFT = 40
_STEP_CHARACTERS = 16 << 10  # A call that ends meanwhile waits for them.
_FOLLOWING = "SELECT id FROM passages WHERE id >= ? ORDER BY id LIMIT 256"


def _next(connection: Connection) -> tuple[int, int]:
    """The first passage, and window in it, that the index lacks."""
    passage_id, window = (get_fact(connection, _NEXT) or "1 0").split()
    return int(passage_id), int(window)


def last_shingled(connection: Connection) -> int:
    """Passages up to this id are in the index whole."""
    return _next(connection)[0] - 1


def has_unshingled(connection: Connection) -> bool:
    return bool(rows(connection, _FOLLOWING, [_next(connection)[0]]))


def _folded(connection: Connection, passage_id: int) -> str:
    return fold_packed(rows(connection, "SELECT text FROM passages WHERE id = ?", [passage_id])[0][0])


def passage_of(row_id: int) -> int:
    return row_id & (1 << _WINDOW_SHIFT) - 1


def _row(passage_id: int, window: int, folded: str) -> tuple[int, str]:
    return window << _WINDOW_SHIFT | passage_id, shingles.terms(folded, window)


def unshingle(connection: Connection, folded: Iterable[tuple[int, str]]) -> None:
    """An index without content must be told what it held."""
    following = _next(connection)
    for passage_id, text in folded:
        held = [window for window in shingles.windows(text) if (passage_id, window) < following]
        insert(connection, "shingles (shingles, rowid, text)", [("delete", *_row(passage_id, n, text)) for n in held])


class Shingler:
    def __init__(self) -> None:
        self._unfinished: dict[tuple[int, int], str] = {}  # A long passage is read once, and not in every step.

    def step(self, connection: Connection) -> bool:
        """False when there was nothing to add."""
        start, unfinished, self._unfinished = _next(connection), self._unfinished, {}
        new, size, following = [], 0, start
        for (passage_id,) in rows(connection, _FOLLOWING, [start[0]]):
            window = start[1] if passage_id == start[0] else 0
            text = unfinished.get((passage_id, window)) or _folded(connection, passage_id)
            new.append(_row(passage_id, window, text))
            if window + 1 in shingles.windows(text):
                following = (passage_id, window + 1)
                self._unfinished = {following: text}
                break
            following = (passage_id + 1, 0)
            if (size := size + len(text)) >= _STEP_CHARACTERS:
                break
        if new:
            insert(connection, "shingles (rowid, text)", new)
            set_fact(connection, _NEXT, f"{following[0]} {following[1]}")
        return bool(new)
