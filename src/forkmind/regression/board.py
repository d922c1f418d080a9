"""The tests as the dashboard shows them: what is pinned, what is running, and each test's latest verdict.

A server holds these in memory, so they outlast a page. A verdict counts only for the version of the test that got it.
"""

import asyncio
from pathlib import Path

from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.case_files import CaseFolder
from forkmind.regression.model import Pin, Pinned
from forkmind.regression.options import RunOptions
from forkmind.regression.results import FinishedTest, Kind
from forkmind.regression.running import run_tests
from forkmind.timetravel.edit.dispatch import Dispatcher

_TestKey = tuple[Kind, str]  # A test's kind and name.


class BoardResult(Model, frozen=True):
    """A test's verdict, and the options that it was run with."""

    finished: FinishedTest
    options: RunOptions


class BoardRow(Model, frozen=True):
    """A test as it stands. A case has `assertions`, and a trajectory has `route_assertions`."""

    pin: Pin
    assertions: Assertions | None
    route_assertions: RouteAssertions | None
    running: bool
    cancelled: bool
    result: BoardResult | None


class BoardSection(Model, frozen=True):
    """The tests of one kind. `problems` names each file that cannot be read."""

    kind: Kind
    rows: list[BoardRow]
    problems: list[str]


class Board:
    """Runs tests, and keeps their verdicts. It belongs to one event loop."""

    def __init__(self, store: Path) -> None:
        self._folders = [CaseFolder(store, "case"), CaseFolder(store, "trajectory")]
        self._running: dict[_TestKey, asyncio.Task[object]] = {}
        self._cancelled: set[_TestKey] = set()
        self._results: dict[_TestKey, BoardResult] = {}

    async def sections(self) -> list[BoardSection]:
        sections = []
        for folder in self._folders:
            versioned, problems = await asyncio.to_thread(_read_with_versions, folder, {*self._results, *self._running})
            rows = [self._row(test, version) for test, version in versioned]
            sections.append(BoardSection(kind=folder.kind, rows=rows, problems=problems))
        return sections

    def _row(self, test: Pinned, version: str | None) -> BoardRow:
        key = (test.kind, test.name)
        running = key in self._running
        result = self._results.get(key)
        if running or (result and result.finished.version != version):
            result = None
        return BoardRow(
            pin=test.summary(notes=[]),
            assertions=test.assertions if isinstance(test.assertions, Assertions) else None,
            route_assertions=test.assertions if isinstance(test.assertions, RouteAssertions) else None,
            running=running,
            cancelled=key in self._cancelled,
            result=result,
        )

    async def run(self, dispatcher: Dispatcher, kind: Kind, options: RunOptions, judge_key: str | None) -> None:
        """Run the tests that `options.only` names, until they are over or cancelled."""
        keys = {(kind, name) for name in options.only}
        if keys & self._running.keys():
            raise InputError("Some of these tests are running already. Wait for them, or cancel them.")

        def keep(finished: FinishedTest) -> None:
            key = (kind, finished.verdict.name)
            self._results[key] = BoardResult(finished=finished, options=options)
            self._running.pop(key, None)

        def release(task: asyncio.Task[object]) -> None:
            unfinished = [key for key in keys if self._running.get(key) is task]
            for key in unfinished:
                del self._running[key]
                if task.cancelled():
                    self._cancelled.add(key)
                    self._results.pop(key, None)

        task = asyncio.create_task(run_tests(dispatcher, kind, options, judge_key, on_finished=keep))
        task.add_done_callback(release)
        self._running.update(dict.fromkeys(keys, task))
        self._cancelled -= keys
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()  # For when the server stops.
        if not task.cancelled():
            task.result()  # Raises if the run was refused.

    async def cancel(self) -> None:
        """Stop all that is running. The tests that have finished keep their verdicts."""
        tasks = set(self._running.values())
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)


def _read_with_versions(folder: CaseFolder, judged: set[_TestKey]) -> tuple[list[tuple[Pinned, str | None]], list[str]]:
    """Working out a version is slow, and only a test that has a verdict, or is about to, needs one."""
    tests, problems = folder.read()
    return [(test, folder.version_of(test) if (test.kind, test.name) in judged else None) for test in tests], problems
