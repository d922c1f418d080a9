"""Exporting history as plain JSON: a folder of node files, JSONL, or the mirror beside the database."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from forkmind.errors import ForkMindError, InputError, StoreError
from forkmind.files import atomic_file
from forkmind.history.clock import now_us, to_iso
from forkmind.history.files.nodefile import (
    FORMAT_VERSION,
    OWN_FIELD,
    TEAM_MIRROR_MARK,
    encode_node,
    encode_run,
    encode_space_file,
)
from forkmind.history.files.opening import require_history
from forkmind.history.files.salvage import WholeHistory, check_replaceable, whole_history
from forkmind.history.files.spacefile import SpaceFile, space_files
from forkmind.history.files.stored_attempts import read_attempts
from forkmind.history.files.stored_run_data import WHY_NOT_PLAIN, WHY_NOT_REDACTED, notes_on_left_out
from forkmind.history.models import Transfer
from forkmind.history.read.nodes import node_rows
from forkmind.history.read.refs import locate, nodes_with_id
from forkmind.history.read.runs import all_runs
from forkmind.history.records import RunRecord
from forkmind.history.requests import RequestParser
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Database
from forkmind.store.rows import NodeRow
from forkmind.wire.encoding import MAX_BODY_BYTES
from forkmind.wire.jsontext import dumps, indent

if TYPE_CHECKING:
    from forkmind.history.files.redaction import Redactor

_NPM_MANIFEST_VERSION = "0.1.0"
_JSONL_SUFFIXES = (".jsonl", ".ndjson", ".json")
_RECORD_STARTS = (b'{"run":', b'{"id":', b'{"space":', b'{"session":')


def export_path(
    database: Database, target: Path, as_lines: bool | None = None, redactor: "Redactor | None" = None
) -> Transfer:
    """Export to a JSONL file or to a folder. Unless `as_lines` says which, the target's kind and name decide."""
    require_history(database)
    is_pipe_or_device = target.exists() and not target.is_file() and not target.is_dir()
    if as_lines is None:
        as_lines = is_pipe_or_device or target.suffix.lower() in _JSONL_SUFFIXES
    if not as_lines:
        return export_folder(database, target, redactor)
    if is_pipe_or_device:
        with target.open("wb") as stream:
            return export_lines(database, stream, redactor)
    if target.is_file() and not _is_export(target):
        raise InputError(f"{target} exists and is not an export, so it is left as it is. Choose another name.")
    check_replaceable(database, target)
    behind_links = Path(os.path.realpath(target))
    with _writing(behind_links) as stream:
        return export_lines(database, stream, redactor)


def export_lines(database: Database, out: IO[bytes], redactor: "Redactor | None" = None) -> Transfer:
    """Write one record a line: the runs, the nodes, and then the spaces and sessions."""
    with whole_history(database) as whole:
        return _write_lines(whole, out, redactor)


def _write_lines(whole: WholeHistory, out: IO[bytes], redactor: "Redactor | None") -> Transfer:
    encoder = _HistoryEncoder(whole.database, redactor, whole.left_out)
    for run in encoder.runs():
        out.write(encode_run(run) + b"\n")
    for node in node_rows(whole.database):
        if line := encoder.encode(node):
            out.write(line + b"\n")
    for _, line in encoder.spaces_and_sessions():
        out.write(line + b"\n")
    return encoder.report()


def export_folder(database: Database, folder: Path, redactor: "Redactor | None" = None) -> Transfer:
    """Write one file a record, in npm ForkMind's layout."""
    if redactor and folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and what is in it would not be redacted. Name a new folder.")
    with whole_history(database) as whole:
        return _write_folder(whole, folder, redactor)


def _write_folder(whole: WholeHistory, folder: Path, redactor: "Redactor | None") -> Transfer:
    encoder = _HistoryEncoder(whole.database, redactor, whole.left_out)
    for run in encoder.runs():
        write_run(folder, run)
    root_ids = []
    for node in node_rows(whole.database):
        encoder.write_node(folder, node)
        if not node.parent_id:
            root_ids.append(node.id)
    for name, data in encoder.spaces_and_sessions():
        _write(folder / name, data)
    _write_manifest(folder / "manifest.json", root_ids)
    return encoder.report()


def mirror(database: Database, node_ids: Collection[str]) -> None:
    """Bring the files of these nodes, in the store's own folder, up to date."""
    encoder = _HistoryEncoder(database)
    mark = database.folder / "nodes" / TEAM_MIRROR_MARK
    if node_ids and database.is_remote and not mark.exists():
        with _writing(mark):
            pass  # It is an empty file.
    for node_id in node_ids:
        with database.read() as connection:
            nodes = nodes_with_id(connection, node_id)
        for node in nodes:
            encoder.write_node(database.folder, node)


