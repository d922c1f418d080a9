"""Choosing the tests that did not pass when they last ran, and keeping track of which those are.

Each test has its own latest verdict, so a run changes nothing for the tests that it left out. One that it chose and
did not reach has not passed: otherwise running the failed tests after a stopped run would report success.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.regression.case_files import ListedTest
from forkmind.regression.results import Kind
from forkmind.regression.suites.models import Scenario
from forkmind.regression.suites.past import LastVerdict, change_verdicts, last_verdicts
from forkmind.regression.suites.selection import ChosenTests

_TestKey = tuple[Kind, str]  # A test's kind and name.


def choose_failed(store: Path, selection: ChosenTests, variants: Collection[str]) -> tuple[list[ListedTest], list[str]]:
    """Return those of the chosen tests that failed last, and what the user should know about that choice."""
    verdicts = _by_current_name(last_verdicts(store), selection.pinned)
    known = [entry for entry in selection.chosen if (entry.kind, entry.name) in verdicts]
    if not known:
        raise InputError("None of these tests has an earlier result here. Run them all once.")
    failed = [entry for entry in known if verdicts[entry.kind, entry.name].failed_on]

    notes = []
    if not failed:
        notes.append("No test failed when it last ran, so none was run.")
    if unknown := len(selection.chosen) - len(known):
        notes.append(f"Left out, since they have no earlier result: {unknown} of the {len(selection.chosen)} tests.")
    failed_on = dict.fromkeys(name for entry in failed for name in verdicts[entry.kind, entry.name].failed_on)
    if absent := [name for name in failed_on if name not in variants]:
        notes.append(f"Some of these tests did not pass on a variant that this run lacks: {'; '.join(absent)}.")
    return failed, notes


def save_verdicts(store: Path, selection: ChosenTests, scenarios: Sequence[Scenario]) -> None:
    """Note on which variants each scenario did not pass."""
    ids = {(entry.kind, entry.name): entry.id for entry in selection.pinned}
    has_seen_all = len(selection.chosen) == len(selection.pinned) and not selection.unusable

    def change(earlier: list[LastVerdict]) -> list[LastVerdict]:
        verdicts = _by_current_name(earlier, selection.pinned)
        for scenario in scenarios:
            key = (scenario.kind, scenario.name)
            failed_on = [cell.variant for cell in scenario.cells if cell.status != "pass"]
            if key in verdicts and all(cell.status == "not_run" for cell in scenario.cells):
                failed_on = verdicts[key].failed_on or failed_on
            verdicts[key] = LastVerdict(kind=scenario.kind, name=scenario.name, id=ids[key], failed_on=failed_on)
        return [verdict for key, verdict in verdicts.items() if key in ids or not has_seen_all]

    change_verdicts(store, change)


def _by_current_name(verdicts: list[LastVerdict], pinned: list[ListedTest]) -> dict[_TestKey, LastVerdict]:
    """File each verdict under its test's name. A test that was renamed in its file is known by its id."""
    by_name = {(verdict.kind, verdict.name): verdict for verdict in verdicts}
    names = {(entry.kind, entry.name) for entry in pinned}
    orphans = {(verdict.kind, verdict.id): key for key, verdict in by_name.items() if key not in names}
    for entry in pinned:
        key = (entry.kind, entry.name)
        if key not in by_name and (entry.kind, entry.id) in orphans:
            old_key = orphans.pop((entry.kind, entry.id))
            by_name[key] = replace(by_name.pop(old_key), name=entry.name)
    return by_name
