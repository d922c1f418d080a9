"""Saving, listing, comparing and merging checkpoints. A branch moves only from the head that its writer knew."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec.structs import replace

from forkmind.errors import InputError, TooLargeError
from forkmind.history import space_records as records
from forkmind.history.models import Page
from forkmind.history.paging import DEFAULT_LIMIT, page_of
from forkmind.history.space_records import LISTS, PROSE, Checkpoint, SessionRecord, Space, State, ancestors
from forkmind.settings import Settings
from forkmind.spaces.combining import base_of, compare_in, three_way
from forkmind.spaces.forms import MAX_STATE_BYTES, NO_PARENT
from forkmind.spaces.models import CheckpointDiff, Draft, HeadMovedError, MergeConflictError
from forkmind.spaces.sessions import MAIN, changed, checkpoint_in, free_branch, now, selection_of, space_of
from forkmind.store import spaces as tables
from forkmind.store.database import Connection, Database
from forkmind.wire.jsontext import dumps


def author_of(settings: Settings, given: str | None) -> str:
    return given or next(filter(None, map(settings.env.get, ("FORKMIND_AUTHOR", "USER", "USERNAME"))), "unknown")


def _commit(connection: Connection, space: Space, state: State, **facts: Any) -> Checkpoint:
    fields = {name: getattr(state, name) for name in (*PROSE, *LISTS)}
    if len(dumps(fields)) > MAX_STATE_BYTES:
        raise TooLargeError("A checkpoint holds up to 1 MiB. Shorten it, and keep bulky material in a capsule.")
    checkpoint = Checkpoint(id="", space_id=space.id, created_at=now(), **fields, **facts)
    checkpoint = replace(checkpoint, id=records.id_of(checkpoint))
    tables.add_checkpoint(connection, checkpoint.id, space.id, records.encoded(checkpoint))
    records.put_space(connection, replace(space, branches={**space.branches, checkpoint.branch: checkpoint.id}))
    return checkpoint


def _check_parent(session: SessionRecord, head: str | None, parent: str | None) -> None:
    builds_on = f"this builds on {parent or 'nothing'}, so it was not saved"
    if session.mounted and parent != session.mounted:
        raise HeadMovedError(
            f"{session.name} has {session.mounted} mounted, and {builds_on}. "
            f"Unmount, or save with --parent {session.mounted} to start a branch there."
        )
    if not session.mounted and parent != head:
        raise HeadMovedError(
            f"The head of {session.branch} moved to {head}, and {builds_on}. "
            f"Take in `forkmind checkpoint show {head}` and save with --parent {head}"
            + (f", or mount {parent} to start a branch." if parent else ".")
        )


def create(database: Database, name: str, draft: Draft, author: str) -> Checkpoint:
    """A mounted session moves onto a new branch, which starts at the mounted checkpoint."""
    with database.write() as connection:
        session = records.session_named(connection, name)
        space, branch = space_of(connection, session), session.branch or MAIN
        parent = session.mounted or session.seen
        if draft.parent is not None:
            parent = None if draft.parent == NO_PARENT else checkpoint_in(connection, space, draft.parent).id
        _check_parent(session, space.branches[branch], parent)
        turns = selection_of(connection, session).turns if not draft.nodes else []
        checkpoint = _commit(
            *(connection, space, draft),
            branch=free_branch(space, session.name) if session.mounted else branch,
            parents=[parent] if parent else [],
            author=author,
            session=session.name,
            turns=[turn.number for turn in turns],
            nodes=draft.nodes or [turn.node_id for turn in turns],
        )
        moved = {"branch": checkpoint.branch, "seen": checkpoint.id, "mounted": None, "forked_from": None}
        changed(connection, session, saved_after=session.turns, **moved)
    return checkpoint


def get(database: Database, given: str) -> Checkpoint:
    with database.read() as connection:
        return records.checkpoint_named(connection, given)


def list_checkpoints(
    database: Database, space: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None
) -> Page[Checkpoint]:
    """Newest first."""
    with database.read() as connection:
        spaces = [records.space_named(connection, space)] if space else records.all_spaces(connection)
        found = [one for each in spaces for one in records.checkpoints_of(connection, each.id).values()]
    return page_of(sorted(found, key=lambda one: one.created_at)[::-1], limit, cursor)


def compare(database: Database, a: str, b: str) -> CheckpointDiff:
    with database.read() as connection:
        left, right = (records.checkpoint_named(connection, given) for given in (a, b))
        graph = records.checkpoints_of(connection, left.space_id) | records.checkpoints_of(connection, right.space_id)
    return compare_in(graph, left, right)


def merge(
    database: Database,
    a: str,
    b: str,
    author: str,
    settled: Mapping[str, str | None],
    prefer: Literal["a", "b"] | None = None,
) -> Checkpoint:
    """`settled` gives prose outright. `prefer` takes one side's for the conflicts that are left."""
    with database.write() as connection:
        ours = records.checkpoint_named(connection, a)
        space = records.space_named(connection, ours.space_id)
        theirs, graph = checkpoint_in(connection, space, b), records.checkpoints_of(connection, space.id)
        if theirs.id in ancestors(graph, ours.id):
            raise InputError(f"{ours.id} already holds {theirs.id}, so there is nothing to merge. Check their order.")
        if (head := space.branches[ours.branch]) != ours.id:
            raise HeadMovedError(
                f"The head of {ours.branch} moved to {head}, so nothing was merged. Merge into that one."
            )
        state, conflicts = three_way(base_of(graph, [ours.id], theirs.id), ours, theirs)
        prose = {name: getattr(ours if prefer == "a" else theirs, name) for name in conflicts if prefer}
        prose |= {name: text for name, text in settled.items() if text is not None}
        if left := [name for name in conflicts if name not in prose]:
            sides = "".join(
                f"\n{name}\n  A: {getattr(ours, name)[:300]}\n  B: {getattr(theirs, name)[:300]}" for name in left
            )
            flags = ", ".join(f"--{name} TEXT" for name in left)
            raise MergeConflictError(
                f"Both sides changed the same prose. Settle it with {flags}, or --prefer a or b.{sides}"
            )
        facts = {"branch": ours.branch, "parents": [ours.id, theirs.id], "author": author}
        merged = _commit(connection, space, replace(state, **prose), session=None, turns=[], nodes=[], **facts)
        for session in records.all_sessions(connection):  # A's own session goes on from the merge.
            if (session.name, session.seen, session.branch) == (ours.session, ours.id, ours.branch):
                changed(connection, session, seen=merged.id)
    return merged
