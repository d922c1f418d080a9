"""Statements for the recording path, sent straight to the driver.

SQLAlchemy's per-statement work costs more than SQLite's, and every row that the driver steps through
hands the GIL back and forth with the event loop. So rows go in and come out many to a statement.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Select, Table

_Item = TypeVar("_Item")
_MAX_VALUES = 900  # In one statement. Some builds of SQLite take no more than 999.
_ROWS_PER_INSERT = 32
_PAGE = 1000


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def rows(connection: Connection, sql: str, values: Sequence[object] = (), **options: bool) -> list[Any]:
    """Run a statement, and return its rows. `sql` marks values with `?`, and `options` are for psycopg."""
    cursor: Any = connection.connection.cursor()
    try:
        if is_sqlite(connection):
            return list(cursor.execute(sql, values).fetchall())
        cursor.execute(sql.replace("?", "%s"), values, **options)
        has_result = bool(cursor.description)
        return list(cursor) if has_result else []
    finally:
        cursor.close()


def slices(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def select_in(connection: Connection, sql: str, keys: Iterable[object]) -> list[Any]:
    """Run `sql`, which ends in `IN`, for any number of keys."""
    all_keys = list(keys)
    if not all_keys:
        return []
    if not is_sqlite(connection):
        return rows(connection, f"{sql.rstrip().removesuffix('IN')} = ANY(?)", [all_keys])
    selected = []
    for batch in slices(all_keys, _MAX_VALUES):
        # Padding to a power of two keeps the number of distinct statements within the driver's cache.
        power_of_two = 1 << (len(batch) - 1).bit_length()
        size = min(power_of_two, _MAX_VALUES)
        padding = [batch[0]] * (size - len(batch))
        selected += rows(connection, f"{sql} {_placeholders(size)}", [*batch, *padding])
    return selected


def _placeholders(count: int) -> str:
    return f"({','.join('?' * count)})"


def insert(
    connection: Connection, into: Table | str, new: Sequence[Sequence[object]], *, keep_existing: bool = False
) -> None:
    """Insert rows that hold every column, in the schema's order. `into` may also be `table (columns)`."""
    if not new:
        return
    table = into if isinstance(into, str) else into.name
    if is_sqlite(connection):
        # FAIL keeps no undo log; the caller rolls back anyway.
        verb = "INSERT OR IGNORE" if keep_existing else "INSERT OR FAIL"
        on_conflict = ""
    else:
        verb = "INSERT"
        on_conflict = "ON CONFLICT DO NOTHING" if keep_existing else ""
    row_placeholders = _placeholders(len(new[0]))
    for batch in slices(new, _ROWS_PER_INSERT):
        placeholders = ",".join([row_placeholders] * len(batch))
        rows(connection, f"{verb} INTO {table} VALUES {placeholders} {on_conflict}", list(chain.from_iterable(batch)))


def paged(
    connection: Connection, query: "Select[*tuple[Any, ...]]", key: Column[Any], descending: bool = False
) -> Iterator[Any]:
    """Read a whole table in bounded memory. `key` is unique, and is the query's first column."""
    ordered = query.order_by(key.desc() if descending else key).limit(_PAGE)
    batch = connection.execute(ordered).all()
    while batch:
        yield from batch
        last_key = batch[-1][0]
        beyond_last = key < last_key if descending else key > last_key
        batch = connection.execute(ordered.where(beyond_last)).all()


class Counters:
    """Gives out row ids within one write transaction. Call `save` before the transaction ends."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        [last] = rows(connection, "SELECT blob, node, attempt, passage FROM counters")
        self._last: dict[str, int] = dict(zip(("blob", "node", "attempt", "passage"), last, strict=True))

    def next(self, name: str) -> int:
        """A new id for a `blob`, a `node`, an `attempt` or a `passage`."""
        self._last[name] += 1
        return self._last[name]

    def save(self) -> None:
        sql = "UPDATE counters SET blob = ?, node = ?, attempt = ?, passage = ?"
        rows(self._connection, sql, list(self._last.values()))
