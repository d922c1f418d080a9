"""A history as the records of a packed file, which holds each piece once.

A piece is a message, a tool, another large value of a request, or a response's body. Pieces are numbered from 0 in the
order of their records, and a node names them by number. A piece always comes before the first node that needs it.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import IO, Annotated

import msgspec
from msgspec import Meta, Struct

from forkmind.errors import InputError, TooLargeError
from forkmind.history.files.blame_file import BlameFile
from forkmind.history.files.container import BadPackError, RecordWriter, check_container, read_records
from forkmind.history.files.nodefile import FileRecord, NodeFile, key_for
from forkmind.history.files.pack_pieces import Layout, PieceNumber, Pieces, check_request_size
from forkmind.history.files.packed_run_data import KINDS as RUN_DATA_KINDS
from forkmind.history.files.packed_run_data import RunData, RunDataReader, RunDataWriter
from forkmind.history.files.spacefile import SessionFile, SpaceFile
from forkmind.history.records import AttemptMeta, Moment, NewAttempt, RunRecord, SafeId
from forkmind.history.requests import Request, RequestParser
from forkmind.store.packing import CompressedBody
from forkmind.wire import jsontext
from forkmind.wire.dialects import dialect_named

PackRecord = FileRecord | RunData | BlameFile

_JSON_KINDS: dict[str, type[RunRecord | BlameFile | SpaceFile | SessionFile]] = {
    "run": RunRecord,
    "blame": BlameFile,
    "space": SpaceFile,
    "session": SessionFile,
}


class _PackedAttempt(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """One attempt in a node's record."""

    sending: bytes  # Its AttemptMeta as JSON, which unlike MessagePack can hold a lone surrogate.
    body: PieceNumber
    original_request: Layout | None = None


class _PackedNode(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """A record of the kind `node`."""

    id: SafeId
    parent_id: SafeId | None = None
    key: str
    dialect: str
    created_us: Moment
    request: Layout
    tags: list[str] = []
    attempts: Annotated[list[_PackedAttempt], Meta(min_length=1)]


class PackWriter:
    """Writes runs, run data, nodes, blame reports, spaces and sessions to a packed file."""

    def __init__(self, out: IO[bytes]) -> None:
        self._records = RecordWriter(out)
        self._piece_numbers: dict[bytes, int] = {}  # By digest.
        self._run_data = RunDataWriter(self._records, self._add_piece)

    def add(self, record: PackRecord) -> None:
        """Write a record. Raises TooLargeError for one that a reader would refuse, and can then go on."""
        if isinstance(record, RunData):
            self._run_data.add(record)
            return
        if isinstance(record, NodeFile):
            self._records.write("node", msgspec.msgpack.encode(self._packed_node(record)))
            return
        [kind] = [kind for kind, record_type in _JSON_KINDS.items() if isinstance(record, record_type)]
        self._records.write(kind, jsontext.dumps(record))

    def finish(self) -> None:
        self._records.finish()

    def _packed_node(self, node: NodeFile) -> _PackedNode:
        first = node.attempts[0]
        return _PackedNode(
            id=first.node_id,
            parent_id=first.parent_id,
            key=first.key,
            dialect=first.request.dialect.name,
            created_us=first.created_us,
            request=self._layout(first.request),
            tags=node.tags,
            attempts=[self._packed_attempt(attempt) for attempt in node.attempts],
        )

    def _packed_attempt(self, attempt: NewAttempt) -> _PackedAttempt:
        return _PackedAttempt(
            sending=jsontext.dumps(attempt.meta),
            body=self._add_piece(bytes(attempt.body)),
            original_request=self._layout(attempt.original) if attempt.original else None,
        )

    def _layout(self, request: Request) -> Layout:
        check_request_size(request.size)
        layout: Layout = []
        for part in request.document:
            if isinstance(part, bytes):
                layout.append(part)
            else:
                layout.append([self._piece_number(piece.digest, piece.data) for piece in part])
        return layout

    def _add_piece(self, data: bytes) -> int:
        return self._piece_number(hashlib.sha256(data).digest(), data)

    def _piece_number(self, digest: bytes, data: bytes) -> int:
        """The piece's number. A piece that is new to the file is written first."""
        number = self._piece_numbers.get(digest)
        if number is None:
            self._records.write("piece", data)
            number = len(self._piece_numbers)
            self._piece_numbers[digest] = number
        return number


class PackReader:
    """Reads a packed file. Making one checks the whole file, so that reading its records then cannot fail midway."""

    def __init__(self, file: IO[bytes], *, for_pieces: IO[bytes], for_contents: IO[bytes]) -> None:
        """All must be seekable. The other two are empty, and take the pieces and the files' contents."""
        self._file = file
        self._pieces = Pieces(for_pieces)
        self._run_data = RunDataReader(self._pieces, contents=Pieces(for_contents))
        self._parser = RequestParser()
        self.unknown_kinds: Counter[str] = Counter()  # The records that this ForkMind passes over.
        check_container(file)
        self._check_records()

    def _check_records(self) -> None:
        for number, (kind, data) in enumerate(read_records(self._file), 1):
            if kind == "piece":
                self._pieces.add(data)
            elif kind == "content":
                self._run_data.add_content(data)
            elif kind in ("node", *_JSON_KINDS, *RUN_DATA_KINDS):
                self._check_record(number, kind, data)
            else:
                self.unknown_kinds[kind] += 1

    def _check_record(self, number: int, kind: str, data: bytes) -> None:
        try:
            for record, _ in self._decode(kind, data):
                if isinstance(record, RunRecord):
                    self._run_data.run_ids.add(record.id)
        except TooLargeError:
            raise
        except (InputError, ValueError, RecursionError) as error:
            raise BadPackError(f"record {number} is not a valid {kind} ({error}). Export it again") from error

    def records(self) -> Iterator[tuple[PackRecord, int]]:
        """Yield each record with its size in bytes. A node comes once for each attempt, since it may have many."""
        for kind, data in read_records(self._file):
            yield from self._decode(kind, data)

    def _decode(self, kind: str, data: bytes) -> Iterator[tuple[PackRecord, int]]:
        if kind == "node":
            yield from self._attempts_of(msgspec.msgpack.decode(data, type=_PackedNode))
        elif kind in RUN_DATA_KINDS:
            yield self._run_data.decode(kind, data)
        elif kind in _JSON_KINDS:
            yield msgspec.convert(jsontext.loads(data), _JSON_KINDS[kind]), len(data)

    def _attempts_of(self, node: _PackedNode) -> Iterator[tuple[NodeFile, int]]:
        dialect = dialect_named(node.dialect)
        metas = [msgspec.convert(jsontext.loads(packed.sending), AttemptMeta) for packed in node.attempts]
        request = self._parser.parse(dialect, self._pieces.join(node.request), metas[0].path)
        if node.key != key_for(node.id, request.key_under(node.parent_id)):
            raise ValueError("its request or parent does not match its key")

        tags = node.tags
        for packed, meta in zip(node.attempts, metas, strict=True):
            attempt = NewAttempt(
                key=node.key,
                node_id=node.id,
                parent_id=node.parent_id,
                created_us=node.created_us,
                request=request,
                meta=meta,
                body=CompressedBody(self._pieces.read(packed.body)),
            )
            size = request.size + attempt.body.size + len(packed.sending)
            if packed.original_request is not None:
                attempt.original = self._parser.parse(dialect, self._pieces.join(packed.original_request), meta.path)
                size += attempt.original.size
            yield NodeFile(attempts=[attempt], tags=tags), size
            tags = []
