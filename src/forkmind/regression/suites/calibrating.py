"""Calibrating pinned tests: sampling each one unchanged, and saving the thresholds that its samples suggest."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from forkmind.capture.request_thread import RequestThread
from forkmind.errors import InputError
from forkmind.history.models import Model, Strict
from forkmind.regression.calibration import FEWEST_SAMPLES, MOST_SAMPLES, fit_to_samples
from forkmind.regression.case_files import CaseFolder, ListedTest
from forkmind.regression.model import Pin
from forkmind.regression.option_ranges import check_ranges
from forkmind.regression.options import RunOptions, check_options
from forkmind.regression.planning import Plan
from forkmind.regression.preparing import PreparedTest, prepare_test
from forkmind.regression.results import Kind, is_breakdown
from forkmind.regression.scheduling import ConcludedTest, Scheduler, recorded_run
from forkmind.regression.suites.estimate import Estimator
from forkmind.regression.suites.matrix_plan import budget_for
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.timetravel.edit.edits import Edit

_RUN_NAME = "calibrate"


class CalibrationOptions(Strict, frozen=True, kw_only=True):
    """How many samples of each test to take, and what they may cost together. `upstream` is another base URL."""

    samples: Annotated[int, Meta(ge=FEWEST_SAMPLES, le=MOST_SAMPLES)] = 10
    max_calls: Annotated[int, Meta(ge=1)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    upstream: str | None = None


class CalibratedTest(Model, frozen=True, kw_only=True):
    """A test as it is after its `samples`, with notes on what they showed. It is unchanged unless `calibrated`."""

    pin: Pin
    samples: int
    calibrated: bool


class Calibration(Model, frozen=True, kw_only=True):
    """The outcome of calibrating. It is `ok` if every test got enough samples. `stopped` says why it ended early."""

    ok: bool
    run: str
    stopped: str | None
    calls: int
    cost: float | None
    unpriced: int
    tests: list[CalibratedTest]
    problems: list[str]


class _SamplingPlan(Plan):
    """A plan that leaves out the checks which would cost more, run code, or say nothing about the model's choices."""

    def prepare(self, dispatcher: Dispatcher, entry: ListedTest) -> list[PreparedTest]:
        folder = CaseFolder(dispatcher.settings.store_dir, entry.kind)
        test = folder.load(entry)
        assertions = replace(test.assertions, judge=None, code=[], limits=None, sampling=None)
        test = dataclasses.replace(test, assertions=assertions)
        return [prepare_test(dispatcher, test, self._prompt_of(folder, test), self.variants[0], None)]


def check_calibration_options(options: CalibrationOptions) -> None:
    check_ranges(options)
    check_options(_run_options(options))


def _run_options(options: CalibrationOptions) -> RunOptions:
    return RunOptions(repeat=options.samples, edit=Edit(upstream=options.upstream))


async def calibrate_tests(
    dispatcher: Dispatcher,
    kind: Kind,
    names: Sequence[str],
    options: CalibrationOptions,
    *,
    on_estimate: Callable[[int, float | None], None] = lambda calls, cost: None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_calibrated: Callable[[CalibratedTest], None] = lambda test: None,
) -> Calibration:
    """Calibrate the tests with these names, or all if there is none, and record their calls as one run.

    `on_estimate` is called before the first call. Each test is saved as soon as it has its samples. If the run is
    cancelled or its budget is spent, a test is calibrated with those that it has, if they are enough.
    """
    check_calibration_options(options)
    thread = RequestThread("forkmind-trials")
    folder = CaseFolder(dispatcher.settings.store_dir, kind)
    entries, problems = await thread.run(partial(folder.entries_named, names))
    if not entries:
        raise InputError("\n".join(problems) or f"No {kind} is pinned. Pin one first.")
    plan = _SamplingPlan(entries=entries, variants=[_run_options(options)], judge_key=None)
    plan.trial_count = len(entries) * options.samples
    estimator = await thread.run(partial(_estimate, dispatcher, plan))
    budget = budget_for(options.max_calls, options.max_cost, estimator)
    on_estimate(estimator.calls, estimator.cost)
    done: dict[int, CalibratedTest] = {}  # By their place in the plan.

    def keep(concluded: ConcludedTest) -> None:
        done[concluded.row] = _save_thresholds(folder, entries[concluded.row], concluded)
        on_calibrated(done[concluded.row])

    with recorded_run(dispatcher, _RUN_NAME) as run:
        scheduler = Scheduler(
            dispatcher=dispatcher,
            thread=thread,
            plan=plan,
            run_id=run.id,
            on_progress=on_progress,
            on_concluded=keep,
            budget=budget,
        )
        await scheduler.run()
        problems += scheduler.problems
        all_calibrated = len(done) == len(entries) and all(test.calibrated for test in done.values())
        run.exit_code = 0 if all_calibrated and not problems else 1
    return Calibration(
        ok=run.exit_code == 0,
        run=run.id,
        stopped=budget.refusal,
        calls=budget.calls,
        cost=budget.cost,
        unpriced=budget.unpriced,
        tests=[done[row] for row in sorted(done)],
        problems=problems,
    )


def _estimate(dispatcher: Dispatcher, plan: Plan) -> Estimator:
    """Add up the plan's calls. Raises InputError if any test cannot be run."""
    estimator = Estimator(settings=dispatcher.settings)
    for entry in plan.entries:
        [prepared] = plan.prepare(dispatcher, entry)
        estimator.add(prepared)
    return estimator


def _save_thresholds(folder: CaseFolder, entry: ListedTest, concluded: ConcludedTest) -> CalibratedTest:
    """Fit a test to its samples. One that broke down says nothing about the model, and is left out."""
    test = folder.load(entry)  # Afresh, since the prepared one holds credentials and lacks some checks.
    samples = []
    breakdowns = []
    for trial in concluded.finished.verdict.trials:
        broken = [check for check in trial.checks if check.status == "fail" and is_breakdown(check)]
        if broken:
            breakdowns.append(broken[0].detail)
        else:
            samples.append(trial)
    notes = []
    if breakdowns:
        notes.append(f"{len(breakdowns)} of its samples gave no answer: {breakdowns[0]}")
        notes += concluded.finished.verdict.notes
    enough = len(samples) >= FEWEST_SAMPLES
    if enough:
        assertions, findings = fit_to_samples(test, samples)
        test = dataclasses.replace(test, assertions=assertions)
        folder.write(test)
        notes += findings
    else:
        notes.append(f"It is not calibrated: that takes {FEWEST_SAMPLES} answers, and it got {len(samples)}.")
    return CalibratedTest(pin=test.summary(notes), samples=len(samples), calibrated=enough)
