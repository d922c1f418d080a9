"""Looking up what one cell of a saved table points to: its answers in the history, and its test."""

from contextlib import suppress
from pathlib import Path

from forkmind.errors import InputError, NotFoundError
from forkmind.history.models import Model
from forkmind.history.read.refs import attempt_ref
from forkmind.regression.assertions import Assertions
from forkmind.regression.case_files import CaseFolder
from forkmind.regression.model import Pin, Pinned
from forkmind.regression.results import Kind
from forkmind.regression.suites.models import Cell
from forkmind.regression.suites.saved_tables import SavedTable, saved_table
from forkmind.store.database import Connection, Database


class OpenedCell(Model, frozen=True, kw_only=True):
    """A cell's refs as they are numbered now, and its test as it is pinned now. What has been removed is None.

    `banned` has the tools that the test forbids. Only a case has `assertions`.
    """

    baseline: str | None
    candidate: str | None
    blame_ref: str | None
    pin: Pin | None
    assertions: Assertions | None
    banned: list[str]


def open_cell(store: Path, database: Database, run_id: str, *, kind: Kind, name: str, variant: str) -> OpenedCell:
    table = saved_table(store, run_id)
    cell, file_name = _find_cell(table, kind, name, variant)
    test = None
    with suppress(InputError):  # The test was removed or renamed.
        test = CaseFolder(store, kind).load_named(name, file_name)
    with database.read() as connection:
        return OpenedCell(
            baseline=_current_ref(connection, table, cell.baseline),
            candidate=_current_ref(connection, table, cell.candidate),
            blame_ref=_current_ref(connection, table, cell.blame_ref),
            pin=test.summary(notes=[]) if test else None,
            assertions=_case_assertions(test),
            banned=list(test.banned) if test else [],
        )


def _find_cell(table: SavedTable, kind: Kind, name: str, variant: str) -> tuple[Cell, str]:
    """Return the cell, and the name of its test's file."""
    for scenario, file_name in zip(table.report.scenarios, table.files, strict=False):
        for cell in scenario.cells:
            if (scenario.kind, scenario.name, cell.variant) == (kind, name, variant):
                return cell, file_name
    raise NotFoundError("cell", f"That run did not have the {kind} {name!r} on {variant!r}. Choose one from its table.")


def _current_ref(connection: Connection, table: SavedTable, saved_ref: str | None) -> str | None:
    if saved_ref is None or saved_ref not in table.attempt_ids:
        return None
    node_id, _, _ = saved_ref.partition("@")
    ref = attempt_ref(connection, node_id, table.attempt_ids[saved_ref])
    return None if ref == node_id else ref


def _case_assertions(test: Pinned | None) -> Assertions | None:
    return test.assertions if test and isinstance(test.assertions, Assertions) else None
