"""Which attempt a request continues. The rules and their order are in docs/design.md."""

import bisect
import time
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple, TypeVar

from forkmind.history.lineage_keys import PrefixKeys, key_of, message_keys, roll, with_media
from forkmind.history.records import ParentRule
from forkmind.history.requests import Request
from forkmind.store import links
from forkmind.store.database import Connection
from forkmind.store.links import Candidate
from forkmind.wire.neutral import Message, Part, Reply, State, Text, calls_in

_POSITION = itemgetter(0)
_Keyed = TypeVar("_Keyed", tuple[int, int], tuple[int, int, int])
_LONG_HISTORY_REPLIES = 16
_VAIN_SEARCH_S = 1.0


class Parent(NamedTuple):
    node_id: str | None = None
    attempt_id: str | None = None
    rule: ParentRule | None = None


def keys_for(request: Request, reply: Reply, state: State) -> set[int]:
    """The keys by which a later request would recognise this reply."""
    if state == "error":
        return set()
    keys = {key_of("item", item_id) for item_id in reply.item_ids}
    if reply.response_id:
        keys.add(key_of("response", reply.response_id))
    if request.head.conversation_id and state == "complete":
        keys.add(key_of("conversation", request.head.conversation_id))
    for parts in reply.choices:
        keys.update(_keys_for_choice(request, parts, state))
    return keys


def _with_blocks_joined(request: Request) -> Iterator[int]:
    """The history's key, should the client next send the newest texts of several blocks as one string."""
    position, key, _ = request.prefix_keys.ends[-1] if request.prefix_keys.ends else (0, PrefixKeys().key, 0)
    newest = request.history[position:]
    if any(piece.keys.role == "user" and sum(isinstance(one, Text) for one in piece.parts) > 1 for piece in newest):
        for glue in ("\n", "\n\n"):
            traces = (message_keys(Message(piece.keys.role, _glued(piece.parts, glue))) for piece in newest)
            yield roll(key, (atom for trace in traces for atom in trace.part_keys))


def _glued(parts: tuple[Part, ...], glue: str) -> tuple[Part, ...]:
    texts = [part.text for part in parts if isinstance(part, Text)]
    return (Text(glue.join(texts)), *(part for part in parts if not isinstance(part, Text)))


def _keys_for_choice(request: Request, parts: tuple[Part, ...], state: State) -> Iterator[int]:
    trail = request.prefix_keys
    whole = message_keys(Message("assistant", parts))
    # A reply of several parts comes back as one message or, in Responses, as one message per part.
    apart = [message_keys(Message("assistant", (part,))) for part in parts] if len(parts) > 1 else [whole]
    yield from (mark for trace in (whole, *apart) for mark in trace.marks)
    if not whole.part_keys and (state != "complete" or trail.ends_in_reply):
        return  # Its key would be the request's own, and a retry would become its child.
    prefixes = {
        roll(trail.key, whole.part_keys),
        roll(trail.key, (atom for trace in apart for atom in trace.part_keys)),
    }
    prefixes.update(roll(key, whole.part_keys) for key in _with_blocks_joined(request))
    if trail.ends_in_reply:  # The request began the answer, and the client will join the two.
        begun = [part for index in trail.last_reply for part in request.history[index].parts]
        prefixes.add(roll(trail.before_last_reply, message_keys(Message("assistant", (*begun, *parts))).part_keys))
    yield from prefixes
    if trail.media:
        yield from (with_media(prefix, trail.media) for prefix in prefixes)
    if state == "incomplete":  # The client may have kept less of it than was relayed.
        yield key_of("cut", trail.key)
    if any(call.id is None for call in calls_in(parts)):  # The client will make up ids of its own.
        yield key_of("unnamed", trail.key, *whole.tool_names)


class PendingReplies:
    """Replies that a client may already be continuing, though they are not in the store yet."""

    def __init__(self) -> None:
        self._by_key: dict[int, dict[str, Candidate]] = {}
        self._keys_of: dict[str, set[int]] = {}

    def add(self, candidate: Candidate, keys: set[int]) -> None:
        self.remove(candidate.attempt_id)
        self._keys_of[candidate.attempt_id] = keys
        for key in keys:
            self._by_key.setdefault(key, {})[candidate.attempt_id] = candidate

    def remove(self, attempt_id: str) -> None:
        for key in self._keys_of.pop(attempt_id, ()):
            del self._by_key[key][attempt_id]
            if not self._by_key[key]:
                del self._by_key[key]

    def known(self, keys: Iterable[int]) -> set[int]:
        return self._by_key.keys() & keys if self._by_key else set()

    def candidates(self, key: int) -> list[Candidate]:
        return list(self._by_key.get(key, {}).values())


