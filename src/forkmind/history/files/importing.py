"""Importing an export into history. Importing twice adds nothing.

Of plain JSON, what cannot be read is named and skipped. A packed file is checked whole before any of it is stored.
It counts as someone else's unless the user trusts it, and `receiving.py` says what that means.
"""

import codecs
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from io import BufferedReader
from itertools import chain, count
from pathlib import Path
from typing import IO

from msgspec.structs import asdict, replace

from forkmind.errors import ForkMindError, InputError, TooLargeError
from forkmind.files import read_text, text_stream
from forkmind.history.files.blame_file import BlameFile, add_blame
from forkmind.history.files.container import is_packed
from forkmind.history.files.nodefile import OWN_FIELD, TEAM_MIRROR_MARK, NodeFile, decode
from forkmind.history.files.packfile import PackReader, PackRecord
from forkmind.history.files.receiving import ReceivedRuns, Reception
from forkmind.history.files.run_data_file import InputFile, WorkspaceFile, add_input, add_workspace
from forkmind.history.files.spacefile import SessionFile, SpaceFile, add_session, add_space
from forkmind.history.models import Transfer
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.read.tags import check_tag_name
from forkmind.history.records import RunRecord
from forkmind.history.requests import RequestParser
from forkmind.history.write.append import append
from forkmind.history.write.other_calls import append_other_calls
from forkmind.history.write.runs import save_run
from forkmind.store import graph
from forkmind.store.database import Connection, Database, get_fact, set_fact
from forkmind.wire import jsontext

MAX_RECORD_CHARACTERS = 512 << 20

_BATCH_RECORDS = 100
_BATCH_BYTES = 4 << 20  # Small transactions leave gaps for a proxy that records into the same store.
_TO_USE_TEAM_MIRROR = "Set FORKMIND_DATABASE_URL, or `forkmind import` that folder for a copy of your own."
_LAST_SCAN = "nodes_folder_mtime_ns"  # A fact: when nodes/ had last changed, as of its last complete import.


def import_path(database: Database, source: Path, *, trust: bool = False) -> Transfer:
    """Import a packed or JSONL export, one node file, or a folder with node files in it or in its nodes/."""
    if source.is_dir():
        return _import_folder(database, source)
    try:
        with source.open("rb") as stream:
            return import_stream(database, stream, str(source), trust=trust)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from error


def _import_folder(database: Database, folder: Path) -> Transfer:
    if (folder / ".forkmind").is_dir():
        folder /= ".forkmind"
    nodes_folder = folder / "nodes"
    if not nodes_folder.is_dir():
        if (folder / "history.db").exists():
            raise InputError(f"{folder} is a store, not an export. Run `forkmind export` there, and import the result.")
        nodes_folder = folder
    node_paths = [path for path in _json_files(nodes_folder) if path.name != "manifest.json"]
    paths = [
        *_json_files(folder / "runs"),
        *_oldest_first(node_paths),
        *_json_files(folder / "spaces"),
        *_json_files(folder / "sessions"),
    ]
    if not paths and not (folder / "manifest.json").exists():
        raise InputError(f"{folder} holds no node files. Give a folder written by `forkmind export` or npm ForkMind.")
    importer = _Importer(database.write)
    importer.add_files(paths)
    return importer.finish()


def import_stream(database: Database, stream: BufferedReader, name: str, *, trust: bool = False) -> Transfer:
    """Import a packed file, JSONL or JSON documents. `name` is what messages call the stream."""
    if is_packed(stream):
        return import_packed(database, stream, name, trust=trust)
    importer = _Importer(database.write)
    try:
        for source, text in _records(_numbered_lines(stream, name), name):
            importer.add(source, text)
    except UnicodeError as error:
        importer.finish()  # What came before is kept.
        raise InputError(f"{name} is not UTF-8 or UTF-16 text. Give a file written by `forkmind export`.") from error
    return importer.finish()


def import_packed(database: Database, stream: IO[bytes], name: str, *, trust: bool = False) -> Transfer:
    """Import a packed file as someone else's, or with `trust` just as it is."""
    with checked_pack(stream, name) as pack:
        unknown = [
            f"{name}: its records of the kind {kind!r} ({number}); upgrade ForkMind to read them"
            for kind, number in pack.unknown_kinds.items()
        ]
        if trust:
            importer = _Importer(database.write)
            for record, size in pack.records():
                importer.add_record(record, size)
            transfer = importer.finish()
        else:
            try:
                with database.write() as connection:
                    transfer = store_received(connection, pack.records())
            except InputError as error:
                raise InputError(f"Nothing was imported from {name}: {error}.") from error
        return replace(transfer, skipped=[*transfer.skipped, *unknown])


def store_received(
    connection: Connection, records: Iterable[tuple[PackRecord, int]], *, returning: Collection[str] = ()
) -> ReceivedRuns:
    """Store records, each given with its size, as someone else's. On InputError the caller must roll back."""
    reception = Reception(returning)
    importer = _Importer(lambda: nullcontext(connection))
    for record, size in records:
        if admitted := reception.admit(connection, record):
            importer.add_record(admitted, size)
    transfer = replace(importer.finish(), notes=reception.notes())
    return ReceivedRuns(**asdict(transfer), received=reception.runs(connection))


