"""Blames that a server runs in the background, so that they outlast the request that started them.

A job lives in its server's memory. Its report is stored, and outlasts the server too.
"""

import asyncio
import secrets
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from forkmind.blame.investigation import blame
from forkmind.blame.models import BlameEstimate, BlameProgress, BlameReport
from forkmind.blame.options import BlameOptions
from forkmind.capture.call import CANCELLED_BY_USER
from forkmind.errors import ForkMindError, InputError, NotFoundError
from forkmind.history.models import Model
from forkmind.server.route_support import Problem
from forkmind.timetravel.edit.dispatch import Dispatcher

_ENDED_JOBS_KEPT = 50
_STOP_POLL_S = 0.1


class Narrowing(Model, frozen=True, kw_only=True):
    """The search in the request of one call. `remaining` is each number of suspected spans that it went through."""

    ref: str
    step: int | None
    remaining: list[int]


class BlameJob(Model, frozen=True, kw_only=True):
    """A blame in the background. A cancelled one may have a `report` of how far it got."""

    id: str
    state: Literal["running", "done", "cancelled", "failed"]
    estimate: BlameEstimate
    progress: BlameProgress | None = None
    searches: list[Narrowing] = []
    report: BlameReport | None = None
    problem: Problem | None = None


class BlameJobs:
    """Starts, follows and cancels blames. It belongs to one event loop."""

    def __init__(self) -> None:
        self._jobs: dict[str, BlameJob] = {}
        self._tasks: dict[str, asyncio.Task[BlameReport]] = {}

    def newest_first(self) -> list[BlameJob]:
        return list(reversed(self._jobs.values()))

    def get(self, job_id: str) -> BlameJob:
        if job_id not in self._jobs:
            raise NotFoundError(
                "job",
                "This server does not know that blame. It may have been restarted. "
                "Look among the node's reports, or start the blame again.",
            )
        return self._jobs[job_id]

    def start(
        self, dispatcher: Dispatcher, estimate: BlameEstimate, options: BlameOptions, judge_key: str | None
    ) -> BlameJob:
        """Start to blame the attempt that was estimated. A second blame of it would pay for the same probes again."""
        if any(self._jobs[job_id].estimate.ref == estimate.ref for job_id in self._tasks):
            raise InputError(f"A blame of {estimate.ref} is running already. Wait for it, or cancel it.")
        self._drop_old_jobs()
        job_id = f"job-{secrets.token_hex(6)}"
        self._jobs[job_id] = BlameJob(id=job_id, state="running", estimate=estimate)

        def keep_progress(progress: BlameProgress) -> None:
            job = self._jobs[job_id]
            self._jobs[job_id] = replace(job, progress=progress, searches=_searches_with(job.searches, progress))

        def keep_report(report: BlameReport) -> None:
            self._jobs[job_id] = replace(self._jobs[job_id], report=report)

        def keep_ending(task: asyncio.Task[BlameReport]) -> None:
            del self._tasks[job_id]
            self._jobs[job_id] = _ended(self._jobs[job_id], task)

        blaming = blame(
            dispatcher, estimate.ref, options, judge_key=judge_key, on_progress=keep_progress, on_report=keep_report
        )
        self._tasks[job_id] = asyncio.create_task(blaming)
        self._tasks[job_id].add_done_callback(keep_ending)
        return self._jobs[job_id]

    async def watch(self, job_id: str, must_stop: Callable[[], bool]) -> None:
        """Wait for a job's end. If it must stop first, cancel the job while its report can be stored."""
        while task := self._tasks.get(job_id):
            await asyncio.wait([task], timeout=_STOP_POLL_S)
            if must_stop():
                await self.cancel(job_id)

    async def cancel(self, job_id: str) -> BlameJob:
        """Stop a job, and wait until it has stored how far it got. A job that has ended stays as it is."""
        if task := self._tasks.get(job_id):
            if not task.cancelling():  # A second cancellation would interrupt the storing.
                task.cancel(CANCELLED_BY_USER)
            await asyncio.wait([task])
        return self.get(job_id)

    def _drop_old_jobs(self) -> None:
        ended_ids = [job_id for job_id in self._jobs if job_id not in self._tasks]
        for job_id in ended_ids[:-_ENDED_JOBS_KEPT]:
            del self._jobs[job_id]


def _searches_with(searches: list[Narrowing], progress: BlameProgress) -> list[Narrowing]:
    """The searches, brought up to this progress."""
    if progress.stage == "trying":
        return searches
    if not searches or searches[-1].ref != progress.ref:
        searches = [*searches, Narrowing(ref=progress.ref, step=progress.step, remaining=[progress.spans])]
    *earlier, current = searches
    if progress.remaining in (0, current.remaining[-1]):
        return searches
    return [*earlier, replace(current, remaining=[*current.remaining, progress.remaining])]


def _ended(job: BlameJob, task: asyncio.Task[BlameReport]) -> BlameJob:
    """The job, with what came of its task."""
    if task.cancelled():
        return replace(job, state="cancelled")
    error = task.exception()
    if error is None:
        return replace(job, state="done", report=task.result())
    if not isinstance(error, ForkMindError):
        task.get_loop().call_exception_handler({"message": "A blame failed.", "exception": error})
        error = ForkMindError("The blame failed unexpectedly. See the server's log.")
    return replace(job, state="failed", problem=Problem(error.title, str(error)))
