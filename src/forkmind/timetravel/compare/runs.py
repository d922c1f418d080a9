"""Comparing two runs, step by step."""

from itertools import takewhile
from typing import Any, NamedTuple

from msgspec.structs import replace

from forkmind.history.models import Turn
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import locate
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, RunRecord
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.compare.models import Comparison, StepDiff
from forkmind.timetravel.compare.nodes import compare_nodes, deltas_of, figures_of, said
from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.timetravel.pairing import pair_calls
from forkmind.wire.dialects import dialect_named

_DETAIL = ("parameters", "messages", "reasoning", "reply", "tool_calls")


class _Step(NamedTuple):
    node: NodeRow
    attempt: AttemptRow
    request_key: bytes
    meta: AttemptMeta
    turn: Turn


def _run_steps(connection: Connection, expander: RequestReader, matcher: Matcher, run: RunRecord) -> list[_Step]:
    steps = []
    for node, attempt in steps_of(connection, run.id):
        meta, outcome = read_attempt(node, attempt)
        taken = matcher.fingerprint(dialect_named(node.dialect), expander.body(connection, node), meta)
        steps.append(_Step(node, attempt, taken.key, meta, turn_of(outcome)))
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
        number, a.node.id, b.node.id, a.request_key == b.request_key, same_calls and said(a.turn) == said(b.turn)
    )


def compare_runs(connection: Connection, expander: RequestReader, first: RunRecord, second: RunRecord) -> Comparison:
    matcher = Matcher(Masks(), [RunEnvironment.of(first), RunEnvironment.of(second)], call_ids=False)
    a, b = (_run_steps(connection, expander, matcher, run) for run in (first, second))
    pairs = _paired(a, b)
    steps = [_step_diff(number, *pair) for number, pair in enumerate(pairs, 1)]
    parted = next((step for step in steps if not (step.same_request and step.same_reply)), None)
    figures = [figures_of([(step.meta, step.turn) for step in side]) for side in (a, b)]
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
        deltas=deltas_of(*figures),
        steps=steps,
        **detail,
    )
    if parted is None:
        return whole
    where = f"step {parted.number}: only {'A' if parted.a else 'B'} has it"
    if parted.a and parted.b:
        pair = (locate(connection, step.node, step.attempt.id) for step in pairs[parted.number - 1] if step)
        nodes = compare_nodes(connection, expander, *pair)
        where = f"step {parted.number}: {nodes.first_difference or 'the request'}"
        whole = replace(whole, **{name: getattr(nodes, name) for name in _DETAIL})
    return replace(whole, first_difference=where, parted_at=[parted.a, parted.b])
