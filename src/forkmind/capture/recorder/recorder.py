"""Getting finished attempts into the store, while their clients wait for the last bytes of the reply.

`Recorder._store` tells what happens to an attempt, in order. A client waits two seconds at most.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from forkmind.capture.recorder.commit import price
from forkmind.capture.recorder.commit_process import CommitProcess
from forkmind.capture.recorder.parent_lookup import ParentLookup
from forkmind.capture.recorder.writer import Writer, WriterHealth
from forkmind.configuration import OwnPrices
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.store.database import Database

_QUIET_S = 0.001  # A group is closed once no call has begun or ended for this long,
_GATHER_S = 0.02  # or once it is this old.
_ENOUGH_FOR_COMMIT_PROCESS = 8  # That has a core of its own, so it gets a group while the next one gathers.

_WRITER_DEADLINE_S = 1.5  # By then the writer has given up on the database, and spooled the group.
_STUCK_AFTER_S = 1.75  # If it has not even done that, it is stuck.
_SPOOL_WAIT_S = 0.15


@dataclass(eq=False)
class _CommitGroup:
    """Attempts that are committed together."""

    attempts: list[NewAttempt] = field(default_factory=list)
    started_at: float = field(default_factory=time.monotonic)
    closed: asyncio.Future[None] = field(default_factory=asyncio.Future)  # It takes no more attempts.
    released: asyncio.Event = field(default_factory=asyncio.Event)  # Its clients may have their last bytes.


class Recorder:
    """Stores finished attempts in groups. It belongs to the event loop that it is made on."""

    def __init__(
        self, database: Database, parents: ParentLookup, *, mirror_json: bool, own_prices: OwnPrices, server: bool
    ) -> None:
        loop = asyncio.get_running_loop()
        self._parents = parents
        self._own_prices = own_prices
        self._writer = Writer(
            database, mirror_json, own_prices, lambda: loop.call_soon_threadsafe(parents.note_caught_up)
        )
        self._commit_process: CommitProcess | None = None
        if server and not mirror_json and not database.is_remote:
            self._commit_process = CommitProcess(database.folder, own_prices)
        self._open_group: _CommitGroup | None = None
        self._tasks: set[asyncio.Task[None]] = set()  # One for each group that is not stored yet.
        self._open_calls = 0
        self._call_events = 0  # Counts each beginning and each end of a call.

    @property
    def health(self) -> WriterHealth:
        return self._writer.health

    def save_run(self, run: RunRecord) -> None:
        """Store a run's record soon. Nobody waits for it."""
        self._writer.submit([run], time.monotonic() + _WRITER_DEADLINE_S)

    def begin(self, attempt: NewAttempt) -> None:
        """The attempt is being sent. `commit` must follow."""
        self._parents.note_sent(attempt)
        self._open_calls += 1
        self._call_events += 1

    async def commit(self, attempt: NewAttempt) -> None:
        """Returns when the attempt is stored, or within two seconds when it is kept for later."""
        self._open_calls -= 1
        self._call_events += 1
        if self._commit_process:
            self._commit_process.start_if_busy(self._open_calls)
        group = self._open_group or self._start_group()
        group.attempts.append(attempt)
        is_enough = len(group.attempts) >= _ENOUGH_FOR_COMMIT_PROCESS and self._suits_commit_process(attempt)
        if is_enough or not self._open_calls:
            self._close_group(group)
        await group.released.wait()

    async def _store(self, group: _CommitGroup) -> None:
        # 1. Wait a moment for other calls that are about to end.
        await self._gather(group)

        # 2. Commit. If the database takes nothing, the writer spools the group and tries again later.
        committing = asyncio.create_task(self._commit_group(group))
        await asyncio.wait([committing], timeout=group.started_at + _STUCK_AFTER_S - time.monotonic())

        # 3. If the writer is stuck, spool the group from another thread.
        if not committing.done():
            spooling = asyncio.create_task(asyncio.to_thread(self._spool, group))
            await asyncio.wait([spooling], timeout=_SPOOL_WAIT_S)

        # 4. Release the clients. Their next calls must find these replies, whether or not they are stored.
        stored = committing.done() and committing.result()
        self._parents.note_finished(group.attempts, stored=stored)
        group.released.set()

        # 5. A stuck commit still ends some time, and `close` waits for that.
        if not stored and await committing:
            self._parents.note_stored(group.attempts)

    async def _gather(self, group: _CommitGroup) -> None:
        """One large commit costs little more than a small one, and contends less with the event loop for the GIL."""
        while not group.closed.done():
            events_before = self._call_events
            await asyncio.wait([group.closed], timeout=_QUIET_S)
            is_quiet = self._call_events == events_before
            is_old = time.monotonic() - group.started_at >= _GATHER_S
            if is_quiet or is_old:
                self._close_group(group)

    async def _commit_group(self, group: _CommitGroup) -> bool:
        """Whether the group reached the database. What the commit process does not confirm goes to the writer."""
        is_healthy = self.health.problem is None
        if self._commit_process and is_healthy and all(map(self._suits_commit_process, group.attempts)):
            with suppress(Exception):  # Such as text that cannot be shipped. The writer reports a lasting fault.
                if await self._commit_process.commit(group.attempts):
                    return True
        return await asyncio.wrap_future(self._writer.submit(group.attempts, group.started_at + _WRITER_DEADLINE_S))

    def _spool(self, group: _CommitGroup) -> None:
        for attempt in group.attempts:
            price(attempt, self._own_prices)
            self._writer.spool_now(attempt)

    def _suits_commit_process(self, attempt: NewAttempt) -> bool:
        return self._commit_process is not None and self._commit_process.takes(attempt)

    def _start_group(self) -> _CommitGroup:
        self._open_group = _CommitGroup()
        task = asyncio.create_task(self._store(self._open_group))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return self._open_group

    def _close_group(self, group: _CommitGroup) -> None:
        if group is self._open_group:
            self._open_group = None
            group.closed.set_result(None)

    async def close(self) -> None:
        """Returns when every group is stored or spooled."""
        if self._commit_process:
            await self._commit_process.close()
        if self._tasks:
            await asyncio.wait(self._tasks)
        await asyncio.to_thread(self._writer.close)
