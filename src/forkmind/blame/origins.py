"""Where a span came from: the call that first had it, and the call that wrote it if a model did.

That a reply has the same words proves little, since the model may have quoted the file that the span is from. So a
writer is named only if much of its reply arrived with the span, and the words cannot have come another way.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from forkmind.blame.spans import CutRequest, Span
from forkmind.blame.spans.placing import PlacedSlot, placed_slots
from forkmind.blame.wording import letters_of, share_within, windows_of
from forkmind.errors import InputError
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located, attempt_ref, locate, path_to
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph, listing
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.neutral import Part, Reasoning, Refusal, Text, ToolCall, calls_in

# The model's own turn; a reply in a result; a reply in a prompt; and an argument that turned up elsewhere, such as
# a saved note or a subagent's task.
WriterKind = Literal["own", "report", "summary", "stored"]

MAX_CALLS_SEARCHED = 500
_MIN_DISTINCTIVE_BYTES = 20  # Of letters. Two texts can share less by chance.
_MUCH = 0.5
_NEARLY_ALL = 0.8


class Moment(NamedTuple):
    """One attempt, as a report names it. `step` is None outside a run."""

    node: str
    ref: str
    step: int | None


@dataclass(frozen=True, kw_only=True)
class SpanWriter:
    """The call whose reply a span was taken from."""

    kind: WriterKind
    at: Moment
    located: Located
    text: str  # What to look for in its reply.
    tool: str | None  # Set if the text is in the arguments of a call of this tool.
    quoted: bool  # Its request had the text already, so it passed the text on.

    def is_in(self, parts: Iterable[Part]) -> bool:
        """Whether a reply with these parts has the text."""
        return _passage_with(parts, self.text) is not None


@dataclass(frozen=True, kw_only=True)
class SpanOrigin:
    """How a span got into a request."""

    brought_in: Moment  # The first call on the path whose request has it.
    called_at: Moment | None  # For a result, the call that asked for it.
    writer: SpanWriter | None  # None if it came from outside.


class _Passage(NamedTuple):
    """A reply's text, its reasoning, or an argument of one of its calls."""

    letters: str
    tool: str | None


def origin_of(connection: Connection, located: Located, cut: CutRequest, span: Span) -> SpanOrigin:
    """The origin of a span of the located call's request."""
    tracer = _Tracer(connection, cut, span)
    path = path_to(connection, located)
    first = bisect_left(path, True, hi=len(path) - 1, key=tracer.has_span)
    earlier = path[:first]
    caller = tracer.caller_among(earlier)
    return SpanOrigin(
        brought_in=_moment(connection, path[first]),
        called_at=_moment(connection, caller) if caller else None,
        writer=tracer.own_writer(earlier) or tracer.other_writer(path[: first + 1], caller),
    )


