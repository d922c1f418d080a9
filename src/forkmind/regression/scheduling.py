"""Running a plan's trials, a few at a time. A test is in memory only while its trials go on."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from forkmind.capture.launch.embedded_proxy import new_run
from forkmind.capture.request_thread import RequestThread
from forkmind.errors import InputError
from forkmind.history.clock import now_us
from forkmind.history.records import RunRecord
from forkmind.regression.budget import Budget, BudgetSpent
from forkmind.regression.concluding import conclude
from forkmind.regression.planning import Plan
from forkmind.regression.preparing import PreparedTest
from forkmind.regression.results import FinishedTest
from forkmind.regression.retry import RetryingSender
from forkmind.regression.trial_running import FinishedTrial, run_trial
from forkmind.timetravel.edit.dispatch import Dispatcher


@dataclass(frozen=True, kw_only=True)
class ConcludedTest:
    """A test on one variant, with its trials. `row` and `column` are their places in the plan."""

    row: int
    column: int
    prepared: PreparedTest
    trials: list[FinishedTrial]
    finished: FinishedTest

    @property
    def has_all_trials(self) -> bool:
        return len(self.trials) == self.prepared.sampling.repeat


@dataclass(kw_only=True, eq=False)
class _RunningTest:
    """A test on one variant, with the trials that have finished so far."""

    row: int
    column: int
    prepared: PreparedTest
    trials: dict[int, FinishedTrial] = field(default_factory=dict)  # By their number.
    concluded: ConcludedTest | None = None


@contextmanager
def recorded_run(dispatcher: Dispatcher, name: str) -> Iterator[RunRecord]:
    """Record the start and the end of the run that a plan's calls belong to."""
    run = new_run(name, [], str(dispatcher.settings.store_dir.parent))
    run.author = dispatcher.sender.author
    dispatcher.sender.recorder.save_run(replace(run))
    try:
        yield run
    finally:
        dispatcher.sender.recorder.save_run(replace(run, ended_us=now_us()))


@dataclass(kw_only=True)
class Scheduler:
    """Runs a plan once. If it is cancelled or its budget is spent, each test is concluded with the trials it has."""

    dispatcher: Dispatcher
    thread: RequestThread
    plan: Plan
    run_id: str
    on_progress: Callable[[int, int], None]
    on_concluded: Callable[[ConcludedTest], None]
    budget: Budget = field(default_factory=Budget)
    problems: list[str] = field(default_factory=list)  # Of the files that were spoilt after they had been checked.
    _step_numbers: Iterator[int] = field(default_factory=partial(itertools.count, 1))
    _finished_trials: int = 0
    _reserved_calls: int = 0  # What the trials that are under way are expected to take.
    _trial_ended: asyncio.Event = field(default_factory=asyncio.Event)
    _unreported: set[_RunningTest] = field(default_factory=set)

    async def run(self) -> None:
        self.on_progress(0, self.plan.trial_count)
        queue = self._trials()
        workers = [asyncio.create_task(self._work(queue)) for _ in range(self.plan.variants[0].jobs)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            for running in list(self._unreported):
                await self._report(running)

    def _trials(self) -> Iterator[tuple[_RunningTest, int]]:
        """Yield each test once for each of its trials, with that trial's number.

        A test's variants run next to each other, so a provider that changes during the run affects them alike.
        """
        for row, entry in enumerate(self.plan.entries):
            try:
                variants = self.plan.prepare(self.dispatcher, entry)
            except InputError as error:
                self.problems.append(str(error))
                continue
            tests = [_RunningTest(row=row, column=index, prepared=prepared) for index, prepared in enumerate(variants)]
            for number in range(variants[0].sampling.repeat):
                for running in tests:
                    yield running, number

    async def _work(self, queue: Iterator[tuple[_RunningTest, int]]) -> None:
        while not self.budget.refusal:
            trial = await self.thread.run(lambda: next(queue, None))  # Only that thread advances the queue.
            if trial is None:
                return
            running, number = trial
            async with self._room_for(running.prepared):
                if not self.budget.refusal:
                    await self._run_trial(running, number)

    @asynccontextmanager
    async def _room_for(self, prepared: PreparedTest) -> AsyncIterator[None]:
        """Near a limit, let trials go one at a time. Otherwise the last calls could start many and finish none."""
        calls = len(prepared.test.steps) + (prepared.judge_destination is not None)
        while self._reserved_calls and not self.budget.has_room_for(self._reserved_calls + calls):
            self._trial_ended.clear()
            await self._trial_ended.wait()
        self._reserved_calls += calls
        try:
            yield
        finally:
            self._reserved_calls -= calls
            self._trial_ended.set()

    async def _run_trial(self, running: _RunningTest, number: int) -> None:
        prepared = running.prepared
        sender = RetryingSender(
            dispatcher=self.dispatcher,
            options=prepared.options,
            test_name=prepared.test.name,
            run_id=self.run_id,
            step_numbers=self._step_numbers,
            notes=prepared.notes,
            budget=self.budget,
        )
        try:
            running.trials[number] = await run_trial(sender, self.thread, prepared)
        except BudgetSpent:
            return
        self._unreported.add(running)
        self._finished_trials += 1
        self.on_progress(self._finished_trials, self.plan.trial_count)
        if len(running.trials) == prepared.sampling.repeat:
            await self._report(running)

    async def _report(self, running: _RunningTest) -> None:
        concluded = await self.thread.run(partial(self._conclude, running))
        self._unreported.remove(running)
        self.on_concluded(concluded)

    def _conclude(self, running: _RunningTest) -> ConcludedTest:
        """Conclude a test once, even if whoever first asked for that was cancelled. It may save a new baseline."""
        if running.concluded is None:
            trials = [running.trials[number] for number in sorted(running.trials)]
            running.concluded = ConcludedTest(
                row=running.row,
                column=running.column,
                prepared=running.prepared,
                trials=trials,
                finished=conclude(self.dispatcher, running.prepared, trials, self.run_id),
            )
        return running.concluded
