"""Plain JSON into history. What cannot be read is named and skipped; importing twice adds nothing."""

import codecs
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain
from pathlib import Path

from forkmind.errors import InputError, TooLargeError
from forkmind.files import read_text, text_stream
from forkmind.history.files.nodefile import TEAM_MIRROR_MARK, NodeFile, decode
from forkmind.history.files.spacefile import SessionFile, SpaceFile, add_session, add_space
from forkmind.history.models import Transfer
from forkmind.history.read.runs import save_run
from forkmind.history.read.tags import check_tag_name
from forkmind.history.records import RunRecord
from forkmind.history.requests import RequestParser
from forkmind.history.write.append import append
from forkmind.store import graph
from forkmind.store.database import Database, get_fact, set_fact
from forkmind.wire import jsontext

MAX_RECORD_CHARACTERS = 512 << 20

_BATCH_RECORDS = 100
_BATCH_BYTES = 4 << 20  # Small transactions leave gaps for a proxy that records into the same store.
_TO_USE_TEAM_MIRROR = "Set FORKMIND_DATABASE_URL, or `forkmind import` that folder for a copy of your own."
_SCANNED = "nodes_folder_mtime_ns"


class _Importer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._parser = RequestParser()
        self._batch: list[NodeFile | RunRecord | SpaceFile | SessionFile] = []
        self._batch_bytes = 0
        self._nodes = self._attempts = self._runs = self._spaces = self._sessions = 0
        self.skipped: list[str] = []

    def add(self, source: str, text: bytes) -> None:
        try:
            self._batch.append(decode(text, self._parser))
        except InputError as error:
            self.skipped.append(f"{source}: {error}")
        self._batch_bytes += len(text)
        if len(self._batch) >= _BATCH_RECORDS or self._batch_bytes >= _BATCH_BYTES:
            self._flush()

    def add_files(self, paths: Iterable[Path]) -> None:
        for path in paths:
            try:
                self.add(str(path), read_text(path).encode())
            except InputError as error:
                self.skipped.append(str(error))

    def _flush(self) -> None:
        if not self._batch:
            return
        files = [record for record in self._batch if isinstance(record, NodeFile)]
        with self._database.write() as connection:
            self._runs += sum(save_run(connection, record) for record in self._batch if isinstance(record, RunRecord))
            nodes, attempts = append(connection, [one for file in files for one in file.recordings])
            for name, key in ((name, file.recordings[0].key) for file in files for name in file.tags):
                seq = graph.node_seqs(connection, [key]).get(key)
                try:
                    current = graph.tagged_node_seq(connection, check_tag_name(name))
                except InputError as error:
                    self.skipped.append(str(error))
                    continue
                if current is None and seq is not None:
                    graph.set_tag(connection, name, seq)
                elif current != seq:
                    self.skipped.append(f"tag {name}: it already names another node here")
            for record in self._batch:
                try:
                    self._spaces += isinstance(record, SpaceFile) and add_space(connection, record)
                    self._sessions += isinstance(record, SessionFile) and add_session(connection, record)
                except InputError as error:
                    self.skipped.append(str(error))
        self._nodes, self._attempts = self._nodes + nodes, self._attempts + attempts
        self._batch, self._batch_bytes = [], 0

    def finish(self) -> Transfer:
        self._flush()
        return Transfer(self._nodes, self._attempts, self._runs, self.skipped, self._spaces, self._sessions)


def _json_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.json") if not path.name.startswith("."))


def _oldest_first(paths: Iterable[Path]) -> list[Path]:
    """Parents before children, so that each text is found at the node that introduced it."""

    def started(path: Path) -> tuple[str, int]:
        try:
            fields = jsontext.as_object(jsontext.loads(read_text(path).encode(), jsontext.MAX_DEPTH + 2))
        except (InputError, ValueError):
            return "", 0
        own = jsontext.as_object(fields.get("forkmind"))
        created_us = own.get("createdUs")
        return jsontext.as_text(fields.get("timestamp")), created_us if isinstance(created_us, int) else 0

    return sorted(paths, key=started)


