"""The thread that exports a store's new attempts, of which any number may share the store.

Each endpoint has one fact, with its cursor and a lease. The lease is held only while there is something to send, so
an idle store is not written to. The cursor moves after the receiver answers: a span may go twice, but is not lost.
"""

import hashlib
import logging
import secrets
import threading
from contextlib import suppress

import msgspec

from forkmind.errors import ForkMindError, StoreError
from forkmind.history.clock import now_us
from forkmind.store.database import Connection, Database, get_fact, set_fact
from forkmind.store.graph import last_attempt_seq
from forkmind.store.listing import Filter
from forkmind.store.telemetry import cursor_at
from forkmind.telemetry.exporter import Exporter

log = logging.getLogger("forkmind")

_EVERY_S = 1.0
_MAX_BACKOFF_S = 30
_FLUSH_S = 5
_FLUSH_EVERY_S = 0.05
_LEASE_US = 30_000_000
_PATIENCE_S = 2


class _Progress(msgspec.Struct, frozen=True):
    cursor: int
    holder: str = ""
    until_us: int = 0


class Follower:
    def __init__(self, database: Database, exporter: Exporter) -> None:
        self._database, self._exporter = database, exporter
        self._fact = f"otlp:{hashlib.sha256(exporter.url.encode()).hexdigest()[:16]}"
        self._name, self._began_us = secrets.token_hex(8), now_us()
        self._stopping, self._abandoned = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="forkmind-otlp", daemon=True)
        self._problem: str | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Sends what is left, for a few seconds at most."""
        self._stopping.set()
        self._thread.join(_FLUSH_S)
        self._abandoned.set()
        if self._thread.is_alive() or self._problem:
            log.warning("Attempts that are not exported yet go to %s after the next start.", self._exporter.url)

    def _run(self) -> None:
        wait_s = 0.0
        while not self._stopping.wait(wait_s):
            self._try()
            wait_s = min(max(wait_s * 2, _EVERY_S), _MAX_BACKOFF_S) if self._problem else _EVERY_S
        while self._try() and not self._abandoned.wait(_FLUSH_EVERY_S):
            pass

    def _try(self) -> bool:
        """True when attempts wait for another process, which holds the lease."""
        try:
            waiting = self.catch_up()
        except Exception as error:  # Whatever it is, the server goes on, and so must the export.
            problem = str(error) if isinstance(error, ForkMindError) else repr(error)
            if problem != self._problem:
                log.warning("OTLP export is paused, and will catch up. %s", problem)
            self._problem = problem
            return False
        if self._problem and not waiting:
            log.warning("OTLP export has caught up.")
            self._problem = None
        return waiting

    def catch_up(self) -> bool:
        """Send all that is new, unless another process is doing so, in which case the result is true."""
        if not self._database.exists:
            return False
        with self._database.read() as connection:
            progress, newest = self._progress(connection), last_attempt_seq(connection)
        if progress and progress.cursor >= newest:
            return False
        if progress and self._is_taken(progress):
            return True
        cursor = self._record(0, hold=True)
        try:
            while cursor is not None and cursor < newest and not self._abandoned.is_set():
                after = self._exporter.send_batch(cursor, Filter())
                if after == cursor:  # The rest was removed meanwhile.
                    break
                cursor = self._record(after, hold=True)
        finally:
            with suppress(StoreError):  # Then the lease runs out.
                self._record(0, hold=False)
        return cursor is None

    def _progress(self, connection: Connection) -> _Progress | None:
        fact = get_fact(connection, self._fact)
        return msgspec.json.decode(fact, type=_Progress) if fact else None

    def _is_taken(self, progress: _Progress) -> bool:
        return progress.holder != self._name and progress.until_us > now_us()

    def _record(self, sent_to: int, *, hold: bool) -> int | None:
        """Move the cursor on, and take, renew or give up the lease. Returns the cursor, or None to a latecomer."""
        with self._database.write(_PATIENCE_S) as connection:
            progress = self._progress(connection) or _Progress(cursor_at(connection, self._began_us))
            if self._is_taken(progress):
                return None
            cursor = max(progress.cursor, sent_to)
            progress = _Progress(cursor, self._name, now_us() + _LEASE_US) if hold else _Progress(cursor)
            set_fact(connection, self._fact, msgspec.json.encode(progress).decode())
        return cursor
