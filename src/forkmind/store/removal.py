"""Deleting rows, and finding what only they used."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Table, exists, func, select

from forkmind.store.labels import has_label
from forkmind.store.packing import unpack
from forkmind.store.raw_sql import is_sqlite, paged, select_in, slices
from forkmind.store.schema import attempts, blobs, counters, links, nodes, runs, tags, tool_uses, turns

_SLICE = 500
_ROW_BYTES = 500  # About what an attempt's other columns and its index entries take.


class Outline(NamedTuple):
    """An attempt, and where its node is in the graph."""

    seq: int
    id: str
    node_seq: int
    node_id: str
    parent_id: str | None
    started_us: int
    run_id: str | None


def outlines(connection: Connection) -> Iterator[Outline]:
    """Every attempt, in the order stored."""
    columns = (
        attempts.c.id,
        attempts.c.node_seq,
        nodes.c.id,
        nodes.c.parent_id,
        attempts.c.started_us,
        attempts.c.run_id,
    )
    query = select(attempts.c.seq, *columns).join(nodes, nodes.c.seq == attempts.c.node_seq)
    return (Outline(*row) for row in paged(connection, query, attempts.c.seq))


def offloaded_sendings(connection: Connection, seqs: Collection[int]) -> list[bytes]:
    """The `sending` column of those of these attempts whose requests were shortened by offloading."""
    is_offloaded = has_label(connection, "attempts", "offloaded")
    found = select_in(connection, f"SELECT sending FROM attempts WHERE {is_offloaded} AND seq IN", seqs)
    return [sending for (sending,) in found]


def tagged(connection: Connection) -> set[int]:
    """The seqs of the nodes that have a tag."""
    return set(connection.scalars(select(tags.c.node_seq)))


def run_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(runs.c.id)))


def chat_attempts(connection: Connection) -> set[str]:
    """The ids of the attempts that are turns of a session."""
    return set(connection.scalars(select(turns.c.attempt_id)))


def delete_in(connection: Connection, table: Table, column: str, values: Iterable[object]) -> None:
    """Delete the rows that have one of these values in that column."""
    for batch in slices(list(values), _SLICE):
        connection.execute(table.delete().where(table.c[column].in_(batch)))


def _references(layout: bytes) -> Iterator[int]:
    """The ids of the blobs that a layout refers to directly."""
    parts = msgspec.msgpack.decode(unpack(layout), type=list[bytes | list[int]])
    return (blob for part in parts if isinstance(part, list) for blob in part)


def _first_holders(connection: Connection) -> "array[int]":
    """The seq of the oldest node that holds each blob, indexed by blob id. It is 0 where no node does."""
    last_blob_id = connection.scalar(select(counters.c.blob)) or 0
    holders = array("q", [0]) * (last_blob_id + 1)

    def hold(blob_ids: Iterable[int], node_seq: int) -> None:
        for blob_id in blob_ids:
            if holders[blob_id] == 0 or node_seq < holders[blob_id]:
                holders[blob_id] = node_seq

    for node_seq, layout in paged(connection, select(nodes.c.seq, nodes.c.layout), nodes.c.seq):
        hold(_references(layout), node_seq)

    originals = select(attempts.c.seq, attempts.c.node_seq, attempts.c.original_layout)
    originals = originals.where(attempts.c.original_layout.is_not(None))
    for _, node_seq, layout in paged(connection, originals, attempts.c.seq):
        hold(_references(layout), node_seq)

    # A group is newer than its members, so going from the newest hands a holder down through every level.
    groups = select(blobs.c.id, blobs.c.data).where(blobs.c.is_group)
    for group_id, data in paged(connection, groups, blobs.c.id, descending=True):
        if holders[group_id]:
            hold(msgspec.msgpack.decode(unpack(data)), holders[group_id])
    return holders


def sizes(connection: Connection) -> Counter[int]:
    """Each node's stored bytes, without the search index. A shared piece counts for its oldest holder."""
    holders = _first_holders(connection)
    node_bytes = Counter[int]()
    for blob, size in paged(connection, select(blobs.c.id, func.length(blobs.c.data)), blobs.c.id):
        node_bytes[holders[blob]] += size
    for seq, size in paged(connection, select(nodes.c.seq, func.length(nodes.c.layout)), nodes.c.seq):
        node_bytes[seq] += size
    query = select(attempts.c.seq, attempts.c.node_seq, func.length(attempts.c.body) + func.length(attempts.c.sending))
    for _, seq, size in paged(connection, query, attempts.c.seq):
        node_bytes[seq] += size + _ROW_BYTES
    return node_bytes


def overwrite_deleted(connection: Connection) -> None:
    """Have SQLite zero what is deleted from here on. The disk may have no room for rewriting the file afterwards."""
    if is_sqlite(connection):
        connection.exec_driver_sql("PRAGMA secure_delete=ON").all()


def remove(connection: Connection, attempt_seqs: Collection[int], node_seqs: Collection[int]) -> dict[int, set[bytes]]:
    """Delete attempts and nodes, with the tags, index entries and blobs that only they used.

    Returns, for each node that is now the first to hold some pieces, their digests.
    """
    holders_before = _first_holders(connection)
    delete_in(connection, attempts, "seq", attempt_seqs)
    delete_in(connection, nodes, "seq", node_seqs)
    delete_in(connection, tags, "node_seq", node_seqs)
    for table in (links, tool_uses):
        has_attempt = exists().where(attempts.c.seq == table.c.attempt_seq)
        connection.execute(table.delete().where(~has_attempt))
    _replace_lost_roots(connection)

    holders = _first_holders(connection)
    changed = [blob_id for blob_id, (old, new) in enumerate(zip(holders_before, holders, strict=True)) if old != new]
    delete_in(connection, blobs, "id", (blob_id for blob_id in changed if not holders[blob_id]))
    still_held = [blob_id for blob_id in changed if holders[blob_id]]
    new_digests: dict[int, set[bytes]] = {}
    for blob_id, digest in select_in(connection, "SELECT id, digest FROM blobs WHERE id IN", still_held):
        new_digests.setdefault(holders[blob_id], set()).add(digest)
    return new_digests


def _replace_lost_roots(connection: Connection) -> None:
    """Where a conversation's first node is gone, its oldest remaining node becomes the first."""
    has_root = exists().where(nodes.c.seq == attempts.c.root_seq)
    query = select(attempts.c.root_seq, func.min(attempts.c.node_seq)).where(~has_root).group_by(attempts.c.root_seq)
    for lost_seq, oldest_seq in connection.execute(query).all():
        connection.execute(attempts.update().where(attempts.c.root_seq == lost_seq).values(root_seq=oldest_seq))


def empty_runs(connection: Connection) -> dict[str, int]:
    """When each run without attempts started, by its id."""
    query = select(runs.c.id, runs.c.started_us).where(~exists().where(attempts.c.run_id == runs.c.id))
    return {row.id: row.started_us for row in connection.execute(query)}


def remove_runs(connection: Connection, ids: Iterable[str]) -> None:
    delete_in(connection, runs, "id", ids)


def turns_from(connection: Connection, attempt_ids: Iterable[str]) -> list[tuple[str, bytes]]:
    """Delete the chat turns of these attempts. Returns each as (session id, record), for the caller to put back."""
    ids = list(attempt_ids)
    removed = select_in(connection, "SELECT session_id, record FROM turns WHERE attempt_id IN", ids)
    if removed:
        delete_in(connection, turns, "attempt_id", ids)
    return removed
