"""Finding a call's parent while it waits. The rules themselves are in `history/write/lineage.py`.

This adds the parent that a client names in a header, and the replies that the store does not have yet. A store that
is failing or slow makes the parent a guess, and never holds a call up. The guess is noted on the attempt and logged,
and `history/files/late_parents.py` looks again when the attempt is stored.
"""

import asyncio
import logging
import re
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from forkmind.capture.call import Call, Placement
from forkmind.errors import InputError, StoreError
from forkmind.history.files.late_parents import GUESSED_PARENT, stored_reply
from forkmind.history.read.refs import names_attempt, resolve
from forkmind.history.records import NewAttempt
from forkmind.history.requests import ID_LENGTH, Request
from forkmind.history.write.lineage import NoParentCache, Parent, ParentFinder, may_have_parent
from forkmind.history.write.pending_replies import PendingReplies
from forkmind.history.write.reply_keys import keys_for
from forkmind.store.database import Connection, Database
from forkmind.store.links import Candidate
from forkmind.wire.neutral import Reply, State

log = logging.getLogger("forkmind")

_PATIENCE_S = 2.0  # For a database across the network.
_REST_S = 0.5  # After that has run out, it is not asked for this long.
_MAX_DELAYED = 100_000
_MAX_RECENT = 5000
_WHOLE_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")


class _FoundParent(NamedTuple):
    """A parent, and what the attempt should say about how it was found."""

    parent: Parent
    notes: list[str]


