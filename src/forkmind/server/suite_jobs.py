"""Runs of a suite that a server makes in the background, so that they outlast the page that started them.

The server remembers each suite's latest job, and its report with the texts that a saved table leaves out.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from forkmind.capture.call import CANCELLED_BY_USER
from forkmind.errors import ForkMindError, InputError
from forkmind.history.models import Model
from forkmind.regression.suites.matrix import run_matrix
from forkmind.regression.suites.models import FinishedCell, MatrixEstimate, MatrixOptions, MatrixReport, Status
from forkmind.timetravel.edit.dispatch import Dispatcher

_STOP_POLL_S = 0.1


class SuiteJob(Model, frozen=True, kw_only=True):
    """How far a suite's run has got. `trials` is None while the tests are being checked.

    `passed`, `failed` and `errored` count the decided cells. Once it is over, `run` names its table, or `problem` says
    why there is none.
    """

    state: Literal["running", "done", "cancelled", "failed"]
    trials: int | None
    finished_trials: int
    passed: int
    failed: int
    errored: int
    run: str | None
    problem: str | None


@dataclass(kw_only=True)
class _SuiteProgress:
    """Takes the engine's news of one run."""

    trials: int | None = None
    finished_trials: int = 0
    statuses: Counter[Status] = field(default_factory=Counter)
    report: MatrixReport | None = None
    problem: str | None = None

    def note_estimate(self, estimate: MatrixEstimate) -> None:
        self.trials = estimate.trials

    def note_trials(self, finished: int, total: int) -> None:
        self.finished_trials = finished

    def note_cell(self, finished: FinishedCell) -> None:
        self.statuses[finished.cell.status] += 1

    def note_report(self, report: MatrixReport) -> None:
        self.report = report


class SuiteJobs:
    """Starts, follows and cancels the runs of suites, one at a time for each. It belongs to one event loop."""

    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._progress: dict[str, _SuiteProgress] = {}

    def start(self, suite: str, dispatcher: Dispatcher, options: MatrixOptions, judge_key: str | None) -> None:
        if suite in self._tasks and not self._tasks[suite].done():
            raise InputError("This suite is running already. Wait for it, or cancel it.")
        self._progress[suite] = _SuiteProgress()
        self._tasks[suite] = asyncio.create_task(_run(self._progress[suite], dispatcher, options, judge_key))

    def latest(self, suite: str) -> SuiteJob | None:
        if suite not in self._tasks:
            return None
        progress = self._progress[suite]
        return SuiteJob(
            state=_state_of(self._tasks[suite], progress),
            trials=progress.trials,
            finished_trials=progress.finished_trials,
            passed=progress.statuses["pass"],
            failed=progress.statuses["fail"],
            errored=progress.statuses["error"],
            run=progress.report.run if progress.report else None,
            problem=progress.problem,
        )

    def report_of(self, run_id: str) -> MatrixReport | None:
        for progress in self._progress.values():
            if progress.report and progress.report.run == run_id:
                return progress.report
        return None

    async def watch(self, suite: str, must_stop: Callable[[], bool]) -> None:
        """Wait for a run's end. If it must stop first, cancel the run while its table can be saved."""
        task = self._tasks[suite]
        while not task.done():
            await asyncio.wait([task], timeout=_STOP_POLL_S)
            if must_stop() and not task.done():  # The suite may be running again, for someone else.
                await self.cancel(suite)

    async def cancel(self, suite: str) -> None:
        """Stop a suite's run, and wait until it has saved how far it got."""
        if task := self._tasks.get(suite):
            if not task.cancelling():  # A second cancellation would interrupt the saving.
                task.cancel(CANCELLED_BY_USER)
            await asyncio.wait([task])


async def _run(progress: _SuiteProgress, dispatcher: Dispatcher, options: MatrixOptions, judge_key: str | None) -> None:
    try:
        progress.report = await run_matrix(
            dispatcher,
            options,
            judge_key,
            on_estimate=progress.note_estimate,
            on_progress=progress.note_trials,
            on_finished=progress.note_cell,
            on_interrupted=progress.note_report,
        )
    except ForkMindError as error:
        progress.problem = str(error)
    except Exception as error:
        asyncio.get_running_loop().call_exception_handler({"message": "A suite's run failed.", "exception": error})
        progress.problem = "The run failed unexpectedly. See the server's log."


def _state_of(task: asyncio.Task[None], progress: _SuiteProgress) -> Literal["running", "done", "cancelled", "failed"]:
    if not task.done():
        return "running"
    if task.cancelled():
        return "cancelled"
    return "failed" if progress.problem else "done"
