"""Choosing the recorded attempts that a replay sends again.

A start of the form `ID@N` names an attempt. The path then holds only calls that went on from that attempt's reply.
"""

from collections import deque
from dataclasses import dataclass

from forkmind.errors import InputError
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import (
    Located,
    attempt_ref,
    names_attempt,
    newest_leaf,
    nodes_with_id,
    path_between,
    resolve,
)
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph
from forkmind.store.database import Connection


@dataclass(frozen=True, kw_only=True, eq=False)
class _Reached:
    """An attempt that follows from the start, and the way to it."""

    step: Located
    meta: AttemptMeta
    before: "_Reached | None" = None
    sent_by_program: bool = True  # No node after the start began as a fork or a replay.
    is_no_test: bool = True

    def path(self) -> list[Located]:
        upwards = []
        reached: _Reached | None = self
        while reached:
            upwards.append(reached.step)
            reached = reached.before
        return upwards[::-1]


def recorded_path(connection: Connection, start: str, leaf: str | None) -> list[Located]:
    """The path from `start` to `leaf`. Without a leaf, it goes to the newest one that a program sent."""
    first = resolve(connection, start)
    if not names_attempt(connection, start):
        last = resolve(connection, leaf) if leaf else newest_leaf(connection, first)
        return path_between(connection, first, last)

    following = _following(connection, first)
    if not leaf:
        return _ends(following)[0].path()
    last = resolve(connection, leaf)
    arrivals = [reached for reached in following if reached.step.node.seq == last.node.seq]
    if names_attempt(connection, leaf):
        arrivals = [reached for reached in arrivals if reached.step.attempt.id == last.attempt.id]
    if arrivals:
        return _original(arrivals).path()

    continued, *rest = path_between(connection, first, last)
    if _reply_of(continued) != _reply_of(first):
        other_ref = attempt_ref(connection, continued.node.id, continued.attempt.id)
        raise InputError(
            f"{leaf} went on from the reply of {other_ref}, not from that of {start}. "
            f"Replay from {other_ref}, or up to another step.",
            options=("to",),
        )
    return [first, *rest]


def possible_ends(connection: Connection, first: Located) -> list[Located]:
    """Where a replay from this attempt can end. The first is where it ends unless told otherwise."""
    return [reached.step for reached in _ends(_following(connection, first))]


def step_numbers(path: list[Located]) -> list[int]:
    """Each step's number in its run. A step that is in no run counts on from the one before it."""
    numbers = [0]
    for step in path:
        meta = _meta_of(step)
        numbers.append(meta.step if meta.run and meta.step else numbers[-1] + 1)
    return numbers[1:]


def _following(connection: Connection, first: Located) -> list[_Reached]:
    """The start, and then every attempt that went on from it, directly or through others."""
    start = _Reached(step=first, meta=_meta_of(first))
    found = {first.attempt.seq: start}
    waiting = deque([start])
    while waiting:
        for child in _continuations(connection, waiting.popleft()):
            if child.step.attempt.seq not in found:  # Imported nodes can form a loop.
                found[child.step.attempt.seq] = child
                waiting.append(child)
    return list(found.values())


def _continuations(connection: Connection, parent: _Reached) -> list[_Reached]:
    children = []
    with_probes = parent.meta.probe is not None
    for child_id in graph.child_ids(connection, parent.step.node.id, with_probes=with_probes):
        for node in nodes_with_id(connection, child_id):
            attempts = graph.attempts_of(connection, node.seq)
            metas = [decode_record(attempt.sending, AttemptMeta) for attempt in attempts]
            first = next((meta for meta in metas if not meta.probe), metas[0])
            for attempt, meta in zip(attempts, metas, strict=True):
                if meta.probe and not with_probes:
                    continue
                if meta.parent_attempt not in (None, parent.step.attempt.id):
                    continue
                began_as_edit = first.fork_of or first.replay_of
                child = _Reached(
                    step=Located(node, attempts, attempt).at(attempt),
                    meta=meta,
                    before=parent,
                    sent_by_program=parent.sent_by_program and not began_as_edit,
                    is_no_test=parent.is_no_test and not meta.test,
                )
                children.append(child)
    return children


def _ends(following: list[_Reached]) -> list[_Reached]:
    """An attempt of each node at which nothing goes on, best first. A resend of a step on the way is no end."""
    passed_seqs = {reached.before.step.node.seq for reached in following if reached.before}
    arrivals_by_node: dict[int, list[_Reached]] = {}
    for reached in following:
        if reached.step.node.seq not in passed_seqs:
            arrivals_by_node.setdefault(reached.step.node.seq, []).append(reached)
    ends = [_original(arrivals) for arrivals in arrivals_by_node.values()] or [following[-1]]
    run = following[0].meta.run
    return sorted(
        ends,
        key=lambda end: (end.sent_by_program, end.is_no_test, end.meta.run == run, end.step.attempt.started_us),
        reverse=True,
    )


def _original(arrivals: list[_Reached]) -> _Reached:
    """Of a node's attempts, the first that was answered, rather than a failure before it or a resend after it."""
    return min(
        arrivals,
        key=lambda reached: (
            not reached.is_no_test,
            reached.step.attempt.state != "complete",
            reached.step.attempt.started_us,
        ),
    )


def _meta_of(step: Located) -> AttemptMeta:
    return decode_record(step.attempt.sending, AttemptMeta)


def _reply_of(step: Located) -> object:
    _, outcome = read_attempt(step.node, step.attempt)
    return outcome.reply.parts
