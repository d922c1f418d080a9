"""Documents that share most of their content, stored so that each costs about what it adds.

A document is literal bytes alternating with lists of pieces, which are joined by commas. Each distinct
piece is one blob. A long list would still need a reference per piece, so lists are folded: a run of
pieces ends where a digest says so and becomes a group, itself a blob, and groups are folded again.
Since content alone decides where groups end, a change anywhere in a list makes only a few new ones.
A document's layout holds its literals and the references left over, about 8 per level.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import msgspec
from sqlalchemy import Connection, select

from forkmind.errors import StoreError
from forkmind.store import schema
from forkmind.store.packing import damaged, pack, unpack
from forkmind.store.raw_sql import Counters, insert, is_sqlite, paged, select_in

_GROUP_END_ODDS = 8  # One digest in this many ends a group.
_MIN_GROUP = 4
_MAX_GROUP = 32
_CACHE_BYTES = 16 << 20
_GENERATION_BYTES = 2 << 20  # A blob is forgotten if no document needs it while twice this much is read.
_CACHE_BYTES_PER_ENTRY = 100
_MAX_CHECKED_IDS = 100_000


class SharedPiece(Protocol):
    """A stretch of a document that other documents may hold too, such as one message."""

    @property
    def data(self) -> bytes: ...

    @property
    def digest(self) -> bytes:
        """SHA-256 of the data."""


Document = Sequence[bytes | Sequence[SharedPiece]]


class _Group(NamedTuple):
    """Neighbouring pieces, or neighbouring groups, that one reference stands for."""

    digest: bytes
    members: "Sequence[_Blob]"


_Blob = SharedPiece | _Group
_FoldedDocument = list[bytes | list[_Blob]]


class StoredDocument(NamedTuple):
    """What is left to keep of a document once its pieces are stored."""

    layout: bytes
    new_digests: set[bytes]  # Of the pieces that this document was the first to hold.


def _group_digest(digests: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"\xff" + b"".join(digests)).digest()  # No piece starts so: pieces are UTF-8.


def _group_at(level: Sequence[_Blob], start: int) -> _Group | None:
    """The group that starts there. None if the list ends before the group does."""
    for end in range(start + _MIN_GROUP, len(level) + 1):
        digest_ends_group = level[end - 1].digest[0] % _GROUP_END_ODDS == 0
        if digest_ends_group or end - start == _MAX_GROUP:
            members = level[start:end]
            return _Group(_group_digest([member.digest for member in members]), members)
    return None


def _fold(level: Sequence[_Blob], known_groups: dict[bytes, _Group]) -> list[_Blob]:
    """Shorten a list by replacing its members with groups, and those with groups of groups.

    `known_groups` has the groups made so far, by their first member's digest, since documents repeat each other.
    """
    groups = []
    start = 0
    while len(level) - start >= _MIN_GROUP:
        group = known_groups.get(level[start].digest)
        if group is None or group.members != level[start : start + len(group.members)]:
            group = _group_at(level, start)
            if group is None:
                break
            known_groups[level[start].digest] = group
        groups.append(group)
        start += len(group.members)
    if not groups:
        return list(level)
    return [*_fold(groups, known_groups), *level[start:]]


def put_documents(connection: Connection, counters: Counters, documents: Sequence[Document]) -> list[StoredDocument]:
    """Store the blobs that these documents need and the store lacks. The caller keeps each document's layout."""
    known_groups: dict[bytes, _Group] = {}
    folded: list[_FoldedDocument] = []
    for document in documents:
        folded.append([part if isinstance(part, bytes) else _fold(part, known_groups) for part in document])
    stored_ids = _stored_ids(connection, folded)
    _check_blobs(connection, stored_ids.values())
    writer = _BlobWriter(counters, stored_ids)
    stored = [writer.add_document(document) for document in folded]
    insert(connection, schema.blobs, writer.new_rows)
    _checked_ids(connection).update(blob_id for blob_id, *_ in writer.new_rows)
    return stored


def is_in_pieces(layout: bytes) -> bool:
    """Whether a stored document was cut up, rather than kept as one piece."""
    return len(layout_parts(layout)) > 1


def layout_parts(layout: bytes) -> list[bytes | list[int]]:
    """A layout's literals, and its lists of blob ids."""
    return msgspec.msgpack.decode(unpack(layout), type=list[bytes | list[int]])


def check_document(connection: Connection, layout: bytes) -> None:
    """Raise if a stored document is damaged, before something new comes to depend on it."""
    parts = layout_parts(layout)
    _check_blobs(connection, [blob_id for part in parts if isinstance(part, list) for blob_id in part])


def _check_blobs(connection: Connection, ids: Iterable[int]) -> None:
    """Raise if one of these blobs of a SQLite file is damaged. A connection reads each only once.

    The index of digests still finds a damaged blob, and a new call that shared it would be lost with it.
    """
    if not is_sqlite(connection):
        return
    checked_ids = _checked_ids(connection)
    wanted = set(ids) - checked_ids
    if not wanted:
        return
    stored = select_in(connection, "SELECT is_group, data FROM blobs WHERE id IN", wanted)
    if len(stored) < len(wanted):
        raise damaged()
    member_ids = []
    for is_group, packed in stored:
        data = unpack(packed)
        if is_group:
            member_ids.extend(msgspec.msgpack.decode(data))
    _check_blobs(connection, member_ids)
    checked_ids.update(wanted)


def _checked_ids(connection: Connection) -> set[int]:
    """The blobs that this connection has written or has found whole."""
    ids: set[int] = connection.info.setdefault("checked_blob_ids", set())
    if len(ids) > _MAX_CHECKED_IDS:
        ids.clear()
    return ids


