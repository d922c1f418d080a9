"""Attempts in commit order, for readers that keep a cursor."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from forkmind.store.graph import last_attempt_seq
from forkmind.store.listing import Filter, conditions_of
from forkmind.store.rows import AttemptRow
from forkmind.store.schema import attempts


class Measured(NamedTuple):
    """An attempt without its text."""

    seq: int
    state: str
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    sending: bytes


def measured_after(connection: Connection, cursor: int, limit: int) -> list[Measured]:
    query = select(*(attempts.c[name] for name in Measured._fields)).where(attempts.c.seq > cursor)
    return [Measured(*row) for row in connection.execute(query.order_by(attempts.c.seq).limit(limit))]


def attempts_after(connection: Connection, cursor: int, wanted: Filter, limit: int) -> tuple[list[AttemptRow], int]:
    """The next attempts that meet the filter, and the next cursor, which is also past what the filter left out."""
    newest = last_attempt_seq(connection)
    query = select(attempts).where(attempts.c.seq > cursor, attempts.c.seq <= newest, *conditions_of(attempts, wanted))
    batch = [AttemptRow(*row) for row in connection.execute(query.order_by(attempts.c.seq).limit(limit))]
    next_cursor = batch[-1].seq if len(batch) == limit else max(cursor, newest)
    return batch, next_cursor


def cursor_at(connection: Connection, moment_us: int) -> int:
    """A cursor that every attempt begun since that moment comes after."""
    newest = last_attempt_seq(connection)
    # With the bare column, either engine may walk the primary key through the whole table.
    first = connection.scalar(select(func.min(attempts.c.seq - 1)).where(attempts.c.started_us >= moment_us))
    return newest if first is None else min(int(first), newest)
