"""Documents that share most of their content, stored so that each costs about what it adds.

A document is literal bytes alternating with lists of pieces, which are joined by commas. Each distinct
piece is one blob. A long list would still need a reference per piece, so lists are folded: a run of
pieces ends where a digest says so and becomes a group, itself a blob, and groups are folded again.
Since content alone decides where groups end, a change anywhere in a list makes only a few new ones.
A document's layout holds its literals and the references left over, about 8 per level.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import msgspec
from sqlalchemy import Connection, select

from forkmind.errors import StoreError
from forkmind.store import schema
from forkmind.store.packing import damaged, pack, unpack
from forkmind.store.raw_sql import Counters, insert, paged, select_in

_GROUP_END_ODDS = 8
_MIN_GROUP, _MAX_GROUP = 4, 32
_CACHE_BYTES = 16 << 20


class SharedPiece(Protocol):
    @property
    def data(self) -> bytes: ...

    @property
    def digest(self) -> bytes:
        """SHA-256 of the data."""


Document = Sequence[bytes | Sequence[SharedPiece]]


class _Group(NamedTuple):
    digest: bytes
    members: "Sequence[SharedPiece | _Group]"


class StoredDocument(NamedTuple):
    layout: bytes
    new_digests: set[bytes]  # Of the pieces that this document was the first to hold.


def _group_digest(digests: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"\xff" + b"".join(digests)).digest()  # No piece starts so: pieces are UTF-8.


def _group_at(level: Sequence[SharedPiece | _Group], start: int) -> _Group | None:
    for end in range(start + _MIN_GROUP, len(level) + 1):
        if level[end - 1].digest[0] % _GROUP_END_ODDS == 0 or end - start == _MAX_GROUP:
            return _Group(_group_digest([member.digest for member in level[start:end]]), level[start:end])
    return None


def _fold(level: Sequence[SharedPiece | _Group], made: dict[bytes, _Group]) -> list[SharedPiece | _Group]:
    """`made` has the groups made so far, by their first member, since documents repeat each other."""
    groups, start = [], 0
    while len(level) - start >= _MIN_GROUP:
        group = made.get(level[start].digest)
        if group is None or group.members != level[start : start + len(group.members)]:
            if (group := _group_at(level, start)) is None:
                break
            made[level[start].digest] = group
        groups.append(group)
        start += len(group.members)
    return [*_fold(groups, made), *level[start:]] if groups else list(level)


def put_documents(connection: Connection, counters: Counters, documents: Sequence[Document]) -> list[StoredDocument]:
    made: dict[bytes, _Group] = {}
    folded = [[part if isinstance(part, bytes) else _fold(part, made) for part in document] for document in documents]
    ids: dict[bytes, int] = {}
    asking = {ref.digest: ref for parts in folded for part in parts if isinstance(part, list) for ref in part}
    while asking:  # From the top down: a group that is stored has all its members stored.
        ids.update(select_in(connection, "SELECT digest, id FROM blobs WHERE digest IN", asking))
        missing = [ref for digest, ref in asking.items() if digest not in ids and isinstance(ref, _Group)]
        asking = {ref.digest: ref for group in missing for ref in group.members if ref.digest not in ids}
    new_rows = []

    def id_of(ref: SharedPiece | _Group, new_digests: set[bytes]) -> int:
        if ref.digest not in ids:
            if isinstance(ref, _Group):
                data = msgspec.msgpack.encode([id_of(member, new_digests) for member in ref.members])
            else:
                data = ref.data
                new_digests.add(ref.digest)
            ids[ref.digest] = counters.next("blob")
            new_rows.append((ids[ref.digest], ref.digest, isinstance(ref, _Group), pack(data)))
        return ids[ref.digest]

    stored = []
    for parts in folded:
        new: set[bytes] = set()
        layout = [part if isinstance(part, bytes) else [id_of(ref, new) for ref in part] for part in parts]
        stored.append(StoredDocument(pack(msgspec.msgpack.encode(layout)), new))
    insert(connection, schema.blobs, new_rows)
    return stored


class DocumentReader:
    """Reads documents back. Keep one while reading many: neighbours share most of their blobs."""

    def __init__(self) -> None:
        self._expanded: dict[int, bytes] = {}
        self._size = 0

    def read(self, connection: Connection, layout: bytes) -> bytes:
        if self._size > _CACHE_BYTES:
            self._expanded, self._size = {}, 0
        parts = msgspec.msgpack.decode(unpack(layout), type=list[bytes | list[int]])
        self._load(connection, {ref for part in parts if isinstance(part, list) for ref in part})
        return b"".join(part if isinstance(part, bytes) else self._join(part) for part in parts)

    def _join(self, ids: list[int]) -> bytes:
        return b",".join([self._expanded[blob_id] for blob_id in ids])

    def _load(self, connection: Connection, ids: set[int]) -> None:
        wanted = {blob_id for blob_id in ids if blob_id not in self._expanded}
        if not wanted:
            return
        found = select_in(connection, "SELECT id, is_group, data FROM blobs WHERE id IN", wanted)
        if len(found) < len(wanted):
            raise damaged()
        groups = {blob_id: msgspec.msgpack.decode(unpack(data)) for blob_id, is_group, data in found if is_group}
        self._load(connection, {member for members in groups.values() for member in members})
        for blob_id, is_group, data in found:
            self._expanded[blob_id] = self._join(groups[blob_id]) if is_group else unpack(data)
            self._size += len(self._expanded[blob_id]) + 100


def damaged_blobs(connection: Connection) -> Iterator[int]:
    for blob_id, digest, is_group, packed in paged(connection, select(schema.blobs), schema.blobs.c.id):
        try:
            data = unpack(packed)
        except StoreError:
            yield blob_id
            continue
        if is_group:
            members = msgspec.msgpack.decode(data)
            digests = dict(select_in(connection, "SELECT id, digest FROM blobs WHERE id IN", members))
            actual = _group_digest([digests.get(member, b"") for member in members])
        else:
            actual = hashlib.sha256(data).digest()
        if actual != digest:
            yield blob_id
