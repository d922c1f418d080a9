"""Where a request goes in the graph. A store that is failing or slow makes that a guess, and never holds a call up."""

import asyncio
import logging
import re
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from forkmind.capture.call import Call
from forkmind.errors import InputError, StoreError
from forkmind.history.read.refs import resolve
from forkmind.history.records import NewAttempt
from forkmind.history.requests import ID_LENGTH, Request
from forkmind.history.write.lineage import (
    NoParentCache,
    Parent,
    ParentFinder,
    PendingReplies,
    keys_for,
    may_have_parent,
)
from forkmind.store.database import Connection, Database
from forkmind.store.links import Candidate

log = logging.getLogger("forkmind")

_PATIENCE_S = 2.0
_REST_S = 0.5
_MAX_RECENT = 5000
_WHOLE_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")


class ParentLookup:
    """Belongs to the event loop. It reads SQLite there, and a database across the network from threads."""

    def __init__(self, database: Database, unstored: PendingReplies, sent: Mapping[str, str]) -> None:
        """`sent` has the node of each attempt that is not stored yet."""
        self._database, self._unstored, self._sent = database, unstored, sent
        self._strangers = NoParentCache()
        self._threads = ThreadPoolExecutor(4, "forkmind-lineage") if database.is_remote else None
        self._resting_until = 0.0
        self._recent = PendingReplies()  # What this process recorded last, for when the database is away.
        self._recent_nodes: deque[tuple[str, str]] = deque()

    def remember(self, recording: NewAttempt) -> None:
        meta, request, outcome = recording.meta, recording.original or recording.request, recording.outcome
        candidate = Candidate(recording.node_id, meta.id, meta.run, request.setup, meta.started_us)
        self._recent.add(candidate, keys_for(request, outcome.reply, outcome.state))
        self._recent_nodes.append((meta.id, recording.node_id))
        if len(self._recent_nodes) > _MAX_RECENT:
            self._recent.remove(self._recent_nodes.popleft()[0])

    async def place(self, request: Request, call: Call, run_id: str | None) -> Parent:
        if not (call.parent_ref or call.previous_ref or may_have_parent(request)):
            return Parent()
        found = None
        with suppress(StoreError):
            if self._threads is None:
                found = self._read(request, call, run_id)
            elif time.monotonic() >= self._resting_until:
                reading = asyncio.get_running_loop().run_in_executor(self._threads, self._read, request, call, run_id)
                try:
                    found = await asyncio.wait_for(reading, _PATIENCE_S)
                except TimeoutError:
                    self._resting_until = time.monotonic() + _REST_S
        if found is None:
            call.notes.append("The store could not be read, so the parent may be wrong.")
            found = self._find(None, request, call, run_id)
        call.notes += found[1]
        return found[0]

    def _read(self, request: Request, call: Call, run_id: str | None) -> tuple[Parent, list[str]]:
        with self._database.read() as connection:
            return self._find(connection, request, call, run_id)

    def _find(
        self, connection: Connection | None, request: Request, call: Call, run_id: str | None
    ) -> tuple[Parent, list[str]]:
        notes: list[str] = []
        if call.parent_ref:
            if named := self._named(connection, call.parent_ref):
                return named, notes
            notes.append(f"Ignored x-forkmind-parent {call.parent_ref[:80]!r}: node not found.")
            log.warning("%s", notes[-1])
        parent = Parent()
        for known in (self._unstored, *([] if connection else [self._recent])) if may_have_parent(request) else ():
            parent = parent if parent.rule else ParentFinder(connection, known, self._strangers, request, run_id).find()
        if request.head.previous_response_id and parent.rule != "previous_response_id":
            notes.append("previous_response_id names a response that was not recorded.")
        previous = self._named(connection, call.previous_ref) if call.previous_ref and not parent.rule else None
        return previous._replace(rule="previous") if previous and previous.node_id else parent, notes

    def _named(self, connection: Connection | None, ref: str) -> Parent | None:
        if ref.lower() == "none":
            return Parent(rule="header")
        unstored = [*list(self._sent.items()), *([] if connection else reversed(self._recent_nodes))]
        with suppress(InputError):
            if connection:
                found = resolve(connection, ref)
                return Parent(found.node.id, found.attempt.id, "header")
        # A whole id is taken on trust while the store cannot be asked, since a parent cannot be given later.
        trusted = Parent(ref, None, "header") if connection is None and _WHOLE_ID.fullmatch(ref) else None
        return next((Parent(ref, attempt, "header") for attempt, node in unstored if node == ref), trusted)

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
