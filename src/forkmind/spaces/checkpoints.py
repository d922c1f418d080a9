"""Saving, listing, comparing and merging checkpoints. A branch moves only from the head that its writer knew."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec.structs import replace

from forkmind.access.authors import own_author
from forkmind.errors import InputError, TooLargeError
from forkmind.history import space_records as records
from forkmind.history.models import Page
from forkmind.history.paging import DEFAULT_LIMIT, page_of
from forkmind.history.space_records import LISTS, PROSE, ChatTurn, Checkpoint, SessionRecord, Space, State, ancestors
from forkmind.settings import Settings
from forkmind.spaces.combining import diff_checkpoints, merge_base, three_way
from forkmind.spaces.context import place_of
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


def author_of(settings: Settings, database: Database, author: str | None) -> str:
    """Return the author that was named, or else the user of this process's named token, or else the default."""
    return author or own_author(settings, database) or default_author(settings)


def default_author(settings: Settings) -> str:
    """Return the author that the environment names."""
    for variable in ("FORKMIND_AUTHOR", "USER", "USERNAME"):
        if name := settings.env.get(variable):
            return name
    return "unknown"


def create(database: Database, name: str, draft: Draft, author: str, *, new_branch: bool = False) -> Checkpoint:
    """Save a session's checkpoint. The model goes on seeing the turns that the draft does not hold.

    With `new_branch`, or while mounted, the session moves onto a new branch, which starts at the draft's parent.
    """
    with database.write() as connection:
        session = records.session_named(connection, name)
        space = space_of(connection, session)
        branch = session.branch or MAIN
        parent = _parent_of(connection, space, session, draft)
        if not new_branch:
            _check_parent(session, space.branches[branch], parent)
        if new_branch or session.mounted:
            branch = free_branch(space, session.name)
        active_turns = selection_of(connection, session).turns
        turns = _held_turns(session, active_turns, draft)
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
            saved_mount=session.mounts if session.mounted else None,
            unsaved=[turn.number for turn in active_turns if turn.number not in checkpoint.turns],
            left_behind=_left_behind(connection, session),
            branch=checkpoint.branch,
            seen=checkpoint.id,
            mounted=None,
            forked_from=None,
        )
    return checkpoint


def _held_turns(session: SessionRecord, active_turns: list[ChatTurn], draft: Draft) -> list[ChatTurn]:
    """Return the active turns that a draft holds. One that names neither turns nor nodes holds them all."""
    if draft.turns is None:
        return [turn for turn in active_turns if not draft.nodes or turn.node_id in draft.nodes]
    if draft.turns_of not in (None, session.id, session.name):
        return []
    for number in draft.turns:
        if not 1 <= number <= session.turns:
            raise InputError(f"{session.name} has no turn {number}, so nothing was saved. Correct `turns`.")
    return [turn for turn in active_turns if turn.number in draft.turns]


def _left_behind(connection: Connection, session: SessionRecord) -> dict[str, list[int]]:
    """Return the turns that will wait on other branches once this session has saved.

    A mount hides the unsaved turns of the session's branch. They stay on it, and do not follow onto the new one.
    """
    here = place_of(session)
    left_behind = {place: numbers for place, numbers in session.left_behind.items() if place != here}
    if session.mounted:
        hidden_turns = selection_of(connection, replace(session, mounted=None)).turns
        if hidden_turns:
            left_behind[here] = [turn.number for turn in hidden_turns]
    return left_behind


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
        raise HeadMovedError(
            f"The head of {session.branch} moved to {head}, and {builds_on}. {remedy}, or save on a new branch.",
            options=("parent", "new_branch"),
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
    database: Database,
    space: str | None = None,
    limit: int = DEFAULT_LIMIT,
    cursor: str | None = None,
    *,
    author: str | None = None,
) -> Page[Checkpoint]:
    """List all checkpoints, or those of one space or author, newest first."""
    checkpoints: list[Checkpoint] = []
    with database.read() as connection:
        spaces = [records.space_named(connection, space)] if space else records.all_spaces(connection)
        for listed_space in spaces:
            checkpoints += records.checkpoints_of(connection, listed_space.id).values()
    checkpoints = [checkpoint for checkpoint in checkpoints if author in (None, checkpoint.author)]
    oldest_first = sorted(checkpoints, key=lambda checkpoint: checkpoint.created_at)
    return page_of(oldest_first[::-1], limit, cursor)


def compare(database: Database, a: str, b: str) -> CheckpointDiff:
    """Compare two checkpoints, which may be in different spaces."""
    with database.read() as connection:
        left = records.checkpoint_named(connection, a)
        right = records.checkpoint_named(connection, b)
        graph = records.checkpoints_of(connection, left.space_id) | records.checkpoints_of(connection, right.space_id)
    return diff_checkpoints(graph, left, right)


def preview_merge(database: Database, a: str, b: str) -> State:
    """Return what merging two checkpoints of one space would save. Prose that is in conflict is left empty."""
    with database.read() as connection:
        ours = records.checkpoint_named(connection, a)
        theirs = checkpoint_in(connection, records.space_named(connection, ours.space_id), b)
        graph = records.checkpoints_of(connection, ours.space_id)
    state, conflicts = three_way(merge_base(graph, [ours.id], theirs.id), ours, theirs)
    return replace(state, **dict.fromkeys(conflicts, ""))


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
            saved_ours = ours.session in (session.name, *session.former_names)
            if saved_ours and session.seen == ours.id and session.branch == ours.branch:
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
