"""Chooses a request's parent: the attempt whose reply the request continues.

Every reply is stored under the keys that `reply_keys.py` gives it. Here the keys of a new request are looked up among
them. The rules and their order are in docs/design.md.
"""

import bisect
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypeVar

from forkmind.history.lineage_keys import Mark, PrefixKeys, ReplyEnd, key_of, turn_key, with_media
from forkmind.history.records import ParentRule
from forkmind.history.requests import Request
from forkmind.history.write.echo import Echo
from forkmind.history.write.older_keys import ends_without_tool_searches, marks_of_nameless_calls
from forkmind.history.write.pending_replies import PendingReplies
from forkmind.store import links
from forkmind.store.database import Connection
from forkmind.store.links import Candidate
from forkmind.wire.neutral import Reply

_POSITION = itemgetter(0)
_Positioned = TypeVar("_Positioned", Mark, ReplyEnd)

_LONG_HISTORY_REPLIES = 16
_NO_PARENT_CACHE_S = 1.0
_NO_PARENT_ENDS_CHECKED = 3
_MAX_PENDING_TIES = 32

# Reads the attempt that has this id from the store. None if it has been removed.
ReadReply = Callable[[Connection, str], tuple[Candidate, Reply] | None]


class Parent(NamedTuple):
    """The attempt that a request continues, and the rule that chose it. A root has none of the three."""

    node_id: str | None = None
    attempt_id: str | None = None
    rule: ParentRule | None = None


class _Match(NamedTuple):
    """A known reply in a request's history."""

    parent: Parent
    position: int  # Where in the history it was found.
    key: int  # What it was found by.


def may_have_parent(request: Request) -> bool:
    """Whether the request holds anything that a parent could be found by."""
    head = request.head
    prefix_keys = request.prefix_keys
    return bool(prefix_keys.ends or prefix_keys.marks or head.previous_response_id or head.conversation_id)


class NoParentCache:
    """Long histories in which no reply was known a moment ago, such as examples sent with every call.

    It spares looking all their keys up again for each call. It is emptied every second.
    """

    def __init__(self) -> None:
        self._keys: set[int] = set()
        self._expires = 0.0

    def add(self, prefix_keys: PrefixKeys) -> None:
        if len(prefix_keys.ends) >= _LONG_HISTORY_REPLIES:
            _, key, _ = prefix_keys.ends[-1]
            self._keys.add(key)

    def searched_up_to(self, prefix_keys: PrefixKeys) -> int:
        """The position up to which this history is known to hold no parent, or 0."""
        now = time.monotonic()
        if now > self._expires:
            self._keys = set()
            self._expires = now + _NO_PARENT_CACHE_S
        for position, key, _ in reversed(prefix_keys.ends[-_NO_PARENT_ENDS_CHECKED:]):
            if key in self._keys:
                return position
        return 0


