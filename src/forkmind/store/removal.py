"""Deleting rows, and finding what only they used."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Table, exists, func, select

from forkmind.store.packing import unpack
from forkmind.store.raw_sql import paged, select_in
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


def tagged(connection: Connection) -> set[int]:
    return set(connection.scalars(select(tags.c.node_seq)))


def run_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(runs.c.id)))


def chat_attempts(connection: Connection) -> set[str]:
    return set(connection.scalars(select(turns.c.attempt_id)))


def delete_in(connection: Connection, table: Table, column: str, values: Iterable[object]) -> None:
    listed = list(values)
    for at in range(0, len(listed), _SLICE):
        connection.execute(table.delete().where(table.c[column].in_(listed[at : at + _SLICE])))


def _references(layout: bytes) -> Iterator[int]:
    parts = msgspec.msgpack.decode(unpack(layout), type=list[bytes | list[int]])
    return (blob for part in parts if isinstance(part, list) for blob in part)


def _first_holders(connection: Connection) -> "array[int]":
    """For each blob, the oldest node that holds it, or 0."""
    holders = array("q", bytes(8 * (1 + (connection.scalar(select(counters.c.blob)) or 0))))

    def hold(held: Iterable[int], node: int) -> None:
        for blob in held:
            if not 0 < holders[blob] <= node:
                holders[blob] = node

    for seq, layout in paged(connection, select(nodes.c.seq, nodes.c.layout), nodes.c.seq):
        hold(_references(layout), seq)
    edited = select(attempts.c.seq, attempts.c.node_seq, attempts.c.original_layout).where(
        attempts.c.original_layout.is_not(None)
    )
    for _, seq, layout in paged(connection, edited, attempts.c.seq):
        hold(_references(layout), seq)
    groups = select(blobs.c.id, blobs.c.data).where(blobs.c.is_group)
    for blob, data in paged(connection, groups, blobs.c.id, descending=True):  # A group is newer than its members.
        if holders[blob]:
            hold(msgspec.msgpack.decode(unpack(data)), holders[blob])
    return holders


def sizes(connection: Connection) -> Counter[int]:
    """Each node's stored bytes, without the search index. A shared piece counts for its oldest holder."""
    holders, found = _first_holders(connection), Counter[int]()
    for blob, size in paged(connection, select(blobs.c.id, func.length(blobs.c.data)), blobs.c.id):
        found[holders[blob]] += size
    for seq, size in paged(connection, select(nodes.c.seq, func.length(nodes.c.layout)), nodes.c.seq):
        found[seq] += size
    query = select(attempts.c.seq, attempts.c.node_seq, func.length(attempts.c.body) + func.length(attempts.c.sending))
    for _, seq, size in paged(connection, query, attempts.c.seq):
        found[seq] += size + _ROW_BYTES
    return found


def remove(connection: Connection, attempt_seqs: Collection[int], node_seqs: Collection[int]) -> dict[int, set[bytes]]:
    """Returns, for each node that is now the first to hold some pieces, their digests."""
    before = _first_holders(connection)
    delete_in(connection, attempts, "seq", attempt_seqs)
    delete_in(connection, nodes, "seq", node_seqs)
    delete_in(connection, tags, "node_seq", node_seqs)
    for table in (links, tool_uses):
        connection.execute(table.delete().where(~exists().where(attempts.c.seq == table.c.attempt_seq)))
    rootless = select(attempts.c.root_seq, func.min(attempts.c.node_seq)).where(
        ~exists().where(nodes.c.seq == attempts.c.root_seq)
    )
    for old, new in connection.execute(rootless.group_by(attempts.c.root_seq)).all():
        connection.execute(attempts.update().where(attempts.c.root_seq == old).values(root_seq=new))
    after = _first_holders(connection)
    moved = [blob for blob, (old, new) in enumerate(zip(before, after, strict=True)) if old != new]
    delete_in(connection, blobs, "id", (blob for blob in moved if not after[blob]))
    heirs: dict[int, set[bytes]] = {}
    for blob, digest in select_in(
        connection, "SELECT id, digest FROM blobs WHERE id IN", (one for one in moved if after[one])
    ):
        heirs.setdefault(after[blob], set()).add(digest)
    return heirs


def empty_runs(connection: Connection) -> dict[str, int]:
    """When each started."""
    query = select(runs.c.id, runs.c.started_us).where(~exists().where(attempts.c.run_id == runs.c.id))
    return {row.id: row.started_us for row in connection.execute(query)}


def remove_runs(connection: Connection, ids: Iterable[str]) -> None:
    delete_in(connection, runs, "id", ids)


def turns_from(connection: Connection, attempt_ids: Iterable[str]) -> list[tuple[str, bytes]]:
    """Takes them out, each with its session, for the caller to put back."""
    found = select_in(connection, "SELECT session_id, record FROM turns WHERE attempt_id IN", ids := list(attempt_ids))
    delete_in(connection, turns, "attempt_id", ids if found else [])
    return found
