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
from forkmind.spaces.combining import diff_checkpoints, merge_base, three_way
from forkmind.spaces.forms import MAX_STATE_BYTES, NO_PARENT
from forkmind.spaces.models import CheckpointDiff, Draft, HeadMovedError, MergeConflictError
from forkmind.spaces.sessions import (
    MAIN,
    checkpoint_in,
    free_branch,
    move_branch,
    now,
    save_session,
    selection_of,
    space_of,
)
from forkmind.store import spaces as tables
from forkmind.store.database import Connection, Database
from forkmind.wire.jsontext import dumps


def author_of(settings: Settings, author: str | None) -> str:
    """Return the author that was named, or else the one that the environment names."""
    if author:
        return author
    for variable in ("FORKMIND_AUTHOR", "USER", "USERNAME"):
        if name := settings.env.get(variable):
            return name
    return "unknown"


def create(database: Database, name: str, draft: Draft, author: str) -> Checkpoint:
    """Save a session's checkpoint. A mounted session moves onto a new branch, which starts at the mounted one."""
    with database.write() as connection:
        session = records.session_named(connection, name)
        space = space_of(connection, session)
        branch = session.branch or MAIN
        parent = _parent_of(connection, space, session, draft)
        _check_parent(session, space.branches[branch], parent)
        if session.mounted:
            branch = free_branch(space, session.name)
        turns = [] if draft.nodes else selection_of(connection, session).turns
        checkpoint = _commit(
            connection,
            space,
            draft,
            branch=branch,
            parents=[parent] if parent else [],
            author=author,
            session=session.name,
            turns=[turn.number for turn in turns],
            nodes=draft.nodes or [turn.node_id for turn in turns],
        )
        save_session(
            connection,
            session,
            saved_after=session.turns,
            branch=checkpoint.branch,
            seen=checkpoint.id,
            mounted=None,
            forked_from=None,
        )
    return checkpoint


def _parent_of(connection: Connection, space: Space, session: SessionRecord, draft: Draft) -> str | None:
    """Return the checkpoint that a draft builds on: the one that it names, or else the one that its session knows."""
    if draft.parent is None:
        return session.mounted or session.seen
    if draft.parent == NO_PARENT:
        return None
    return checkpoint_in(connection, space, draft.parent).id


def _check_parent(session: SessionRecord, head: str | None, parent: str | None) -> None:
    """Refuse a checkpoint that would pass over work which its writer has not seen."""
    builds_on = f"this builds on {parent or 'nothing'}, so it was not saved"
    if session.mounted and parent != session.mounted:
        raise HeadMovedError(
            f"{session.name} has {session.mounted} mounted, and {builds_on}. "
            f"Unmount, or save with {session.mounted} as the parent to start a branch there.",
            options=("parent",),
        )
    if not session.mounted and parent != head:
        remedy = f"Take in `forkmind checkpoint show {head}` and save with {head} as the parent"
        if parent:
            remedy += f", or mount {parent} to start a branch"
        raise HeadMovedError(
            f"The head of {session.branch} moved to {head}, and {builds_on}. {remedy}.", options=("parent",)
        )


def _commit(connection: Connection, space: Space, state: State, **provenance: Any) -> Checkpoint:
    """Store a state as the new head of its branch. `provenance` has the checkpoint's other fields."""
    content = {name: getattr(state, name) for name in (*PROSE, *LISTS)}
    if len(dumps(content)) > MAX_STATE_BYTES:
        raise TooLargeError("A checkpoint holds up to 1 MiB. Shorten it, and keep bulky material in a capsule.")
    checkpoint = Checkpoint(id="", space_id=space.id, created_at=now(), **content, **provenance)
    checkpoint = replace(checkpoint, id=records.id_of(checkpoint))
    tables.add_checkpoint(connection, checkpoint.id, space.id, records.encoded(checkpoint))
    move_branch(connection, space, checkpoint.branch, checkpoint.id)
    return checkpoint


def get(database: Database, ref: str) -> Checkpoint:
    with database.read() as connection:
        return records.checkpoint_named(connection, ref)


def list_checkpoints(
    database: Database, space: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None
) -> Page[Checkpoint]:
    """List all checkpoints, or one space's, newest first."""
    checkpoints: list[Checkpoint] = []
    with database.read() as connection:
        spaces = [records.space_named(connection, space)] if space else records.all_spaces(connection)
        for listed_space in spaces:
            checkpoints += records.checkpoints_of(connection, listed_space.id).values()
    oldest_first = sorted(checkpoints, key=lambda checkpoint: checkpoint.created_at)
    return page_of(oldest_first[::-1], limit, cursor)


def compare(database: Database, a: str, b: str) -> CheckpointDiff:
    """Compare two checkpoints, which may be in different spaces."""
    with database.read() as connection:
        left = records.checkpoint_named(connection, a)
        right = records.checkpoint_named(connection, b)
        graph = records.checkpoints_of(connection, left.space_id) | records.checkpoints_of(connection, right.space_id)
    return diff_checkpoints(graph, left, right)


def merge(
    database: Database,
    a: str,
    b: str,
    author: str,
    settled: Mapping[str, str | None],
    prefer: Literal["a", "b"] | None = None,
) -> Checkpoint:
    """Merge checkpoint B into A's branch.

    `settled` gives prose fields outright. `prefer` takes one side's text for the conflicts that are left.
    """
    with database.write() as connection:
        ours = records.checkpoint_named(connection, a)
        space = records.space_named(connection, ours.space_id)
        theirs = checkpoint_in(connection, space, b)
        graph = records.checkpoints_of(connection, space.id)
        if theirs.id in ancestors(graph, ours.id):
            raise InputError(f"{ours.id} already holds {theirs.id}, so there is nothing to merge. Check their order.")
        head = space.branches[ours.branch]
        if head != ours.id:
            raise HeadMovedError(
                f"The head of {ours.branch} moved to {head}, so nothing was merged. Merge into that one."
            )
        state, conflicts = three_way(merge_base(graph, [ours.id], theirs.id), ours, theirs)
        prose = _settle_conflicts(ours, theirs, conflicts, settled, prefer)
        merged = _commit(
            connection,
            space,
            replace(state, **prose),
            branch=ours.branch,
            parents=[ours.id, theirs.id],
            author=author,
            session=None,
            turns=[],
            nodes=[],
        )
        for session in records.all_sessions(connection):
            # The session that saved A goes on from the merge, if it is still there.
            if session.name == ours.session and session.seen == ours.id and session.branch == ours.branch:
                save_session(connection, session, seen=merged.id)
    return merged


def _settle_conflicts(
    ours: Checkpoint,
    theirs: Checkpoint,
    conflicts: list[str],
    settled: Mapping[str, str | None],
    prefer: Literal["a", "b"] | None,
) -> dict[str, str]:
    """Return the prose that the caller has chosen, or refuse if a conflict is left."""
    prose = {}
    if prefer:
        preferred = ours if prefer == "a" else theirs
        prose = {name: getattr(preferred, name) for name in conflicts}
    prose |= {name: text for name, text in settled.items() if text is not None}
    unsettled = [name for name in conflicts if name not in prose]
    if not unsettled:
        return prose
    lines = [f"Both sides changed the same prose. Give the text for {', '.join(unsettled)}, or prefer side a or b."]
    for name in unsettled:
        lines += [name, f"  A: {getattr(ours, name)[:300]}", f"  B: {getattr(theirs, name)[:300]}"]
    raise MergeConflictError("\n".join(lines), options=(*unsettled, "prefer"))
