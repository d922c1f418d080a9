"""Reads what was selected of a run, as the records of a packed file. Damage raises StoreError."""

from collections.abc import Iterator

from msgspec.structs import replace

from forkmind.history.files.blame_file import BlameFile, parts_naming_calls, read_blame_file
from forkmind.history.files.nodefile import NodeFile
from forkmind.history.files.run_data_file import InputFile, WorkspaceFile
from forkmind.history.files.stored_attempts import read_attempts
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.read.other_calls import read_other_call
from forkmind.history.read.refs import locate
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.history.requests import RequestParser
from forkmind.settings import Settings
from forkmind.sharing.rerun_masks import with_masks
from forkmind.sharing.selection import RunSelection
from forkmind.sharing.workspace import shared_workspace
from forkmind.store import run_data, run_inputs
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection

SharedRecord = RunRecord | NodeFile | NewOtherCall | InputFile | WorkspaceFile | BlameFile


def selected_records(
    connection: Connection, settings: Settings, selection: RunSelection, *, files: bool = True
) -> Iterator[SharedRecord]:
    """Each record, in an order that an import takes. Files can be read while the connection is open."""
    run_id = selection.run.id
    yield with_masks(connection, settings, selection.run)
    yield from _nodes(connection, selection)
    for row in run_data.other_call_rows(connection, run_id):
        yield read_other_call(row)
    if data := run_inputs.input_of(connection, run_id):
        yield InputFile(run_id=run_id, data=data)
    if files and (workspace := shared_workspace(connection, run_id)):
        yield workspace
    for outline in selection.reports:
        yield _without_other_runs(read_blame_file(connection, outline), selection)


def _nodes(connection: Connection, selection: RunSelection) -> Iterator[NodeFile]:
    parser = RequestParser()
    documents = DocumentReader()
    for node in selection.nodes:
        located = locate(connection, node)
        rows = [row for row in located.attempts if row.id in selection.roles]
        if not rows:  # They were removed meanwhile.
            continue
        attempts = read_attempts(connection, located._replace(attempts=rows, attempt=rows[0]), parser, documents)
        for attempt in attempts:
            attempt.meta.account = {}  # Who paid. A fork would name that account beside the receiver's key.
            if selection.roles[attempt.meta.id] == "earlier":
                _detach_from_its_run(attempt)
        yield NodeFile(attempts=attempts, tags=selection.tags.get(node.seq, []))


def _detach_from_its_run(attempt: NewAttempt) -> None:
    attempt.meta = replace(attempt.meta, run=None, step=None, test=None, notes=[])


def _without_other_runs(file: BlameFile, selection: RunSelection) -> BlameFile:
    """A quoted text may have come in with a call that stays behind. It is then placed at the call that was probed."""
    node_ids = {node.id for node in selection.nodes}
    for part in parts_naming_calls(file.report):
        if part.get("run") not in (None, selection.run.id):
            part["run"] = None
            part["step"] = None
        if part["node"] not in node_ids:
            part["node"] = part["ref"].partition("@")[0]
    file.report["pinned"] = None  # A file of this project's.
    file.attempts_by_ref = {ref: id_ for ref, id_ in file.attempts_by_ref.items() if id_ in selection.roles}
    return file
