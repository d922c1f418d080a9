"""The event loop's side of recording: what is in flight, and waiting for its commit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from forkmind.capture.call import Call
from forkmind.capture.recorder.commit import price
from forkmind.capture.recorder.commit_process import CommitProcess
from forkmind.capture.recorder.parent_lookup import ParentLookup
from forkmind.capture.recorder.writer import Job, Writer, WriterHealth
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.history.requests import Request
from forkmind.history.write.lineage import Parent, PendingReplies, keys_for
from forkmind.store.database import Database
from forkmind.store.links import Candidate
from forkmind.wire.neutral import Reply, State

# A reply's last bytes wait two seconds at most. The writer gives up first; if it is stuck, we spool.
_WRITER_DEADLINE_S = 1.5
_STUCK_AFTER_S = 1.75
_SPOOL_WAIT_S = 0.15
_MAX_DELAYED = 100_000
# While other calls keep ending, a commit waits a moment for them. One large commit costs little more
# than a small one, and the writer is much faster when it does not contend with the loop for the GIL.
_QUIET_S = 0.001
_GATHER_S = 0.02
_HELPER_GROUP = 8


class _Group(NamedTuple):
    recordings: list[NewAttempt]
    started: float
    settled: asyncio.Event


class Recorder:
    """Belongs to the event loop that it is made on."""

    def __init__(self, database: Database, mirror_json: bool, may_use_helper: bool) -> None:
        self._remote = database.is_remote
        self._loop = asyncio.get_running_loop()
        self._unstored = PendingReplies()
        self._sent: dict[str, str] = {}  # Attempt id to node id, from when the id is known until it is stored.
        self._placer = ParentLookup(database, self._unstored, self._sent)
        self._delayed: deque[str] = deque()
        self._group: _Group | None = None
        self._open_calls = 0
        self._stirred = False  # A call began or ended since the last look.
        self._helper = (
            CommitProcess(database.folder) if may_use_helper and not (mirror_json or database.is_remote) else None
        )
        self._writer = Writer(database, mirror_json, lambda: self._from_writer(self._forget_delayed))

    @property
    def health(self) -> WriterHealth:
        return self._writer.health

    async def place(self, request: Request, call: Call, run_id: str | None) -> Parent:
        return await self._placer.place(request, call, run_id)

    def begin(self, recording: NewAttempt) -> None:
        self._sent[recording.meta.id] = recording.node_id
        self._open_calls += 1
        self._stirred = True

    def announce(self, recording: NewAttempt, reply: Reply, state: State) -> None:
        """Let later requests find this reply before it is stored."""
        meta, request = recording.meta, recording.original or recording.request
        candidate = Candidate(recording.node_id, meta.id, meta.run, request.setup, meta.started_us)
        self._unstored.add(candidate, keys_for(request, reply, state))

    def save_run(self, record: RunRecord) -> None:
        self._writer.submit(Job([record], time.monotonic() + _WRITER_DEADLINE_S))

    async def commit(self, recording: NewAttempt) -> None:
        """Returns when the attempt is stored, or within two seconds when it is kept for later."""
        self._open_calls -= 1
        self._stirred = True
        group = self._group
        if group is None:
            group = self._group = _Group([], time.monotonic(), asyncio.Event())
            self._loop.call_later(_QUIET_S, self._hand_over_when_quiet, group)
        group.recordings.append(recording)
        if self._helper:
            self._helper.count_call(self._open_calls)
        # The helper has a core of its own, so it gets a group while the next one gathers.
        enough = len(group.recordings) >= _HELPER_GROUP and self._helper and self._helper.takes(recording)
        if enough or not self._open_calls:
            self._hand_over(group)
        await group.settled.wait()

    def _hand_over_when_quiet(self, group: _Group) -> None:
        if group is not self._group:
            return
        if self._stirred and time.monotonic() - group.started < _GATHER_S:
            self._stirred = False
            self._loop.call_later(_QUIET_S, self._hand_over_when_quiet, group)
        else:
            self._hand_over(group)

    def _hand_over(self, group: _Group) -> None:
        if group is not self._group:
            return
        self._group = None
        timer = self._loop.call_later(group.started + _STUCK_AFTER_S - time.monotonic(), self._give_up, group)

        def settle(stored: bool) -> None:
            timer.cancel()
            self._settle(group, stored)

        def write_unless(stored: bool) -> None:
            if stored:
                return settle(True)
            deadline = group.started + _WRITER_DEADLINE_S
            return self._writer.submit(
                Job(group.recordings, deadline, lambda ok: self._from_writer(partial(settle, ok)))
            )

        if self._helper and self.health.problem is None and all(map(self._helper.takes, group.recordings)):
            self._writer.note_call()
            self._helper.submit(group.recordings, write_unless)
        else:
            write_unless(False)

    def _settle(self, group: _Group, stored: bool) -> None:
        for recording in group.recordings:
            if self._remote:
                self._placer.remember(recording)
            if stored:
                self._forget(recording.meta.id)
            elif not group.settled.is_set():
                self._delay(recording)
        group.settled.set()

    def _from_writer(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)

    def _give_up(self, group: _Group) -> None:
        def spool() -> None:
            for recording in group.recordings:
                price(recording)
                self._writer.spool_now(recording)

        self._loop.run_in_executor(None, spool).add_done_callback(lambda _: self._settle(group, False))
        self._loop.call_later(_SPOOL_WAIT_S, self._settle, group, False)

    def _delay(self, recording: NewAttempt) -> None:
        self.announce(recording, recording.outcome.reply, recording.outcome.state)
        self._delayed.append(recording.meta.id)
        if len(self._delayed) > _MAX_DELAYED:
            self._forget(self._delayed.popleft())

    def _forget(self, attempt_id: str) -> None:
        self._sent.pop(attempt_id, None)
        self._unstored.remove(attempt_id)

    def _forget_delayed(self) -> None:
        while self._delayed:
            self._forget(self._delayed.popleft())

    async def close(self) -> None:
        if self._group:
            self._hand_over(self._group)
        if self._helper:
            await self._helper.close()
        self._placer.close()
        await asyncio.to_thread(self._writer.close)
