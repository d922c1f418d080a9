"""Statements for the recording path, sent straight to the driver.

SQLAlchemy's per-statement work costs more than SQLite's, and every row that the driver steps through
hands the GIL back and forth with the event loop. So rows go in and come out many to a statement.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Select, Table

_Item = TypeVar("_Item")
_MAX_VALUES = 900
_PAGE = 1000


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def rows(connection: Connection, sql: str, values: Sequence[object] = (), **options: bool) -> list[Any]:
    """`sql` marks values with `?`."""
    cursor: Any = connection.connection.cursor()
    try:
        if is_sqlite(connection):
            return list(cursor.execute(sql, values).fetchall())
        return list(cursor) if cursor.execute(sql.replace("?", "%s"), values, **options).description else []
    finally:
        cursor.close()


def slices(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[at : at + size] for at in range(0, len(items), size))


def select_in(connection: Connection, sql: str, keys: Iterable[object]) -> list[Any]:
    """Run `sql`, which ends in `IN`, for any number of keys."""
    if not is_sqlite(connection):
        listed = list(keys)
        return rows(connection, f"{sql.rstrip().removesuffix('IN')} = ANY(?)", [listed]) if listed else []
    found = []
    for some in slices(list(keys), _MAX_VALUES):
        # Padding to a power of two keeps the number of distinct statements within the driver's cache.
        size = min(1 << (len(some) - 1).bit_length(), _MAX_VALUES)
        found += rows(connection, f"{sql} ({','.join('?' * size)})", [*some, *[some[0]] * (size - len(some))])
    return found


def insert(
    connection: Connection, into: Table | str, new: Sequence[Sequence[object]], *, keep_existing: bool = False
) -> None:
    """Insert rows that hold every column, in the schema's order."""
    if not new:
        return
    name, one = into if isinstance(into, str) else into.name, f"({','.join('?' * len(new[0]))})"
    # FAIL keeps no undo log; the caller rolls back anyway.
    start, end = (
        ("OR IGNORE" if keep_existing else "OR FAIL", "")
        if is_sqlite(connection)
        else ("", "ON CONFLICT DO NOTHING" * keep_existing)
    )
    for some in slices(new, 32):
        sql = f"INSERT {start} INTO {name} VALUES {','.join([one] * len(some))} {end}"
        rows(connection, sql, list(chain.from_iterable(some)))


def paged(
    connection: Connection, query: "Select[*tuple[Any, ...]]", key: Column[Any], descending: bool = False
) -> Iterator[Any]:
    """A whole table in bounded memory. `key` is unique, and is the query's first column."""
    ordered = query.order_by(key.desc() if descending else key).limit(_PAGE)
    batch = connection.execute(ordered).all()
    while batch:
        yield from batch
        batch = connection.execute(ordered.where(key < batch[-1][0] if descending else key > batch[-1][0])).all()


class Counters:
    """Gives out row ids within one write transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        [last] = rows(connection, "SELECT blob, node, attempt, passage FROM counters")
        self._last: dict[str, int] = dict(zip(("blob", "node", "attempt", "passage"), last, strict=True))

    def next(self, name: str) -> int:
        self._last[name] += 1
        return self._last[name]

    def save(self) -> None:
        sql = "UPDATE counters SET blob = ?, node = ?, attempt = ?, passage = ?"
        rows(self._connection, sql, list(self._last.values()))
