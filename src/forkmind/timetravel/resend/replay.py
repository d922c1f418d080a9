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
from forkmind.timetravel.resend.reply_swap import StaleRequestError
from forkmind.wire.neutral import ToolCall, calls_in


class Replay(Model, frozen=True):
    """What a replay made.

    Steps count from 1. At `diverged_at` the model did not make the `expected` calls; `error` is a failed call.
    """

    nodes: list[str]
    diverged_at: int | None
    expected: list[ToolCall] | None
    error: str | None
    path: list[str]
    steps: list[Branch]
    notes: list[str]


async def replay(
    dispatcher: Dispatcher,
    start: str,
    leaf: str | None,
    edit: Edit,
    *,
    ignore_args: bool = False,
    on_step: Callable[[int, int, Branch], None] = lambda number, total, branch: None,
) -> Replay:
    """Send the path from `start` to `leaf` again, under the edit. Without a leaf, it goes to the newest one."""
    path = await asyncio.to_thread(_recorded_path, dispatcher, start, leaf)
    cursor = await asyncio.to_thread(ReplayCursor, dispatcher, path, edit)
    parent = cursor.current.source.parent
    branches: list[Branch] = []
    notes: list[str] = []
    expected = None
    error = None
    for number, step in enumerate(path, 1):
        # 1. Send the step.
        prepared = cursor.current
        call = prepared.call(parent, edit.hint)
        if not prepared.repeats_its_node(call):
            call.labels.replay_of = step.node.id
        attempt, branch = await dispatcher.send(prepared.destination, call, edit.name, notes)
        branches.append(branch)
        on_step(number, len(path), branch)
        if branch.turn.state != "complete":
            error = f"Step {number} failed: {branch.turn.error}"
            break

        # 2. Check that the model made the recorded calls.
        is_last = number == len(path)
        _, recorded_outcome = read_attempt(step.node, step.attempt)
        if is_last and recorded_outcome.state != "complete":
            break  # The recording has no answer here to differ from.
        recorded_calls = calls_in(recorded_outcome.reply.parts)
        twins = pair_calls(recorded_calls, branch.turn.tool_calls, ignore_args)
        if twins is None:
            expected = recorded_calls
            break
        if is_last:
            break

        # 3. Build the next request on the new reply.
        try:
            await asyncio.to_thread(cursor.advance, number - 1, attempt, twins)
        except StaleRequestError as stale:
            expected = recorded_calls
            notes.append(f"{path[number].node.id} {stale}. Use `forkmind rerun` to go on.")
            break
        parent = Parent(attempt.node_id, attempt.meta.id, "origin")

    return Replay(
        nodes=[branch.node_id for branch in branches],
        diverged_at=None if expected is None else len(branches),
        expected=expected,
        error=error,
        path=[step.node.id for step in path],
        steps=branches,
        notes=list(dict.fromkeys(notes)),
    )


def _recorded_path(dispatcher: Dispatcher, start: str, leaf: str | None) -> list[Located]:
    with dispatcher.database.read() as connection:
        first = resolve(connection, start)
        last = resolve(connection, leaf) if leaf else newest_leaf(connection, first, pinned="@" in start)
        return path_between(connection, first, last)
