"""The thread that stores records, many to a commit.

What the database cannot take by its deadline goes to the spool, and what the spool cannot take stays in memory. Both
are tried again until they are stored.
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
from forkmind.configuration import OwnPrices
from forkmind.errors import StoreError
from forkmind.history.files import spool
from forkmind.history.records import NewAttempt
from forkmind.providers.prices import load_prices
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

_RETRY_S = 0.25
_IDLE_S = 1.0  # Another thread may spool something, so an idle writer still looks up this often.
_SINGLE_RECORD_PATIENCE_S = 0.1
_MAX_DRAINED_AT_ONCE = 200
_MAX_MEMORY_BYTES = 128 << 20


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
    in_memory: int = 0
    lost: int = 0


class Writer:
    """Stores records on a thread of its own, and keeps them while the database fails."""

    def __init__(
        self, database: Database, mirror_json: bool, own_prices: OwnPrices, on_caught_up: Callable[[], object]
    ) -> None:
        """`on_caught_up` is called on the thread, each time that the last waiting record has been stored."""
        self.health = WriterHealth()
        self._database = database
        self._mirror_json = mirror_json
        self._own_prices = own_prices
        self._on_caught_up = on_caught_up
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()  # None ends the thread.
        self._in_memory: deque[tuple[Record, int]] = deque()  # Each with its size.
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
        try:
            spool.put(self._database, record)
        except Exception:  # Whatever it is, the thread must go on.
            return False
        self._is_behind = True
        return True

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        with suppress(Exception):  # Only to have them ready. A commit that needs them reports the fault.
            load_prices()
        closing = False
        while not closing:
            queued = self._wait_for_jobs()
            closing = None in queued
            if jobs := [job for job in queued if job]:
                self._do(jobs)
            if self._is_behind and (closing or time.monotonic() >= self._retry_at):
                self._catch_up(limit=None if closing else _MAX_DRAINED_AT_ONCE)
        self._report_losses()

    def _wait_for_jobs(self) -> list[_Job | None]:
        """All that are queued. Empty when it is time to look at the waiting records instead."""
        timeout_s = max(0, self._retry_at - time.monotonic()) if self._is_behind else _IDLE_S
        try:
            jobs = [self._jobs.get(timeout=timeout_s)]
        except queue.Empty:
            return []
        while not self._jobs.empty():
            jobs.append(self._jobs.get())
        return jobs

    def _do(self, jobs: list[_Job]) -> None:
        records = [record for job in jobs for record in job.records]
        stored = self._store(records, patience_s=jobs[0].deadline - time.monotonic())
        for job in jobs:
            job.stored.set_result(stored)

    def _store(self, records: Sequence[Record], patience_s: float) -> bool:
        """Commit the records, or else keep them for later and return False."""
        try:
            self._commit(records, patience_s)
        except Exception as error:  # Whatever it is, calls must go on.
            may_be_one_record = not isinstance(error, StoreError | OSError)
            if may_be_one_record and len(records) > 1:
                results = [self._store([record], _SINGLE_RECORD_PATIENCE_S) for record in records]
                return all(results)
            self._note_failure(error)
            for record in records:
                if not self.spool_now(record):
                    self._keep_in_memory(record)
            return False
        return True

    def _commit(self, records: Sequence[Record], patience_s: float) -> None:
        commit(self._database, records, patience_s, self._own_prices)
        self._mirror(records)

    def _mirror(self, records: Sequence[Record]) -> None:
        if self._mirror_json:
            mirror(self._database, records)

    def _note_failure(self, error: Exception) -> None:
        if self.health.problem is None:
            log.error("Recording is delayed; calls are still relayed, and kept until they can be stored. %s", error)
        self.health.problem = str(error)
        self._is_behind = True
        self._retry_at = time.monotonic() + _RETRY_S

    def _keep_in_memory(self, record: Record) -> None:
        size = record.body.size + record.request.size if isinstance(record, NewAttempt) else 0
        if self._memory_bytes + size > _MAX_MEMORY_BYTES:
            self.health.lost += 1
            log.error("A call is NOT recorded: the disk takes nothing and the memory for waiting calls is full.")
            return
        self._in_memory.append((record, size))
        self._memory_bytes += size
        self.health.in_memory = len(self._in_memory)

    def _catch_up(self, limit: int | None) -> None:
        """Store what waits: up to `limit` files of the spool, and all that is in memory."""
        try:
            self._store_spooled(limit)
            self._store_from_memory()
        except Exception as error:
            self._note_failure(error)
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

    def _store_spooled(self, limit: int | None) -> None:
        stored, damaged = spool.drain(self._database, 0, limit)
        self._mirror(stored)
        for problem in damaged:
            log.error("Skipped %s", problem)

    def _store_from_memory(self) -> None:
        while self._in_memory:
            record, size = self._in_memory[0]
            self._commit([record], patience_s=0)
            self._in_memory.popleft()
            self._memory_bytes -= size
            self.health.in_memory = len(self._in_memory)

    def _report_losses(self) -> None:
        left_in_memory = sum(isinstance(record, NewAttempt) for record, _ in self._in_memory)
        if missing := left_in_memory + self.health.lost:
            log.error("Calls that were relayed but are NOT recorded: %d. %s", missing, self.health.problem or "")
