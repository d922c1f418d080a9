"""Reads a run as exchanges: each step's reply, joined to what a later step sent back.

Every request repeats the history before it, so only its end is read. The time is then linear in the run's size.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta
from forkmind.store.blobs import pieces_from_end
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import as_object, as_text, dumps, loads_or_text
from forkmind.wire.neutral import Message, Opaque, Part, ToolCall, ToolResult, calls_in, describe, text_of


@dataclass(frozen=True, kw_only=True)
class Returned:
    """A result or an observation, with the number of the step that sent it."""

    step: int
    text: str
    is_error: bool = False


@dataclass(kw_only=True, eq=False)
class Exchange:
    """One step, with what came back from it."""

    number: int
    attempt: AttemptRow
    text: str
    calls: list[ToolCall]
    parent: "Exchange | None" = field(repr=False)
    conversation: int  # The number of its conversation's first step.
    opening: list[str] = field(default_factory=list)  # What that first step asked. Empty in the later ones.
    results: dict[int, Returned] = field(default_factory=dict)  # By the index of the call.
    observation: Returned | None = None


class _Twins:
    """Shares the next steps out among attempts that gave one reply to one request.

    Conversations that run side by side can begin alike. Lineage cannot tell those apart, and gives all their next steps
    to the newest.
    """

    def __init__(self) -> None:
        self._not_continued: dict[Hashable, dict[Exchange, None]] = defaultdict(dict)
        self._parents_of_failed: dict[int, list[Exchange]] = defaultdict(list)  # By the node that failed.

    def add(self, exchange: Exchange) -> None:
        if exchange.attempt.state == "complete":
            self._not_continued[_request_and_reply(exchange)][exchange] = None
        elif exchange.parent:
            self._parents_of_failed[exchange.attempt.node_seq].append(exchange.parent)

    def parent_for(self, attempt: AttemptRow, named: Exchange) -> Exchange:
        """The parent that lineage named or, if a step continues that already, a twin of it that none does."""
        free = self._not_continued[_request_and_reply(named)]
        if named in free:
            del free[named]
            return named
        if retried := self._parents_of_failed.get(attempt.node_seq):
            return retried.pop()
        return free.popitem()[0] if free and named.attempt.state == "complete" else named


def _request_and_reply(exchange: Exchange) -> Hashable:
    return exchange.attempt.node_seq, exchange.text, dumps(exchange.calls)


def read_exchanges(connection: Connection, run_id: str) -> list[Exchange]:
    """A run's steps, in the order that they arrived."""
    exchanges = []
    by_attempt: dict[str | None, Exchange] = {}
    by_node: dict[str | None, Exchange] = {}
    twins = _Twins()
    for position, (node, attempt) in enumerate(steps_of(connection, run_id), 1):
        meta, outcome = read_attempt(node, attempt)
        number = meta.step or position
        parent = by_attempt.get(meta.parent_attempt) or by_node.get(node.parent_id)
        if parent:
            parent = twins.parent_for(attempt, parent)
        exchange = Exchange(
            number=number,
            attempt=attempt,
            text=text_of(outcome.reply.parts),
            calls=calls_in(outcome.reply.parts),
            parent=parent,
            conversation=_conversation_of(number, parent, same_request=by_node.get(node.id)),
        )
        inputs = _newest_inputs(_messages_from_end(connection, node, meta), parent)
        if parent:
            _hand_back(parent, inputs, number)
        else:
            exchange.opening = [_as_quotable(part) for part in inputs]
        exchanges.append(exchange)
        by_attempt[attempt.id] = exchange
        by_node[node.id] = exchange
        twins.add(exchange)
    return exchanges


def _as_quotable(part: Part) -> str:
    """A part as text. Codex hands a task on in encrypted form, exactly as the argument of the call has it."""
    if isinstance(part, Opaque) and part.wire_type == "encrypted_content":
        return as_text(as_object(part.value).get("encrypted_content"))
    return describe(part)


def _conversation_of(number: int, parent: Exchange | None, same_request: Exchange | None) -> int:
    if parent:
        return parent.conversation
    if same_request and same_request.attempt.state != "complete":  # This is its retry.
        return same_request.conversation
    return number


def _messages_from_end(connection: Connection, node: NodeRow, meta: AttemptMeta) -> Iterator[Message]:
    dialect = meta.dialect(dialect_named(node.dialect))
    field_name = f'"{dialect.history_field}":'.encode()
    for piece in pieces_from_end(connection, node.layout, after=(field_name, field_name + b"[")):
        yield dialect.reader.message(loads_or_text(piece))


def _newest_inputs(from_end: Iterator[Message], parent: Exchange | None) -> list[Part]:
    """What the client added after the parent's reply, in order, without system messages."""
    parents_calls = {call.id for call in parent.calls} if parent else set()
    inputs: list[Message] = []
    for message in from_end:
        if message.role == "assistant":
            # Some clients put each result right after its call, so the reply lies between its results.
            passed_calls = {call.id for call in calls_in(message.parts)} & parents_calls
            parents_calls -= passed_calls
            if not passed_calls or not parents_calls:
                break
        elif message.role != "system":
            inputs.append(message)
    return [part for message in reversed(inputs) for part in message.parts]


def _hand_back(parent: Exchange, inputs: list[Part], number: int) -> None:
    """Give a step's inputs to the step that they answer. The first answer stays, as a retry only repeats it."""
    results = [part for part in inputs if isinstance(part, ToolResult)]
    for index, result in _by_call_index(parent.calls, results).items():
        parent.results.setdefault(index, Returned(step=number, text=describe(result), is_error=result.is_error))
    if parent.results:
        parent.observation = None  # A side call may have continued the reply before its results came.
    elif inputs and not parent.observation:
        parent.observation = Returned(step=number, text="\n".join(map(describe, inputs)))


def _by_call_index(calls: list[ToolCall], results: list[ToolResult]) -> dict[int, ToolResult]:
    """Results go by id. Where the provider gave no usable ids, or the client renamed them all, they go by order."""
    indexes = {call.id: index for index, call in enumerate(calls) if call.id}
    by_id = {indexes[result.call_id]: result for result in results if result.call_id in indexes}
    ids_are_usable = bool(by_id) and len(indexes) == len(calls)
    if not ids_are_usable and len(results) == len(calls):
        return dict(enumerate(results))
    return by_id
