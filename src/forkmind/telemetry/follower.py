"""The thread that exports attempts as they are stored. Several processes on one store may each run one.

For each endpoint the store keeps a cursor and a lease, and only the lease's holder sends. The lease is held only while
there is something to send, so an idle store is not written to. The cursor moves after the receiver answers: a span may
go twice, but is not lost.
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


class _FollowerState(msgspec.Struct, frozen=True, kw_only=True):
    """What the store keeps for one endpoint: how far the export is, and who holds the lease until when."""

    cursor: int
    holder: str = ""
    until_us: int = 0


class Follower:
    """Exports new attempts from a background thread, and catches up after any failure."""

    def __init__(self, database: Database, exporter: Exporter) -> None:
        self._database = database
        self._exporter = exporter
        endpoint_hash = hashlib.sha256(exporter.url.encode()).hexdigest()[:16]
        self._fact_name = f"otlp:{endpoint_hash}"
        self._holder_name = secrets.token_hex(8)
        self._created_us = now_us()  # The export to a new endpoint starts here.
        self._stopping = threading.Event()  # Send what is left, and end.
        self._abandoned = threading.Event()  # The time for that is up.
        self._thread = threading.Thread(target=self._run, name="forkmind-otlp", daemon=True)
        self._problem: str | None = None  # Why the export is paused.

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Send what is left, for a few seconds at most."""
        self._stopping.set()
        self._thread.join(_FLUSH_S)
        self._abandoned.set()
        if self._thread.is_alive() or self._problem:
            log.warning("Attempts that are not exported yet go to %s after the next start.", self._exporter.url)

    def _run(self) -> None:
        wait_s = 0.0
        while not self._stopping.wait(wait_s):
            self._catch_up_and_log()
            wait_s = self._next_wait_s(wait_s)
        self._flush()

    def _next_wait_s(self, last_wait_s: float) -> float:
        if not self._problem:
            return _EVERY_S
        doubled_s = max(last_wait_s * 2, _EVERY_S)
        return min(doubled_s, _MAX_BACKOFF_S)

    def _flush(self) -> None:
        """Catch up a last time. While another process holds the lease, keep trying until `stop` gives up."""
        while True:
            lease_is_taken = self._catch_up_and_log()
            if not lease_is_taken:
                return
            if self._abandoned.wait(_FLUSH_EVERY_S):
                return

    def _catch_up_and_log(self) -> bool:
        """Like `catch_up`, but a failure is logged, once, and not raised."""
        try:
            lease_is_taken = self.catch_up()
        except Exception as error:  # Whatever it is, the server goes on, and so must the export.
            problem = str(error) if isinstance(error, ForkMindError) else repr(error)
            if problem != self._problem:
                log.warning("OTLP export is paused, and will catch up. %s", problem)
            self._problem = problem
            return False
        if self._problem and not lease_is_taken:
            log.warning("OTLP export has caught up.")
            self._problem = None
        return lease_is_taken

    def catch_up(self) -> bool:
        """Send all that is new. Returns True if attempts still wait, because another process holds the lease."""
        if not self._database.exists:
            return False
        with self._database.read() as connection:
            progress = self._stored_progress(connection)
            newest = last_attempt_seq(connection)
        if progress and progress.cursor >= newest:
            return False
        if progress and self._is_taken(progress):
            return True

        cursor = self._save_progress(hold_lease=True)
        try:
            while cursor is not None and cursor < newest and not self._abandoned.is_set():
                next_cursor = self._exporter.send_batch(cursor, Filter())
                if next_cursor == cursor:  # The rest was removed meanwhile.
                    break
                cursor = self._save_progress(hold_lease=True, sent_up_to=next_cursor)
        finally:
            with suppress(StoreError):  # Then the lease runs out.
                self._save_progress(hold_lease=False)
        return cursor is None

    def _stored_progress(self, connection: Connection) -> _FollowerState | None:
        fact = get_fact(connection, self._fact_name)
        if not fact:
            return None
        return msgspec.json.decode(fact, type=_FollowerState)

    def _is_taken(self, progress: _FollowerState) -> bool:
        return progress.holder != self._holder_name and progress.until_us > now_us()

    def _save_progress(self, *, hold_lease: bool, sent_up_to: int = 0) -> int | None:
        """Move the cursor on, and take, renew or give up the lease.

        Returns the cursor, or None if another process holds the lease, in which case nothing changes.
        """
        with self._database.write(_PATIENCE_S) as connection:
            progress = self._stored_progress(connection)
            if progress is None:
                progress = _FollowerState(cursor=cursor_at(connection, self._created_us))
            if self._is_taken(progress):
                return None
            cursor = max(progress.cursor, sent_up_to)
            if hold_lease:
                progress = _FollowerState(cursor=cursor, holder=self._holder_name, until_us=now_us() + _LEASE_US)
            else:
                progress = _FollowerState(cursor=cursor)
            set_fact(connection, self._fact_name, msgspec.json.encode(progress).decode())
        return cursor
