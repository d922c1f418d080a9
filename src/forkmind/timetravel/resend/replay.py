"""A replay: a path sent again after an edit, with its recorded user turns and tool results.

A recorded result is only ever given to the same call. Where the model does something else, it stops.
"""

import asyncio
from collections.abc import Callable

from forkmind.history.models import Model
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located, newest_leaf, path_between, resolve
from forkmind.history.write.lineage import Parent
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.pairing import pair_calls
from forkmind.timetravel.resend.cursor import ReplayCursor
from forkmind.wire.neutral import ToolCall, calls_in


class Replay(Model, frozen=True):
    """Steps count from 1. At `diverged_at` the model did not make the `expected` calls; `error` is a failed call."""

    nodes: list[str]
    diverged_at: int | None
    expected: list[ToolCall] | None
    error: str | None
    path: list[str]
    steps: list[Branch]
    notes: list[str]


def _path(context: Dispatcher, start: str, leaf: str | None) -> list[Located]:
    with context.database.read() as connection:
        first = resolve(connection, start)
        last = resolve(connection, leaf) if leaf else newest_leaf(connection, first, pinned="@" in start)
        return path_between(connection, first, last)


async def replay(
    context: Dispatcher,
    start: str,
    leaf: str | None,
    edit: Edit,
    *,
    ignore_args: bool = False,
    on_step: Callable[[int, int, Branch], None] = lambda number, total, branch: None,
) -> Replay:
    path = await asyncio.to_thread(_path, context, start, leaf)
    walk = await asyncio.to_thread(ReplayCursor, context, path, edit)
    parent = walk.current.source.parent
    steps: list[Branch] = []
    notes: list[str] = []
    expected = error = None
    for number, step in enumerate(path, 1):
        call = walk.current.call(parent, edit.hint)
        call.labels.replay_of = None if walk.current.repeats_its_node(call) else step.node.id
        made, branch = await context.send(walk.current.destination, call, edit.name, notes)
        steps.append(branch)
        on_step(number, len(path), branch)
        if branch.turn.state != "complete":
            error = f"Step {number} failed: {branch.turn.error}"
            break
        outcome = read_attempt(step.node, step.attempt)[1]
        if number == len(path) and outcome.state != "complete":
            break  # The recording has no answer here to differ from.
        twins = pair_calls(calls_in(outcome.reply.parts), branch.turn.tool_calls, ignore_args)
        if twins is None:
            expected = calls_in(outcome.reply.parts)
            break
        if number < len(path):
            if not await asyncio.to_thread(walk.advance, number - 1, made, twins):
                expected = calls_in(outcome.reply.parts)
                notes.append(
                    f"{path[number].node.id} quotes the old reply in its prompt. Use `forkmind rerun` to go on."
                )
                break
            parent = Parent(made.node_id, made.meta.id, "origin")
    diverged_at = None if expected is None else len(steps)
    ids = [step.node.id for step in path]
    return Replay(
        [step.node_id for step in steps], diverged_at, expected, error, ids, steps, list(dict.fromkeys(notes))
    )
