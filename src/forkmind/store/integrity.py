"""Checks of the database's own structure, and of the values in it."""

import hashlib
from collections.abc import Callable, Iterator

from sqlalchemy import Column, Connection, exists, select

from forkmind.errors import StoreError
from forkmind.store import schema
from forkmind.store.packing import unpack
from forkmind.store.raw_sql import is_sqlite, paged, rows
from forkmind.store.schema import attempts, nodes, tags

_PACKED_COLUMNS = (
    schema.blobs.c.data,
    nodes.c.layout,
    attempts.c.original_layout,
    attempts.c.body,
    schema.passages.c.text,
    schema.other_calls.c.request,
    schema.other_calls.c.body,
    schema.run_inputs.c.data,
    schema.workspace_snapshots.c.record,
    schema.file_contents.c.data,
    schema.blame_reports.c.record,
)
_RECORD_COLUMNS = (
    attempts.c.sending,
    schema.runs.c.record,
    schema.other_calls.c.record,
    schema.spaces.c.record,
    schema.sessions.c.record,
    schema.checkpoints.c.record,
    schema.turns.c.record,
)


def structural_problems(connection: Connection) -> Iterator[str]:
    """A sentence for each fault in the database's file, and for each row that lacks the row it belongs with."""
    if is_sqlite(connection):
        for (finding,) in connection.exec_driver_sql("PRAGMA integrity_check(20)").all():
            if finding != "ok":
                yield f"SQLite reports: {finding}"

    has_node = exists().where(nodes.c.seq == attempts.c.node_seq)
    for attempt_id in connection.scalars(select(attempts.c.id).where(~has_node)):
        yield f"Attempt {attempt_id} belongs to no node."

    has_attempt = exists().where(attempts.c.node_seq == nodes.c.seq)
    for node_id in connection.scalars(select(nodes.c.id).where(~has_attempt)):
        yield f"Node {node_id} has no attempt."

    names_a_node = exists().where(nodes.c.seq == tags.c.node_seq)
    for name in connection.scalars(select(tags.c.name).where(~names_a_node)):
        yield f"Tag {name} names no node."


def damaged_values(connection: Connection, check_record: Callable[[bytes], object]) -> Iterator[str]:
    """A sentence for each column with values that cannot be read. SQLite does not notice damage inside a long value.

    `check_record` raises ValueError for a damaged record. Rows are streamed on SQLite only.
    """
    checks: list[tuple[Column[bytes], Callable[[bytes], object]]] = [(column, unpack) for column in _PACKED_COLUMNS]
    checks += [(column, check_record) for column in _RECORD_COLUMNS]
    for column, check in checks:
        damaged = 0
        for value in connection.scalars(select(column).where(column.is_not(None))):
            if not _passes(check, value):
                damaged += 1
        if damaged:
            yield f"Values in {column} cannot be read: {damaged:,}."


def _passes(check: Callable[[bytes], object], value: object) -> bool:
    if not isinstance(value, bytes):  # Damage can change a value's type.
        return False
    try:
        check(value)
    except (StoreError, ValueError):
        return False
    return True


def damaged_contents(connection: Connection) -> Iterator[bytes]:
    """The digests of the file contents that no longer have them. One content is in memory at a time."""
    digests = schema.file_contents.c.digest
    for (digest,) in paged(connection, select(digests), digests):
        for (packed,) in rows(connection, "SELECT data FROM file_contents WHERE digest = ?", [digest]):
            try:
                is_whole = hashlib.sha256(unpack(packed)).digest() == digest
            except StoreError:
                is_whole = False
            if not is_whole:
                yield digest


def orphans(connection: Connection) -> list[tuple[str, str]]:
    """(node id, parent id) for each node whose parent is not stored."""
    parent = nodes.alias()
    # The range of keys adds no condition, but keys have an index and ids have none.
    stored = exists().where(
        parent.c.id == nodes.c.parent_id, parent.c.key >= nodes.c.parent_id, parent.c.key < nodes.c.parent_id + "~"
    )
    query = select(nodes.c.id, nodes.c.parent_id).where(nodes.c.parent_id.is_not(None), ~stored)
    return [(row.id, row.parent_id) for row in connection.execute(query)]
