"""Getting finished attempts into the store, while their clients wait for the last bytes of the reply.

`Recorder._store` tells what happens to an attempt, in order. A client waits until its attempt is committed or
spooled, however slow the disk is. Only a disk that fails or hangs releases it sooner, and `health` then says so.
"""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from forkmind.capture.recorder.commit_process import CommitProcess
from forkmind.capture.recorder.parent_lookup import ParentLookup
from forkmind.capture.recorder.spooler import describe
from forkmind.capture.recorder.writer import MAX_MEMORY_BYTES, Writer, WriterHealth, size_of
from forkmind.configuration import OwnPrices
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

_QUIET_S = 0.001  # A group is closed once no call has begun or ended for this long,
_GATHER_S = 0.02  # or once it is this old.
_ENOUGH_FOR_COMMIT_PROCESS = 8  # That has a core of its own, so it gets a group while the next one gathers.

_WRITER_DEADLINE_S = 1.5  # By then the writer gives up on a locked database, and spools the group.
_WRITER_LATE_S = 1.75  # If it has not answered by then, another thread spools the group.
_LOOK_AT_DISK_EVERY_S = 0.25


@dataclass(eq=False)
class _CommitGroup:
    """Attempts and other calls that are committed together."""

    attempts: list[NewAttempt] = field(default_factory=list)
    other_calls: list[NewOtherCall] = field(default_factory=list)
    started_at: float = field(default_factory=time.monotonic)
    closed: asyncio.Future[None] = field(default_factory=asyncio.Future)  # It takes no more attempts.
    released: asyncio.Event = field(default_factory=asyncio.Event)  # Its clients may have their last bytes.
    is_spooled: bool = False  # By the recorder, since the writer was late.

    @property
    def records(self) -> list[NewAttempt | NewOtherCall]:
        return [*self.attempts, *self.other_calls]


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
        self._spooling_thread = ThreadPoolExecutor(1, "forkmind-spool")  # It starts when it is first needed.
        self._late_groups: set[_CommitGroup] = set()  # Released before the writer had answered.
        self._open_group: _CommitGroup | None = None
        self._tasks: set[asyncio.Task[None]] = set()  # One for each group that is not stored yet.
        self._open_calls = 0
        self._call_events = 0  # Counts each beginning and each end of a call.

    @property
    def health(self) -> WriterHealth:
        """The writer's health, with what only the recorder knows: a disk that hangs, and replies released early."""
        health = self._writer.health
        spooler = self._writer.spooler
        in_memory = health.in_memory + len(self._released_unsaved())
        problems = [health.problem] if health.problem else []
        if spooler.is_hung:
            problems.append("The disk hangs, so replies are released before they are saved.")
        elif in_memory:
            problems.append(f"The spool cannot be written ({spooler.failure}), so replies are released unsaved.")
        return replace(health, problem=" ".join(problems) or None, in_memory=in_memory)

    @property
    def disk_hangs(self) -> bool:
        return self._writer.spooler.is_hung

    def save_run(self, run: RunRecord) -> None:
        """Store a run's record soon. Nobody waits for it."""
        self._writer.submit([run], time.monotonic() + _WRITER_DEADLINE_S)

    def begin(self, attempt: NewAttempt) -> None:
        """The attempt is being sent. `commit` must follow."""
        self._parents.note_sent(attempt)
        self._open_calls += 1
        self._call_events += 1

    async def commit(self, attempt: NewAttempt) -> None:
        """Returns when the attempt is stored or spooled, or when the disk fails or hangs."""
        self._open_calls -= 1
        self._call_events += 1
        if self._commit_process and self._open_calls:
            self._commit_process.start_if_busy(self._open_calls)
        group = self._open_group or self._start_group()
        group.attempts.append(attempt)
        is_enough = len(group.attempts) >= _ENOUGH_FOR_COMMIT_PROCESS and self._suits_commit_process(attempt)
        if is_enough or not self._open_calls:
            self._close_group(group)
        await group.released.wait()

    async def commit_other(self, call: NewOtherCall) -> None:
        """Returns when the other call is stored or spooled, or when the disk fails or hangs."""
        self._call_events += 1
        group = self._open_group or self._start_group()
        group.other_calls.append(call)
        await group.released.wait()

    async def _store(self, group: _CommitGroup) -> None:
        try:
            # 1. Wait a moment for other calls that are about to end.
            await self._gather(group)

            # 2. Commit. If the database takes nothing, the writer spools the group and tries again later.
            committing = self._start_commit(group)
            await asyncio.wait([committing], timeout=group.started_at + _WRITER_LATE_S - time.monotonic())

            # 3. If the writer is late, spool the group from another thread.
            if not committing.done():
                await self._spool_in_thread(group, committing)
        finally:
            # 4. Release the clients, whatever happened.
            self._close_group(group)
            group.released.set()

        # 5. They go on once this task waits. Their next calls must find these replies, stored or not.
        try:
            self._parents.note_finished(group.attempts, stored=committing.done() and committing.result())
        except Exception as error:
            log.error("A reply may be missed as the parent of the next call. %s", describe(error))

        # 6. A late commit still ends some time, and `close` waits for that.
        if not committing.done():
            self._late_groups.add(group)
            if await committing:
                self._parents.note_stored(group.attempts)
            self._late_groups.remove(group)

    async def _gather(self, group: _CommitGroup) -> None:
        """One large commit costs little more than a small one, and contends less with the event loop for the GIL."""
        while not group.closed.done():
            events_before = self._call_events
            await asyncio.wait([group.closed], timeout=_QUIET_S)
            is_quiet = self._call_events == events_before
            is_old = time.monotonic() - group.started_at >= _GATHER_S
            if is_quiet or is_old:
                self._close_group(group)

    def _start_commit(self, group: _CommitGroup) -> asyncio.Future[bool]:
        """The result says whether the group reached the database."""
        is_healthy = self._writer.health.problem is None
        # While a lone call waits there is nothing to relay, so a second process would only add its own work.
        is_alone = len(group.attempts) == 1 and not self._open_calls and len(self._tasks) == 1
        is_suitable = not group.other_calls and all(map(self._suits_commit_process, group.attempts))
        if is_healthy and not is_alone and is_suitable:
            return asyncio.create_task(self._commit_in_process(group))
        return self._hand_to_writer(group)

    async def _commit_in_process(self, group: _CommitGroup) -> bool:
        """What the commit process does not confirm goes to the writer."""
        assert self._commit_process
        with suppress(Exception):  # Such as text that cannot be shipped. The writer reports a lasting fault.
            if await self._commit_process.commit(group.attempts):
                return True
        return await self._hand_to_writer(group)

    def _hand_to_writer(self, group: _CommitGroup) -> asyncio.Future[bool]:
        if self.disk_hangs and sum(map(size_of, self._released_unsaved())) > MAX_MEMORY_BYTES:
            return self._give_up(group, "the disk hangs and the memory for waiting calls is full.")
        try:
            return asyncio.wrap_future(self._writer.submit(group.records, group.started_at + _WRITER_DEADLINE_S))
        except Exception as error:
            return self._give_up(group, describe(error))

    def _give_up(self, group: _CommitGroup, reason: str) -> asyncio.Future[bool]:
        for _ in group.records:
            self._writer.count_lost(reason)
        not_stored = asyncio.Future[bool]()
        not_stored.set_result(False)
        return not_stored

    async def _spool_in_thread(self, group: _CommitGroup, committing: asyncio.Future[bool]) -> None:
        """Returns when the spool holds the group or the writer has answered, or else when the disk fails or hangs."""
        try:
            spooling = asyncio.wrap_future(self._spooling_thread.submit(self._spool, group))
        except (RuntimeError, MemoryError):  # No thread can be started, so the loop has to do it.
            self._spool(group)
            return
        either = [spooling, committing]
        while not (spooling.done() or committing.done() or self.disk_hangs):
            await asyncio.wait(either, timeout=_LOOK_AT_DISK_EVERY_S, return_when=asyncio.FIRST_COMPLETED)
        if committing.done():
            spooling.cancel()  # If it has not begun.

    def _spool(self, group: _CommitGroup) -> bool:
        results = [self._writer.spool_now(record) for record in group.records]
        group.is_spooled = all(results)
        return group.is_spooled

    def _released_unsaved(self) -> list[NewAttempt | NewOtherCall]:
        """The records whose clients were released, though neither the writer nor the spool has them yet."""
        groups = tuple(self._late_groups)  # Copied, since other threads ask for `health`.
        return [record for group in groups if not group.is_spooled for record in group.records]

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
        await asyncio.to_thread(self._spooling_thread.shutdown)
        await asyncio.to_thread(self._writer.close)
