"""Keeping the tables of recent runs, so that they can be read after the process that made them has ended.

Like the other past results, a saved table has figures, names and refs, and no text of a prompt or of an answer.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from forkmind.errors import NotFoundError
from forkmind.files import write_atomically
from forkmind.history.models import Model
from forkmind.history.read.refs import resolve
from forkmind.regression.case_files import ListedTest
from forkmind.regression.results import Check
from forkmind.regression.suites.divergence import group_failures
from forkmind.regression.suites.models import Cell, MatrixReport
from forkmind.regression.suites.past import FOLDER, past_results, writing_results
from forkmind.store.database import Database

KEPT_TABLES = 20  # For each suite, of whole runs, and as many of partial ones.
_QUOTATION = re.compile(r"""(?<= )['"{/].*""", re.DOTALL)  # How a check's name quotes a phrase, pattern or arguments.


class SavedTable(Model, frozen=True, kw_only=True):
    """A run's report without its texts. `files` has the name of each scenario's file.

    The number in a ref changes when an earlier attempt is removed, so `attempt_ids` says which attempt each ref meant.
    """

    report: MatrixReport
    files: list[str]
    attempt_ids: dict[str, str]


def save_table(
    store: Path, database: Database, run_id: str, report: MatrixReport, entries: Sequence[ListedTest]
) -> None:
    """Keep a run's table, and drop those that have grown too old. `entries` are the report's scenarios."""
    table = SavedTable(
        report=_without_texts(report),
        files=[entry.path.name for entry in entries],
        attempt_ids=_attempt_ids(database, report),
    )
    with writing_results(store):
        write_atomically(store / FOLDER / _file_name(run_id), msgspec.json.encode(table))
        kept_names = {_file_name(run) for run in [run_id, *_recent_runs(store)]}
        for path in (store / FOLDER).glob(_file_name("*")):
            if path.name not in kept_names:
                path.unlink()


def saved_table(store: Path, run_id: str) -> SavedTable:
    """Read the table of the run with this id."""
    for path in (store / FOLDER).glob(_file_name("*")):
        if path.name == _file_name(run_id):
            with suppress(OSError, UnicodeError, msgspec.DecodeError):
                return msgspec.json.decode(path.read_bytes(), type=SavedTable)
    raise NotFoundError(
        "table",
        f"No table is kept of the run {run_id}. Tables are kept for each suite's last {KEPT_TABLES} runs. "
        "Choose a later run, or run the suite again.",
    )


def _file_name(run_id: str) -> str:
    return f"table-{run_id}.json"


def _recent_runs(store: Path) -> list[str]:
    runs = defaultdict(list)
    for result in past_results(store):
        runs[result.suite, result.partial].append(result.run)
    return [run for series in runs.values() for run in series[-KEPT_TABLES:]]


def _attempt_ids(database: Database, report: MatrixReport) -> dict[str, str]:
    cells = [cell for scenario in report.scenarios for cell in scenario.cells]
    refs = {ref for cell in cells for ref in (cell.baseline, cell.candidate, cell.blame_ref) if ref}
    attempt_ids = {}
    with database.read() as connection:
        for ref in refs:
            with suppress(NotFoundError):  # It was removed during the run.
                attempt_ids[ref] = resolve(connection, ref).attempt.id
    return attempt_ids


def _without_texts(report: MatrixReport) -> MatrixReport:
    scenarios = [
        replace(scenario, cells=[_cell_without_texts(cell) for cell in scenario.cells]) for scenario in report.scenarios
    ]
    return replace(
        report,
        scenarios=scenarios,
        failures=group_failures(scenarios),
        notes=_counted(report.notes, "Warnings"),
        problems=_counted(report.problems, "Problems with test files"),
    )


def _cell_without_texts(cell: Cell) -> Cell:
    divergence = cell.divergence
    if divergence:
        divergence = replace(divergence, summary=_unquoted(divergence.summary))
    return replace(
        cell,
        notes=_counted(cell.notes, "Notes on this test"),
        failures=[_check_without_texts(check) for check in cell.failures],
        skipped=[_check_without_texts(check) for check in cell.skipped],
        divergence=divergence,
    )


def _check_without_texts(check: Check) -> Check:
    return Check(_unquoted(check.name), check.status, "")


def _unquoted(words: str) -> str:
    return _QUOTATION.sub("…", words)


def _counted(texts: list[str], title: str) -> list[str]:
    """Say that there were such texts, so that a run with warnings does not look like one without."""
    if not texts:
        return []
    return [f"{title}: {len(texts)}. They may quote a prompt, so they were shown at the time and not kept."]
