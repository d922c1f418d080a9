"""History out to plain JSON: a folder of node files, JSONL, or the mirror beside the database."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from forkmind.errors import ForkMindError, InputError, StoreError
from forkmind.files import atomic_file
from forkmind.history.clock import now_us, to_iso
from forkmind.history.files.nodefile import OWN_FIELD, TEAM_MIRROR_MARK, encode_node, encode_run, encode_space_file
from forkmind.history.files.opening import require_history
from forkmind.history.files.spacefile import SpaceFile, space_files
from forkmind.history.models import Transfer
from forkmind.history.read.nodes import node_rows
from forkmind.history.read.refs import locate, nodes_with_id
from forkmind.history.read.runs import all_runs
from forkmind.history.records import AttemptMeta, NewAttempt, RunRecord, decode_record
from forkmind.history.requests import RequestParser
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Database
from forkmind.store.packing import CompressedBody, unpack
from forkmind.store.rows import NodeRow
from forkmind.wire.dialects import dialect_named
from forkmind.wire.encoding import MAX_BODY_BYTES
from forkmind.wire.jsontext import dumps, indent

if TYPE_CHECKING:
    from forkmind.history.files.redaction import Redactor

_NPM_MANIFEST_VERSION = "0.1.0"


class _Exporter:
    def __init__(self, database: Database, redactor: "Redactor | None" = None) -> None:
        self._database, self._redactor = database, redactor
        self._documents = DocumentReader()
        self._parser = RequestParser()
        self._nodes = self._attempts = self._runs = 0
        self._others = {"spaces": 0, "sessions": 0}
        self._skipped: list[str] = []

    def encode(self, node: NodeRow) -> bytes | None:
        """None when the node is damaged, so that the rest can still be saved."""
        try:
            return self._encode(node)
        except (StoreError, ValueError) as error:
            self._skipped.append(f"node {node.id}: {error}")
            return None

    def _encode(self, node: NodeRow) -> bytes:
        dialect = dialect_named(node.dialect)
        with self._database.read() as connection:
            found = locate(connection, node)
            path = decode_record(found.attempt.sending, AttemptMeta).path
            request = self._parser.parse(dialect, self._documents.read(connection, node.layout), path)
            recordings = []
            for row in found.attempts:
                meta, body = decode_record(row.sending, AttemptMeta), CompressedBody(unpack(row.body))
                one = NewAttempt(node.key, node.id, node.parent_id, node.created_us, request, meta, body)
                if row.original_layout:
                    one.original = self._parser.parse(
                        dialect, self._documents.read(connection, row.original_layout), meta.path
                    )
                recordings.append(one)
            children = graph.child_ids(connection, node.id)
            tags = graph.tags_of(connection, [node.seq]).get(node.seq, [])
        if self._redactor:
            recordings = list(map(self._redactor.recording, recordings))
            tags = [tag for tag in tags if self._redactor.text(tag) == tag]
        self._nodes += 1
        self._attempts += len(recordings)
        return encode_node(recordings, recordings[found.attempts.index(found.attempt)], children, tags)

    def write_node(self, folder: Path, node: NodeRow) -> None:
        with self._database.read() as connection:
            shares_id = nodes_with_id(connection, node.id)[0].seq != node.seq
        path = folder / "nodes" / f"{node.key if shares_id else node.id}.json"
        if path.exists() and f'"{OWN_FIELD}":'.encode() not in path.read_bytes():
            if folder.resolve() != self._database.folder.resolve():
                self._skipped.append(f"{path}: a file of that name, not written by this export, is in the way")
            return  # npm ForkMind's own files are never changed.
        if data := self.encode(node):
            _write(path, data)

    def all_runs(self) -> Iterator[RunRecord]:
        for record in all_runs(self._database):
            self._runs += 1
            yield self._redactor.record(record) if self._redactor else record

    def spaces_and_sessions(self) -> Iterator[tuple[str, bytes]]:
        """Each with its path in a folder. A checkpoint is named by its content, and so cannot be redacted."""
        for file in () if self._redactor else space_files(self._database):
            kind, owner = ("spaces", file.space) if isinstance(file, SpaceFile) else ("sessions", file.session)
            self._others[kind] += 1
            yield f"{kind}/{owner.id}.json", encode_space_file(file)

    def report(self) -> Transfer:
        return Transfer(self._nodes, self._attempts, self._runs, self._skipped, **self._others)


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


def write_run(folder: Path, record: RunRecord) -> None:
    _write(folder / "runs" / f"{record.id}.json", encode_run(record))


def export_lines(database: Database, out: IO[bytes], redactor: "Redactor | None" = None) -> Transfer:
    exporter = _Exporter(database, redactor)
    for record in exporter.all_runs():
        out.write(encode_run(record) + b"\n")
    for node in node_rows(database):
        if line := exporter.encode(node):
            out.write(line + b"\n")
    for _, line in exporter.spaces_and_sessions():
        out.write(line + b"\n")
    return exporter.report()


def export_folder(database: Database, folder: Path, redactor: "Redactor | None" = None) -> Transfer:
    if redactor and folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty, and what is in it would not be redacted. Name a new folder.")
    exporter, roots = _Exporter(database, redactor), []
    for record in exporter.all_runs():
        write_run(folder, record)
    for node in node_rows(database):
        exporter.write_node(folder, node)
        roots += [] if node.parent_id else [node.id]
    for name, data in exporter.spaces_and_sessions():
        _write(folder / name, data)
    manifest = folder / "manifest.json"
    if not manifest.exists() or f'"{OWN_FIELD}":'.encode() in manifest.read_bytes():
        fields = {"version": _NPM_MANIFEST_VERSION, "createdAt": to_iso(now_us()), "roots": roots}
        _write(manifest, dumps({**fields, OWN_FIELD: {"formatVersion": 1}}))
    return exporter.report()


def _is_export(path: Path) -> bool:
    with path.open("rb") as stream:
        first = stream.readline(MAX_BODY_BYTES)
    return not first or (
        first.startswith((b'{"run":', b'{"id":', b'{"space":', b'{"session":')) and f'"{OWN_FIELD}":'.encode() in first
    )


def export_path(
    database: Database, target: Path, as_lines: bool | None = None, redactor: "Redactor | None" = None
) -> Transfer:
    require_history(database)
    if target.exists() and not (target.is_file() or target.is_dir()) and as_lines is not False:  # A pipe or a device.
        with target.open("wb") as stream:
            return export_lines(database, stream, redactor)
    if as_lines is None:
        as_lines = target.suffix.lower() in (".jsonl", ".ndjson", ".json")
    if not as_lines:
        return export_folder(database, target, redactor)
    if target.is_file() and not _is_export(target):
        raise InputError(f"{target} exists and is not an export, so it is left as it is. Choose another name.")
    with _writing(Path(os.path.realpath(target))) as stream:
        return export_lines(database, stream, redactor)


def mirror(database: Database, node_ids: Collection[str]) -> None:
    """Bring the files of these nodes, in the store's own folder, up to date."""
    exporter, mark = _Exporter(database), database.folder / "nodes" / TEAM_MIRROR_MARK
    if node_ids and database.is_remote and not mark.exists():
        with _writing(mark):
            pass
    for node_id in node_ids:
        with database.read() as connection:
            nodes = nodes_with_id(connection, node_id)
        for node in nodes:
            exporter.write_node(database.folder, node)
