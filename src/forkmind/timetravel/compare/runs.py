"""Comparing two runs, conversation by conversation and step by step."""

from msgspec.structs import replace

from forkmind.history.read.other_calls import other_calls_in
from forkmind.history.read.refs import Located, attempt_ref, locate
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.records import RunRecord
from forkmind.store.database import Connection
from forkmind.timetravel.compare.conversation_diffs import diff_conversations
from forkmind.timetravel.compare.conversation_pairing import ConversationPair, pair_conversations
from forkmind.timetravel.compare.conversations import read_conversations
from forkmind.timetravel.compare.models import Comparison, StepDiff
from forkmind.timetravel.compare.nodes import compare_nodes, deltas_of, figures_of, reply_text
from forkmind.timetravel.compare.run_steps import (
    RunStep,
    StepPair,
    inherited_path,
    load_steps,
    pair_steps,
    steps_before_branch,
)
from forkmind.timetravel.matching import Masks, Matcher, RunEnvironment
from forkmind.timetravel.pairing import pair_calls
from forkmind.timetravel.volatile_text import TextMasker


def compare_runs(connection: Connection, reader: RequestReader, first: RunRecord, second: RunRecord) -> Comparison:
    """Pair the conversations of two runs and their steps, and compare the first step that differs in detail."""
    matcher = Matcher(Masks(), [RunEnvironment.of(first), RunEnvironment.of(second)], call_ids=False)
    steps_a = load_steps(connection, reader, matcher, first)
    steps_b = load_steps(connection, reader, matcher, second)
    inherited_a = inherited_path(connection, steps_a)
    inherited_b = inherited_path(connection, steps_b)
    before_branch = steps_before_branch(steps_a, inherited_b) | steps_before_branch(steps_b, inherited_a)
    masker = TextMasker(
        patterns=(), folders=[first.cwd, second.cwd], start_times_us=[first.started_us, second.started_us], rewrite=str
    )
    conversation_pairs = pair_conversations(
        read_conversations(connection, reader, masker, first.id, steps_a),
        read_conversations(connection, reader, masker, second.id, steps_b),
        before_branch,
    )
    pairs = pair_steps(
        steps_a, steps_b, [(a.steps, b.steps) for a, b, _ in conversation_pairs if a and b], before_branch
    )
    conversations = list(diff_conversations(conversation_pairs, pairs, before_branch))
    diffs = [_diff_step(number, pair, before_branch) for number, pair in enumerate(pairs, 1)]
    figures_a = figures_of([(step.meta, step.turn) for step in steps_a], other_calls_in(connection, first.id))
    figures_b = figures_of([(step.meta, step.turn) for step in steps_b], other_calls_in(connection, second.id))
    branch_point = _branch_point(steps_a, inherited_a, steps_b, inherited_b)
    ancestor = branch_point if _begin_apart(conversation_pairs) else _last_shared(pairs, diffs, branch_point)
    overview = Comparison(
        kind="runs",
        a=first.id,
        b=second.id,
        common_ancestor=ancestor.node.id if ancestor else None,
        ancestor_ref=attempt_ref(connection, ancestor.node.id, ancestor.attempt.id) if ancestor else None,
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
        conversations=conversations,
        route_changed=any(not diff.same_route and diff.status != "new" for diff in conversations),
    )
    for diff, pair in zip(diffs, pairs, strict=True):
        if not diff.before_branch and not (diff.same_request and diff.same_reply):
            return _with_detail(connection, reader, overview, diff, pair)
    return overview


def _begin_apart(pairs: list[ConversationPair]) -> bool:
    """Whether each run begins with a conversation that the other lacks."""
    paired = [conversation for a, b, _ in pairs if a and b for conversation in (a, b)]
    return all(conversation.steps[0].number > 1 for conversation in paired)


def _branch_point(
    steps_a: list[RunStep], inherited_a: list[Located], steps_b: list[RunStep], inherited_b: list[Located]
) -> Located | None:
    """The deepest node that one run inherits, and that the other inherits too or has as a step."""
    points = []
    for inherited, others in ((inherited_a, (steps_b, inherited_b)), (inherited_b, (steps_a, inherited_a))):
        other_ids = {step.node.id for steps in others for step in steps}
        points += [(depth, located) for depth, located in enumerate(inherited) if located.node.id in other_ids]
    if not points:
        return None
    _, deepest = max(points, key=lambda point: point[0])
    return deepest


def _last_shared(
    pairs: list[StepPair], diffs: list[StepDiff], branch_point: Located | None
) -> Located | RunStep | None:
    """The last node that both runs go through before they part. One at which they meet again does not count."""
    last: Located | RunStep | None = branch_point
    for (a, b), diff in zip(pairs, diffs, strict=True):
        if a is None or b is None:
            continue
        if a.node.id != b.node.id:
            if not branch_point and (last or not diff.same_request or not diff.same_reply):
                break
        elif not branch_point or (last and a.node.parent_id == last.node.id):
            last = a
            if not diff.same_reply:
                break
    return last


def _with_detail(
    connection: Connection, reader: RequestReader, overview: Comparison, diff: StepDiff, pair: StepPair
) -> Comparison:
    """The comparison, with what differs at the step where the runs part."""
    a, b = pair
    parted_at = [diff.a, diff.b]
    place = f"step {diff.a_step or diff.b_step}"
    if a is None or b is None:
        side = "A" if a else "B"
        return replace(overview, first_difference=f"{place}: only {side} has it", parted_at=parted_at)
    if a.number != b.number:
        place = f"step {a.number} of A and step {b.number} of B"
    detail = compare_nodes(
        connection, reader, locate(connection, a.node, a.attempt.id), locate(connection, b.node, b.attempt.id)
    )
    return replace(
        overview,
        first_difference=f"{place}: {detail.first_difference or 'the request'}",
        parted_at=parted_at,
        parameters=detail.parameters,
        messages=detail.messages,
        reasoning=detail.reasoning,
        reply=detail.reply,
        tool_calls=detail.tool_calls,
    )


def _diff_step(number: int, pair: StepPair, before_branch: set[RunStep]) -> StepDiff:
    a, b = pair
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
        a_ref=a.ref if a else None,
        b_ref=b.ref if b else None,
        a_step=a.number if a else None,
        b_step=b.number if b else None,
        before_branch=(a or b) in before_branch,
    )
