"""A fork: a recorded request, edited and sent again as a sibling of its node."""

import asyncio
from collections.abc import Sequence

from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.history.read.refs import resolve
from forkmind.history.read.request_reader import RequestReader
from forkmind.timetravel.edit.dispatch import Branch, Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import PreparedRequest, draft, load_edited

MAX_BRANCHES = 100
_AT_ONCE = 16


class Fork(Model, frozen=True):
    """`nodes` and `branches` are in the order asked. `ok` is false when any branch failed."""

    nodes: list[str]
    ok: bool
    source: str
    branches: list[Branch]
    notes: list[str]


def _drafts(context: Dispatcher, ref: str, edits: Sequence[Edit]) -> list[PreparedRequest]:
    expander = RequestReader()
    with context.database.read() as connection:
        found = resolve(connection, ref)
        edited = [load_edited(connection, expander, found, edit) for edit in edits]
    return [draft(context.settings, context.keys, *pair, edit) for pair, edit in zip(edited, edits, strict=True)]


async def fork(context: Dispatcher, ref: str, edits: Sequence[Edit], samples: int = 1) -> Fork:
    """Every edit is checked before anything is sent."""
    edits = edits or [Edit()]
    if not 1 <= samples * len(edits) <= MAX_BRANCHES:
        raise InputError(f"A fork makes 1 to {MAX_BRANCHES} calls, not {samples * len(edits)}. Change -n or the edits.")
    drafts = await asyncio.to_thread(_drafts, context, ref, edits)
    notes: list[str] = []
    room = asyncio.Semaphore(_AT_ONCE)

    async def send(one: PreparedRequest, edit: Edit) -> Branch:
        async with room:
            call = one.call(one.source.parent, edit.hint)
            call.labels.fork_of = None if one.repeats_its_node(call) else one.source.found.node.id
            return (await context.send(one.destination, call, edit.name, notes))[1]

    pairs = [pair for pair in zip(drafts, edits, strict=True) for _ in range(samples)]
    branches = await asyncio.gather(*(send(*pair) for pair in pairs))
    ok = all(branch.turn.state == "complete" for branch in branches)
    source = drafts[0].source.found.node.id
    return Fork([branch.node_id for branch in branches], ok, source, branches, list(dict.fromkeys(notes)))
