"""A run's recorded answers, each to be given once, to the request that it answered."""

from collections import deque
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from forkmind.capture.call import Call
from forkmind.history.expansion import Expander
from forkmind.history.lineage import Parent
from forkmind.history.models import Model
from forkmind.history.records import Sending, decode_record
from forkmind.history.runs import steps_of
from forkmind.providers import credentials
from forkmind.providers.answer import ReadyAnswer
from forkmind.store.database import Database
from forkmind.store.packing import unpack
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.jsondiff import Change, changes
from forkmind.timetravel.matching import Fingerprint, Matcher
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.encoding import decode_if_possible
from forkmind.wire.jsontext import as_object, loads_or_text


class Miss(Model, frozen=True):
    """A request that no recorded answer fits. `difference` is its first from the nearest recorded step."""

    step: int
    nearest_step: int | None
    difference: Change | None


@dataclass(eq=False)
class Take:
    node: NodeRow
    attempt: AttemptRow
    sending: Sending
    fingerprint: Fingerprint
    follows: "Take | None" = None  # The turn before it in its conversation, if that is in this run.
    used: bool = False

    @property
    def parent(self) -> Parent:
        return Parent(self.node.parent_id, self.sending.parent_attempt, self.sending.parent_rule)

    def answer(self, accept_encoding: str) -> ReadyAnswer:
        body, headers = unpack(self.attempt.body), dict(self.sending.response_headers)
        if headers.get("content-encoding", "identity") not in f"{accept_encoding} identity":
            body = decode_if_possible(body, headers.pop("content-encoding"))
        if (self.sending.status or 0) >= 400:  # The client's retry is answered at once too.
            headers.pop("retry-after", None)
            headers["retry-after-ms"] = "1"
        cut = self.sending.ending in ("cut", "hangup") and self.attempt.state != "complete"
        return ReadyAnswer(self.sending.status or 200, list(headers.items()), [body], cut=cut)


def conversation_of(dialect: Dialect, body: bytes) -> str | None:
    if not dialect.held_fields:
        return None
    return dialect.reader.head(as_object(loads_or_text(body))).conversation_id


class _Envelope(NamedTuple):
    path: str
    query: str
    headers: dict[str, str]

    @staticmethod
    def of(call: Call) -> "_Envelope":
        return _Envelope(call.path, call.stored_query, credentials.storable_request_headers(call.headers))


class Cassette:
    def __init__(self, database: Database, run_id: str, matcher: Matcher) -> None:
        self._database, self._matcher, self._expander = database, matcher, Expander()
        self._takes: list[Take] = []
        self._waiting: dict[bytes, deque[Take]] = {}
        self._openings: dict[str, Take] = {}
        latest: dict[str, Take] = {}
        with database.read() as connection:
            steps = steps_of(connection, run_id)
            for node, attempt in steps:
                sending = decode_record(attempt.sending, Sending)
                if sending.status is None or sending.unsent or sending.ending == "oversize":
                    continue  # It has no answer to give.
                body = self._expander.body(connection, node, attempt)
                take = Take(node, attempt, sending, matcher.fingerprint(dialect_named(node.dialect), body, sending))
                if conversation := conversation_of(dialect_named(node.dialect), body):
                    take.follows = latest.get(conversation)
                    self._openings.setdefault(conversation, take)
                    latest |= {conversation: take} if attempt.state == "complete" else {}
                self._takes.append(take)
                self._waiting.setdefault(take.fingerprint.key, deque()).append(take)
        self.steps = len(steps)

    @property
    def unused(self) -> int:
        return sum(not take.used for take in self._takes)

    def take(self, call: Call, after: Take | None) -> Take | None:
        """Identical requests get their attempts in order, those of their own upstream first."""
        waiting = self._waiting.get(
            self._matcher.fingerprint(call.dialect, call.content, _Envelope.of(call)).key, deque()
        )
        fitting = (one for one in waiting if one.follows is after)
        take = min(fitting, key=lambda one: one.sending.upstream != call.provider.upstream, default=None)
        if take:
            take.used = True
            waiting.remove(take)
        return take

    def parent_of_first(self, conversation: str) -> Parent:
        """Where a conversation stood when the recorded run took it up."""
        return self._openings[conversation].parent if conversation in self._openings else Parent()

    def sent_body(self, take: Take) -> bytes:
        with self._database.read() as connection:
            return self._expander.body(connection, take.node)

    def explain(self, call: Call) -> Miss:
        step, envelope = call.step or 0, _Envelope.of(call)
        asked = self._matcher.fingerprint(call.dialect, call.content, envelope)

        def nearness(take: Take) -> tuple[bool, bool, int, int, int]:
            pairs = list(zip(take.fingerprint.items, asked.items, strict=False))
            opening = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            alike = sum(old == new for old, new in pairs) - abs(len(take.fingerprint.items) - len(asked.items))
            return (
                take.fingerprint.key == asked.key,
                not take.used,
                alike,
                opening,
                -abs((take.sending.step or 0) - step),
            )

        nearest = max(self._takes, key=nearness, default=None)
        if nearest is None:
            return Miss(step, None, None)
        with self._database.read() as connection:
            body = self._expander.body(connection, nearest.node, nearest.attempt)
        old = self._matcher.masked(dialect_named(nearest.node.dialect), body, nearest.sending)
        new = self._matcher.masked(call.dialect, call.content, envelope)
        first = next(changes(old, new), None)
        if first is None and not nearest.used and nearest.fingerprint.key == asked.key:
            first = Change("conversation", "changed", "after the recorded turns", "after other turns")
        if first is None and nearest.fingerprint.key != asked.key:
            first = Change("a number", "changed", "written one way (1)", "written another (1.0)")
        return Miss(step, nearest.sending.step, first)
