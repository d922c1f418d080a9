"""Comparing two attempts, of one node or of two."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from typing import Any, NamedTuple

from msgspec.structs import astuple

from forkmind.history.lineage_keys import key_of
from forkmind.history.models import Turn
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, path_to
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader
from forkmind.history.records import AttemptMeta
from forkmind.store.database import Connection
from forkmind.timetravel.compare.models import CallDiff, Comparison, Figures, MessageDiff
from forkmind.timetravel.jsondiff import changes
from forkmind.timetravel.pairing import closest_pairs
from forkmind.timetravel.textdiff import aligned, diff_text
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_list, as_object, as_text, loads_or_text
from forkmind.wire.neutral import Media, Message, Part, ToolCall, ToolResult, describe

Numbered = list[tuple[int, Message]]


class _Side(NamedTuple):
    found: Located
    dialect: Dialect
    request: Json
    meta: AttemptMeta
    turn: Turn

    @property
    def ref(self) -> str:
        node, attempts, attempt = self.found
        return node.id if len(attempts) == 1 else f"{node.id}@{attempts.index(attempt) + 1}"


def _side(connection: Connection, expander: RequestReader, found: Located) -> _Side:
    dialect, body = dialect_named(found.node.dialect), loads_or_text(expander.body(connection, found.node))
    request = body if isinstance(body, dict) else {"body": body}
    with suppress(MissingHistoryError):
        request = expander.expand(connection, dialect, request, Origin.of(found.attempt))
    meta, outcome = read_attempt(found.node, found.attempt)
    return _Side(found, dialect, request, meta, turn_of(outcome))


def _parameters(side: _Side) -> Json:
    dialect = side.dialect
    fields = {k: v for k, v in side.request.items() if k not in (dialect.history_field, dialect.system_field)}
    tools = as_list(fields.get("tools"))
    names = [as_text(as_object(as_object(tool).get("function") or tool).get("name")) for tool in tools]
    if tools and all(names) and len(set(names)) == len(names):
        fields["tools"] = dict(zip(names, tools, strict=True))
    sent = side.meta
    about = {"dialect": dialect.name, "provider": sent.provider, "upstream": sent.upstream, "path": sent.path}
    return fields | {f"({name})": value for name, value in {**about, **sent.headers, "state": side.turn.state}.items()}


def _shown(part: Part) -> str:
    """Without call ids, which differ between any two branches."""
    if isinstance(part, Media):
        return f"{describe(part)} #{key_of(part.url) % 16**6:06x}"
    if isinstance(part, ToolResult):
        return ("(error) " if part.is_error else "") + "\n".join(map(_shown, part.parts))
    return describe(part)


def numbered(dialect: Dialect, request: Json) -> Numbered:
    messages = dialect.messages(request)
    return list(enumerate(messages, len(dialect.history(request)) - len(messages) + 1))


def diff_messages(a: Numbered, b: Numbered) -> Iterator[MessageDiff]:
    old, new = ([(n, m.role, "\n".join(map(_shown, m.parts))) for n, m in side] for side in (a, b))
    for equal, here, there in aligned([one[1:] for one in old], [one[1:] for one in new]):
        lefts, rights = old[here], new[there]
        for alike, some, others in aligned([one[1] for one in lefts], [one[1] for one in rights]):
            if alike:
                for (i, role, before), (j, _, after) in zip(lefts[some], rights[others], strict=True):
                    yield MessageDiff(
                        "same" if equal else "changed", role, i, j, [] if equal else diff_text(before, after)
                    )
            else:
                yield from (MessageDiff("removed", role, i, None, diff_text(text, "")) for i, role, text in lefts[some])
                yield from (
                    MessageDiff("added", role, None, j, diff_text("", text)) for j, role, text in rights[others]
                )


def _calls(old: list[ToolCall], new: list[ToolCall]) -> Iterator[CallDiff]:
    pairs = closest_pairs(old, new)
    for index, call in enumerate(old):
        if index not in pairs.values():
            yield CallDiff("removed", call.name, list(changes(call.args, {})))
    for index, call in enumerate(new):
        found = list(changes(old[pairs[index]].args if index in pairs else {}, call.args))
        yield CallDiff("added" if index not in pairs else "changed" if found else "same", call.name, found)


def figures_of(attempts: list[tuple[AttemptMeta, Turn]]) -> Figures:
    """Served and refused calls spent nothing. Otherwise one unknown makes the sum unknown."""

    def total(values: list[Any]) -> Any:
        return None if None in values else sum(values)

    spent = [(sent, turn) for sent, turn in attempts if not sent.served_from and turn.state != "error"]
    return Figures(
        total([turn.input_tokens for _, turn in spent]),
        total([turn.output_tokens for _, turn in spent]),
        total([turn.cached_tokens for _, turn in spent]),
        total([sent.cost for sent, _ in spent]),
        total([sent.duration_ms for sent, _ in attempts]),
    )


def deltas_of(a: Figures, b: Figures) -> Figures:
    pairs = zip(astuple(a), astuple(b), strict=True)
    values: list[Any] = [None if old is None or new is None else round(new - old, 10) for old, new in pairs]
    return Figures(*values)


def said(turn: Turn) -> str:
    return turn.text or turn.refusal or turn.error or ""


def compare_nodes(connection: Connection, expander: RequestReader, first: Located, second: Located) -> Comparison:
    a, b = _side(connection, expander, first), _side(connection, expander, second)
    paths = [[step.node.id for step in path_to(connection, found)] for found in (first, second)]
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*paths, strict=False)))
    parameters = list(changes(_parameters(a), _parameters(b)))
    messages = list(diff_messages(*(numbered(one.dialect, one.request) for one in (a, b))))
    reasoning, reply = diff_text(a.turn.reasoning, b.turn.reasoning), diff_text(said(a.turn), said(b.turn))
    calls = list(_calls(a.turn.tool_calls, b.turn.tool_calls))
    figures = [figures_of([(one.meta, one.turn)]) for one in (a, b)]
    differences = chain(
        (f"parameter {change.path}" for change in parameters if change.path != "(state)"),
        (
            f"message {n} ({one.role})" if (n := one.a or one.b) else "the system prompt"
            for one in messages
            if one.op != "same"
        ),
        (name for name, spans in (("the reasoning", reasoning), ("the reply", reply)) for s in spans if s.op != "same"),
        (f"the call of {call.name}" for call in calls if call.op != "same"),
    )
    return Comparison(
        kind="nodes",
        a=a.ref,
        b=b.ref,
        common_ancestor=paths[0][shared - 1] if shared else None,
        first_difference=next(differences, None),
        parted_at=[path[shared] if shared < len(path) else None for path in paths],
        parameters=parameters,
        messages=messages,
        reasoning=reasoning,
        reply=reply,
        tool_calls=calls,
        figures=figures,
        deltas=deltas_of(*figures),
        steps=[],
    )