class NoParentCache:
    """Long histories in which no reply was known a moment ago, such as examples sent with every call."""

    def __init__(self) -> None:
        self._keys: set[int] = set()
        self._expires = 0.0

    def add(self, trail: PrefixKeys) -> None:
        if len(trail.ends) >= _LONG_HISTORY_REPLIES:
            self._keys.add(trail.ends[-1][1])

    def searched_up_to(self, trail: PrefixKeys) -> int:
        if (now := time.monotonic()) > self._expires:
            self._keys, self._expires = set(), now + _VAIN_SEARCH_S
        return next((position for position, key, _ in trail.ends[:-4:-1] if key in self._keys), 0)


def may_have_parent(request: Request) -> bool:
    head, trail = request.head, request.prefix_keys
    return bool(trail.ends or trail.marks or head.previous_response_id or head.conversation_id)


def _after(keys: Sequence[_Keyed], position: int) -> Sequence[_Keyed]:
    return keys[bisect.bisect(keys, position, key=_POSITION) :]


class ParentFinder:
    """Without a connection, as when the store is failing, only unstored replies are found."""

    def __init__(
        self,
        connection: Connection | None,
        unstored: PendingReplies,
        strangers: NoParentCache,
        request: Request,
        run_id: str | None,
    ):
        self._connection = connection
        self._unstored = unstored
        self._strangers = strangers
        self._request = request
        self._run_id = run_id

    def find(self) -> Parent:
        return self._held_by_provider() or self._from_content() or Parent()

    def _held_by_provider(self) -> Parent | None:
        head = self._request.head
        if head.previous_response_id and (found := self._best(key_of("response", head.previous_response_id))):
            return Parent(found.node_id, found.attempt_id, "previous_response_id")
        if head.conversation_id:
            key = key_of("conversation", head.conversation_id)
            stored = links.newest_candidate(self._connection, key) if self._connection else None
            if turns := [*([stored] if stored else []), *self._unstored.candidates(key)]:
                found = max(turns, key=lambda turn: turn.started_us)
                return Parent(found.node_id, found.attempt_id, "conversation")
        return None

    def _from_content(self) -> Parent | None:
        trail = self._request.prefix_keys
        ends, marks = list(trail.ends), trail.marks
        last = [self._request.history[index].keys for index in trail.last_reply]
        if names := [name for trace in last for name in trace.tool_names]:
            unnamed = (trail.last_reply.stop, key_of("unnamed", trail.before_last_reply, *names), 0)
            bisect.insort_left(ends, unnamed, key=_POSITION)
        if last:
            bisect.insort_left(ends, (trail.last_reply.stop, key_of("cut", trail.before_last_reply), 0), key=_POSITION)
        # Nearly always the parent gave the last reply, so look there before looking everywhere.
        if parent := self._latest_match(_after(ends, trail.last_reply.start), _after(marks, trail.last_reply.start)):
            return parent
        searched = self._strangers.searched_up_to(trail)
        parent = self._latest_match(_after(ends, searched), _after(marks, searched))
        if parent is None and self._connection and not searched:
            self._strangers.add(trail)
        return parent

    def _latest_match(self, ends: Sequence[tuple[int, int, int]], marks: Sequence[tuple[int, int]]) -> Parent | None:
        keys = [end[1] for end in ends] + [mark[1] for mark in marks]
        known = self._unstored.known(keys)
        if self._connection and keys:
            known |= links.known_keys(self._connection, keys)
        if not known:
            return None
        position, key, media = next((end for end in reversed(ends) if end[1] in known), (0, 0, 0))
        for mark_position, mark in reversed(marks):
            if mark_position <= position:
                break
            if mark in known and (found := self._best(mark)) and found.sole:
                return Parent(found.node_id, found.attempt_id, "reply")
        # Images only break ties, because clients drop old ones.
        found = (self._best(with_media(key, media)) if media else None) or self._best(key) if position else None
        if found and not found.sole and (retried := self._parent_of_failure(key)):
            return retried
        return Parent(found.node_id, found.attempt_id, "prefix") if found else None

    def _parent_of_failure(self, key: int) -> Parent | None:
        """A retry stays where its failed attempt is, though another conversation has had the same reply since."""
        if self._connection is None:
            return None
        ties = {self._request.key_under(tie[0]): tie for tie in links.newest_ties(self._connection, key, self._run_id)}
        failed = links.unanswered(self._connection, ties)
        return Parent(*ties[failed[0]], "prefix") if failed else None

    def _best(self, key: int) -> Candidate | None:
        setup, candidates = self._request.setup, self._unstored.candidates(key)
        if self._connection and (stored := links.best_candidate(self._connection, key, self._run_id, setup)):
            candidates.append(stored)
        if not candidates:
            return None
        best = max(candidates, key=lambda one: (one.run_id == self._run_id, one.setup == setup, one.started_us))
        return best._replace(sole=all(one.sole and one.node_id == best.node_id for one in candidates))