def _stored_ids(connection: Connection, documents: Sequence[_FoldedDocument]) -> dict[bytes, int]:
    """The ids of the documents' blobs that are stored already, by digest.

    It asks from the top down, and opens only the groups that are missing: a stored group has all its members stored.
    """
    ids: dict[bytes, int] = {}
    lists = [part for document in documents for part in document if isinstance(part, list)]
    wanted = {blob.digest: blob for blobs in lists for blob in blobs}
    while wanted:
        ids.update(select_in(connection, "SELECT digest, id FROM blobs WHERE digest IN", wanted))
        missing_groups = [blob for digest, blob in wanted.items() if digest not in ids and isinstance(blob, _Group)]
        wanted = {blob.digest: blob for group in missing_groups for blob in group.members if blob.digest not in ids}
    return ids


class _BlobWriter:
    """Gives each new blob an id and a row. A group gets its id after its members, which removal relies on."""

    def __init__(self, counters: Counters, stored_ids: dict[bytes, int]) -> None:
        self._counters = counters
        self._ids = stored_ids
        self.new_rows: list[tuple[int, bytes, bool, bytes]] = []

    def add_document(self, document: _FoldedDocument) -> StoredDocument:
        new_digests: set[bytes] = set()
        layout: list[bytes | list[int]] = []
        for part in document:
            if isinstance(part, bytes):
                layout.append(part)
            else:
                layout.append([self._id_of(blob, new_digests) for blob in part])
        return StoredDocument(pack(msgspec.msgpack.encode(layout)), new_digests)

    def _id_of(self, blob: _Blob, new_digests: set[bytes]) -> int:
        if blob.digest in self._ids:
            return self._ids[blob.digest]
        if isinstance(blob, _Group):
            data = msgspec.msgpack.encode([self._id_of(member, new_digests) for member in blob.members])
        else:
            data = blob.data
            new_digests.add(blob.digest)
        blob_id = self._counters.next("blob")
        self._ids[blob.digest] = blob_id
        self.new_rows.append((blob_id, blob.digest, isinstance(blob, _Group), pack(data)))
        return blob_id


class DocumentReader:
    """Reads documents back. Keep one while reading many: neighbours share most of their blobs."""

    def __init__(self) -> None:
        self._expanded: dict[int, bytes] = {}  # By blob id. A group's is the text of all its members.
        self._older: dict[int, bytes] = {}  # The generation before.
        self._size = 0
        self._read_bytes = 0  # The part of `_size` that the older generation did not have.

    def _forget_unused(self) -> None:
        is_full = self._size > _CACHE_BYTES
        if is_full or self._read_bytes > _GENERATION_BYTES:
            self._older = {} if is_full else self._expanded
            self._expanded = {}
            self._size = 0
            self._read_bytes = 0

    def read(self, connection: Connection, layout: bytes) -> bytes:
        self._forget_unused()
        parts = layout_parts(layout)
        self._load(connection, {blob_id for part in parts if isinstance(part, list) for blob_id in part})
        return b"".join(part if isinstance(part, bytes) else self._join(part) for part in parts)

    def _join(self, ids: list[int]) -> bytes:
        return b",".join([self._expanded[blob_id] for blob_id in ids])

    def _load(self, connection: Connection, ids: set[int]) -> None:
        wanted = {blob_id for blob_id in ids if blob_id not in self._expanded}
        for blob_id in wanted & self._older.keys():
            self._keep(blob_id, self._older[blob_id])
            wanted.remove(blob_id)
        if not wanted:
            return
        stored = select_in(connection, "SELECT id, is_group, data FROM blobs WHERE id IN", wanted)
        if len(stored) < len(wanted):
            raise damaged()
        groups = {blob_id: msgspec.msgpack.decode(unpack(data)) for blob_id, is_group, data in stored if is_group}
        self._load(connection, {member for members in groups.values() for member in members})
        for blob_id, is_group, data in stored:
            text = self._join(groups[blob_id]) if is_group else unpack(data)
            self._keep(blob_id, text)
            self._read_bytes += len(text) + _CACHE_BYTES_PER_ENTRY

    def _keep(self, blob_id: int, text: bytes) -> None:
        self._expanded[blob_id] = text
        self._size += len(text) + _CACHE_BYTES_PER_ENTRY


def read_blobs(connection: Connection, ids: set[int]) -> dict[int, bytes | list[int]]:
    """By id, the text of each piece and the members of each group."""
    stored = select_in(connection, "SELECT id, is_group, data FROM blobs WHERE id IN", ids) if ids else []
    if len(stored) < len(ids):
        raise damaged()
    return {
        blob_id: msgspec.msgpack.decode(unpack(packed)) if is_group else unpack(packed)
        for blob_id, is_group, packed in stored
    }


def pieces_from_end(connection: Connection, layout: bytes, after: tuple[bytes, ...]) -> Iterator[bytes]:
    """The pieces of one of a document's lists, last first. Groups are read only as they are reached.

    The list is the one that follows a literal with one of these ends. Without such a list, nothing is yielded.
    """
    for literal, ids in pairwise(layout_parts(layout)):
        if isinstance(literal, bytes) and isinstance(ids, list) and literal.endswith(after):
            yield from _members_from_end(connection, ids)


def _members_from_end(connection: Connection, ids: list[int]) -> Iterator[bytes]:
    for blob_id in reversed(ids):
        blob = read_blobs(connection, {blob_id})[blob_id]
        if isinstance(blob, list):
            yield from _members_from_end(connection, blob)
        else:
            yield blob


def damaged_blobs(connection: Connection) -> Iterator[int]:
    """The ids of the blobs that cannot be unpacked, or whose content no longer has its digest."""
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