class ParentLookup:
    """Finds parents for one event loop. It reads SQLite on the loop, and a database across the network from threads."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._no_parent = NoParentCache()
        self._threads = ThreadPoolExecutor(4, "forkmind-lineage") if database.is_remote else None
        self._resting_until = 0.0
        self._is_failing = False

        # Attempts that are not in the store yet, because they are in flight or delayed.
        self._pending_replies = PendingReplies()
        self._pending_nodes: dict[str, str] = {}  # Each attempt's node.
        self._delayed_attempts: deque[str] = deque()

        # The newest attempts, stored or not, for when a database across the network is away.
        self._recent_replies = PendingReplies()
        self._recent_nodes: deque[tuple[str, str]] = deque()  # (attempt, node)

    async def find(self, request: Request, call: Call, run_id: str | None) -> Parent:
        """The call's parent. Any doubt about it is added to the call's notes."""
        placement = call.placement
        if not (placement.parent_ref or placement.previous_ref or may_have_parent(request)):
            return Parent()
        found = await self._ask_store(request, placement, run_id)
        if found is None:
            call.notes.append(GUESSED_PARENT)
            found = self._choose(None, request, placement, run_id)
        else:
            self._is_failing = False
        call.notes += found.notes
        return found.parent

    async def _ask_store(self, request: Request, placement: Placement, run_id: str | None) -> _FoundParent | None:
        """None if the store fails or is too slow."""

        def read() -> _FoundParent:
            with self._database.read() as connection:
                return self._choose(connection, request, placement, run_id)

        try:
            if self._threads is None:
                return read()
            if time.monotonic() < self._resting_until:
                return None
            reading = asyncio.get_running_loop().run_in_executor(self._threads, read)
            return await asyncio.wait_for(reading, _PATIENCE_S)
        except TimeoutError:
            self._resting_until = time.monotonic() + _REST_S
            self._warn_once(f"The store gave no answer within {_PATIENCE_S:g} s.")
            return None
        except StoreError as error:
            self._warn_once(str(error))
            return None

    def _warn_once(self, cause: str) -> None:
        """Log the first of a series of failed look-ups."""
        if not self._is_failing:
            log.warning("Parents are guessed until the store can be read. %s", cause)
        self._is_failing = True

    def _choose(
        self, connection: Connection | None, request: Request, placement: Placement, run_id: str | None
    ) -> _FoundParent:
        """The parent that the client names, else the one that the content shows, else the client's previous call."""
        notes: list[str] = []
        if placement.parent_ref:
            if named := self._named(connection, placement.parent_ref, run_id):
                return _FoundParent(named, notes)
            reason = "node not found" if connection else "it could not be looked up"
            notes.append(f"Ignored x-forkmind-parent {placement.parent_ref[:80]!r}: {reason}.")
            log.warning("%s", notes[-1])

        parent = self._by_content(connection, request, run_id)
        if connection and request.head.previous_response_id and parent.rule != "previous_response_id":
            notes.append(f"{request.dialect.held_fields[0]} names a response that was not recorded.")

        if placement.previous_ref and not parent.rule:
            previous = self._named(connection, placement.previous_ref, run_id)
            if previous and previous.node_id:
                parent = previous._replace(rule="previous")
        return _FoundParent(parent, notes)

    def _by_content(self, connection: Connection | None, request: Request, run_id: str | None) -> Parent:
        if not may_have_parent(request):
            return Parent()
        parent = ParentFinder(connection, self._pending_replies, self._no_parent, request, run_id, stored_reply).find()
        if parent.rule or connection:
            return parent
        return ParentFinder(None, self._recent_replies, self._no_parent, request, run_id, stored_reply).find()

    def _named(self, connection: Connection | None, ref: str, run_id: str | None) -> Parent | None:
        """The node that a header names, if there is one."""
        if ref.lower() == "none":
            return Parent(rule="header")
        in_memory = list(self._pending_nodes.items())  # Taken first, since they may be stored meanwhile.
        if connection:
            with suppress(InputError):
                return _stored_parent(connection, ref, run_id)
        else:
            in_memory += reversed(self._recent_nodes)
        for attempt_id, node_id in in_memory:
            if node_id == ref:
                return Parent(node_id, attempt_id, "header")
        # A whole id is taken on trust while the store cannot be asked, since a parent cannot be given later.
        if connection is None and _WHOLE_ID.fullmatch(ref):
            return Parent(ref, None, "header")
        return None

    def note_sent(self, attempt: NewAttempt) -> None:
        """From now on a client may know the attempt's node, and name it in a header."""
        self._pending_nodes[attempt.meta.id] = attempt.node_id

    def announce(self, attempt: NewAttempt, reply: Reply, state: State) -> None:
        """Let later requests find this reply before it is stored."""
        _add_reply(self._pending_replies, attempt, reply, state)

    def note_finished(self, attempts: Sequence[NewAttempt], *, stored: bool) -> None:
        """Attempts that are stored will be found there. The others are kept here until the writer has caught up."""
        for attempt in attempts:
            if self._database.is_remote:
                self._add_recent(attempt)
            if stored:
                self._drop_pending(attempt.meta.id)
                continue
            self.announce(attempt, attempt.outcome.reply, attempt.outcome.state)
            self._delayed_attempts.append(attempt.meta.id)
            if len(self._delayed_attempts) > _MAX_DELAYED:
                self._drop_pending(self._delayed_attempts.popleft())

    def note_stored(self, attempts: Sequence[NewAttempt]) -> None:
        """These attempts were delayed, and are in the store now."""
        for attempt in attempts:
            self._drop_pending(attempt.meta.id)

    def note_caught_up(self) -> None:
        """Every delayed attempt is in the store now."""
        while self._delayed_attempts:
            self._drop_pending(self._delayed_attempts.popleft())

    def _drop_pending(self, attempt_id: str) -> None:
        self._pending_nodes.pop(attempt_id, None)
        self._pending_replies.remove(attempt_id)

    def _add_recent(self, attempt: NewAttempt) -> None:
        _add_reply(self._recent_replies, attempt, attempt.outcome.reply, attempt.outcome.state)
        self._recent_nodes.append((attempt.meta.id, attempt.node_id))
        if len(self._recent_nodes) > _MAX_RECENT:
            oldest_attempt, _ = self._recent_nodes.popleft()
            self._recent_replies.remove(oldest_attempt)

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)


def _stored_parent(connection: Connection, ref: str, run_id: str | None) -> Parent:
    """A client continues the answer that its own run got, unless the ref names an attempt."""
    located = resolve(connection, ref)
    attempt = located.attempt
    if run_id and not names_attempt(connection, ref):
        own_answers = [row for row in located.attempts if row.run_id == run_id and row.state == "complete"]
        attempt = own_answers[-1] if own_answers else attempt
    return Parent(located.node.id, attempt.id, "header")


def _add_reply(replies: PendingReplies, attempt: NewAttempt, reply: Reply, state: State) -> None:
    request = attempt.original or attempt.request
    candidate = Candidate(
        node_id=attempt.node_id,
        attempt_id=attempt.meta.id,
        run_id=attempt.meta.run,
        setup=request.setup,
        started_us=attempt.meta.started_us,
    )
    replies.add(candidate, reply, keys_for(request, reply, state, attempt.parent_id))
