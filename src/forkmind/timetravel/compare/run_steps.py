"""Reads a run's steps, and finds which steps of two runs belong together."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from forkmind.history.models import Turn
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import Located, attempt_ref, locate, path_to
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, RunRecord
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.matching import Matcher
from forkmind.wire.dialects import dialect_named


@dataclass(frozen=True, kw_only=True, eq=False)
class RunStep:
    """One call of a run."""

    number: int
    ref: str
    node: NodeRow
    attempt: AttemptRow
    request_key: bytes  # Equal for requests that differ only in what is volatile.
    is_continued: bool  # The run has a child of its node.
    meta: AttemptMeta
    turn: Turn


class StepPair(NamedTuple):
    """A step of each run, or None where a run has none to go with the other's."""

    a: RunStep | None
    b: RunStep | None


def load_steps(connection: Connection, reader: RequestReader, matcher: Matcher, run: RunRecord) -> list[RunStep]:
    calls = steps_of(connection, run.id)
    parent_ids = {node.parent_id for node, _ in calls}
    steps = []
    for position, (node, attempt) in enumerate(calls, 1):
        meta, outcome = read_attempt(node, attempt)
        fingerprint = matcher.fingerprint(dialect_named(node.dialect), reader.body(connection, node), meta)
        step = RunStep(
            number=meta.step or position,
            ref=attempt_ref(connection, node.id, attempt.id),
            node=node,
            attempt=attempt,
            request_key=fingerprint.key,
            is_continued=node.id in parent_ids,
            meta=meta,
            turn=turn_of(outcome),
        )
        steps.append(step)
    return steps


def inherited_path(connection: Connection, steps: list[RunStep]) -> list[Located]:
    """The path from a root down to where a run branches off. It is empty for a run that begins its own conversation."""
    first_child = next((step for step in steps if step.node.parent_id), None)
    if first_child is None:
        return []
    if any(step.node.id == first_child.node.parent_id for step in steps):
        return []
    return path_to(connection, locate(connection, first_child.node, first_child.attempt.id))[:-1]


def steps_before_branch(steps: list[RunStep], inherited_by_other: list[Located]) -> set[RunStep]:
    """The steps that a run had made when the other run branched from it."""
    inherited_ids = {located.attempt.id for located in inherited_by_other}
    ends = [position for position, step in enumerate(steps, 1) if step.attempt.id in inherited_ids]
    return set(steps[: max(ends, default=0)])


def pair_steps(
    steps_a: list[RunStep],
    steps_b: list[RunStep],
    conversations: list[tuple[list[RunStep], list[RunStep]]],
    before_branch: set[RunStep],
) -> list[StepPair]:
    """Every step of either run, with its partner if it has one. A's come first, in order.

    `conversations` has the steps of each two that belong together. Elsewhere, only equal requests pair up.
    """

    def after_branch(steps: list[RunStep]) -> list[RunStep]:
        return [step for step in steps if step not in before_branch]

    partners = _Partners()
    for in_a, in_b in conversations:
        for a, b in _pair_within_conversation(after_branch(in_a), after_branch(in_b)).items():
            partners.add(a, b)
    partners.match(after_branch(steps_a), after_branch(steps_b), lambda step: (step.request_key, step.turn.state))
    pairs = [StepPair(step, partners.b_of.get(step)) for step in steps_a]
    return pairs + [StepPair(None, step) for step in steps_b if step not in partners.taken]


def _pair_within_conversation(steps_a: list[RunStep], steps_b: list[RunStep]) -> dict[RunStep, RunStep]:
    """The partner of each of A's steps that has one.

    Equal requests pair up in any order, as concurrent calls need. Other steps pair up only if they stand at the same
    place: both are roots, or their parents are one node, or their parents are partners.
    """
    partners = _Partners()
    partners.match(steps_a, steps_b, lambda step: (step.request_key, step.turn.state))
    partners.match(steps_a, steps_b, lambda step: step.request_key)

    children_a = _by_parent(steps_a)
    children_b = _by_parent(steps_b)
    places = deque((parent_id, parent_id) for parent_id in children_a if parent_id in children_b)
    places.extend((a.node.id, b.node.id) for a, b in partners.b_of.items())
    while places:
        parent_a, parent_b = places.popleft()
        siblings = children_a[parent_a], children_b[parent_b]
        # A retry or a dead end must not take the partner of the step that its run went on from.
        matched = partners.match(*siblings, lambda step: (step.is_continued, step.turn.state))
        matched += partners.match(*siblings, lambda step: step.turn.state)
        matched += partners.match(*siblings, lambda step: None)
        places.extend((a.node.id, b.node.id) for a, b in matched)
    return partners.b_of


def _by_parent(steps: list[RunStep]) -> dict[str | None, list[RunStep]]:
    children = defaultdict(list)
    for step in steps:
        children[step.node.parent_id].append(step)
    return children


class _Partners:
    """The pairs found so far. A step gets at most one partner."""

    def __init__(self) -> None:
        self.b_of: dict[RunStep, RunStep] = {}
        self.taken: set[RunStep] = set()  # Those of B.

    def add(self, a: RunStep, b: RunStep) -> None:
        self.b_of[a] = b
        self.taken.add(b)

    def match(
        self, steps_a: list[RunStep], steps_b: list[RunStep], key: Callable[[RunStep], Hashable]
    ) -> list[tuple[RunStep, RunStep]]:
        """Pair up, in turn, the steps without a partner whose keys are equal. Returns the new pairs."""
        waiting: dict[Hashable, deque[RunStep]] = defaultdict(deque)
        for step in steps_b:
            if step not in self.taken:
                waiting[key(step)].append(step)
        matched = []
        for step in steps_a:
            if step not in self.b_of and (candidates := waiting[key(step)]):
                partner = candidates.popleft()
                self.add(step, partner)
                matched.append((step, partner))
        return matched
