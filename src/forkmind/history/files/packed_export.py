"""Exporting history as one packed file: all of it, or one run.

Whatever is written, an import takes. A record that is damaged or past a limit is left out, and named in the report.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from forkmind.errors import ForkMindError, InputError, StoreError, TooLargeError
from forkmind.files import atomic_file
from forkmind.history.files.blame_file import read_blame_file
from forkmind.history.files.container import is_packed
from forkmind.history.files.nodefile import NodeFile, key_for
from forkmind.history.files.opening import require_history
from forkmind.history.files.packfile import PackRecord, PackWriter
from forkmind.history.files.run_data_file import InputFile
from forkmind.history.files.salvage import WholeHistory, check_replaceable, whole_history
from forkmind.history.files.spacefile import SpaceFile, space_files
from forkmind.history.files.stored_attempts import read_attempts
from forkmind.history.files.stored_run_data import (
    WHY_NOT_REDACTED,
    note_on_missing_contents,
    notes_on_left_out,
    read_workspace_file,
)
from forkmind.history.models import Transfer
from forkmind.history.read.nodes import node_rows
from forkmind.history.read.other_calls import read_other_call
from forkmind.history.read.refs import Located, locate, parent_of
from forkmind.history.read.runs import all_runs, find_run, steps_of
from forkmind.history.records import RunRecord
from forkmind.history.requests import RequestParser
from forkmind.store import blame_reports, graph, run_data, run_inputs, workspaces
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection, Database
from forkmind.store.rows import NodeRow

if TYPE_CHECKING:
    from forkmind.history.files.redaction import Redactor

_SUFFIX = ".forkmind"
_WHY_NO_REDACTED_REPORTS = "A quote may hold a secret without the words that show it to be one."


def has_packed_name(target: Path) -> bool:
    """Whether a target's name asks for a packed file. A folder that exists stays a folder."""
    return target.suffix.lower() == _SUFFIX and not target.is_dir()


def export_packed(
    database: Database, target: Path, redactor: "Redactor | None" = None, run: str | None = None
) -> Transfer:
    """Write a packed file, which appears only once it is whole. With `run`, it holds just that run."""
    require_history(database)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device.
            with target.open("wb") as stream:
                return write_packed(database, stream, redactor, run)
        if target.exists() and not _may_be_replaced(target):
            raise InputError(f"{target} exists and is not a packed export, so it is left alone. Choose another name.")
        check_replaceable(database, target)
        behind_links = Path(os.path.realpath(target))
        behind_links.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(behind_links) as stream:
            transfer = write_packed(database, stream, redactor, run)
            stream.flush()
            os.fsync(stream.fileno())  # It may be about to replace the only other copy.
        return transfer
    except OSError as error:
        raise ForkMindError(f"Cannot write {target}: {error.strerror}. Check the path and the free space.") from error


def _may_be_replaced(path: Path) -> bool:
    with path.open("rb") as stream:
        return not stream.peek(1) or is_packed(stream)


def write_packed(
    database: Database, out: IO[bytes], redactor: "Redactor | None" = None, run: str | None = None
) -> Transfer:
    """Write a packed file to a stream. Of a damaged store, it holds all that is whole."""
    with whole_history(database) as whole:
        if run is None:
            return _write_all(whole, out, redactor)
        return _write_run(whole, out, redactor, run)


def _write_all(whole: WholeHistory, out: IO[bytes], redactor: "Redactor | None") -> Transfer:
    packer = _Packer(whole, out, redactor)
    for record in all_runs(whole.database):
        packer.add_run(record)
    for node in node_rows(whole.database):
        packer.add_node(node)
    packer.add_run_data()
    packer.add_blame_reports()
    packer.add_spaces_and_sessions()
    return packer.finish()


def _write_run(whole: WholeHistory, out: IO[bytes], redactor: "Redactor | None", run: str) -> Transfer:
    with whole.database.read() as connection:
        record = find_run(connection, run)
        nodes, attempt_ids = _run_with_ancestors(connection, record.id)
    packer = _Packer(whole, out, redactor)
    packer.add_run(record)
    for node in nodes:
        packer.add_node(node, attempt_ids)
    packer.add_run_data(record.id)
    packer.add_blame_reports()
    return packer.finish()


def _run_with_ancestors(connection: Connection, run_id: str) -> tuple[list[NodeRow], set[str]]:
    """The nodes, in the order stored, and the ids of a run's attempts and of all the attempts that those continue."""
    nodes: dict[int, NodeRow] = {}
    attempt_ids: set[str] = set()
    for node, attempt in steps_of(connection, run_id):
        step: Located | None = Located(node, [attempt], attempt)
        while step and step.attempt.id not in attempt_ids:
            attempt_ids.add(step.attempt.id)
            nodes[step.node.seq] = graph.node_at(connection, step.node.seq)
            step = parent_of(connection, step)
    return [nodes[seq] for seq in sorted(nodes)], attempt_ids