class _Tracer:
    """Looks for one span in recorded requests and replies."""

    def __init__(self, connection: Connection, cut: CutRequest, span: Span) -> None:
        self._connection = connection
        self._reader = RequestReader()
        self._span = span
        self._letters = letters_of(span.text)
        self._placed = cut.slot_of(span)
        self._slot_letters = letters_of(self._placed.slot.text)
        self._is_media = self._placed.slot.stand_in is not None
        self._is_distinctive = len(self._letters.encode()) >= _MIN_DISTINCTIVE_BYTES and not self._is_media
        up_to_span = cut.slots[: cut.slots.index(self._placed)]
        self._earlier_alike = sum(map(self._is_alike, up_to_span))  # A user may say "yes" many times.

    def has_span(self, call: Located) -> bool:
        slots = placed_slots(dialect_named(call.node.dialect), self._request(call))
        return sum(map(self._is_alike, slots)) > self._earlier_alike

    def _is_alike(self, other: PlacedSlot) -> bool:
        """Whether a slot could be the span's own, in this request or an earlier one."""
        place = self._placed.place
        if (other.place.kind, other.place.tool) != (place.kind, place.tool):
            return False
        if place.kind == "message" and other.place.role != place.role:
            return False
        if other.slot.text == self._placed.slot.text:
            return True
        may_be_rewritten = self._is_distinctive or place.kind in ("system", "description", "arguments")
        return may_be_rewritten and self._letters in letters_of(other.slot.text)

    def caller_among(self, earlier: list[Located]) -> Located | None:
        """The latest of these calls to ask for the result that the span is in."""
        if self._span.place.kind == "result":
            for call in reversed(earlier):
                if any(asked.id == self._span.place.call_id for asked in calls_in(_reply(call))):
                    return call
        return None

    def own_writer(self, earlier: list[Located]) -> SpanWriter | None:
        """The call that gave the turn that the span is in. A turn that the program made up has none."""
        if self._span.place.role != "assistant" or self._span.place.kind == "result" or self._is_media:
            return None
        for call in reversed(earlier if self._is_distinctive else earlier[-1:]):
            if passage := _passage_with(_reply(call), self._span.text):
                return None if _meta(call.attempt).dictated else self._writer("own", call, passage)
        return None

    def other_writer(self, path: list[Located], caller: Located | None) -> SpanWriter | None:
        """The latest call whose reply the program put into the request at the end of the path."""
        if not self._is_distinctive:
            return None
        calls = list(_calls_before(self._connection, path))
        passages = [_passage_with(_reply(call), self._span.text) for call in calls]
        candidates = [(index, passage) for index, passage in enumerate(passages) if passage]
        for index, passage in candidates:
            call = calls[index]
            request = self._request_letters(call)
            if self._had_text(request):
                is_writer = self._passed_on(passage, request, caller, is_latest=index == 0)
            else:
                first_said, _ = candidates[-1]
                is_writer = self._arrived_with(passage) and not self._any_had_text(calls[first_said + 1 :])
            if is_writer:
                return self._writer(self._kind_of(passage), call, passage)
        return None

    def _arrived_with(self, passage: _Passage) -> bool:
        """Whether the span's slot has much of the passage, or consists largely of it."""
        shorter, longer = sorted((passage.letters, self._slot_letters), key=len)
        return share_within(shorter, longer) >= _MUCH

    def _passed_on(self, passage: _Passage, request: str, caller: Located | None, *, is_latest: bool) -> bool:
        """Whether the span came through a reply that quoted it, and not straight from what that reply quoted."""
        if share_within(passage.letters, self._slot_letters) < _NEARLY_ALL:
            return False
        own_words = [window for window in windows_of(passage.letters) if window not in request]
        if own_words and sum(window in self._slot_letters for window in own_words) >= _NEARLY_ALL * len(own_words):
            return True
        if self._span.place.kind == "result":
            return is_latest and caller is not None and self._was_given_task(request, caller)
        return is_latest and (self._slot_letters not in request or self._slot_letters == passage.letters)

    def _was_given_task(self, request: str, caller: Located) -> bool:
        """Whether a request has the task of the call that the span answers, and is of another conversation."""
        for asked in calls_in(_reply(caller)):
            if asked.id == self._span.place.call_id and letters_of(asked.id or asked.name) not in request:
                tasks = [letters_of(value) for value in asked.args.values() if isinstance(value, str) and " " in value]
                return any(task in request for task in tasks)
        return False

    def _any_had_text(self, calls: list[Located]) -> bool:
        """Whether one of these requests has the text. One that a later call continues is read as part of that."""
        continued = {_meta(call.attempt).parent_attempt for call in calls}
        return any(self._had_text(self._request_letters(call)) for call in calls if call.attempt.id not in continued)

    def _had_text(self, request: str) -> bool:
        return share_within(self._letters, request) >= _MUCH  # Line numbers may have broken it up.

    def _kind_of(self, passage: _Passage) -> WriterKind:
        if passage.tool:
            return "stored"
        return "report" if self._span.place.kind == "result" else "summary"

    def _writer(self, kind: WriterKind, call: Located, passage: _Passage) -> SpanWriter:
        return SpanWriter(
            kind=kind,
            at=_moment(self._connection, call),
            located=call,
            text=self._span.text,
            tool=passage.tool,
            quoted=self._is_distinctive and self._letters in self._request_letters(call),
        )

    def _request_letters(self, call: Located) -> str:
        return letters_of(dumps(self._request(call)).decode())

    def _request(self, call: Located) -> Json:
        """As much of a call's request as was recorded."""
        request: Json = {}
        try:
            request = self._reader.request(self._connection, call.node)
            dialect = dialect_named(call.node.dialect)
            return self._reader.expand(self._connection, dialect, request, Origin.of(call.attempt))
        except (InputError, MissingHistoryError):
            return request


def _calls_before(connection: Connection, path: list[Located]) -> Iterator[Located]:
    """The program's answered calls before the path's last, latest first: those of its run, if it has one."""
    started_us = path[-1].attempt.started_us
    run_id = next((call.attempt.run_id for call in reversed(path) if call.attempt.run_id), None)
    wanted = listing.Filter(run_id=run_id, state="complete", until_us=started_us)
    for listed in listing.list_attempts(connection, wanted, None, MAX_CALLS_SEARCHED, one_per=None):
        meta = decode_record(listed.sending, AttemptMeta)
        is_forkminds = meta.test or meta.probe or meta.dictated or meta.fork_of or meta.replay_of
        if listed.started_us < started_us and not is_forkminds:
            yield locate(connection, graph.node_at(connection, listed.node_seq), meta.id)


def _passage_with(parts: Iterable[Part], text: str) -> _Passage | None:
    letters = letters_of(text)
    for written, tool in _texts_in(parts):
        passage = _Passage(letters_of(written), tool)
        has_text = letters in passage.letters if letters else text in written
        if has_text:
            return passage
    return None


def _texts_in(parts: Iterable[Part]) -> Iterator[tuple[str, str | None]]:
    """Each text of a reply, with its tool. A call gives each argument that is a text, and then all of them as JSON."""
    for part in parts:
        if isinstance(part, Text | Reasoning | Refusal):
            yield part.text, None
        elif isinstance(part, ToolCall):
            yield from ((value, part.name) for value in part.args.values() if isinstance(value, str))
            yield dumps(part.args).decode(), part.name


def _reply(call: Located) -> tuple[Part, ...]:
    _, outcome = read_attempt(call.node, call.attempt)
    return outcome.reply.parts


def _meta(attempt: AttemptRow) -> AttemptMeta:
    return decode_record(attempt.sending, AttemptMeta)


def _moment(connection: Connection, call: Located) -> Moment:
    ref = attempt_ref(connection, call.node.id, call.attempt.id)
    return Moment(node=call.node.id, ref=ref, step=_meta(call.attempt).step)
