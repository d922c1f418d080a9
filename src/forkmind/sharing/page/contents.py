"""Reads all that a page shows of a run, with the readers that answer the dashboard.

The store must hold nothing but what is shared, since a conversation's tree has whatever the store has.
`web/src/standalone/data.ts` declares the same shapes.
"""

from msgspec.structs import replace

from forkmind.blame.models import BlameReport
from forkmind.blame.reports import reports_of
from forkmind.errors import TooLargeError
from forkmind.explain.models import Explanation
from forkmind.explain.report import explain
from forkmind.history.models import Model, Summary
from forkmind.history.paging import MAX_LIMIT
from forkmind.history.read.conversations import Tree, tree_of
from forkmind.history.read.excerpts import excerpt_of
from forkmind.history.read.listing import summaries
from forkmind.history.read.node_or_run import RUN_PREFIX
from forkmind.history.read.nodes import node_rows
from forkmind.history.read.other_call_listing import OtherCallDetails, all_other_call_details
from forkmind.history.read.refs import Located, attempt_ref, is_probe, locate, parent_of
from forkmind.history.read.run_details import RunDetails, run_details, run_input
from forkmind.history.read.steps.listing import all_steps
from forkmind.history.read.steps.models import RunStep
from forkmind.history.read.surroundings import source_of
from forkmind.offload.savings import OffloadSavings, offload_savings
from forkmind.settings import Settings
from forkmind.sharing.page.value_table import ValueTable
from forkmind.store import graph
from forkmind.store.database import Connection, Database
from forkmind.timetravel.compare.inspection import inspect
from forkmind.timetravel.filediff.files import ChangedFiles, FileSelection, changed_files

MAX_DATA_BYTES = 100 << 20

_INPUT_CHARACTERS = 1_000_000
_EVERY_FILE = FileSelection(limit=None)
_NO_FILES = ChangedFiles(items=[], total=0, next_cursor=None, notes=[])


class _PageAttempt(Model, frozen=True, kw_only=True):
    """One call. `parent` and `source` are refs, `tree` its conversation's id, `inspection` a place in the table."""

    summary: Summary
    parent: str | None
    source: str | None
    tree: str
    files: ChangedFiles | None
    inspection: int


class _PageContents(Model, frozen=True, kw_only=True):
    """The last entry of a page's table."""

    is_masked: bool
    details: RunDetails
    steps: list[RunStep]
    other_calls: list[OtherCallDetails]
    files: ChangedFiles | None
    explanation: Explanation
    savings: OffloadSavings | None
    reports: list[BlameReport]
    trees: list[Tree]
    attempts: list[_PageAttempt]


def page_data(settings: Settings, database: Database, run_id: str, *, is_masked: bool) -> bytes:
    """The JSON that a page holds."""
    table = ValueTable()
    run_ref = RUN_PREFIX + run_id
    details = _with_more_input(database, run_details(database, run_id))
    attempts = []
    with database.read() as connection:
        for located in _shown_attempts(database, connection):
            attempts.append(_page_attempt(database, connection, located, details, table))
            _check_size(table)
    tree_ids = dict.fromkeys(attempt.tree for attempt in attempts)
    contents = _PageContents(
        is_masked=is_masked,
        details=details,
        steps=all_steps(database, run_id),
        other_calls=all_other_call_details(database, run_id),
        files=changed_files(database, run_ref, _EVERY_FILE),
        explanation=explain(settings, database, run_ref),
        savings=offload_savings(settings, database, run_id),
        reports=reports_of(database, limit=MAX_LIMIT),
        trees=[tree_of(database, tree_id) for tree_id in tree_ids],
        attempts=attempts,
    )
    table.add(contents)
    _check_size(table)
    return table.to_json()


def _with_more_input(database: Database, details: RunDetails) -> RunDetails:
    """The dashboard shows only the start of the input, and offers the rest as a download."""
    if details.input is None:
        return details
    return replace(details, input=excerpt_of(run_input(database, details.run.id), _INPUT_CHARACTERS))


def _shown_attempts(database: Database, connection: Connection) -> list[Located]:
    """Every attempt of the nodes that a graph draws. It draws none that only probes have."""
    shown: list[Located] = []
    for node in node_rows(database):
        located = locate(connection, node)
        if not all(map(is_probe, located.attempts)):
            shown += map(located.at, located.attempts)
    return shown


def _page_attempt(
    database: Database, connection: Connection, located: Located, details: RunDetails, table: ValueTable
) -> _PageAttempt:
    [summary] = summaries(connection, [located.attempt])
    parent = parent_of(connection, located)
    source = source_of(connection, located)
    return _PageAttempt(
        summary=summary,
        parent=attempt_ref(connection, parent.node.id, parent.attempt.id) if parent else None,
        source=summaries(connection, [source])[0].ref if source else None,
        tree=graph.node_at(connection, located.attempt.root_seq).id,
        files=_files_of(database, summary, details),
        inspection=table.add(inspect(database, summary.ref)),
    )


def _files_of(database: Database, summary: Summary, details: RunDetails) -> ChangedFiles | None:
    if details.workspace is None or summary.run != details.run.id:
        return None
    if not any(changed.step == summary.step for changed in details.workspace.steps):
        return _NO_FILES  # Asking would read the whole workspace again.
    return changed_files(database, summary.ref, _EVERY_FILE)


def _check_size(table: ValueTable) -> None:
    if table.size_bytes > MAX_DATA_BYTES:
        raise TooLargeError(
            f"A page holds at most {MAX_DATA_BYTES >> 20} MiB of a run, and this run has more. "
            "Share it as a .forkmind file."
        )
