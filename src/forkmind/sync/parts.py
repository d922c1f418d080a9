"""A packed file taken apart for sending: its index, and the parts of its pieces and contents.

The index is the packed file with a reference in place of each piece's and each content's data. A reference is the
data's SHA-256, followed by those of its parts if it has more than one. A part is at most 1 MiB.
"""

import hashlib
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, NamedTuple

from forkmind.errors import ForkMindError, InputError
from forkmind.history.files.container import MAX_RECORD_BYTES, RecordWriter, read_records
from forkmind.history.files.packfile import PackWriter
from forkmind.settings import Settings
from forkmind.sharing.records import selected_records
from forkmind.sharing.selection import RunSelection
from forkmind.store.database import Database
from forkmind.sync.messages import MAX_PARTS_IN_BATCH, PART_BYTES, Wanted
from forkmind.sync.offers import wanted_part

REFERRING_KINDS = ("piece", "content")

_BATCH_BYTES = 1 << 20  # A batch is closed once it has this much. A cut loses at most one.
_DIGEST_BYTES = 32
_MAX_REFERENCE_BYTES = _DIGEST_BYTES * (1 + MAX_RECORD_BYTES // PART_BYTES)


class PieceReference(NamedTuple):
    """Stands for a piece or a content in an index."""

    digest: bytes
    parts: list[bytes]  # Their digests.


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def decode_reference(data: bytes) -> PieceReference:
    if not data or len(data) % _DIGEST_BYTES or len(data) > _MAX_REFERENCE_BYTES:
        raise InputError("its index has a reference that is not valid")
    digest, *parts = _cut(data, _DIGEST_BYTES)
    return PieceReference(digest, parts or [digest])


def _encode_reference(data: bytes) -> bytes:
    parts = _cut(data, PART_BYTES) if len(data) > PART_BYTES else ()
    return digest_of(data) + b"".join(map(digest_of, parts))


def _cut(data: bytes, size: int) -> Iterator[bytes]:
    """Empty data gives one empty part."""
    return (data[start : start + size] for start in range(0, len(data) or 1, size))


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """A temporary file without a name, so that even a killed process leaves nothing behind."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise ForkMindError(
            f"The run does not fit in the temporary folder ({error.strerror}). Free some space there, or set TMPDIR."
        ) from error


class Outgoing:
    """The wanted records of a run, packed in a scratch file."""

    def __init__(self, packed: IO[bytes], index: IO[bytes]) -> None:
        self._packed = packed
        self._index = index

    def index_parts(self) -> Iterator[bytes]:
        self._index.seek(0)
        return iter(lambda: self._index.read(PART_BYTES), b"")

    def parts(self, digests: Collection[bytes]) -> Iterator[bytes]:
        """The parts with these digests, of the index or of the pieces, each once."""
        unsent = set(digests)
        for part in chain(self.index_parts(), self._parts_of_pieces()):
            digest = digest_of(part)
            if digest in unsent:
                unsent.remove(digest)
                yield part
            if not unsent:
                return

    def _parts_of_pieces(self) -> Iterator[bytes]:
        for kind, data in read_records(self._packed):
            if kind in REFERRING_KINDS:
                yield from _cut(data, PART_BYTES)


@contextmanager
def outgoing(settings: Settings, database: Database, selection: RunSelection, wanted: Wanted) -> Iterator[Outgoing]:
    """Pack what is wanted of a selection. The database is not read after that."""
    with scratch_file() as packed, scratch_file() as index:
        pack_writer = PackWriter(packed)
        with database.read() as connection:
            for record in selected_records(connection, settings, selection, files=wanted.workspace):
                if part := wanted_part(record, wanted):
                    pack_writer.add(part)
        pack_writer.finish()

        index_writer = RecordWriter(index)
        for kind, data in read_records(packed):
            index_writer.write(kind, _encode_reference(data) if kind in REFERRING_KINDS else data)
        index_writer.finish()
        yield Outgoing(packed, index)


def in_batches(parts: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for part in parts:
        batch.append(part)
        size += len(part)
        if size >= _BATCH_BYTES or len(batch) == MAX_PARTS_IN_BATCH:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch
