"""Reads a run's other calls."""

from functools import partial
from typing import Literal

import msgspec

from forkmind.errors import NotFoundError
from forkmind.history.other_calls import NewOtherCall, OtherCallKind, OtherCallMeta, RecordedOtherCall
from forkmind.store import other_calls
from forkmind.store.database import Connection, Database
from forkmind.store.other_calls import OtherCallRow
from forkmind.store.packing import CompressedBody, unpack
from forkmind.wire import jsontext


def decode_other_call(record: bytes) -> OtherCallMeta:
    """Read a stored record, and check its fields."""
    return msgspec.convert(jsontext.loads(record), OtherCallMeta)


def read_other_call(row: OtherCallRow) -> NewOtherCall:
    """A stored call as it was before it was stored."""
    meta = decode_other_call(row.record)
    return NewOtherCall(meta=meta, request=unpack(row.request), body=CompressedBody(unpack(row.body)))


def other_calls_in(connection: Connection, run_id: str) -> list[OtherCallMeta]:
    """The other calls that a run's program made, without their bodies, in the order that they arrived."""
    return [meta for meta in _records_in(connection, run_id) if not meta.first_reply_of]


def other_calls_of(database: Database, run_id: str, kind: OtherCallKind | None = None) -> list[RecordedOtherCall]:
    """A run's other calls of one kind, or of every kind, in the order that they arrived."""
    with database.read() as connection:
        metas = other_calls_in(connection, run_id)
    return [_with_bodies(database, meta) for meta in metas if kind in (None, meta.kind)]


def first_replies_of(database: Database, run_id: str) -> dict[str, RecordedOtherCall]:
    """What the run's background calls were answered at first, by the id of the attempt that a poll completed."""
    with database.read() as connection:
        metas = _records_in(connection, run_id)
    return {meta.first_reply_of: _with_bodies(database, meta) for meta in metas if meta.first_reply_of}


def other_call_that_paid(connection: Connection, call: OtherCallMeta) -> OtherCallMeta:
    """The call that paid for an answer that may since have been served many times."""
    while call.served_from and (record := other_calls.record_with_id(connection, call.served_from)):
        earlier = decode_other_call(record)
        if earlier.started_us >= call.started_us:
            break
        call = earlier
    return call


def _records_in(connection: Connection, run_id: str) -> list[OtherCallMeta]:
    return [decode_other_call(record) for record in other_calls.records_in_run(connection, run_id)]


def _with_bodies(database: Database, meta: OtherCallMeta) -> RecordedOtherCall:
    return RecordedOtherCall(
        meta=meta,
        request=partial(_read_part, database, meta.id, "request"),
        response=partial(_read_part, database, meta.id, "body"),
    )


def _read_part(database: Database, call_id: str, part: Literal["request", "body"]) -> bytes:
    with database.read() as connection:
        packed = other_calls.packed_part(connection, call_id, part)
    if packed is None:
        raise NotFoundError("call", f"The recorded call {call_id} was removed while it was in use. Record it again.")
    return unpack(packed)
