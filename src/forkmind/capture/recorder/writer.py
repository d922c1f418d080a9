"""The thread that stores records, many to a commit.

What the database cannot take by its deadline goes to the spool, and what the spool cannot take stays in memory. Both
are tried again until they are stored. No exception ends the thread, and a call that cannot be kept is counted.
"""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from forkmind.capture.recorder.commit import Record, commit, mirror
from forkmind.capture.recorder.spooler import Spooler, describe
from forkmind.configuration import OwnPrices
from forkmind.errors import StoreError
from forkmind.history.files import spool
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.providers.prices import load_prices
from forkmind.store.database import Database
from forkmind.wire.other_endpoints import POLL, other_endpoint_at

log = logging.getLogger("forkmind")

_RETRY_S = 0.25
_IDLE_S = 1.0  # Another thread may spool something, so an idle writer still looks up this often.
_SINGLE_RECORD_PATIENCE_S = 0.1
_MAX_DRAINED_AT_ONCE = 200
MAX_MEMORY_BYTES = 128 << 20  # For attempts that the disk does not take.


@dataclass(frozen=True, kw_only=True)
class _Job:
    """Records to be stored. `stored` learns whether they reached the database."""

    records: Sequence[Record]
    deadline: float  # On the monotonic clock.
    stored: Future[bool]


@dataclass(kw_only=True)
class WriterHealth:
    """What `/health` says of recording."""

    problem: str | None = None  # Why records are waiting.
    in_memory: int = 0  # Records whose clients have their replies, and that no disk holds yet.
    lost: int = 0
    last_loss: str | None = None  # Why the newest of those was lost.


def size_of(record: Record) -> int:
    if isinstance(record, NewOtherCall):
        return record.body.size + len(record.request)
    return record.body.size + record.request.size if isinstance(record, NewAttempt) else 0


def _is_poll(record: Record) -> bool:
    return isinstance(record, NewOtherCall) and other_endpoint_at(record.meta.method, record.meta.path) is POLL


