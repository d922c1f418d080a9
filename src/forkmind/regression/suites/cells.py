"""Boiling a test's trials down to a cell of the table, and a variant's cells down to its summary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from msgspec.structs import replace

from forkmind.history.read.refs import attempt_ref
from forkmind.regression.empty_tests import empty_test_notes
from forkmind.regression.results import Check, Trial, wilson_interval
from forkmind.regression.scheduling import ConcludedTest
from forkmind.regression.suites.divergence import first_divergence
from forkmind.regression.suites.models import Cell, Divergence, Status, VariantSummary
from forkmind.store.database import Connection
from forkmind.timetravel.edit.dispatch import Branch

_AttemptKey = tuple[str, str]  # The ids of a node and of its attempt.


@dataclass(frozen=True, kw_only=True)
class CellRecord:
    """All that is kept of a test on one variant. `attempts` has what each of the cell's refs names, by its field."""

    cell: Cell
    attempts: dict[str, _AttemptKey]
    total_cost: float | None = None
    unpriced: int = 0

    def with_current_refs(self, connection: Connection) -> "CellRecord":
        """A ref's number grows when a call that started earlier is stored later, as another variant's may be."""
        refs = {field: attempt_ref(connection, *ids) for field, ids in self.attempts.items()}
        cell = replace(self.cell, **refs)
        return CellRecord(cell=cell, attempts=self.attempts, total_cost=self.total_cost, unpriced=self.unpriced)


@dataclass(frozen=True, kw_only=True)
class _FailedTrial:
    """How the trial with this index went wrong, and the answer to blame."""

    index: int
    divergence: Divergence
    culprit: Branch | None


def record_of(concluded: ConcludedTest, variant: str, unchanged: bool) -> CellRecord:
    verdict = concluded.finished.verdict
    failures = _failures(concluded)
    errored = {failure.index for failure in failures if failure.divergence.kind == "error"}
    answered = [trial.outcome.branches for index, trial in enumerate(concluded.trials) if index not in errored]
    passed = len(concluded.trials) - len(failures)
    status = _status(concluded, wrong=len(failures) - len(errored))
    failure = _typical(failures, status)
    index = failure.index if failure else 0
    trial = verdict.trials[index]
    outcome = concluded.trials[index].outcome
    branches = {
        "candidate": outcome.to_compare[1] if outcome.to_compare else None,
        "blame_ref": failure.culprit if failure else None,
        "accept_ref": outcome.branches[-1] if trial.accept_ref else None,
    }
    notes = verdict.notes + _stub_notes(verdict.trials)
    if status == "pass":
        notes += empty_test_notes(concluded.prepared.test)
    cell = Cell(
        variant=variant,
        status=status,
        trials=len(concluded.trials),
        passed=passed,
        errored=len(errored),
        pass_rate=passed / len(answered) if answered else None,
        interval=wilson_interval(passed, len(answered)) if answered else None,
        steps=_mean([len(steps) for steps in answered]),
        tokens=_mean([_total(map(_tokens, steps)) for steps in answered]),
        cost=_mean([_total(step.cost for step in steps) for steps in answered]),
        duration_ms=_mean([_total(step.duration_ms for step in steps) for steps in answered]),
        unchanged=unchanged,
        updated=verdict.updated,
        notes=notes,
        failures=_checks(trial, "fail"),
        skipped=_checks(trial, "skipped"),
        divergence=failure.divergence if failure else None,
        route=trial.route,
        baseline=trial.baseline,
        candidate=trial.candidate,
        blame_ref=failure.culprit.ref if failure and failure.culprit else None,
        accept_ref=trial.accept_ref,
    )
    return CellRecord(
        cell=cell,
        attempts={field: (branch.node_id, branch.attempt_id) for field, branch in branches.items() if branch},
        total_cost=concluded.finished.cost,
        unpriced=concluded.finished.unpriced,
    )


def _stub_notes(trials: Sequence[Trial]) -> list[str]:
    """A cell keeps no trials, and a pass that rests on a stub must say so."""
    tool_names = sorted({call.name for trial in trials for call in trial.stubbed})
    return [f"{name} had no recorded result, and was answered with a tool error." for name in tool_names]


def _checks(trial: Trial, status: str) -> list[Check]:
    return [check for check in trial.checks if check.status == status]


def _failures(concluded: ConcludedTest) -> list[_FailedTrial]:
    failures = []
    for index, trial in enumerate(concluded.finished.verdict.trials):  # These have their credentials masked.
        if not trial.ok:
            outcome = concluded.trials[index].outcome
            divergence, culprit = first_divergence(concluded.prepared, outcome, _checks(trial, "fail"))
            failures.append(_FailedTrial(index=index, divergence=divergence, culprit=culprit))
    return failures


def _status(concluded: ConcludedTest, wrong: int) -> Status:
    """A test has failed only if its `wrong` answers sink it, however the other trials might have gone."""
    if concluded.finished.verdict.ok:
        return "pass"
    sampling = concluded.prepared.sampling
    best_pass_rate = (sampling.repeat - wrong) / sampling.repeat
    if best_pass_rate == 0 or best_pass_rate < sampling.min_pass_rate:
        return "fail"
    return "error" if concluded.has_all_trials else "not_run"


def _typical(failures: list[_FailedTrial], status: Status) -> _FailedTrial | None:
    """Choose a failure of the commonest kind, among those that explain the status."""
    wants_error = status == "error"
    fitting = [failure for failure in failures if (failure.divergence.kind == "error") == wants_error] or failures
    counts = Counter(failure.divergence.summary for failure in fitting)
    return max(fitting, key=lambda failure: counts[failure.divergence.summary], default=None)


def _tokens(branch: Branch) -> float | None:
    return _total([branch.turn.input_tokens, branch.turn.output_tokens])


def _total(values: Iterable[float | None]) -> float | None:
    """Sum the values, or return None if any is unknown."""
    total = 0.0
    for value in values:
        if value is None:
            return None
        total += value
    return total


def _mean(values: Sequence[float | None], weights: Sequence[int] | None = None) -> float | None:
    """Average the values, or return None if there are none or any is unknown."""
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    return fmean(known, weights)


def summarise(name: str, records: Sequence[CellRecord]) -> VariantSummary:
    """Sum up a variant's cells."""
    cells = [record.cell for record in records]
    statuses = Counter(cell.status for cell in cells)
    answered = [cell for cell in cells if cell.trials > cell.errored]
    weights = [cell.trials - cell.errored for cell in answered]
    known_costs = [record.total_cost for record in records if record.total_cost is not None]
    return VariantSummary(
        name=name,
        passed=statuses["pass"],
        failed=statuses["fail"],
        errored=statuses["error"],
        not_run=statuses["not_run"],
        unchanged=sum(cell.unchanged for cell in cells),
        trials=sum(cell.trials for cell in cells),
        pass_rate=_mean([cell.pass_rate for cell in answered], weights),
        steps=_mean([cell.steps for cell in answered], weights),
        tokens=_mean([cell.tokens for cell in answered], weights),
        cost=_mean([cell.cost for cell in answered], weights),
        duration_ms=_mean([cell.duration_ms for cell in answered], weights),
        total_cost=sum(known_costs) if known_costs else None,
        unpriced=sum(record.unpriced for record in records),
    )
