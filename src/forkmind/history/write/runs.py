"""Stores the record of a run: its command, its folder, and how it ended."""

from msgspec.structs import replace

from forkmind.history.records import RunRecord, decode_record
from forkmind.store import runs
from forkmind.store.database import Connection
from forkmind.store.rows import storable, storable_author
from forkmind.wire.jsontext import dumps


def save_run(connection: Connection, record: RunRecord) -> bool:
    """Store a run, or bring it up to date. Returns whether it is new. A run that has ended is final."""
    stored = runs.run_with_id(connection, record.id)
    if stored is None or decode_record(stored, RunRecord).ended_us is None:
        _put(connection, record)
    return stored is None


def set_masks(connection: Connection, stored: RunRecord, sent: RunRecord) -> RunRecord:
    """Give a received run the masks of a later copy of it. They alone may change once it has ended."""
    updated = replace(stored, ignore=sent.ignore, ignore_fields=sent.ignore_fields)
    _put(connection, updated)
    return updated


def _put(connection: Connection, record: RunRecord) -> None:
    name = None if record.name is None else storable(record.name)
    runs.put_run(connection, record.id, name, record.started_us, dumps(record), storable_author(record.author))
