"""Looks through all that the nodes hold, for more texts at once than the index can be asked for.

The caller gives each stretch of text its marks, as the bits of a number. A node gets the marks of all that it holds.
What many nodes share is read once, so the time grows with the size of the store.
"""

from collections import defaultdict
from collections.abc import Callable

import msgspec
from sqlalchemy import Connection, select

from forkmind.store.packing import unpack
from forkmind.store.raw_sql import paged
from forkmind.store.schema import attempts, blobs, mentions, nodes, passages

Marker = Callable[[bytes], int]


def marked_nodes(connection: Connection, marks_in: Marker) -> dict[str, int]:
    """The marks of each node that has any in its requests or replies, by its id, oldest first."""
    blob_marks = _blob_marks(connection, marks_in)
    marks_by_seq = _passage_marks(connection, marks_in)
    edited = select(attempts.c.seq, attempts.c.node_seq, attempts.c.original_layout)
    edited = edited.where(attempts.c.original_layout.is_not(None))
    for _, node_seq, layout in paged(connection, edited, attempts.c.seq):
        marks_by_seq[node_seq] |= _document_marks(layout, blob_marks, marks_in)

    marked: dict[str, int] = {}
    for seq, node_id, layout in paged(connection, select(nodes.c.seq, nodes.c.id, nodes.c.layout), nodes.c.seq):
        if marks := marks_by_seq[seq] | _document_marks(layout, blob_marks, marks_in):
            marked[node_id] = marked.get(node_id, 0) | marks
    return marked


def _blob_marks(connection: Connection, marks_in: Marker) -> dict[int, int]:
    """The marks of the blobs that have any, by id. A group comes after its members."""
    marked: dict[int, int] = {}
    for blob_id, is_group, packed in paged(connection, select(blobs.c.id, blobs.c.is_group, blobs.c.data), blobs.c.id):
        data = unpack(packed)
        marks = _union(msgspec.msgpack.decode(data), marked) if is_group else marks_in(data)
        if marks:
            marked[blob_id] = marks
    return marked


def _union(blob_ids: list[int], blob_marks: dict[int, int]) -> int:
    marks = 0
    for blob_id in blob_ids:
        marks |= blob_marks.get(blob_id, 0)
    return marks


def _document_marks(layout: bytes, blob_marks: dict[int, int], marks_in: Marker) -> int:
    """The marks of a document's pieces, and of the rest of it, in which `null` stands for those."""
    parts = msgspec.msgpack.decode(unpack(layout), type=list[bytes | list[int]])
    blob_ids = [blob_id for part in parts if isinstance(part, list) for blob_id in part]
    rest = b"".join(part if isinstance(part, bytes) else b"null" for part in parts)
    return _union(blob_ids, blob_marks) | marks_in(rest)


def _passage_marks(connection: Connection, marks_in: Marker) -> defaultdict[int, int]:
    """The marks of the texts that each node introduced, by its seq. Every reply is among those."""
    marks_by_seq: defaultdict[int, int] = defaultdict(int)
    for passage_id, packed in paged(connection, select(passages.c.id, passages.c.text), passages.c.id):
        if marks := marks_in(unpack(packed)):
            for node_seq in connection.scalars(select(mentions.c.node_seq).where(mentions.c.passage_id == passage_id)):
                marks_by_seq[node_seq] |= marks
    return marks_by_seq
