"""The recorded answers of a rerun, from a run or a file. Each is given once, to the request that it answered.

`Cassette.claim` finds the answer for a call. The `Matcher` decides which requests are the same.
"""

import operator
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from forkmind.capture.call import Call
from forkmind.history.models import Model
from forkmind.history.other_calls import RecordedOtherCall
from forkmind.history.read.other_calls import first_replies_of
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.history.write.lineage import Parent
from forkmind.masking.bodies import mask_credentials
from forkmind.providers import credentials
from forkmind.providers.answer import ReadyAnswer
from forkmind.store.database import Database
from forkmind.store.packing import unpack
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.jsondiff import Change, changes
from forkmind.timetravel.matching import Fingerprint, Matcher
from forkmind.timetravel.matching.drift import Opening
from forkmind.timetravel.matching.volatile_shapes import proposed_masks
from forkmind.timetravel.pairing import shared_start
from forkmind.timetravel.rerun.conversation_turns import conversation_of
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.jsontext import Json

_MOST_TRIED_WITH_MASKS = 20


class Miss(Model, frozen=True):
    """A request that no recorded answer fits. `difference` is its first from the nearest recorded step.

    `only_drift` says that allowing drift would have served it. So would the regular expressions in `masks`.
    """

    step: int
    nearest_step: int | None
    difference: Change | None
    only_drift: bool = False
    masks: list[str] = []


@dataclass(eq=False, kw_only=True)
class RecordedCall:
    """One recorded call. Its bodies are read when they are needed, since a run can be large."""

    dialect: Dialect
    meta: AttemptMeta
    complete: bool
    request: Callable[[], bytes]  # As the client wrote it.
    response: Callable[[], bytes]
    edited_request: Callable[[], bytes] | None = None  # As it was sent, where that differs.
    parent_node: str | None = None
    follows: "RecordedCall | None" = None  # The turn before it in its conversation, if that was recorded with it.
    used: bool = False

    @property
    def parent(self) -> Parent:
        return Parent(self.parent_node, self.meta.parent_attempt, self.meta.parent_rule)

    @property
    def has_answer(self) -> bool:
        """False if no provider answered, or if the answer was too large to record."""
        return self.meta.status is not None and not self.meta.unsent and self.meta.ending != "oversize"

    def answer(self, accept_encoding: str) -> ReadyAnswer:
        """The recorded bytes. They are decoded for a client that does not accept their encoding."""
        body = self.response()
        headers = dict(self.meta.response_headers)
        if headers.get("content-encoding", "identity") not in f"{accept_encoding} identity":
            body = decode_if_possible(body, headers.pop("content-encoding"))
        status = self.meta.status or 200
        if status >= 400:  # The client's retry is answered at once too.
            headers.pop("retry-after", None)
            headers["retry-after-ms"] = "1"
        cut = self.meta.ending in ("cut", "hangup") and not self.complete
        return ReadyAnswer(status, list(headers.items()), [body], cut=cut)


def recorded_calls_of(database: Database, run_id: str) -> list[RecordedCall]:
    """The calls of a stored run, in order."""
    reader = RequestReader()

    def read_body(node: NodeRow, attempt: AttemptRow | None) -> bytes:
        with database.read() as connection:
            return reader.body(connection, node, attempt)

    with database.read() as connection:
        calls = [
            RecordedCall(
                dialect=dialect_named(node.dialect),
                meta=decode_record(attempt.sending, AttemptMeta),
                complete=attempt.state == "complete",
                request=partial(read_body, node, attempt),
                response=partial(unpack, attempt.body),
                edited_request=partial(read_body, node, None) if attempt.original_layout else None,
                parent_node=node.parent_id,
            )
            for node, attempt in steps_of(connection, run_id)
        ]
    first_replies = first_replies_of(database, run_id)
    for call in calls:
        if call.meta.id in first_replies:
            _answer_as_at_first(call, first_replies[call.meta.id])
    return calls


def _answer_as_at_first(call: RecordedCall, first_reply: RecordedOtherCall) -> None:
    """A poll completed this call. The program is told what it was told before, and so polls again."""
    first = first_reply.meta
    call.meta = replace(call.meta, status=first.status, response_headers=first.response_headers, ending=first.ending)
    call.response = first_reply.response
    call.complete = False