class Writer:
    """Stores records on a thread of its own, and keeps them while the database fails."""

    def __init__(
        self, database: Database, mirror_json: bool, own_prices: OwnPrices, on_caught_up: Callable[[], object]
    ) -> None:
        """`on_caught_up` is called on the thread, each time that the last waiting record has been stored."""
        self.health = WriterHealth()
        self.spooler = Spooler(database, own_prices)
        self._database = database
        self._mirror_json = mirror_json
        self._own_prices = own_prices
        self._on_caught_up = on_caught_up
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()  # None ends the thread.
        self._taken_jobs: deque[_Job] = deque()  # Taken from the queue, and not answered yet.
        self._is_closing = False
        self._in_memory: deque[Record] = deque()
        self._memory_bytes = 0
        self._is_behind = bool(spool.spooled(database))
        self._retry_at = 0.0
        self._thread = threading.Thread(target=self._work, name="forkmind-writer", daemon=True)
        self._thread.start()

    def submit(self, records: Sequence[Record], deadline: float) -> Future[bool]:
        """The result is True if the records reached the database, and False if they are kept for later."""
        job = _Job(records=records, deadline=deadline, stored=Future())
        job.stored.set_running_or_notify_cancel()  # From here on it cannot be cancelled.
        self._jobs.put(job)
        return job.stored

    def spool_now(self, record: Record) -> bool:
        """Spool a record, from any thread. False if that fails."""
        if not self.spooler.put(record):
            return False
        self._is_behind = True
        return True

    def count_lost(self, reason: str) -> None:
        """A call was relayed and cannot be kept."""
        self.health.lost += 1
        self.health.last_loss = reason
        log.error("A call is NOT recorded: %s", reason)

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        with suppress(BaseException):  # Only to have them ready. A commit that needs them reports the fault.
            load_prices()
        while not self._is_closing:
            try:
                self._take_jobs()
                self._do_taken_jobs()
                if self._is_behind and (self._is_closing or time.monotonic() >= self._retry_at):
                    self._catch_up(limit=None if self._is_closing else _MAX_DRAINED_AT_ONCE)
            except BaseException as error:  # Jobs that got no answer are done again in the next round.
                self._note_failure(error)
                time.sleep(_RETRY_S)
        self._report_losses()

    def _take_jobs(self) -> None:
        """Wait for a job, or until it is time to look at the waiting records. Then take all that are queued."""
        timeout_s = max(0, self._retry_at - time.monotonic()) if self._is_behind else _IDLE_S
        try:
            job = self._jobs.get(timeout=timeout_s)
        except queue.Empty:
            return
        while job:
            self._taken_jobs.append(job)
            if self._jobs.empty():
                return
            job = self._jobs.get()
        self._is_closing = True

    def _do_taken_jobs(self) -> None:
        jobs = self._taken_jobs
        if not jobs:
            return
        records = [record for job in jobs for record in job.records]
        if self._is_behind and any(map(_is_poll, records)):  # The attempt that it completes may be waiting.
            self._catch_up(limit=_MAX_DRAINED_AT_ONCE)
        stored = self._store(records, patience_s=jobs[0].deadline - time.monotonic())
        while jobs:
            jobs.popleft().stored.set_result(stored)

    def _store(self, records: Sequence[Record], patience_s: float) -> bool:
        """Commit the records, or else keep them for later and return False."""
        try:
            self._commit(records, patience_s)
        except BaseException as error:  # Whatever it is, calls must go on.
            may_be_one_record = len(records) > 1 and not isinstance(error, StoreError | OSError)
            if not may_be_one_record:
                self._note_failure(error)
        else:
            return True

        # The error is gone by now, and with it the memory that the failed commit held.
        if may_be_one_record:
            results = [self._store([record], _SINGLE_RECORD_PATIENCE_S) for record in records]
            return all(results)
        for record in records:
            # A run has one file, so its newer record must get there after an older one that is in memory.
            must_queue = isinstance(record, RunRecord) and bool(self._in_memory)
            if must_queue or not self.spool_now(record):
                self._keep_in_memory(record)
        return False

    def _commit(self, records: Sequence[Record], patience_s: float) -> None:
        completed = commit(self._database, records, patience_s, self._own_prices)
        self._mirror([*records, *completed])

    def _mirror(self, records: Sequence[Record]) -> None:
        if self._mirror_json:
            mirror(self._database, records)

    def _note_failure(self, error: BaseException) -> None:
        self._is_behind = True
        self._retry_at = time.monotonic() + _RETRY_S
        with suppress(BaseException):  # Even saying so can run out of memory.
            is_first = self.health.problem is None
            self.health.problem = describe(error)
            if is_first:
                message = "Recording is delayed; calls are still relayed, and kept until they can be stored. %s"
                log.error(message, self.health.problem)

    def _keep_in_memory(self, record: Record) -> None:
        if self._memory_bytes + size_of(record) > MAX_MEMORY_BYTES:
            self.count_lost("the disk takes nothing and the memory for waiting calls is full.")
            return
        self._in_memory.append(record)
        self._memory_bytes += size_of(record)
        self.health.in_memory = len(self._in_memory)

    def _catch_up(self, limit: int | None) -> None:
        """Store what waits: all that is in memory, and up to `limit` files of the spool."""
        started_at = time.monotonic()
        try:
            try:
                self._empty_memory()
            finally:  # A record that is stuck in memory must not hold up the spool.
                spool.drain(self._database, on_damaged=self._count_damaged, on_stored=self._mirror, limit=limit)
        except BaseException as error:
            self._note_failure(error)
            self._retry_at += time.monotonic() - started_at  # A costly failure must not fill a core.
            return
        self._is_behind = False  # Cleared before looking, so that a file spooled meanwhile is not missed.
        if spool.spooled(self._database):
            self._is_behind = True
            return
        if self.health.problem:
            log.warning("The store works again, and the delayed calls are in it.")
        self.health.problem = None
        with suppress(RuntimeError):  # The event loop that wanted to know has closed.
            self._on_caught_up()

    def _empty_memory(self) -> None:
        """Get each record that is in memory onto the disk: into the spool, or failing that into the database."""
        while self._in_memory:
            record = self._in_memory[0]
            if not self.spool_now(record):
                self._commit([record], patience_s=0)
            self._in_memory.popleft()
            self._memory_bytes -= size_of(record)
            self.health.in_memory = len(self._in_memory)

    def _count_damaged(self, problem: str) -> None:
        self.count_lost(f"its file in the spool is damaged. Skipped {problem}")

    def _report_losses(self) -> None:
        left_in_memory = sum(not isinstance(record, RunRecord) for record in self._in_memory)
        if missing := left_in_memory + self.health.lost:
            log.error("Calls that were relayed but are NOT recorded: %d. %s", missing, self.health.problem or "")