@contextmanager
def checked_pack(stream: IO[bytes], name: str) -> Iterator[PackReader]:
    """Check a packed file whole. Its records can be read during the block."""
    with ExitStack() as temporary_files:
        try:
            if not stream.seekable():  # It is read more than once.
                copy = temporary_files.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, copy)
                stream = copy
            for_pieces = temporary_files.enter_context(tempfile.TemporaryFile())
            for_contents = temporary_files.enter_context(tempfile.TemporaryFile())
            pack = PackReader(stream, for_pieces=for_pieces, for_contents=for_contents)
        except InputError as error:
            raise type(error)(f"Nothing was imported from {name}: {error}.") from error
        except OSError as error:
            raise ForkMindError(
                f"Nothing was imported from {name}: it cannot be unpacked in the temporary folder ({error.strerror}). "
                "Free some space there, or set TMPDIR."
            ) from error
        yield pack


def adopt_node_files(database: Database) -> list[str]:
    """Take in the store's own nodes/*.json that are not stored yet. Returns what was skipped, and why."""
    folder = database.folder / "nodes"
    if not folder.is_dir():
        return []
    if (folder / TEAM_MIRROR_MARK).exists():
        if database.exists:
            return []
        return [f"{folder}: it mirrors a PostgreSQL database. {_TO_USE_TEAM_MIRROR}"]

    changed_at = str(folder.stat().st_mtime_ns)
    with database.read() as connection:
        if get_fact(connection, _LAST_SCAN) == changed_at:
            return []
        stored_ids = graph.all_node_ids(connection)
    importer = _Importer(database.write)
    if not stored_ids:
        importer.add_files(_json_files(database.folder / "runs"))
    new_paths = [path for path in _json_files(folder) if path.stem not in stored_ids]
    importer.add_files(_oldest_first(new_paths))
    report = importer.finish()
    if report.nodes and not report.skipped:
        with database.write() as connection:
            set_fact(connection, _LAST_SCAN, changed_at)
    return report.skipped


class _Importer:
    """Decodes records and stores them in batches. It counts what was new, for the report."""

    def __init__(self, write: Callable[[], AbstractContextManager[Connection]]) -> None:
        """`write` gives the transaction for one batch."""
        self._write = write
        self._parser = RequestParser()
        self._batch: list[PackRecord] = []
        self._batch_bytes = 0
        self._nodes = 0
        self._attempts = 0
        self._runs = 0
        self._spaces = 0
        self._sessions = 0
        self._other_calls = 0
        self._inputs = 0
        self._workspaces = 0
        self._blame_reports = 0
        self._skipped: list[str] = []

    def add(self, source: str, text: bytes) -> None:
        """Take one record. `source` says where it is from, in case it is skipped."""
        try:
            record = decode(text, self._parser)
        except InputError as error:
            self.skip(f"{source}: {error}")
            return
        self.add_record(record, len(text))

    def skip(self, problem: str) -> None:
        self._skipped.append(problem)

    def add_record(self, record: PackRecord, size_bytes: int) -> None:
        self._batch.append(record)
        self._batch_bytes += size_bytes
        is_full = len(self._batch) >= _BATCH_RECORDS or self._batch_bytes >= _BATCH_BYTES
        if is_full or isinstance(record, WorkspaceFile):  # Its contents make it large.
            self._store_batch()

    def add_files(self, paths: Iterable[Path]) -> None:
        for path in paths:
            try:
                self.add(str(path), read_text(path).encode())
            except InputError as error:
                self._skipped.append(str(error))

    def finish(self) -> Transfer:
        """Store the last batch, and report."""
        self._store_batch()
        return Transfer(
            nodes=self._nodes,
            attempts=self._attempts,
            runs=self._runs,
            skipped=self._skipped,
            spaces=self._spaces,
            sessions=self._sessions,
            other_calls=self._other_calls,
            inputs=self._inputs,
            workspaces=self._workspaces,
            blame_reports=self._blame_reports,
        )

    def _store_batch(self) -> None:
        if not self._batch:
            return
        with self._write() as connection:
            self._store_runs(connection)
            self._store_run_data(connection)
            self._store_nodes(connection)
            self._store_blame_reports(connection)
            self._store_spaces_and_sessions(connection)
        self._batch = []
        self._batch_bytes = 0

    def _store_runs(self, connection: Connection) -> None:
        for record in self._batch:
            if isinstance(record, RunRecord) and save_run(connection, record):
                self._runs += 1

    def _store_run_data(self, connection: Connection) -> None:
        calls = [record for record in self._batch if isinstance(record, NewOtherCall)]
        self._other_calls += append_other_calls(connection, calls)
        for record in self._batch:
            try:
                if isinstance(record, InputFile) and add_input(connection, record):
                    self._inputs += 1
                if isinstance(record, WorkspaceFile) and add_workspace(connection, record):
                    self._workspaces += 1
            except InputError as error:
                self._skipped.append(str(error))

    def _store_nodes(self, connection: Connection) -> None:
        nodes = [record for record in self._batch if isinstance(record, NodeFile)]
        attempts = [attempt for node in nodes for attempt in node.attempts]
        new_nodes, new_attempts = append(connection, attempts)
        self._nodes += new_nodes
        self._attempts += new_attempts
        for node in nodes:
            for tag in node.tags:
                self._store_tag(connection, tag, node.attempts[0].key)

    def _store_tag(self, connection: Connection, tag: str, node_key: str) -> None:
        """Set a tag, unless it is in use: an import never moves one."""
        node_seq = graph.node_seqs(connection, [node_key]).get(node_key)
        try:
            tagged_seq = graph.tagged_node_seq(connection, check_tag_name(tag))
        except InputError as error:
            self._skipped.append(str(error))
            return
        if tagged_seq is None and node_seq is not None:
            graph.set_tag(connection, tag, node_seq)
        elif tagged_seq != node_seq:
            self._skipped.append(f"tag {tag}: it already names another node here")

    def _store_blame_reports(self, connection: Connection) -> None:
        for record in self._batch:
            try:
                if isinstance(record, BlameFile) and add_blame(connection, record):
                    self._blame_reports += 1
            except InputError as error:
                self._skipped.append(str(error))

    def _store_spaces_and_sessions(self, connection: Connection) -> None:
        for record in self._batch:
            try:
                if isinstance(record, SpaceFile) and add_space(connection, record):
                    self._spaces += 1
                if isinstance(record, SessionFile) and add_session(connection, record):
                    self._sessions += 1
            except InputError as error:
                self._skipped.append(str(error))


