"""Recorded answers, from a run or a file, each to be given once, to the request that it answered."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from forkmind.capture.call import Call
from forkmind.history.models import Model
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.history.write.lineage import Parent
from forkmind.providers import credentials
from forkmind.providers.answer import ReadyAnswer
from forkmind.store.database import Database
from forkmind.store.packing import unpack
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.jsondiff import Change, changes
from forkmind.timetravel.matching import Fingerprint, Matcher
from forkmind.timetravel.rerun.conversation_turns import conversation_of
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.encoding import decode_if_possible


class Miss(Model, frozen=True):
    """A request that no recorded answer fits. `difference` is its first from the nearest recorded step."""

    step: int
    nearest_step: int | None
    difference: Change | None


@dataclass(eq=False)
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

    def answer(self, accept_encoding: str) -> ReadyAnswer:
        body, headers = self.response(), dict(self.meta.response_headers)
        if headers.get("content-encoding", "identity") not in f"{accept_encoding} identity":
            body = decode_if_possible(body, headers.pop("content-encoding"))
        if (self.meta.status or 0) >= 400:  # The client's retry is answered at once too.
            headers.pop("retry-after", None)
            headers["retry-after-ms"] = "1"
        cut = self.meta.ending in ("cut", "hangup") and not self.complete
        return ReadyAnswer(self.meta.status or 200, list(headers.items()), [body], cut=cut)


def takes_of_run(database: Database, run_id: str) -> list[RecordedCall]:
    expander = RequestReader()

    def body(node: NodeRow, attempt: AttemptRow | None) -> bytes:
        with database.read() as connection:
            return expander.body(connection, node, attempt)

    with database.read() as connection:
        return [
            RecordedCall(
                dialect_named(node.dialect),
                decode_record(attempt.sending, AttemptMeta),
                complete=attempt.state == "complete",
                request=partial(body, node, attempt),
                response=partial(unpack, attempt.body),
                edited_request=partial(body, node, None) if attempt.original_layout else None,
                parent_node=node.parent_id,
            )
            for node, attempt in steps_of(connection, run_id)
        ]


class _Envelope(NamedTuple):
    path: str
    query: str
    headers: dict[str, str]

    @staticmethod
    def of(call: Call) -> "_Envelope":
        return _Envelope(call.path, call.stored_query, credentials.storable_request_headers(call.headers))


class Cassette:
    def __init__(self, takes: Iterable[RecordedCall], matcher: Matcher) -> None:
        self._matcher = matcher
        self._takes: dict[RecordedCall, Fingerprint] = {}
        self._waiting: dict[bytes, deque[RecordedCall]] = {}
        self._openings: dict[str, RecordedCall] = {}
        latest: dict[str, RecordedCall] = {}
        for take in takes:
            meta = take.meta
            if meta.status is None or meta.unsent or meta.ending == "oversize":
                continue  # It has no answer to give.
            body = take.request()
            if conversation := conversation_of(take.dialect, body):
                take.follows = latest.get(conversation)
                self._openings.setdefault(conversation, take)
                latest |= {conversation: take} if take.complete else {}
            self._takes[take] = matcher.fingerprint(take.dialect, body, meta)
            self._waiting.setdefault(self._takes[take].key, deque()).append(take)

    @property
    def unused(self) -> int:
        return sum(not take.used for take in self._takes)

    def take(self, call: Call, after: RecordedCall | None) -> RecordedCall | None:
        """Identical requests get their attempts in order, those of their own upstream first."""
        waiting = self._waiting.get(
            self._matcher.fingerprint(call.dialect, call.content, _Envelope.of(call)).key, deque()
        )
        fitting = (one for one in waiting if one.follows is after)
        take = min(fitting, key=lambda one: one.meta.upstream != call.provider.upstream, default=None)
        if take:
            take.used = True
            waiting.remove(take)
        return take

    def parent_of_first(self, conversation: str) -> Parent:
        """Where a conversation stood when the recorded run took it up."""
        return self._openings[conversation].parent if conversation in self._openings else Parent()

    def explain(self, call: Call) -> Miss:
        step, envelope = call.labels.step or 0, _Envelope.of(call)
        asked = self._matcher.fingerprint(call.dialect, call.content, envelope)

        def nearness(take: RecordedCall) -> tuple[bool, bool, int, int, int]:
            recorded = self._takes[take]
            pairs = list(zip(recorded.items, asked.items, strict=False))
            opening = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            alike = sum(old == new for old, new in pairs) - abs(len(recorded.items) - len(asked.items))
            return (
                recorded.key == asked.key,
                not take.used,
                alike,
                opening,
                -abs((take.meta.step or 0) - step),
            )

        nearest = max(self._takes, key=nearness, default=None)
        if nearest is None:
            return Miss(step, None, None)
        old = self._matcher.masked(nearest.dialect, nearest.request(), nearest.meta)
        new = self._matcher.masked(call.dialect, call.content, envelope)
        first = next(changes(old, new), None)
        if first is None and not nearest.used and self._takes[nearest].key == asked.key:
            first = Change("conversation", "changed", "after the recorded turns", "after other turns")
        if first is None and self._takes[nearest].key != asked.key:
            first = Change("a number", "changed", "written one way (1)", "written another (1.0)")
        return Miss(step, nearest.meta.step, first)
