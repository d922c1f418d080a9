"""The table of other calls: requests that are no turn of a conversation. A call's record is opaque here."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import Connection, select

from forkmind.store.raw_sql import insert, select_in
from forkmind.store.schema import other_calls


class OtherCallRow(NamedTuple):
    """A row of `other_calls`. schema.py explains the columns."""

    id: str
    run_id: str | None
    started_us: int
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    record: bytes
    request: bytes
    body: bytes
    author: str | None = None


def stored_ids(connection: Connection, call_ids: Iterable[str]) -> set[str]:
    """Those of these ids that are in the store."""
    return {call_id for (call_id,) in select_in(connection, "SELECT id FROM other_calls WHERE id IN", call_ids)}


def add(connection: Connection, new_rows: Sequence[OtherCallRow]) -> None:
    insert(connection, other_calls, new_rows)


def records_in_run(connection: Connection, run_id: str) -> list[bytes]:
    """The records of a run's other calls, in the order that the calls arrived."""
    query = select(other_calls.c.record).where(other_calls.c.run_id == run_id)
    return list(connection.scalars(query.order_by(other_calls.c.started_us, other_calls.c.id)))


def record_with_id(connection: Connection, call_id: str) -> bytes | None:
    record: bytes | None = connection.scalar(select(other_calls.c.record).where(other_calls.c.id == call_id))
    return record


def packed_part(connection: Connection, call_id: str, part: Literal["request", "body"]) -> bytes | None:
    packed: bytes | None = connection.scalar(select(other_calls.c[part]).where(other_calls.c.id == call_id))
    return packed
