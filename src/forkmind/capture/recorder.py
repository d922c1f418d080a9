"""The event loop's side of recording: where a request goes in the graph, and waiting for its commit."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from forkmind.capture.writer import Health, Job, Writer, price
from forkmind.errors import InputError, StoreError
from forkmind.history.lineage import Parent, ParentFinder, Unstored, keys_for, may_have_parent
from forkmind.history.records import Recording, RunRecord
from forkmind.history.refs import resolve
from forkmind.history.requests import Request
from forkmind.store.database import Database
from forkmind.store.links import Candidate
from forkmind.wire.neutral import Reply, State

log = logging.getLogger("forkmind")

# A reply's last bytes wait two seconds at most. The writer gives up first; if it is stuck, we spool.
_WRITER_DEADLINE_S = 1.5
_STUCK_AFTER_S = 1.75
_SPOOL_WAIT_S = 0.15
_MAX_DELAYED = 100_000


class Recorder:
    """Belongs to the event loop that it is made on."""

    def __init__(self, database: Database, mirror_json: bool) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._unstored = Unstored()
        self._sent: dict[str, str] = {}  # Attempt id to node id, from when the id is known until it is stored.
        self._delayed: deque[str] = deque()
        self._settled: deque[tuple[asyncio.Future[bool], bool]] = deque()
        self._writer = Writer(database, mirror_json, lambda: self._from_writer(self._forget_delayed))

    @property
    def health(self) -> Health:
        return self._writer.health

    def place(self, request: Request, parent_ref: str | None, run_id: str | None, notes: list[str]) -> Parent:
        if parent_ref and (named := self._named_parent(parent_ref, notes)):
            return named
        if not may_have_parent(request):
            return Parent()
        try:
            with self._database.read() as connection:
                parent = ParentFinder(connection, self._unstored, request, run_id).find()
        except StoreError:
            notes.append("The store could not be read, so the parent may be wrong.")
            parent = ParentFinder(None, self._unstored, request, run_id).find()
        if request.head.previous_response_id and parent.rule != "previous_response_id":
            notes.append("previous_response_id names a response that was not recorded.")
        return parent

    def _named_parent(self, ref: str, notes: list[str]) -> Parent | None:
        if ref.lower() == "none":
            return Parent(rule="header")
        try:
            with self._database.read() as connection:
                found = resolve(connection, ref)
            return Parent(found.node.id, found.attempt.id, "header")
        except (InputError, StoreError) as error:
            if attempt_id := next((attempt for attempt, node in self._sent.items() if node == ref), None):
                return Parent(ref, attempt_id, "header")
            notes.append(f"Ignored x-forkmind-parent {ref[:80]!r}: {error.title}.")
            log.warning("%s", notes[-1])
            return None

    def begin(self, recording: Recording) -> None:
        self._sent[recording.sending.id] = recording.node_id

    def announce(self, recording: Recording, reply: Reply, state: State) -> None:
        """Let later requests find this reply before it is stored."""
        sending, request = recording.sending, recording.original or recording.request
        candidate = Candidate(recording.node_id, sending.id, sending.run, request.setup, sending.started_us)
        self._unstored.add(candidate, keys_for(request, reply, state))

    def save_run(self, record: RunRecord) -> None:
        self._writer.submit(Job(record, time.monotonic() + _WRITER_DEADLINE_S))

    async def commit(self, recording: Recording) -> None:
        """Returns when the attempt is stored, or within two seconds when it is kept for later."""
        settled: asyncio.Future[bool] = self._loop.create_future()
        self._writer.submit(Job(recording, time.monotonic() + _WRITER_DEADLINE_S, lambda ok: self._settle(settled, ok)))
        timer = self._loop.call_later(_STUCK_AFTER_S, self._give_up, settled, recording)
        stored = False
        try:
            stored = await settled
        finally:
            timer.cancel()
            if stored:
                self._forget(recording.sending.id)
            else:
                self._delay(recording)

    def _settle(self, future: asyncio.Future[bool], stored: bool) -> None:
        self._settled.append((future, stored))
        if len(self._settled) == 1:  # One wake-up serves a whole batch.
            self._from_writer(self._wake_settled)

    def _wake_settled(self) -> None:
        while self._settled:
            _resolve(*self._settled.popleft())

    def _from_writer(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)

    def _give_up(self, future: asyncio.Future[bool], recording: Recording) -> None:
        def spool() -> None:
            price(recording)
            self._writer.spool_now(recording)

        self._loop.run_in_executor(None, spool).add_done_callback(lambda _: _resolve(future, False))
        self._loop.call_later(_SPOOL_WAIT_S, _resolve, future, False)

    def _delay(self, recording: Recording) -> None:
        self.announce(recording, recording.outcome.reply, recording.outcome.state)
        self._delayed.append(recording.sending.id)
        if len(self._delayed) > _MAX_DELAYED:
            self._forget(self._delayed.popleft())

    def _forget(self, attempt_id: str) -> None:
        self._sent.pop(attempt_id, None)
        self._unstored.remove(attempt_id)

    def _forget_delayed(self) -> None:
        while self._delayed:
            self._forget(self._delayed.popleft())

    async def close(self) -> None:
        await asyncio.to_thread(self._writer.close)


def _resolve(future: asyncio.Future[bool], stored: bool) -> None:
    if not future.done():
        future.set_result(stored)