def write_run(folder: Path, record: RunRecord) -> None:
    _write(folder / "runs" / f"{record.id}.json", encode_run(record))


class _HistoryEncoder:
    """Reads stored records, redacts them if asked, and encodes them. It counts them for the report."""

    def __init__(self, database: Database, redactor: "Redactor | None" = None, skipped: Collection[str] = ()) -> None:
        self._database = database
        self._redactor = redactor
        self._documents = DocumentReader()
        self._parser = RequestParser()
        self._nodes = 0
        self._attempts = 0
        self._runs = 0
        self._spaces = 0
        self._sessions = 0
        self._skipped = list(skipped)

    def encode(self, node: NodeRow) -> bytes | None:
        """Return a node's JSON. A damaged node gives None and is reported, so that the rest can still be saved."""
        try:
            return self._encode(node)
        except (StoreError, ValueError) as error:
            self._skipped.append(f"node {node.id}: {error}")
            return None

    def _encode(self, node: NodeRow) -> bytes:
        with self._database.read() as connection:
            located = locate(connection, node)
            attempts = read_attempts(connection, located, self._parser, self._documents)
            children = graph.child_ids(connection, node.id, with_probes=True)
            tags = graph.tags_of(connection, [node.seq]).get(node.seq, [])
        if self._redactor:
            attempts = [self._redactor.attempt(attempt) for attempt in attempts]
            tags = [tag for tag in tags if self._redactor.text(tag) == tag]
        self._nodes += 1
        self._attempts += len(attempts)
        shown = attempts[located.attempts.index(located.attempt)]
        return encode_node(attempts, shown, children, tags)

    def write_node(self, folder: Path, node: NodeRow) -> None:
        """Write a node's file. Of several nodes with one id, all but the first are named by their keys."""
        with self._database.read() as connection:
            first_with_id = nodes_with_id(connection, node.id)[0]
        name = node.id if first_with_id.seq == node.seq else node.key
        path = folder / "nodes" / f"{name}.json"
        if _is_foreign(path):
            is_mirror = folder.resolve() == self._database.folder.resolve()
            if not is_mirror:
                self._skipped.append(f"{path}: a file of that name, not written by this export, is in the way")
            return
        if data := self.encode(node):
            _write(path, data)

    def runs(self) -> Iterator[RunRecord]:
        for run in all_runs(self._database):
            self._runs += 1
            yield self._redactor.record(run) if self._redactor else run

    def spaces_and_sessions(self) -> Iterator[tuple[str, bytes]]:
        """Yield each one's path in a folder, and its JSON."""
        if self._redactor:  # A checkpoint is named by its content, and so cannot be redacted.
            return
        for file in space_files(self._database):
            if isinstance(file, SpaceFile):
                self._spaces += 1
                name = f"spaces/{file.space.id}.json"
            else:
                self._sessions += 1
                name = f"sessions/{file.session.id}.json"
            yield name, encode_space_file(file)

    def report(self) -> Transfer:
        with self._database.read() as connection:
            notes = notes_on_left_out(connection, WHY_NOT_REDACTED if self._redactor else WHY_NOT_PLAIN)
        return Transfer(
            nodes=self._nodes,
            attempts=self._attempts,
            runs=self._runs,
            skipped=self._skipped,
            spaces=self._spaces,
            sessions=self._sessions,
            notes=notes,
        )


def _write_manifest(path: Path, root_ids: list[str]) -> None:
    """Write the list of roots that npm ForkMind starts from."""
    if _is_foreign(path):
        return
    manifest = {
        "version": _NPM_MANIFEST_VERSION,
        "createdAt": to_iso(now_us()),
        "roots": root_ids,
        OWN_FIELD: {"formatVersion": FORMAT_VERSION},
    }
    _write(path, dumps(manifest))


def _has_own_field(data: bytes) -> bool:
    return f'"{OWN_FIELD}":'.encode() in data


def _is_foreign(path: Path) -> bool:
    """Whether another program, such as npm ForkMind, wrote a file here. Such files are never changed."""
    return path.exists() and not _has_own_field(path.read_bytes())


def _is_export(path: Path) -> bool:
    """Whether a file is empty or an earlier JSONL export, and so may be replaced."""
    with path.open("rb") as stream:
        first_line = stream.readline(MAX_BODY_BYTES)
    if not first_line:
        return True
    return first_line.startswith(_RECORD_STARTS) and _has_own_field(first_line)


@contextmanager
def _writing(path: Path) -> Iterator[IO[bytes]]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as stream:
            yield stream
    except OSError as error:
        raise ForkMindError(f"Cannot write {path}: {error.strerror}. Check the path and the free space.") from error


def _write(path: Path, data: bytes) -> None:
    with _writing(path) as stream:
        stream.write(indent(data) + b"\n")
