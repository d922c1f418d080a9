"""The thread that stores records, many to a commit.

What the database cannot take by its deadline goes to the spool; what the spool cannot take stays in
memory. Both are retried until they are stored. While no call ends, it completes the search index.
"""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from forkmind.capture.recorder.commit import Record, commit, mirror
from forkmind.errors import StoreError
from forkmind.history.files import spool
from forkmind.history.records import NewAttempt
from forkmind.history.write.indexing import Indexer
from forkmind.providers.prices import load_prices
from forkmind.store.database import Database

log = logging.getLogger("forkmind")


_MAX_DRAINED = 200
_RETRY_S = 0.25
_IDLE_AFTER_S = 1.0
_BETWEEN_INDEXING_S = 0.02  # For other processes to write in.
_MEMORY_BYTES = 128 << 20


class Job(NamedTuple):
    records: Sequence[Record]
    deadline: float  # On the monotonic clock.
    done: Callable[[bool], None] | None = None  # Told whether the records reached the database.


@dataclass
class WriterHealth:
    problem: str | None = None
    in_memory: int = 0
    lost: int = 0


class Writer:
    def __init__(self, database: Database, mirror_json: bool, on_recovery: Callable[[], None]) -> None:
        self.health = WriterHealth()
        self._database = database
        self._indexer = Indexer(database)
        self._mirror_json = mirror_json
        self._on_recovery = on_recovery
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._backlog: deque[tuple[Record, int]] = deque()
        self._backlog_bytes = 0
        self._behind = bool(spool.spooled(database))
        self._retry_at = self._busy_until = 0.0
        self._thread = threading.Thread(target=self._work, name="forkmind-writer", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        self.note_call()
        self._jobs.put(job)

    def note_call(self) -> None:
        """Calls have ended, whether or not this thread will store them."""
        self._busy_until = time.monotonic() + _IDLE_AFTER_S

    def spool_now(self, record: Record) -> bool:
        """From any thread, for a record that cannot wait any longer for this one."""
        try:
            spool.put(self._database, record)
        except OSError:
            return False
        self._behind = True
        return True

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        load_prices()
        closing = indexing = False
        while not closing:
            taken = self._take(_BETWEEN_INDEXING_S if indexing else _IDLE_AFTER_S)
            closing = None in taken
            if jobs := [job for job in taken if job]:
                stored = self._store(
                    [record for job in jobs for record in job.records], jobs[0].deadline - time.monotonic()
                )
                for job in jobs:
                    if job.done:
                        job.done(stored)
            if self._behind and (closing or time.monotonic() >= self._retry_at):
                self._catch_up(everything=closing)
            idle = closing or time.monotonic() >= self._busy_until
            indexing = idle and not self._behind and self._index_more()
        if missing := sum(isinstance(record, NewAttempt) for record, _ in self._backlog) + self.health.lost:
            log.error("Calls that were relayed but are NOT recorded: %d. %s", missing, self.health.problem or "")

    def _take(self, patience_s: float) -> list[Job | None]:
        try:
            jobs = [self._jobs.get(timeout=max(0, self._retry_at - time.monotonic()) if self._behind else patience_s)]
        except queue.Empty:
            return []
        while not self._jobs.empty():
            jobs.append(self._jobs.get())
        return jobs

    def _index_more(self) -> bool:
        try:
            return self._indexer.step(0)
        except Exception:  # Search is only slower meanwhile, and a commit reports a failing store.
            return False

    def _commit(self, records: Sequence[Record], patience_s: float) -> None:
        commit(self._database, records, patience_s)
        self._mirror(records)

    def _store(self, records: Sequence[Record], patience_s: float) -> bool:
        try:
            self._commit(records, patience_s)
        except Exception as error:  # Whatever it is, calls must go on.
            if len(records) > 1 and not isinstance(error, StoreError | OSError):
                return all([self._store([record], 0.1) for record in records])  # noqa: C419 - try every one
            self._failed(error)
            for record in records:
                self._keep(record)
            return False
        return True

    def _failed(self, error: Exception) -> None:
        if self.health.problem is None:
            log.error("Recording is delayed; calls are still relayed, and kept until they can be stored. %s", error)
        self.health.problem = str(error)
        self._behind, self._retry_at = True, time.monotonic() + _RETRY_S

    def _keep(self, record: Record) -> None:
        if self.spool_now(record):
            return
        size = record.body.size + len(record.request.body()) if isinstance(record, NewAttempt) else 0
        if self._backlog_bytes + size > _MEMORY_BYTES:
            self.health.lost += 1
            log.error("A call is NOT recorded: the disk takes nothing and the memory for waiting calls is full.")
            return
        self._backlog.append((record, size))
        self._backlog_bytes += size
        self.health.in_memory = len(self._backlog)

    def _catch_up(self, everything: bool) -> None:
        try:
            stored, damaged = spool.drain(self._database, 0, None if everything else _MAX_DRAINED)
            self._mirror(stored)
            for problem in damaged:
                log.error("Skipped %s", problem)
            while self._backlog:
                self._commit([self._backlog[0][0]], 0)
                self._backlog_bytes -= self._backlog.popleft()[1]
                self.health.in_memory = len(self._backlog)
        except Exception as error:
            self._failed(error)
            return
        self._behind = False  # Cleared before looking, so that a file spooled meanwhile is not missed.
        if spool.spooled(self._database):
            self._behind = True
            return
        if self.health.problem:
            log.warning("The store works again, and the delayed calls are in it.")
        self.health.problem = None
        self._on_recovery()

    def _mirror(self, records: Sequence[Record]) -> None:
        if self._mirror_json:
            mirror(self._database, records)
