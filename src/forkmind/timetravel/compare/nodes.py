"""Comparing two attempts, of one node or of two."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from forkmind.history.lineage_keys import key_of
from forkmind.history.models import Turn
from forkmind.history.other_calls import OtherCallMeta
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, attempt_ref, path_to
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader
from forkmind.history.records import AttemptMeta
from forkmind.store.database import Connection
from forkmind.timetravel.compare.models import CallDiff, Comparison, Figures, MessageDiff
from forkmind.timetravel.jsondiff import Change, changes
from forkmind.timetravel.pairing import closest_pairs, shared_start
from forkmind.timetravel.textdiff import Span, aligned, diff_text
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_list, as_object, as_text, loads_or_text
from forkmind.wire.neutral import Media, Message, Part, ToolCall, ToolResult, describe

NumberedMessages = list[tuple[int, Message]]


@dataclass(frozen=True, kw_only=True)
class _Side:
    """One of the two attempts that are compared."""

    located: Located
    dialect: Dialect
    request: Json
    meta: AttemptMeta
    turn: Turn

    @property
    def ref(self) -> str:
        """The node's id, with the attempt's number if it has several."""
        located = self.located
        if len(located.attempts) == 1:
            return located.node.id
        return f"{located.node.id}@{located.attempts.index(located.attempt) + 1}"


class _ShownMessage(NamedTuple):
    """A message as the text that is compared."""

    number: int
    role: str
    text: str


def compare_nodes(connection: Connection, reader: RequestReader, first: Located, second: Located) -> Comparison:
    """Compare the requests, replies and costs of two attempts."""
    a = _load_side(connection, reader, first)
    b = _load_side(connection, reader, second)
    steps_a = path_to(connection, first)
    path_a = [step.node.id for step in steps_a]
    path_b = [step.node.id for step in path_to(connection, second)]
    shared = shared_start(path_a, path_b)
    ancestor = steps_a[shared - 1] if shared else None

    parameters = list(changes(_parameters(a), _parameters(b)))
    messages = list(diff_messages(numbered(a.dialect, a.request), numbered(b.dialect, b.request)))
    reasoning = diff_text(a.turn.reasoning, b.turn.reasoning)
    reply = diff_text(reply_text(a.turn), reply_text(b.turn))
    calls = list(_diff_calls(a.turn.tool_calls, b.turn.tool_calls))
    figures_a = figures_of([(a.meta, a.turn)])
    figures_b = figures_of([(b.meta, b.turn)])
    return Comparison(
        kind="nodes",
        a=a.ref,
        b=b.ref,
        common_ancestor=ancestor.node.id if ancestor else None,
        ancestor_ref=attempt_ref(connection, ancestor.node.id, ancestor.attempt.id) if ancestor else None,
        first_difference=_request_difference(parameters, messages) or _reply_difference(reasoning, reply, calls),
        parted_at=[path[shared] if shared < len(path) else None for path in (path_a, path_b)],
        parameters=parameters,
        messages=messages,
        reasoning=reasoning,
        reply=reply,
        tool_calls=calls,
        figures=[figures_a, figures_b],
        deltas=deltas_of(figures_a, figures_b),
        steps=[],
        route_changed=any(call.op != "same" for call in calls) or {a.turn.state, b.turn.state} != {"complete"},
    )


def _load_side(connection: Connection, reader: RequestReader, located: Located) -> _Side:
    dialect = dialect_named(located.node.dialect)
    body = loads_or_text(reader.body(connection, located.node))
    request = body if isinstance(body, dict) else {"body": body}
    with suppress(MissingHistoryError):
        request = reader.expand(connection, dialect, request, Origin.of(located.attempt))
    meta, outcome = read_attempt(located.node, located.attempt)
    return _Side(located=located, dialect=dialect, request=request, meta=meta, turn=turn_of(outcome))


def _request_difference(parameters: list[Change], messages: list[MessageDiff]) -> str | None:
    """Names the first thing that differs between the requests."""
    for change in parameters:
        if change.path != "(state)":
            return f"parameter {change.path}"
    for message in messages:
        if message.op != "same":
            number = message.a or message.b
            return f"message {number} ({message.role})" if number else "the system prompt"
    return None


def _reply_difference(reasoning: list[Span], reply: list[Span], calls: list[CallDiff]) -> str | None:
    """Names the first thing that differs between the replies."""
    if any(span.op != "same" for span in reasoning):
        return "the reasoning"
    if any(span.op != "same" for span in reply):
        return "the reply"
    for call in calls:
        if call.op != "same":
            return f"the call of {call.name}"
    return None


def _parameters(side: _Side) -> Json:
    """The request without its messages. What is outside the body is named in brackets, such as `(provider)`."""
    message_fields = (side.dialect.history_field, *side.dialect.system_fields)
    parameters = {name: value for name, value in side.request.items() if name not in message_fields}

    tools = as_list(parameters.get("tools"))
    names = [_tool_name(tool) for tool in tools]
    if tools and all(names) and len(set(names)) == len(names):  # Then tools are compared by name, in any order.
        parameters["tools"] = dict(zip(names, tools, strict=True))

    outside_body = {
        "dialect": side.dialect.name,
        "provider": side.meta.provider,
        "upstream": side.meta.upstream,
        "path": side.meta.path,
        **side.meta.headers,
        "state": side.turn.state,
    }
    return parameters | {f"({name})": value for name, value in outside_body.items()}


def _tool_name(tool: Any) -> str:
    definition = as_object(tool).get("function") or tool  # Chat nests the definition.
    return as_text(as_object(definition).get("name"))


def numbered(dialect: Dialect, request: Json) -> NumberedMessages:
    """The request's messages, with the numbers that edits use. A system field is number 0."""
    messages = dialect.messages(request)
    has_system_field = len(messages) > len(dialect.history(request))
    return list(enumerate(messages, 0 if has_system_field else 1))