class ParentFinder:
    """Finds the parent of one request, among the stored replies and the pending ones.

    Without a connection, as when the store is failing, only pending replies are found.
    """

    def __init__(
        self,
        connection: Connection | None,
        pending: PendingReplies,
        no_parent: NoParentCache,
        request: Request,
        run_id: str | None,
        read_reply: ReadReply,
    ):
        self._connection = connection
        self._pending = pending
        self._no_parent = no_parent
        self._request = request
        self._setup = request.setup
        self._run_id = run_id
        self._read_reply = read_reply

    def find(self) -> Parent:
        """Try the rules in order. A request that none of them places is a root."""
        parent = self._by_previous_response()
        if parent is None:
            parent = self._by_conversation()
        if parent is None:
            parent = self._by_content()
        return parent or Parent()

    def _by_previous_response(self) -> Parent | None:
        response_id = self._request.head.previous_response_id
        if not response_id:
            return None
        candidate = self._best_candidate(key_of("response", response_id))
        if candidate is None:
            return None
        return Parent(candidate.node_id, candidate.attempt_id, "previous_response_id")

    def _by_conversation(self) -> Parent | None:
        """The newest reply in the conversation that the provider holds."""
        conversation_id = self._request.head.conversation_id
        if not conversation_id:
            return None
        key = key_of("conversation", conversation_id)
        candidates = self._pending.candidates(key)
        if self._connection:
            stored = links.newest_candidate(self._connection, key)
            if stored:
                candidates.insert(0, stored)
        if not candidates:
            return None
        newest = max(candidates, key=lambda candidate: candidate.started_us)
        return Parent(newest.node_id, newest.attempt_id, "conversation")

    def _by_content(self) -> Parent | None:
        """The known reply that comes latest in the request's history."""
        prefix_keys = self._request.prefix_keys
        ends = self._reply_ends()
        marks = prefix_keys.marks

        # Nearly always the parent gave the last reply, so look there before looking everywhere.
        last_reply_start = prefix_keys.last_reply.start
        match = self._latest_match(_after(ends, last_reply_start), _after(marks, last_reply_start))
        if match:
            return match.parent
        parent = self._by_changed_reply()
        if parent:
            return parent

        searched = self._no_parent.searched_up_to(prefix_keys)
        match = self._latest_match(_after(ends, searched), _after(marks, searched))
        if match:
            return self._followed_turn_by_turn(match)
        if self._connection and not searched:
            self._no_parent.add(prefix_keys)
        return None

    def _by_changed_reply(self) -> Parent | None:
        """The call that gave the last reply, when that reply has other keys in this request than it was stored with."""
        prefix_keys = self._request.prefix_keys
        last_reply = prefix_keys.last_reply
        if not last_reply:
            return None
        echo = Echo(self._request)
        marks = [(last_reply.stop, mark) for mark in (*marks_of_nameless_calls(self._request), *echo.marks())]
        ends = _after(ends_without_tool_searches(self._request), last_reply.start)
        later_media = sum(piece.keys.media for piece in self._request.history[last_reply.start :])
        answered_key = key_of("answered", prefix_keys.before_last_reply)
        # Images only break ties, because clients drop old ones.
        answered_keys = dict.fromkeys([with_media(answered_key, prefix_keys.media - later_media), answered_key])

        known = self._known([*answered_keys, *(mark for _, mark in marks), *(key for _, key, _ in ends)])
        for key in answered_keys:
            if key in known and (parent := self._by_echo(echo, key)):
                return parent
        match = self._latest_known(ends, marks, known)
        return match.parent if match else None

    def _by_echo(self, echo: Echo, answered_key: int) -> Parent | None:
        """Of the replies to the history before the echo, the one that fits it best."""
        fitting = []
        for candidate, reply in self._replies_with(answered_key):
            fit = echo.fit(reply, same_setup=candidate.setup == self._setup)
            if fit:
                fitting.append((fit, candidate))
        if not fitting:
            return None
        best_fit = max(fit for fit, _ in fitting)
        best = max((candidate for fit, candidate in fitting if fit == best_fit), key=self._rank)
        return Parent(best.node_id, best.attempt_id, "echo")

    def _replies_with(self, key: int) -> Iterator[tuple[Candidate, Reply]]:
        for _, attempt_id in self._ties(key):
            if pending := self._pending.reply_of(attempt_id):
                yield pending
            elif self._connection and (stored := self._read_reply(self._connection, attempt_id)):
                yield stored

    def _followed_turn_by_turn(self, match: _Match) -> Parent:
        """Go on from a known reply through its children, for as long as the history repeats their turns.

        This finds turns that were recorded after another form of this history, such as one that the provider held.
        """
        parent = match.parent
        node_ids = {node_id for node_id, _ in self._ties(match.key)}
        for part_keys in _turns_after(self._request, match.position):
            known = self._known([turn_key(node_id, part_keys) for node_id in node_ids])
            children = [child for child in map(self._best_candidate, known) if child]
            if not children:
                break
            best = max(children, key=self._rank)
            parent = Parent(best.node_id, best.attempt_id, "reply")
            node_ids = {node_id for key in known for node_id, _ in self._ties(key)}
        return parent

    def _ties(self, key: int) -> set[tuple[str, str]]:
        """(node id, attempt id) for a bounded number of the replies with this key: the best, and the newest."""
        candidates = self._pending.candidates(key)[-_MAX_PENDING_TIES:]
        if best := self._best_candidate(key):
            candidates.append(best)
        ties = {(candidate.node_id, candidate.attempt_id) for candidate in candidates}
        if self._connection:
            ties.update(links.newest_ties(self._connection, key, self._run_id))
        return ties

    def _reply_ends(self) -> list[ReplyEnd]:
        """The history's reply ends, with two more for a last reply that the client did not send back as it was.

        The client may have named tool calls that had no ids, or kept less of a reply that was cut short. Each is
        put ahead of the exact key at its position, so that the exact key wins.
        """
        prefix_keys = self._request.prefix_keys
        ends = list(prefix_keys.ends)
        last_reply = prefix_keys.last_reply
        if not last_reply:
            return ends
        tool_names = [name for index in last_reply for name in self._request.history[index].keys.tool_names]
        if tool_names:
            unnamed_key = key_of("unnamed", prefix_keys.before_last_reply, *tool_names)
            bisect.insort_left(ends, (last_reply.stop, unnamed_key, 0), key=_POSITION)
        cut_key = key_of("cut", prefix_keys.before_last_reply)
        bisect.insort_left(ends, (last_reply.stop, cut_key, 0), key=_POSITION)
        return ends

    def _latest_match(self, ends: Sequence[ReplyEnd], marks: Sequence[Mark]) -> _Match | None:
        known = self._known([key for _, key, _ in ends] + [mark for _, mark in marks])
        return self._latest_known(ends, marks, known)

    def _latest_known(self, ends: Sequence[ReplyEnd], marks: Sequence[Mark], known: set[int]) -> _Match | None:
        """The longest known prefix, unless a distinctive reply comes later than its end."""
        if not known:
            return None
        for position, key, media in reversed(ends):
            if key in known:
                if match := self._by_distinctive_reply(_after(marks, position), known):
                    return match
                parent = self._by_prefix(key, media)
                return _Match(parent, position, key) if parent else None
        return self._by_distinctive_reply(marks, known)

    def _known(self, keys: list[int]) -> set[int]:
        known = self._pending.known(keys)
        if self._connection and keys:
            known |= links.known_keys(self._connection, keys)
        return known

    def _by_distinctive_reply(self, marks: Sequence[Mark], known: set[int]) -> _Match | None:
        """The latest of these marks that only one node gave."""
        for position, mark in reversed(marks):
            if mark in known:
                candidate = self._best_candidate(mark)
                if candidate and candidate.sole:
                    return _Match(Parent(candidate.node_id, candidate.attempt_id, "reply"), position, mark)
        return None

    def _by_prefix(self, key: int, media: int) -> Parent | None:
        candidate = None
        if media:  # Images only break ties, because clients drop old ones.
            candidate = self._best_candidate(with_media(key, media))
        if candidate is None:
            candidate = self._best_candidate(key)
        if candidate is None:
            return None
        if not candidate.sole:
            parent = self._parent_of_failed_attempt(key)
            if parent:
                return parent
        return Parent(candidate.node_id, candidate.attempt_id, "prefix")

    def _parent_of_failed_attempt(self, key: int) -> Parent | None:
        """The parent under which this same request failed before, if there is one.

        A retry stays where its failed attempt is, though another conversation has had the same reply since.
        """
        if self._connection is None:
            return None
        parents_by_child_key = {
            self._request.key_under(node_id): Parent(node_id, attempt_id, "prefix")
            for node_id, attempt_id in links.newest_ties(self._connection, key, self._run_id)
        }
        failed_keys = links.unanswered(self._connection, parents_by_child_key)
        return parents_by_child_key[failed_keys[0]] if failed_keys else None

    def _best_candidate(self, key: int) -> Candidate | None:
        """The reply with this key that has the highest rank."""
        candidates = self._pending.candidates(key)
        if self._connection:
            stored = links.best_candidate(self._connection, key, self._run_id, self._setup)
            if stored:
                candidates.append(stored)
        if not candidates:
            return None
        best = max(candidates, key=self._rank)
        sole = all(candidate.sole and candidate.node_id == best.node_id for candidate in candidates)
        return best._replace(sole=sole)

    def _rank(self, candidate: Candidate) -> tuple[bool, bool, int]:
        """Ties go to the same run, then the same setup, then the newest."""
        return candidate.run_id == self._run_id, candidate.setup == self._setup, candidate.started_us


def _turns_after(request: Request, position: int) -> Iterator[list[int]]:
    """The part keys of each turn, which is some input and the reply to it, after the reply at that position."""
    messages = (piece.keys for piece in request.history[position:] if piece.keys.part_keys)
    input_keys: list[int] = []
    for is_reply, series in groupby(messages, key=lambda message: message.role == "assistant"):
        part_keys = [key for message in series for key in message.part_keys]
        if not is_reply:
            input_keys = part_keys
        elif input_keys:
            yield input_keys + part_keys


def _after(keys: Sequence[_Positioned], position: int) -> Sequence[_Positioned]:
    """Those that lie beyond the position. The keys are in order of position."""
    return keys[bisect.bisect(keys, position, key=_POSITION) :]
