"""Running a project's cases or its trajectories with one edit, into a report of every trial."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from forkmind.capture.request_thread import RequestThread
from forkmind.errors import InputError
from forkmind.regression.case_files import COMMANDS, CaseFolder
from forkmind.regression.options import RunOptions, check_options
from forkmind.regression.planning import plan_tests
from forkmind.regression.results import FinishedTest, Kind, Report
from forkmind.regression.scheduling import ConcludedTest, Scheduler, recorded_run
from forkmind.timetravel.edit.dispatch import Dispatcher


async def run_tests(
    dispatcher: Dispatcher,
    kind: Kind,
    options: RunOptions,
    judge_key: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_finished: Callable[[FinishedTest], None] = lambda finished: None,
    on_warning: Callable[[str], None] = lambda warning: None,
) -> Report:
    """Run a project's cases or its trajectories, and record their calls as one run.

    `on_finished` hears of each test as soon as its trials are over, so a caller that cancels the run keeps those.
    `on_warning` hears the report's `notes` before the first call.
    """
    check_options(options)
    folder = CaseFolder(dispatcher.settings.store_dir, kind)
    thread = RequestThread("forkmind-trials")
    entries, problems = await thread.run(partial(folder.entries_named, options.only))
    if problems and not entries:
        raise InputError("\n".join(problems))
    if not entries:
        raise InputError(f"No {kind} is pinned. Pin one with `forkmind {COMMANDS[kind]} pin REF --name NAME`.")
    plan = await plan_tests(dispatcher, thread, entries, [options], judge_key)
    [warnings] = plan.warnings
    for warning in warnings:
        on_warning(warning)
    finished: dict[int, FinishedTest] = {}  # By their place in the plan.

    def keep(concluded: ConcludedTest) -> None:
        if concluded.has_all_trials:
            finished[concluded.row] = concluded.finished
            on_finished(concluded.finished)

    with recorded_run(dispatcher, COMMANDS[kind]) as run:
        scheduler = Scheduler(
            dispatcher=dispatcher, thread=thread, plan=plan, run_id=run.id, on_progress=on_progress, on_concluded=keep
        )
        await scheduler.run()
        problems += scheduler.problems
        if not finished:
            raise InputError("\n".join(problems))
        report = report_of([finished[row] for row in sorted(finished)], problems)
        run.exit_code = 0 if report.ok else 1
    return replace(report, notes=warnings)


def report_of(finished: Sequence[FinishedTest], problems: Sequence[str] = ()) -> Report:
    """Sum up one or more tests of a run."""
    failed = sum(not test.verdict.ok for test in finished)
    known_costs = [test.cost for test in finished if test.cost is not None]
    return Report(
        ok=not failed and not problems,
        run=finished[0].run,
        passed=len(finished) - failed,
        failed=failed,
        cost=sum(known_costs) if known_costs else None,
        unpriced=sum(test.unpriced for test in finished),
        results=[test.verdict for test in finished],
        problems=list(problems),
    )
