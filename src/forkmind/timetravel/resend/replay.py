"""A replay: a path sent again after an edit, with its recorded user turns and tool results.

A recorded result is only ever given to the same call. Where the model does something else, it stops.
"""

import asyncio
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from forkmind.history.models import Model
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located, attempt_ref
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.write.lineage import Parent
from forkmind.store import graph
from forkmind.store.database import Connection
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit, check_edit
from forkmind.timetravel.edit.prepare import Source, load_edited
from forkmind.timetravel.edit.prompt_check import check_prompts
from forkmind.timetravel.pairing import pair_calls
from forkmind.timetravel.resend.cursor import ReplayCursor
from forkmind.timetravel.resend.replay_path import recorded_path, step_numbers
from forkmind.timetravel.resend.reply_swap import StaleRequestError
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json
from forkmind.wire.neutral import ToolCall, calls_in


class Replay(Model, frozen=True):
    """What a replay made.

    `diverged_at` is the place on `path`, from 1, where the model did not make the `expected` calls. `error` is a failed
    call. For each node of `path`, `path_refs` has the attempt that was followed, and `step_numbers` its step in a run.
    """

    nodes: list[str]
    diverged_at: int | None
    expected: list[ToolCall] | None
    error: str | None
    path: list[str]
    steps: list[Branch]
    notes: list[str]
    path_refs: list[str] = []
    step_numbers: list[int] = []


async def replay(
    dispatcher: Dispatcher,
    start: str,
    leaf: str | None,
    edit: Edit,
    *,
    ignore_args: bool = False,
    on_progress: Callable[[Replay], None] = lambda so_far: None,
) -> Replay:
    """Send the path from `start` to `leaf` again, under the edit. Without a leaf, it goes to the newest one.

    `on_progress` gets the replay so far, before the first call and after each.
    """
    path, planned = await asyncio.to_thread(_plan, dispatcher, start, leaf, edit)
    cursor = await asyncio.to_thread(ReplayCursor, dispatcher, path, edit)
    parent = cursor.current.source.parent
    branches: list[Branch] = []
    notes = list(planned.notes)
    expected = None
    error = None

    def so_far() -> Replay:
        nodes = [branch.node_id for branch in branches]
        return replace(planned, nodes=nodes, steps=list(branches), notes=list(dict.fromkeys(notes)))

    on_progress(planned)
    for number, step in enumerate(path, 1):
        # 1. Send the step.
        prepared = cursor.current
        call = prepared.call(parent, edit.hint)
        if not prepared.repeats_its_node(call):
            call.labels.replay_of = step.node.id
        attempt, branch = await dispatcher.send(prepared.destination, call, edit.name, notes)
        branches.append(branch)
        on_progress(so_far())
        if branch.turn.state != "complete":
            error = f"Step {planned.step_numbers[number - 1]} failed: {branch.turn.error}"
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

    diverged_at = None if expected is None else len(branches)
    return replace(so_far(), diverged_at=diverged_at, expected=expected, error=error)


def _requests_of(connection: Connection, path: list[Located], edit: Edit) -> Iterator[tuple[Dialect, Json]]:
    """Each step's request, the first with the edit's changes to its history."""
    reader = RequestReader()
    first, edited = load_edited(connection, reader, path[0], edit)
    yield first.dialect, edited
    for step in path[1:]:
        source = Source.load(connection, reader, step)
        yield source.dialect, source.request


def _plan(dispatcher: Dispatcher, start: str, leaf: str | None, edit: Edit) -> tuple[list[Located], Replay]:
    """The recorded path, and the replay before anything is sent."""
    with dispatcher.database.read() as connection:
        path = recorded_path(connection, start, leaf)
        notes = check_prompts(check_edit(edit), _requests_of(connection, path, edit))
        refs = [attempt_ref(connection, step.node.id, step.attempt.id) for step in path]
        if not leaf and len(path) == 1 and graph.child_ids(connection, path[0].node.id):
            notes.append(
                f"No call went on from the reply of {refs[0]}, so this replay has one step. "
                "To send the later steps too, replay from the attempt that they continued."
            )
    planned = Replay(
        nodes=[],
        diverged_at=None,
        expected=None,
        error=None,
        path=[step.node.id for step in path],
        steps=[],
        notes=notes,
        path_refs=refs,
        step_numbers=step_numbers(path),
    )
    return path, planned
