"""Comparing two nodes, two attempts or two runs."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from typing import Any, Literal, NamedTuple

from msgspec.structs import astuple, replace

from forkmind.errors import InputError, NotFoundError
from forkmind.history.expansion import Expander, MissingHistoryError, Origin
from forkmind.history.models import Model, Turn
from forkmind.history.nodes import read_attempt, turn_of
from forkmind.history.records import RunRecord, Sending
from forkmind.history.refs import Located, locate, path_to, resolve
from forkmind.history.runs import find_run, steps_of
from forkmind.history.traces import key_of
from forkmind.store.database import Connection, Database
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.jsondiff import Change, changes
from forkmind.timetravel.matching import Masks, Matcher, Scene
from forkmind.timetravel.pairing import closest_pairs, pair_calls
from forkmind.timetravel.textdiff import Span, aligned, diff_text
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_list, as_object, as_text, loads_or_text
from forkmind.wire.neutral import Media, Message, Part, ToolCall, ToolResult, describe

RUN_PREFIX = "run:"
_DETAIL = ("parameters", "messages", "reasoning", "reply", "tool_calls")
Numbered = list[tuple[int, Message]]
Status = Literal["same", "changed", "added", "removed"]


class Figures(Model, frozen=True):
    """Null where either side is unknown."""

    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cost: float | None
    duration_ms: float | None


class MessageDiff(Model, frozen=True):
    """`a` and `b` are its numbers on each side, 0 for a system field. A message that is the same has no spans."""

    op: Status
    role: str
    a: int | None
    b: int | None
    spans: list[Span]


class CallDiff(Model, frozen=True):
    op: Status
    name: str
    arguments: list[Change]


class StepDiff(Model, frozen=True):
    number: int
    a: str | None
    b: str | None
    same_request: bool
    same_reply: bool


class Comparison(Model, frozen=True):
    """Deltas are B less A. For runs they cover every step, and the detail is that of the first step that differs."""

    kind: Literal["nodes", "runs"]
    a: str
    b: str
    common_ancestor: str | None
    first_difference: str | None
    parted_at: list[str | None]
    parameters: list[Change]
    messages: list[MessageDiff]
    reasoning: list[Span]
    reply: list[Span]
    tool_calls: list[CallDiff]
    figures: list[Figures]
    deltas: Figures
    steps: list[StepDiff]


class _Side(NamedTuple):
    found: Located
    dialect: Dialect
    request: Json
    sending: Sending
    turn: Turn

    @property
    def ref(self) -> str:
        node, attempts, attempt = self.found
        return node.id if len(attempts) == 1 else f"{node.id}@{attempts.index(attempt) + 1}"


def _side(connection: Connection, expander: Expander, found: Located) -> _Side:
    dialect, body = dialect_named(found.node.dialect), loads_or_text(expander.body(connection, found.node))
    request = body if isinstance(body, dict) else {"body": body}
    with suppress(MissingHistoryError):
        request = expander.expand(connection, dialect, request, Origin.of(found.attempt))
    sending, outcome = read_attempt(found.node, found.attempt)
    return _Side(found, dialect, request, sending, turn_of(outcome))


def _parameters(side: _Side) -> Json:
    dialect = side.dialect
    fields = {k: v for k, v in side.request.items() if k not in (dialect.history_field, dialect.system_field)}
    tools = as_list(fields.get("tools"))
    names = [as_text(as_object(as_object(tool).get("function") or tool).get("name")) for tool in tools]
    if tools and all(names) and len(set(names)) == len(names):
        fields["tools"] = dict(zip(names, tools, strict=True))
    sent = side.sending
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


def _figures(attempts: list[tuple[Sending, Turn]]) -> Figures:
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


def _deltas(a: Figures, b: Figures) -> Figures:
    pairs = zip(astuple(a), astuple(b), strict=True)
    values: list[Any] = [None if old is None or new is None else round(new - old, 10) for old, new in pairs]
    return Figures(*values)


def _said(turn: Turn) -> str:
    return turn.text or turn.refusal or turn.error or ""


def _compare_nodes(connection: Connection, expander: Expander, first: Located, second: Located) -> Comparison:
    a, b = _side(connection, expander, first), _side(connection, expander, second)
    paths = [[step.node.id for step in path_to(connection, found)] for found in (first, second)]
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*paths, strict=False)))
    parameters, messages = (
        list(changes(_parameters(a), _parameters(b))),
        list(diff_messages(*(numbered(one.dialect, one.request) for one in (a, b)))),
    )
    reasoning, reply = diff_text(a.turn.reasoning, b.turn.reasoning), diff_text(_said(a.turn), _said(b.turn))
    calls, figures = (
        list(_calls(a.turn.tool_calls, b.turn.tool_calls)),
        [_figures([(one.sending, one.turn)]) for one in (a, b)],
    )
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
        deltas=_deltas(*figures),
        steps=[],
    )


class _Step(NamedTuple):
    node: NodeRow
    attempt: AttemptRow
    request_key: bytes
    sending: Sending
    turn: Turn


def _run_steps(connection: Connection, expander: Expander, matcher: Matcher, run: RunRecord) -> list[_Step]:
    steps = []
    for node, attempt in steps_of(connection, run.id):
        sending, outcome = read_attempt(node, attempt)
        taken = matcher.fingerprint(dialect_named(node.dialect), expander.body(connection, node), sending)
        steps.append(_Step(node, attempt, taken.key, sending, turn_of(outcome)))
    return steps


def _paired(a: list[_Step], b: list[_Step]) -> list[tuple[_Step | None, _Step | None]]:
    """Equal requests pair up in any order, as concurrent calls need. The rest pair up in turn."""
    waiting: dict[bytes, list[int]] = {}
    for index, step in reversed(list(enumerate(b))):
        waiting.setdefault(step.request_key, []).append(index)
    twins = {at: waiting[step.request_key].pop() for at, step in enumerate(a) if waiting.get(step.request_key)}
    others = iter([b[index] for index in sorted(set(range(len(b))) - set(twins.values()))])
    pairs = [(step, b[twins[at]] if at in twins else next(others, None)) for at, step in enumerate(a)]
    return [*pairs, *((None, step) for step in others)]


def _step_diff(number: int, a: _Step | None, b: _Step | None) -> StepDiff:
    if a is None or b is None:
        return StepDiff(number, a and a.node.id, b and b.node.id, False, False)
    same_calls = pair_calls(a.turn.tool_calls, b.turn.tool_calls, ignore_args=False) is not None
    return StepDiff(
        number, a.node.id, b.node.id, a.request_key == b.request_key, same_calls and _said(a.turn) == _said(b.turn)
    )


def _compare_runs(connection: Connection, expander: Expander, first: RunRecord, second: RunRecord) -> Comparison:
    matcher = Matcher(Masks(), [Scene.of(first), Scene.of(second)], call_ids=False)
    a, b = (_run_steps(connection, expander, matcher, run) for run in (first, second))
    pairs = _paired(a, b)
    steps = [_step_diff(number, *pair) for number, pair in enumerate(pairs, 1)]
    parted = next((step for step in steps if not (step.same_request and step.same_reply)), None)
    figures = [_figures([(step.sending, step.turn) for step in side]) for side in (a, b)]
    shared = [step.a for step in takewhile(lambda step: step.a == step.b, steps)]
    detail: dict[str, Any] = {name: [] for name in _DETAIL}
    whole = Comparison(
        kind="runs",
        a=first.id,
        b=second.id,
        common_ancestor=shared[-1] if shared else None,
        first_difference=None,
        parted_at=[None, None],
        figures=figures,
        deltas=_deltas(*figures),
        steps=steps,
        **detail,
    )
    if parted is None:
        return whole
    where = f"step {parted.number}: only {'A' if parted.a else 'B'} has it"
    if parted.a and parted.b:
        pair = (locate(connection, step.node, step.attempt.id) for step in pairs[parted.number - 1] if step)
        nodes = _compare_nodes(connection, expander, *pair)
        where = f"step {parted.number}: {nodes.first_difference or 'the request'}"
        whole = replace(whole, **{name: getattr(nodes, name) for name in _DETAIL})
    return replace(whole, first_difference=where, parted_at=[parted.a, parted.b])


def _named(connection: Connection, ref: str) -> Located | RunRecord:
    if ref.startswith(RUN_PREFIX):
        return find_run(connection, ref.removeprefix(RUN_PREFIX))
    try:
        return resolve(connection, ref)
    except InputError as error:
        try:
            return find_run(connection, ref)
        except NotFoundError:
            raise error from None


def compare(database: Database, a: str, b: str) -> Comparison:
    """Each is a ref or a run. A name that could be both is a ref, unless it is written `run:NAME`."""
    with database.read() as connection:
        first, second = _named(connection, a), _named(connection, b)
        if isinstance(first, RunRecord) != isinstance(second, RunRecord):
            with suppress(NotFoundError):  # A short run name can also be the start of a node's id.
                first, second = (find_run(connection, ref.removeprefix(RUN_PREFIX)) for ref in (a, b))
        if isinstance(first, RunRecord) and isinstance(second, RunRecord):
            return _compare_runs(connection, Expander(), first, second)
        if isinstance(first, Located) and isinstance(second, Located):
            return _compare_nodes(connection, Expander(), first, second)
    raise InputError(f"One of {a!r} and {b!r} is a run and the other a node. Give two runs, or two nodes.")
