"""Imports a file, a folder or a stream: an export as it is, and every other source as reconstructed runs."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from io import BufferedReader
from itertools import takewhile
from pathlib import Path
from typing import Any

from forkmind.access.authors import own_author
from forkmind.errors import InputError
from forkmind.history.files.container import is_packed
from forkmind.history.files.importing import import_path, import_stream
from forkmind.history.files.packed_export import has_packed_name
from forkmind.history.models import Model, Transfer
from forkmind.reconstruct.plain import field_with_messages, plain_source
from forkmind.reconstruct.recognising import first_values, first_values_of_pipe, source_of
from forkmind.reconstruct.source import SourceKind
from forkmind.reconstruct.source_file import Reading, SourceFile
from forkmind.reconstruct.sources import SOURCES
from forkmind.reconstruct.storing import StoredRun, is_recorded, store_run
from forkmind.settings import Settings
from forkmind.store.database import Database

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_MARKS_OF_AN_EXPORT = (".forkmind", "nodes", "manifest.json", "history.db")
_MAX_NAMED_DAMAGE = 100


class ImportedRuns(Transfer, frozen=True, kw_only=True):
    """What an import of reconstructed runs added.

    `run_ids` has the runs that are new or have grown. `unknown` counts the skipped records of each unknown kind.
    """

    source: str
    run_ids: list[str]
    unknown: dict[str, int]


class ImportProgress(Model, frozen=True, kw_only=True):
    """How far an import of reconstructed runs has got. `bytes_read` is of this file, and is 0 for a pipe."""

    file: str
    bytes_read: int
    attempts: int


def import_history(
    settings: Settings,
    database: Database,
    origin: Path | BufferedReader | None,
    *,
    kind: str | None = None,
    field: str | None = None,
    cwd: Path,
    trust: bool = False,
    on_progress: Callable[[ImportProgress], None] = lambda progress: None,
) -> Transfer:
    """Import what `origin` holds. Without one, the source `kind` finds the files of the project in `cwd`.

    Without `kind`, the content tells. `field` is the path to the messages in each record of plain conversations.
    A packed file counts as someone else's, unless the user says with `trust` that it is their own.
    """
    source = _named_source(kind, field)
    importer = _SourceImporter(settings, database, on_progress, trust=trust)
    if origin is None:
        if source is None or source.find is None:
            raise InputError("There is nothing to import. Name a folder or a file, or pipe one in.")
        paths = source.find(cwd, settings.env)
        if not paths:
            raise InputError(f"No {source.name} history was found for {cwd}. Run this in the project, or name a file.")
        return importer.read_files(source, paths)
    if not isinstance(origin, Path):
        return importer.read_pipe(source, origin, "standard input")
    if origin.is_dir():
        return importer.read_folder(source, origin)
    if origin.is_fifo():
        with origin.open("rb") as stream:
            return importer.read_pipe(source, stream, str(origin))
    if not trust:
        _refuse_false_name(origin)
    return importer.read_file(source, origin)


def _refuse_false_name(path: Path) -> None:
    """Plain JSON is taken on trust, so it must not pass for a shared file."""
    if not has_packed_name(path) or not os.access(path, os.R_OK):
        return
    with path.open("rb") as stream:
        if stream.peek(1) and not is_packed(stream):
            raise InputError(
                f"Nothing was imported from {path}, which is named like a packed file and is none. "
                "Ask for it again, or say that you trust it.",
                options=("trust",),
            )


def _named_source(kind: str | None, field: str | None) -> SourceKind | None:
    if kind is not None and kind not in SOURCES:
        raise InputError(f"There is no source named {kind!r}. Use one of: {', '.join(SOURCES)}.", options=("from",))
    if field is None:
        return None if kind is None else SOURCES[kind]
    source = plain_source(field)
    if kind not in (None, source.name):
        raise InputError(f"Only plain conversations take a field, and {kind} does not. Drop it.", options=("field",))
    return source


def _refuse_wrapped_messages(values: list[Any], name: str) -> None:
    """Raise if the records are wrappers around messages, and say where those are."""
    if field := next(filter(None, map(field_with_messages, values)), None):
        raise InputError(
            f"Nothing was imported from {name}, which has messages in `{field}`. Name that field.", options=("field",)
        )


def _files_below(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES and path.is_file())
    paths = [path for path in paths if path.stat().st_size]  # Claude Code leaves empty ones.
    return [path for path in paths if not any(name.startswith(".") for name in path.relative_to(folder).parts)]


class _SourceImporter:
    """Does one import, and keeps its account. Where a method is given no source, the content tells."""

    def __init__(
        self, settings: Settings, database: Database, on_progress: Callable[[ImportProgress], None], *, trust: bool
    ) -> None:
        self._trust = trust
        self._settings = settings
        self._database = database
        self._author = own_author(settings, database)
        self._on_progress = on_progress
        self._reading = Reading(on_record=self._tell_progress, is_recorded=partial(is_recorded, database))
        self._stored: list[StoredRun] = []
        self._attempts = 0

    def read_file(self, source: SourceKind | None, path: Path) -> Transfer:
        values = first_values(path)
        source = source or source_of(values)
        if source is None:
            _refuse_wrapped_messages(values, str(path))
            return import_path(self._database, path, trust=self._trust)
        self._read(source, SourceFile(path, self._reading))
        return self._report(source, str(path), values)

    def read_pipe(self, source: SourceKind | None, stream: BufferedReader, name: str) -> Transfer:
        values, stream = first_values_of_pipe(stream)
        source = source or source_of(values)
        if source is None:
            _refuse_wrapped_messages(values, name)
            return import_stream(self._database, stream, name, trust=self._trust)
        self._read(source, SourceFile(stream, self._reading, name=name))
        return self._report(source, name, values)

    def read_folder(self, source: SourceKind | None, folder: Path) -> Transfer:
        """A folder is of the kind of its first file that has one, and its files of other kinds are passed over."""
        if source:
            return self.read_files(source, _files_below(folder), str(folder))
        is_export = any((folder / name).exists() for name in _MARKS_OF_AN_EXPORT)
        paths = [] if is_export else _files_below(folder)
        until_an_export = takewhile(bool, map(first_values, paths))
        source = next(filter(None, map(source_of, until_an_export)), None)
        if source is None:
            _refuse_wrapped_messages(first_values(paths[0]) if paths else [], str(folder))
            return import_path(self._database, folder)
        own_paths = [path for path in paths if source_of(first_values(path)) is source]
        self._reading.left_out["files of another kind"] += len(paths) - len(own_paths)
        return self.read_files(source, own_paths, str(folder))

    def read_files(self, source: SourceKind, paths: Iterable[Path], name: str = "this project's files") -> Transfer:
        for path in paths:
            try:
                self._read(source, SourceFile(path, self._reading))
            except InputError as error:
                self._reading.damaged.append(str(error))
        return self._report(source, name, [])

    def _read(self, source: SourceKind, file: SourceFile) -> None:
        for run in source.read(file):
            stored = store_run(
                self._database,
                source.name,
                run,
                self._settings.prices,
                author=self._author,
                on_batch=lambda added: self._add(file, added),
            )
            self._stored.append(stored)

    def _add(self, file: SourceFile, attempts: int) -> None:
        self._attempts += attempts
        self._tell_progress(file)

    def _tell_progress(self, file: SourceFile) -> None:
        self._on_progress(ImportProgress(file=file.name, bytes_read=file.bytes_read, attempts=self._attempts))

    def _report(self, source: SourceKind, name: str, values: list[Any]) -> ImportedRuns:
        reading = self._reading
        left_out = +reading.left_out
        if not self._stored and not reading.damaged and not left_out:
            if source.name == plain_source().name:
                _refuse_wrapped_messages(values, name)
            raise InputError(
                f"No call to a model was found in {name}, read as {source.name}. Check the path and its kind.",
                options=("from",),
            )
        skipped = reading.damaged[:_MAX_NAMED_DAMAGE]
        if unnamed := len(reading.damaged) - len(skipped):
            skipped.append(f"{unnamed:,} more damaged records")
        notes = [f"Left out: {what} ({number:,})." for what, number in left_out.items()]
        notes += reading.advice
        if reading.unknown:
            kinds = ", ".join(f"{kind} ({number:,})" for kind, number in reading.unknown.most_common(10))
            notes.append(f"Skipped records of an unknown kind: {kinds}.")
        return ImportedRuns(
            nodes=sum(run.nodes for run in self._stored),
            attempts=self._attempts,
            runs=sum(run.is_new for run in self._stored),
            skipped=skipped,
            notes=notes,
            source=source.name,
            run_ids=list(dict.fromkeys(run.id for run in self._stored if run.attempts)),
            unknown=dict(reading.unknown),
        )