def _json_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.json") if not path.name.startswith("."))


def _oldest_first(node_paths: Iterable[Path]) -> list[Path]:
    """Sort parents before children, so that a search finds each text at the node that introduced it."""
    return sorted(node_paths, key=_created_at)


def _created_at(node_path: Path) -> tuple[str, int]:
    """Return a node file's timestamp, and to break ties its time in microseconds, as far as it gives them."""
    try:
        document = jsontext.loads(read_text(node_path).encode(), jsontext.MAX_DEPTH + 2)
    except (InputError, ValueError):
        return "", 0
    fields = jsontext.as_object(document)
    timestamp = jsontext.as_text(fields.get("timestamp"))
    created_us = jsontext.as_object(fields.get(OWN_FIELD)).get("createdUs")
    if not isinstance(created_us, int):
        created_us = 0
    return timestamp, created_us


def _numbered_lines(stream: BufferedReader, name: str) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, in UTF-8, with its number."""
    text = text_stream(stream)
    for number in count(1):
        line = text.readline(MAX_RECORD_CHARACTERS)
        if not line:
            return
        if len(line) == MAX_RECORD_CHARACTERS:
            raise TooLargeError(f"Line {number} of {name} is over 512 MiB. Give a file written by `forkmind export`.")
        data = line.encode().removeprefix(codecs.BOM_UTF8).strip()  # Files that were joined each keep their mark.
        if data:
            yield number, data


def _records(lines: Iterator[tuple[int, bytes]], name: str) -> Iterator[tuple[str, bytes]]:
    """Yield each record with where it is from. There is one a line, unless the file is laid out as JSON documents."""
    first = next(lines, None)
    if first is None:
        raise InputError(f"{name} is empty. Check that the export which wrote it succeeded.")
    _, first_line = first
    all_lines = chain([first], lines)
    has_documents = first_line == b"{" or first_line.startswith((b"[", b'{"nodes":'))
    if has_documents:
        for number, document in _documents(all_lines):
            yield from _records_in_document(document, name if number == 1 else f"{name}, line {number}")
        return
    for number, line in all_lines:
        yield f"{name}, line {number}", line


def _documents(lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Yield each document with the number of its first line. jq writes several, one after another."""
    document: list[bytes] = []
    first_number = 1
    for number, line in lines:
        starts_another = bool(document) and document[-1].endswith(b"}") and line.startswith(b"{")
        if starts_another:  # Within a document, a comma would be between the two.
            yield first_number, b"\n".join(document)
            document = []
            first_number = number
        document.append(line)
    yield first_number, b"\n".join(document)


def _records_in_document(document: bytes, name: str) -> Iterator[tuple[str, bytes]]:
    """The document is one record, a list of them, or what /api/graph gives."""
    try:
        document = jsontext.compact(document)
        if document.startswith(b'{"nodes":['):
            _, start, end = jsontext.members(document)[0]
            document = document[start:end]
    except jsontext.NotJsonError:
        yield name, document  # Decoding it fails again, and is reported like any other record.
        return
    records = jsontext.elements(document) if document.startswith(b"[") else [document]
    for number, record in enumerate(records, 1):
        yield f"{name}, item {number}", record