class _CallEnvelope(NamedTuple):
    """A call's path, query and headers, as the client sent them and as far as they are stored."""

    path: str
    query: str
    headers: dict[str, str]

    @staticmethod
    def of(call: Call) -> "_CallEnvelope":
        return _CallEnvelope(call.path, call.stored_query, credentials.storable_request_headers(call.headers))

    @staticmethod
    def of_recorded(meta: AttemptMeta) -> "_CallEnvelope":
        return _CallEnvelope(meta.original_path or meta.path, meta.query, meta.headers)


class _Nearness(NamedTuple):
    """How near a recorded call is to one that missed. Greater is nearer, and earlier fields count more."""

    same_request: bool
    unused: bool
    equal_messages: int  # Less one for each message that only one side has.
    equal_opening_messages: int
    closeness_of_step: int


class _KeptFingerprint(NamedTuple):
    """A fingerprint without the digests that it has from the recorded call before it, which are nearly all."""

    key: bytes
    repeated_count: int
    later_digests: list[bytes]


class Cassette:
    """The recorded calls that one execution of a program can be answered from."""

    def __init__(self, recorded_calls: Iterable[RecordedCall], matcher: Matcher) -> None:
        self._matcher = matcher
        self._fingerprints: dict[RecordedCall, _KeptFingerprint] = {}
        self._unused_by_key: dict[bytes, deque[RecordedCall]] = {}
        self._first_turns: dict[str, RecordedCall] = {}  # By the id of a conversation that the provider holds.
        last_turns: dict[str, RecordedCall] = {}
        last_digests: list[bytes] = []
        for recorded in recorded_calls:
            if not recorded.has_answer:
                continue
            body = recorded.request()
            if conversation := conversation_of(recorded.dialect, body):
                recorded.follows = last_turns.get(conversation)
                self._first_turns.setdefault(conversation, recorded)
                if recorded.complete:
                    last_turns[conversation] = recorded
            fingerprint = matcher.fingerprint(recorded.dialect, body, _CallEnvelope.of_recorded(recorded.meta))
            digests = fingerprint.message_digests
            repeated_count = shared_start(last_digests, digests)
            self._fingerprints[recorded] = _KeptFingerprint(fingerprint.key, repeated_count, digests[repeated_count:])
            last_digests = digests
            self._unused_by_key.setdefault(fingerprint.key, deque()).append(recorded)

    @property
    def unused(self) -> int:
        """How many recorded answers have not been given."""
        return len(self.unused_steps)

    @property
    def unused_steps(self) -> list[int]:
        return [recorded.meta.step or 0 for recorded in self._fingerprints if not recorded.used]

    def claim(self, call: Call, after: RecordedCall | None) -> RecordedCall | None:
        """Find the recorded call that asked the same, after the same turn of a conversation, and mark it as used.

        Identical requests get their attempts in order, those of their own upstream first. An answer that has been
        given only to a drifted request is still there for the exact one.
        """
        unused = self._unused_by_key.get(self._fingerprint(call).key, deque())
        candidates = (recorded for recorded in unused if recorded.follows is after)
        chosen = min(candidates, key=lambda recorded: recorded.meta.upstream != call.provider.upstream, default=None)
        if chosen:
            chosen.used = True
            unused.remove(chosen)
        return chosen

    def lookalikes(self, call: Call, after: RecordedCall | None) -> list[list[tuple[RecordedCall, Opening]]]:
        """The unused calls that have as many messages as this one, in groups. Those with most equal ones are first."""
        digests = self._fingerprint(call).message_digests
        groups = defaultdict(list)
        first_requests: dict[str, set[bytes]] = {}  # For each attempt, the messages that its conversation began with.
        for recorded, old in self._recorded():
            inherited = first_requests.get(recorded.meta.parent_attempt or "")
            first_request = set(old.message_digests) if inherited is None else inherited
            first_requests[recorded.meta.id] = first_request
            is_open = not recorded.used and recorded.follows is after and recorded.dialect is call.dialect
            if is_open and len(old.message_digests) == len(digests):
                opening = Opening(
                    indexes={index for index, digest in enumerate(old.message_digests) if digest in first_request},
                    has_parent=inherited is not None,
                )
                groups[sum(map(operator.eq, old.message_digests, digests))].append((recorded, opening))
        return [groups[equal_count] for equal_count in sorted(groups, reverse=True)]

    def masked_call(self, call: Call) -> Json:
        return self._matcher.masked(call.dialect, call.content, _CallEnvelope.of(call))

    def masked_recorded(self, recorded: RecordedCall) -> Json:
        return self._matcher.masked(recorded.dialect, recorded.request(), _CallEnvelope.of_recorded(recorded.meta))

    def masks_that_match(self, call: Call, after: RecordedCall | None) -> list[str]:
        """Masks for clocks, ids and temporary paths, with which the call is sure to match. Empty if none are found."""
        nearest_group = next(iter(self.lookalikes(call, after)), [])
        request = self.masked_call(call)
        for recorded, _ in nearest_group[:_MOST_TRIED_WITH_MASKS]:
            if patterns := proposed_masks(self.masked_recorded(recorded), request):
                wider = self._matcher.also_masking(patterns)
                old = wider.fingerprint(recorded.dialect, recorded.request(), _CallEnvelope.of_recorded(recorded.meta))
                if old.key == wider.fingerprint(call.dialect, call.content, _CallEnvelope.of(call)).key:
                    return patterns
        return []

    def parent_of_first(self, conversation: str) -> Parent:
        """Where a conversation stood when the recorded run took it up."""
        first_turn = self._first_turns.get(conversation)
        return first_turn.parent if first_turn else Parent()

    def explain(self, call: Call) -> Miss:
        """Find the recorded call that is nearest to one that missed, and where the two first differ."""
        step = call.labels.step or 0
        if not self._fingerprints:
            return Miss(step=step, nearest_step=None, difference=None)
        fingerprint = self._fingerprint(call)
        nearness = {recorded: _nearness(recorded, old, fingerprint, step) for recorded, old in self._recorded()}
        nearest = max(nearness, key=nearness.__getitem__)
        difference = self._first_difference(nearest, call, fingerprint)
        return Miss(step=step, nearest_step=nearest.meta.step, difference=difference)

    def _fingerprint(self, call: Call) -> Fingerprint:
        return self._matcher.fingerprint(call.dialect, call.content, _CallEnvelope.of(call))

    def _recorded(self) -> Iterator[tuple[RecordedCall, Fingerprint]]:
        """Each recorded call with its whole fingerprint."""
        digests: list[bytes] = []
        for recorded, kept in self._fingerprints.items():
            digests = digests[: kept.repeated_count] + kept.later_digests
            yield recorded, Fingerprint(kept.key, digests)

    def _first_difference(self, recorded: RecordedCall, call: Call, fingerprint: Fingerprint) -> Change | None:
        """None if the call repeats one whose answer has been given already."""
        if first_change := first_shown_change(self.masked_recorded(recorded), self.masked_call(call)):
            return first_change
        if self._fingerprints[recorded].key != fingerprint.key:
            return Change(path="a number", op="changed", old="written one way (1)", new="written another (1.0)")
        if not recorded.used:
            return Change(path="conversation", op="changed", old="after the recorded turns", new="after other turns")
        return None


def _nearness(recorded: RecordedCall, old: Fingerprint, new: Fingerprint, step: int) -> _Nearness:
    old_digests = old.message_digests
    new_digests = new.message_digests
    equal_count = sum(map(operator.eq, old_digests, new_digests))
    return _Nearness(
        same_request=old.key == new.key,
        unused=not recorded.used,
        equal_messages=equal_count - abs(len(old_digests) - len(new_digests)),
        equal_opening_messages=shared_start(old_digests, new_digests),
        closeness_of_step=-abs((recorded.meta.step or 0) - step),
    )


def first_shown_change(old: Any, new: Any, path: str = "") -> Change | None:
    """The first change as it may be printed. If only a credential differs, it says where, and shows neither."""
    first_change = next(changes(old, new, path), None)
    if first_change is None:
        return None
    shown_changes = changes(mask_credentials(old, "[credential]"), mask_credentials(new, "[credential]"), path)
    if shown_change := next(shown_changes, None):
        return shown_change
    return Change(path=first_change.path, op=first_change.op, old="[credential]", new="[another credential]")