def import_path(database: Database, source: Path) -> Transfer:
    """A JSONL export, one node file, or a folder with node files in it or in its nodes/."""
    if not source.is_dir():
        try:
            with source.open("rb") as stream:
                return import_stream(database, stream, str(source))
        except OSError as error:
            raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    if (source / ".forkmind").is_dir():
        source /= ".forkmind"
    if (source / "history.db").exists() and not (source / "nodes").is_dir():
        raise InputError(f"{source} is a store, not an export. Run `forkmind export` there, and import the result.")
    nodes = _json_files(source / "nodes" if (source / "nodes").is_dir() else source)
    paths = [*_json_files(source / "runs"), *_oldest_first(path for path in nodes if path.name != "manifest.json")]
    paths += [*_json_files(source / "spaces"), *_json_files(source / "sessions")]
    if not paths and not (source / "manifest.json").exists():
        raise InputError(f"{source} holds no node files. Give a folder written by `forkmind export` or npm ForkMind.")
    importer = _Importer(database)
    importer.add_files(paths)
    return importer.finish()


def import_stream(database: Database, stream: BufferedReader, name: str) -> Transfer:
    importer = _Importer(database)
    try:
        for source, text in _records(_lines(stream, name), name):
            importer.add(source, text)
    except UnicodeError as error:
        importer.finish()
        raise InputError(f"{name} is not UTF-8 or UTF-16 text. Give a file written by `forkmind export`.") from error
    return importer.finish()


def _lines(stream: BufferedReader, name: str) -> Iterator[tuple[int, bytes]]:
    text, number = text_stream(stream), 0
    while line := text.readline(MAX_RECORD_CHARACTERS):
        number += 1
        if len(line) == MAX_RECORD_CHARACTERS:
            raise TooLargeError(f"Line {number} of {name} is over 512 MiB. Give a file written by `forkmind export`.")
        if data := line.encode().removeprefix(codecs.BOM_UTF8).strip():
            yield number, data


def _records(lines: Iterator[tuple[int, bytes]], name: str) -> Iterator[tuple[str, bytes]]:
    """One record a line, unless the first line shows that the file is a single JSON document."""
    first = next(lines, None)
    if first is None:
        raise InputError(f"{name} is empty. Check that the export which wrote it succeeded.")
    if first[1] != b"{" and not first[1].startswith((b"[", b'{"nodes":')):
        yield from ((f"{name}, line {number}", line) for number, line in chain([first], lines))
        return
    document = b"\n".join(line for _, line in chain([first], lines))
    try:
        document = jsontext.compact(document)
        if document.startswith(b'{"nodes":['):  # What /api/graph gives.
            _, start, end = jsontext.members(document)[0]
            document = document[start:end]
    except jsontext.NotJsonError:
        yield name, document
        return
    items = jsontext.elements(document) if document.startswith(b"[") else [document]
    yield from ((f"{name}, item {number}", item) for number, item in enumerate(items, 1))


def adopt_node_files(database: Database) -> list[str]:
    """Take in the store's own nodes/*.json that are not stored yet. Returns what was skipped, and why."""
    folder = database.folder / "nodes"
    if not folder.is_dir():
        return []
    if (folder / TEAM_MIRROR_MARK).exists():
        return [] if database.exists else [f"{folder}: it mirrors a PostgreSQL database. {_TO_USE_TEAM_MIRROR}"]
    changed = str(folder.stat().st_mtime_ns)
    with database.read() as connection:
        if get_fact(connection, _SCANNED) == changed:
            return []
        known = graph.all_node_ids(connection)
    importer = _Importer(database)
    importer.add_files(_json_files(database.folder / "runs") if not known else [])
    importer.add_files(_oldest_first(path for path in _json_files(folder) if path.stem not in known))
    report = importer.finish()
    if report.nodes and not report.skipped:
        with database.write() as connection:
            set_fact(connection, _SCANNED, changed)
    return report.skipped