def diff_messages(a: NumberedMessages, b: NumberedMessages) -> Iterator[MessageDiff]:
    """Every message of either side, in order, and how it differs."""
    old = [_show_message(number, message) for number, message in a]
    new = [_show_message(number, message) for number, message in b]
    old_contents = [(message.role, message.text) for message in old]
    new_contents = [(message.role, message.text) for message in new]
    for equal, in_old, in_new in aligned(old_contents, new_contents):
        if equal:
            for before, after in zip(old[in_old], new[in_new], strict=True):
                yield MessageDiff(op="same", role=before.role, a=before.number, b=after.number, spans=[])
        else:
            yield from _diff_unequal_messages(old[in_old], new[in_new])


def _diff_unequal_messages(old: list[_ShownMessage], new: list[_ShownMessage]) -> Iterator[MessageDiff]:
    """Where the roles line up, a message counts as changed. Any other was removed or added."""
    old_roles = [message.role for message in old]
    new_roles = [message.role for message in new]
    for same_roles, in_old, in_new in aligned(old_roles, new_roles):
        if same_roles:
            for before, after in zip(old[in_old], new[in_new], strict=True):
                spans = diff_text(before.text, after.text)
                yield MessageDiff(op="changed", role=before.role, a=before.number, b=after.number, spans=spans)
            continue
        for before in old[in_old]:
            yield MessageDiff(op="removed", role=before.role, a=before.number, b=None, spans=diff_text(before.text, ""))
        for after in new[in_new]:
            yield MessageDiff(op="added", role=after.role, a=None, b=after.number, spans=diff_text("", after.text))


def _show_message(number: int, message: Message) -> _ShownMessage:
    return _ShownMessage(number, message.role, "\n".join(map(show_part, message.parts)))


def show_part(part: Part) -> str:
    """A part as text, without call ids, which differ between any two branches."""
    if isinstance(part, Media):
        short_hash = key_of(part.url) % 16**6  # Tells apart two images of one size.
        return f"{describe(part)} #{short_hash:06x}"
    if isinstance(part, ToolResult):
        text = "\n".join(map(show_part, part.parts))
        return f"(error) {text}" if part.is_error else text
    return describe(part)


def _diff_calls(old: list[ToolCall], new: list[ToolCall]) -> Iterator[CallDiff]:
    old_index_of = closest_pairs(old, new)
    for index, call in enumerate(old):
        if index not in old_index_of.values():
            yield CallDiff(op="removed", name=call.name, arguments=list(changes(call.args, {})))
    for index, call in enumerate(new):
        if index in old_index_of:
            arguments = list(changes(old[old_index_of[index]].args, call.args))
            yield CallDiff(op="changed" if arguments else "same", name=call.name, arguments=arguments)
        else:
            yield CallDiff(op="added", name=call.name, arguments=list(changes({}, call.args)))


def reply_text(turn: Turn) -> str:
    """What is compared as the reply: its text, or else its refusal or its error."""
    return turn.text or turn.refusal or turn.error or ""


def figures_of(attempts: list[tuple[AttemptMeta, Turn]], other_calls: Sequence[OtherCallMeta] = ()) -> Figures:
    """What the attempts and other calls spent together. Served, dictated and refused calls spent nothing."""
    asked = [(meta, turn) for meta, turn in attempts if not meta.served_from and not meta.dictated]
    paid = [(meta, turn) for meta, turn in asked if turn.state != "error"]
    billed = [call for call in other_calls if call.input_tokens is not None]
    return Figures(
        input_tokens=_total([turn.input_tokens for _, turn in paid] + [call.input_tokens for call in billed]),
        output_tokens=_total([turn.output_tokens for _, turn in paid] + [call.output_tokens or 0 for call in billed]),
        cached_tokens=_total([turn.cached_tokens for _, turn in paid] + [call.cached_tokens or 0 for call in billed]),
        cost=_total([meta.cost for meta, _ in paid] + [call.cost for call in billed]),
        duration_ms=_total([meta.duration_ms for meta, _ in attempts]),
    )


def deltas_of(a: Figures, b: Figures) -> Figures:
    """B less A."""
    return Figures(
        input_tokens=_delta(a.input_tokens, b.input_tokens),
        output_tokens=_delta(a.output_tokens, b.output_tokens),
        cached_tokens=_delta(a.cached_tokens, b.cached_tokens),
        cost=_delta(a.cost, b.cost),
        duration_ms=_delta(a.duration_ms, b.duration_ms),
    )


def _total(values: list[Any]) -> Any:
    """One unknown makes the sum unknown."""
    return None if None in values else sum(values)


def _delta(old: Any, new: Any) -> Any:
    if old is None or new is None:
        return None
    return round(new - old, 10)
