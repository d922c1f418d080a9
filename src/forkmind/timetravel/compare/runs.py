"""Comparing two runs, step by step."""

from collections import deque
from dataclasses import dataclass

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
from forkmind.timetravel.compare.nodes import compare_nodes, deltas_of, figures_of, reply_text
from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.timetravel.pairing import pair_calls, shared_start
from forkmind.wire.dialects import dialect_named


@dataclass(frozen=True, kw_only=True)
class _RunStep:
    """One call of a run."""

    node: NodeRow
    attempt: AttemptRow
    request_key: bytes  # Equal for requests that differ only in what is volatile.
    meta: AttemptMeta
    turn: Turn


_StepPair = tuple[_RunStep | None, _RunStep | None]  # None where that run lacks the step.


def compare_runs(connection: Connection, reader: RequestReader, first: RunRecord, second: RunRecord) -> Comparison:
    """Pair the steps of two runs, and compare the first pair that differs in detail."""
    matcher = Matcher(Masks(), [RunEnvironment.of(first), RunEnvironment.of(second)], call_ids=False)
    steps_a = _load_steps(connection, reader, matcher, first)
    steps_b = _load_steps(connection, reader, matcher, second)
    pairs = _pair_steps(steps_a, steps_b)
    diffs = [_diff_step(number, a, b) for number, (a, b) in enumerate(pairs, 1)]
    figures_a = figures_of([(step.meta, step.turn) for step in steps_a])
    figures_b = figures_of([(step.meta, step.turn) for step in steps_b])
    shared = shared_start([diff.a for diff in diffs], [diff.b for diff in diffs])
    overview = Comparison(
        kind="runs",
        a=first.id,
        b=second.id,
        common_ancestor=diffs[shared - 1].a if shared else None,
        first_difference=None,
        parted_at=[None, None],
        parameters=[],
        messages=[],
        reasoning=[],
        reply=[],
        tool_calls=[],
        figures=[figures_a, figures_b],
        deltas=deltas_of(figures_a, figures_b),
        steps=diffs,
    )
    for diff, pair in zip(diffs, pairs, strict=True):
        if not (diff.same_request and diff.same_reply):
            return _with_detail(connection, reader, overview, diff, pair)
    return overview


def _with_detail(
    connection: Connection, reader: RequestReader, overview: Comparison, diff: StepDiff, pair: _StepPair
) -> Comparison:
    """The comparison, with what differs at the step where the runs part."""
    a, b = pair
    parted_at = [diff.a, diff.b]
    if a is None or b is None:
        side = "A" if a else "B"
        return replace(overview, first_difference=f"step {diff.number}: only {side} has it", parted_at=parted_at)
    detail = compare_nodes(
        connection, reader, locate(connection, a.node, a.attempt.id), locate(connection, b.node, b.attempt.id)
    )
    return replace(
        overview,
        first_difference=f"step {diff.number}: {detail.first_difference or 'the request'}",
        parted_at=parted_at,
        parameters=detail.parameters,
        messages=detail.messages,
        reasoning=detail.reasoning,
        reply=detail.reply,
        tool_calls=detail.tool_calls,
    )


def _load_steps(connection: Connection, reader: RequestReader, matcher: Matcher, run: RunRecord) -> list[_RunStep]:
    steps = []
    for node, attempt in steps_of(connection, run.id):
        meta, outcome = read_attempt(node, attempt)
        fingerprint = matcher.fingerprint(dialect_named(node.dialect), reader.body(connection, node), meta)
        steps.append(
            _RunStep(node=node, attempt=attempt, request_key=fingerprint.key, meta=meta, turn=turn_of(outcome))
        )
    return steps


def _pair_steps(steps_a: list[_RunStep], steps_b: list[_RunStep]) -> list[_StepPair]:
    """Equal requests pair up in any order, as concurrent calls need. The rest pair up in turn."""
    unpaired_by_key: dict[bytes, deque[int]] = {}
    for index_b, step in enumerate(steps_b):
        unpaired_by_key.setdefault(step.request_key, deque()).append(index_b)
    equal_in_b: dict[int, int] = {}
    for index_a, step in enumerate(steps_a):
        if candidates := unpaired_by_key.get(step.request_key):
            equal_in_b[index_a] = candidates.popleft()

    paired_in_b = set(equal_in_b.values())
    rest_of_b = deque(step for index_b, step in enumerate(steps_b) if index_b not in paired_in_b)
    pairs: list[_StepPair] = []
    for index_a, step in enumerate(steps_a):
        if index_a in equal_in_b:
            pairs.append((step, steps_b[equal_in_b[index_a]]))
        elif rest_of_b:
            pairs.append((step, rest_of_b.popleft()))
        else:
            pairs.append((step, None))
    pairs.extend((None, step) for step in rest_of_b)
    return pairs


def _diff_step(number: int, a: _RunStep | None, b: _RunStep | None) -> StepDiff:
    same_request = False
    same_reply = False
    if a and b:
        same_request = a.request_key == b.request_key
        same_calls = pair_calls(a.turn.tool_calls, b.turn.tool_calls, ignore_args=False) is not None
        same_reply = same_calls and reply_text(a.turn) == reply_text(b.turn)
    return StepDiff(
        number=number,
        a=a.node.id if a else None,
        b=b.node.id if b else None,
        same_request=same_request,
        same_reply=same_reply,
    )
