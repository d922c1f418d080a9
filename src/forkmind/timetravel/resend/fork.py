"""A fork: a recorded request, edited and sent again as a sibling of its node."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.history.read.refs import resolve
from forkmind.history.read.request_reader import RequestReader
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import PreparedRequest, load_edited, prepare
from forkmind.timetravel.edit.prompt_check import check_prompts

MAX_BRANCHES = 100
_AT_ONCE = 16


class Fork(Model, frozen=True):
    """What a fork made. `nodes` and `branches` are in the order asked. `ok` is false when any branch failed.

    `source` is the node that was forked, and `source_ref` its attempt.
    """

    nodes: list[str]
    ok: bool
    source: str
    branches: list[Branch]
    notes: list[str]
    source_ref: str = ""


async def fork(
    dispatcher: Dispatcher,
    ref: str,
    edits: Sequence[Edit],
    samples: int = 1,
    *,
    on_branch: Callable[[int, Branch, list[str]], None] = lambda index, branch, notes: None,
) -> Fork:
    """Send a node's request `samples` times under each edit. Every edit is checked before anything is sent.

    `on_branch` gets each branch as it ends, with its place in the order asked and the notes so far.
    """
    edits = edits or [Edit()]
    count = samples * len(edits)
    if not 1 <= count <= MAX_BRANCHES:
        raise InputError(
            f"A fork makes 1 to {MAX_BRANCHES} calls, not {count}. Change the number of samples, or the edits.",
            options=("samples",),
        )
    prepared_requests = await asyncio.to_thread(_prepare_each, dispatcher, ref, edits)
    source = prepared_requests[0].source.located
    source_id = source.node.id
    notes: list[str] = []
    limit = asyncio.Semaphore(_AT_ONCE)

    async def send(index: int, prepared: PreparedRequest, edit: Edit) -> Branch:
        async with limit:
            call = prepared.call(prepared.source.parent, edit.hint)
            if not prepared.repeats_its_node(call):
                call.labels.fork_of = source_id
            _, branch = await dispatcher.send(prepared.destination, call, edit.name, notes)
            on_branch(index, branch, list(dict.fromkeys(notes)))
            return branch

    asked = [pair for pair in zip(prepared_requests, edits, strict=True) for _ in range(samples)]
    sends = [send(index, prepared, edit) for index, (prepared, edit) in enumerate(asked)]
    branches = await asyncio.to_thread(_with_final_refs, dispatcher, await asyncio.gather(*sends))
    return Fork(
        nodes=[branch.node_id for branch in branches],
        ok=all(branch.turn.state == "complete" for branch in branches),
        source=source_id,
        branches=branches,
        notes=list(dict.fromkeys(notes)),
        source_ref=await asyncio.to_thread(dispatcher.ref_of, source_id, source.attempt.id),
    )


def _with_final_refs(dispatcher: Dispatcher, branches: list[Branch]) -> list[Branch]:
    """Samples are numbered in the order that they started, so a number is settled only when all are stored."""
    return [replace(branch, ref=dispatcher.ref_of(branch.node_id, branch.attempt_id)) for branch in branches]


def _prepare_each(dispatcher: Dispatcher, ref: str, edits: Sequence[Edit]) -> list[PreparedRequest]:
    reader = RequestReader()
    with dispatcher.database.read() as connection:
        located = resolve(connection, ref)
        loaded = [load_edited(connection, reader, located, edit) for edit in edits]
    prepared_requests = []
    for (source, request), edit in zip(loaded, edits, strict=True):
        warnings = check_prompts(edit, [(source.dialect, request)])
        prepared = prepare(dispatcher.settings, dispatcher.keys, source, request, edit)
        prepared.notes.extend(warnings)
        prepared_requests.append(prepared)
    return prepared_requests
