"""Running scenarios on variants, and reporting them as one table."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from forkmind.capture.request_thread import RequestThread
from forkmind.history.clock import now_us, to_iso
from forkmind.history.records import RunRecord
from forkmind.regression.scheduling import ConcludedTest, Scheduler, recorded_run
from forkmind.regression.suites.divergence import group_failures
from forkmind.regression.suites.last_failed import save_verdicts
from forkmind.regression.suites.matrix_plan import MatrixPlan, plan_matrix
from forkmind.regression.suites.models import FinishedCell, MatrixEstimate, MatrixOptions, MatrixReport
from forkmind.regression.suites.past import add_results
from forkmind.regression.suites.saved_tables import save_table
from forkmind.timetravel.edit.dispatch import Dispatcher

_RUN_NAME = "forkmind-test"  # Users give their own runs the name `test`, and a name stands for its newest run.


async def estimate_matrix(
    dispatcher: Dispatcher, options: MatrixOptions, judge_key: str | None = None
) -> MatrixEstimate:
    """Say what a run would take. It refuses what the run would, and sends nothing."""
    matrix = await plan_matrix(dispatcher, RequestThread("forkmind-trials"), options, judge_key)
    return matrix.estimate


async def run_matrix(
    dispatcher: Dispatcher,
    options: MatrixOptions,
    judge_key: str | None = None,
    *,
    on_estimate: Callable[[MatrixEstimate], None] = lambda estimate: None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_finished: Callable[[FinishedCell], None] = lambda finished: None,
    on_interrupted: Callable[[MatrixReport], None] = lambda report: None,
) -> MatrixReport:
    """Run the chosen tests on each variant, record their calls as one run, and add it to the past results.

    `on_estimate` is called when all is checked and nothing is sent yet, and may raise to prevent the run.
    `on_progress` counts trials. If the run is cancelled, `on_interrupted` gets the report of what there is.
    """
    thread = RequestThread("forkmind-trials")
    matrix = await plan_matrix(dispatcher, thread, options, judge_key)
    on_estimate(matrix.estimate)
    if not matrix.plan.entries:
        return _report(matrix, run=None, stopped=None, problems=[])

    def keep(concluded: ConcludedTest) -> None:
        cell = matrix.table.add(concluded)
        if concluded.has_all_trials:
            on_finished(FinishedCell(cell=cell, test=concluded.finished))

    with recorded_run(dispatcher, _RUN_NAME) as run:
        scheduler = Scheduler(
            dispatcher=dispatcher,
            thread=thread,
            plan=matrix.plan,
            run_id=run.id,
            on_progress=on_progress,
            on_concluded=keep,
            budget=matrix.budget,
        )
        finish = partial(_finish, dispatcher, matrix, run, scheduler.problems)
        try:
            await scheduler.run()
        except asyncio.CancelledError:
            on_interrupted(await thread.run(partial(finish, "It was interrupted.")))
            raise
        report = await thread.run(partial(finish, matrix.budget.refusal))
        run.exit_code = 0 if report.ok else 1
    return report


def _finish(
    dispatcher: Dispatcher, matrix: MatrixPlan, run: RunRecord, problems: list[str], stopped: str | None
) -> MatrixReport:
    """Make the report, and save what later runs need of it. A report that was paid for outlives a full disk."""
    store = dispatcher.settings.store_dir
    matrix.table.refresh_refs(dispatcher.database)
    report = _report(matrix, run=run, stopped=stopped, problems=problems)
    try:
        _save(store, matrix, run, report)
        save_table(store, dispatcher.database, run.id, report, matrix.plan.entries)
    except OSError as error:
        return replace(report, notes=[*report.notes, f"This run is missing from the past results: {error}"])
    return report


def _report(matrix: MatrixPlan, *, run: RunRecord | None, stopped: str | None, problems: list[str]) -> MatrixReport:
    scenarios = matrix.table.scenarios()
    problems = [*matrix.estimate.problems, *problems]
    all_passed = all(cell.status == "pass" for scenario in scenarios for cell in scenario.cells)
    return MatrixReport(
        ok=all_passed and not problems,
        run=run.id if run else None,
        stopped=stopped,
        calls=matrix.budget.calls,
        cost=matrix.budget.cost,
        unpriced=matrix.budget.unpriced,
        duration_ms=round((now_us() - run.started_us) / 1000, 1) if run else 0.0,
        variants=matrix.table.summaries(),
        scenarios=scenarios,
        failures=group_failures(scenarios),
        comparisons=matrix.table.comparisons(),
        notes=matrix.estimate.notes,
        problems=problems,
    )


def _save(store: Path, matrix: MatrixPlan, run: RunRecord, report: MatrixReport) -> None:
    selection = matrix.selection
    save_verdicts(store, selection, report.scenarios)
    names = [entry.name for entry in selection.pinned] + [file.name for file in selection.unusable if file.name]
    add_results(store, matrix.table.suite_results(names, run.id, to_iso(run.started_us)))