class _Packer:
    """Reads stored records, redacts them if asked, and writes them. It counts them for the report."""

    def __init__(self, whole: WholeHistory, out: IO[bytes], redactor: "Redactor | None") -> None:
        self._database = whole.database
        self._writer = PackWriter(out)
        self._redactor = redactor
        self._documents = DocumentReader()
        self._parser = RequestParser()
        self._counts: Counter[str] = Counter()
        self._skipped = list(whole.left_out)
        self._notes: list[str] = []
        self._run_ids: list[str] = []  # Of the runs that were written.
        self._attempt_ids: set[str] = set()  # Of the attempts that were.

    def add_run(self, run: RunRecord) -> None:
        if self._write("run", run.id, self._redactor.record(run) if self._redactor else run):
            self._run_ids.append(run.id)

    def add_run_data(self, only_run_id: str | None = None) -> None:
        """Write the input and the files of the runs that were added, and the other calls of that run or of all."""
        with self._database.read() as connection:
            if self._redactor:
                self._notes.extend(notes_on_left_out(connection, WHY_NOT_REDACTED, only_run_id))
                return
            for row in run_data.other_call_rows(connection, only_run_id):
                with self._skipping(f"other call {row.id}"):
                    self._write("other call", row.id, read_other_call(row))
            for run_id in self._run_ids:
                with self._skipping(f"the piped input of run {run_id}"):
                    self._add_input(connection, run_id)
                with self._skipping(f"the files of run {run_id}"):
                    self._add_workspace(connection, run_id)

    def _add_input(self, connection: Connection, run_id: str) -> None:
        if data := run_inputs.input_of(connection, run_id):
            self._write("input", f"of run {run_id}", InputFile(run_id=run_id, data=data))

    def _add_workspace(self, connection: Connection, run_id: str) -> None:
        if records := workspaces.snapshots_of_run(connection, run_id):
            file, missing = read_workspace_file(connection, run_id, records)
            self._write("workspace", f"of run {run_id}", file)
            if missing:
                self._notes.append(note_on_missing_contents(run_id, missing))

    @contextmanager
    def _skipping(self, name: str) -> Iterator[None]:
        """Report what is damaged under that name, and go on."""
        try:
            yield
        except (StoreError, ValueError) as error:
            self._skipped.append(f"{name}: {error}")

    def add_node(self, node: NodeRow, attempt_ids: Collection[str] | None = None) -> None:
        """Write a node with those of its attempts, or with all of them."""
        with self._skipping(f"node {node.id}"):
            file = self._read_node(node, attempt_ids)
            if self._write("node", node.id, file):
                self._counts["attempt"] += len(file.attempts)
                self._attempt_ids.update(attempt.meta.id for attempt in file.attempts)

    def _read_node(self, node: NodeRow, attempt_ids: Collection[str] | None) -> NodeFile:
        with self._database.read() as connection:
            attempts = read_attempts(connection, locate(connection, node), self._parser, self._documents)
            tags = graph.tags_of(connection, [node.seq]).get(node.seq, [])
        if node.key != key_for(node.id, attempts[0].request.key_under(node.parent_id)):
            raise ValueError("its request or parent does not match its key")
        if attempt_ids is not None:
            attempts = [attempt for attempt in attempts if attempt.meta.id in attempt_ids]
        if self._redactor:
            attempts = [self._redactor.attempt(attempt) for attempt in attempts]
            tags = [tag for tag in tags if self._redactor.text(tag) == tag]
        return NodeFile(attempts=attempts, tags=tags)

    def add_blame_reports(self) -> None:
        """Write the reports that quote only attempts which were written."""
        with self._database.read() as connection:
            outlines = blame_reports.outlines(connection)
            outlines = [outline for outline in outlines if self._attempt_ids.issuperset(outline.sources)]
            if self._redactor and outlines:
                self._notes.append(f"Blame reports are left out ({len(outlines):,}). {_WHY_NO_REDACTED_REPORTS}")
                return
            for outline in outlines:
                with self._skipping(f"blame report {outline.id}"):
                    self._write("blame report", outline.id, read_blame_file(connection, outline))

    def add_spaces_and_sessions(self) -> None:
        if self._redactor:  # A checkpoint is named by its content, and so cannot be redacted.
            return
        for file in space_files(self._database):
            if isinstance(file, SpaceFile):
                self._write("space", file.space.name, file)
            else:
                self._write("session", file.session.name, file)

    def _write(self, kind: str, name: str, record: PackRecord) -> bool:
        try:
            self._writer.add(record)
        except TooLargeError as error:
            self._skipped.append(f"{kind} {name}: {error}")
            return False
        self._counts[kind] += 1
        return True

    def finish(self) -> Transfer:
        self._writer.finish()
        return Transfer(
            nodes=self._counts["node"],
            attempts=self._counts["attempt"],
            runs=self._counts["run"],
            skipped=self._skipped,
            spaces=self._counts["space"],
            sessions=self._counts["session"],
            other_calls=self._counts["other call"],
            inputs=self._counts["input"],
            workspaces=self._counts["workspace"],
            notes=self._notes,
            blame_reports=self._counts["blame report"],
        )
