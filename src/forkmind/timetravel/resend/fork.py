"""A fork: a recorded request, edited and sent again as a sibling of its node."""

import asyncio
from collections.abc import Sequence

from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.history.read.refs import resolve
from forkmind.history.read.request_reader import RequestReader
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import PreparedRequest, load_edited, prepare

MAX_BRANCHES = 100
_AT_ONCE = 16


class Fork(Model, frozen=True):
    """What a fork made. `nodes` and `branches` are in the order asked. `ok` is false when any branch failed."""

    nodes: list[str]
    ok: bool
    source: str
    branches: list[Branch]
    notes: list[str]


async def fork(dispatcher: Dispatcher, ref: str, edits: Sequence[Edit], samples: int = 1) -> Fork:
    """Send a node's request `samples` times under each edit. Every edit is checked before anything is sent."""
    edits = edits or [Edit()]
    count = samples * len(edits)
    if not 1 <= count <= MAX_BRANCHES:
        raise InputError(
            f"A fork makes 1 to {MAX_BRANCHES} calls, not {count}. Change the number of samples, or the edits.",
            options=("samples",),
        )
    prepared_requests = await asyncio.to_thread(_prepare_each, dispatcher, ref, edits)
    source_id = prepared_requests[0].source.located.node.id
    notes: list[str] = []
    limit = asyncio.Semaphore(_AT_ONCE)

    async def send(prepared: PreparedRequest, edit: Edit) -> Branch:
        async with limit:
            call = prepared.call(prepared.source.parent, edit.hint)
            if not prepared.repeats_its_node(call):
                call.labels.fork_of = source_id
            _, branch = await dispatcher.send(prepared.destination, call, edit.name, notes)
            return branch

    sends = [
        send(prepared, edit) for prepared, edit in zip(prepared_requests, edits, strict=True) for _ in range(samples)
    ]
    branches = await asyncio.gather(*sends)
    return Fork(
        nodes=[branch.node_id for branch in branches],
        ok=all(branch.turn.state == "complete" for branch in branches),
        source=source_id,
        branches=branches,
        notes=list(dict.fromkeys(notes)),
    )


def _prepare_each(dispatcher: Dispatcher, ref: str, edits: Sequence[Edit]) -> list[PreparedRequest]:
    reader = RequestReader()
    with dispatcher.database.read() as connection:
        located = resolve(connection, ref)
        loaded = [load_edited(connection, reader, located, edit) for edit in edits]
    return [
        prepare(dispatcher.settings, dispatcher.keys, source, request, edit)
        for (source, request), edit in zip(loaded, edits, strict=True)
    ]
