"""Run data as the records of a packed file: `other-call`, `input`, `content` and `workspace`.

A run's record comes before its input and its workspace, and a content before the first workspace that refers to it.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from forkmind.errors import StoreError, TooLargeError
from forkmind.history.files.container import RecordWriter
from forkmind.history.files.pack_pieces import PieceNumber, Pieces
from forkmind.history.files.run_data_file import InputFile, WorkspaceFile
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.read.other_calls import decode_other_call
from forkmind.history.records import SafeId
from forkmind.history.workspace.checking import check_workspace
from forkmind.history.workspace.reading import RunWorkspace
from forkmind.history.workspace.records import Delta, Page, Start, decode, digest_of
from forkmind.history.workspace.references import digests_of, entries_in
from forkmind.store.packing import CompressedBody
from forkmind.wire import jsontext

RunData = NewOtherCall | InputFile | WorkspaceFile

KINDS = ("other-call", "input", "workspace")
MAX_CONTENTS = 1_000_000
MAX_LISTING_BYTES = 64 << 20  # Of one run's snapshots, or of a page. Decoded, they take several times as much.
_MAX_TOKENS = 1 << 40  # So that sums fit the database's integers.


class _PackedOtherCall(Struct, kw_only=True):
    """A record of the kind `other-call`."""

    call: bytes  # Its OtherCallMeta as JSON.
    request: PieceNumber
    body: PieceNumber


class _PackedInput(Struct, kw_only=True):
    """A record of the kind `input`."""

    run: SafeId
    data: PieceNumber


class _PackedWorkspace(Struct, kw_only=True):
    """A record of the kind `workspace`."""

    run: SafeId
    snapshots: list[bytes]


class RunDataWriter:
    """Writes run data. A content that several runs refer to is written once."""

    def __init__(self, records: RecordWriter, add_piece: Callable[[bytes], int]) -> None:
        self._records = records
        self._add_piece = add_piece
        self._written_digests: set[bytes] = set()

    def add(self, data: RunData) -> None:
        if isinstance(data, NewOtherCall):
            request = self._add_piece(data.request)
            body = self._add_piece(bytes(data.body))
            self._write("other-call", _PackedOtherCall(call=jsontext.dumps(data.meta), request=request, body=body))
        elif isinstance(data, InputFile):
            self._write("input", _PackedInput(run=data.run_id, data=self._add_piece(data.data)))
        else:
            self._add_workspace(data)

    def _add_workspace(self, file: WorkspaceFile) -> None:
        _check_listing_size(sum(map(len, file.snapshots)))
        new_digests = set(file.digests) - self._written_digests
        _check_content_count(len(self._written_digests) + len(new_digests))
        for digest in sorted(new_digests):
            self._records.write("content", file.read_content(digest))
            self._written_digests.add(digest)
        self._write("workspace", _PackedWorkspace(run=file.run_id, snapshots=file.snapshots))

    def _write(self, kind: str, record: Struct) -> None:
        self._records.write(kind, msgspec.msgpack.encode(record))


class RunDataReader:
    """Decodes and checks run data. A record that is not valid raises ValueError."""

    def __init__(self, pieces: Pieces, contents: Pieces) -> None:
        """`contents` is empty, and takes the files' contents."""
        self._pieces = pieces
        self._contents = contents
        self._content_numbers: dict[bytes, int] = {}  # By digest.
        self.run_ids: set[str] = set()  # Of the runs that the file has had so far.

    def add_content(self, content: bytes) -> None:
        digest = digest_of(content)
        if digest not in self._content_numbers:
            _check_content_count(len(self._content_numbers) + 1)
            self._content_numbers[digest] = len(self._content_numbers)
            self._contents.add(content)

    def decode(self, kind: str, data: bytes) -> tuple[RunData, int]:
        """A record, and the bytes that it takes in memory."""
        if kind == "other-call":
            call = self._other_call(msgspec.msgpack.decode(data, type=_PackedOtherCall))
            return call, len(data) + len(call.request) + call.body.size
        if kind == "input":
            packed = msgspec.msgpack.decode(data, type=_PackedInput)
            file = InputFile(run_id=self._known_run(packed.run), data=self._pieces.read(packed.data))
            return file, len(file.data)
        try:
            return self._workspace(msgspec.msgpack.decode(data, type=_PackedWorkspace)), len(data)
        except StoreError as error:
            raise ValueError("a snapshot cannot be read") from error

    def _other_call(self, packed: _PackedOtherCall) -> NewOtherCall:
        meta = decode_other_call(packed.call)
        for tokens in (meta.input_tokens, meta.output_tokens, meta.cached_tokens):
            if tokens is not None and abs(tokens) > _MAX_TOKENS:
                raise ValueError("its number of tokens is impossible")
        body = CompressedBody(self._pieces.read(packed.body))
        return NewOtherCall(meta=meta, request=self._pieces.read(packed.request), body=body)

    def _workspace(self, packed: _PackedWorkspace) -> WorkspaceFile:
        _check_listing_size(sum(map(len, packed.snapshots)))
        if not packed.snapshots:
            raise ValueError("it has no snapshot")
        start = decode(packed.snapshots[0], Start)
        deltas = [decode(snapshot, Delta) for snapshot in packed.snapshots[1:]]
        check_workspace(RunWorkspace(start=start, deltas=deltas), self._read_page)

        digests = set(start.pages) | digests_of(entries_in(start))
        for digest in start.pages:
            digests |= digests_of(decode(self._read_page(digest), Page).entries)
        for delta in deltas:
            digests |= digests_of(entries_in(delta))
        return WorkspaceFile(
            run_id=self._known_run(packed.run),
            snapshots=packed.snapshots,
            digests=digests & self._content_numbers.keys(),
            read_content=self._read_content,
        )

    def _known_run(self, run_id: str) -> str:
        if run_id not in self.run_ids:
            raise ValueError("it belongs to a run that the file does not hold")
        return run_id

    def _read_page(self, digest: bytes) -> bytes:
        if digest not in self._content_numbers:
            raise ValueError("the file lacks a page of its listing")
        page = self._read_content(digest)
        _check_listing_size(len(page))
        return page

    def _read_content(self, digest: bytes) -> bytes:
        return self._contents.read(self._content_numbers[digest])


def _check_listing_size(size: int) -> None:
    if size > MAX_LISTING_BYTES:
        raise TooLargeError(f"a run's list of files is over the limit of {MAX_LISTING_BYTES >> 20} MiB")


def _check_content_count(count: int) -> None:
    if count > MAX_CONTENTS:
        raise TooLargeError(f"the file is over the limit of {MAX_CONTENTS:,} file contents. Export one run at a time")
