"""Making, finding and steering spaces and sessions. No model is called here."""

import hashlib
import secrets
from functools import partial
from typing import Any

from msgspec.structs import replace

from forkmind.errors import InputError, NotFoundError
from forkmind.history import space_records as records
from forkmind.history.clock import now_us, to_iso
from forkmind.history.models import Page
from forkmind.history.paging import DEFAULT_LIMIT, MAX_LIMIT, check_limit, cursor_parts, page_of
from forkmind.history.space_records import ChatTurn, Checkpoint, SessionRecord, Space
from forkmind.spaces.context import Selection, brief, mode_of, place_of, select
from forkmind.spaces.models import Session, SpaceView
from forkmind.store import spaces as tables
from forkmind.store.database import Connection, Database

MAIN = "main"


def now() -> str:
    return to_iso(now_us())


def _new_id(connection: Connection, table: tables.Named, name: str) -> str:
    """Return an id for a new space or session, if its name is valid and free."""
    _check_free_name(connection, table, name)
    return secrets.token_hex(12)


def _check_free_name(connection: Connection, table: tables.Named, name: str) -> None:
    kind = table.removesuffix("s")
    if tables.find_named(connection, table, "name", records.valid_name(name)):
        raise InputError(f"There is already a {kind} named {name!r}. Choose another name.")
    if tables.find_named(connection, table, "id", name):
        raise InputError(f"{name!r} is the id of another {kind}. Choose another name.")


def fingerprint(database: Database) -> str:
    """Return a hash that changes whenever any space or session does."""
    with database.read() as connection:
        stored = tables.all_named(connection, "spaces") + tables.all_named(connection, "sessions")
    return hashlib.sha256(b"".join(stored)).hexdigest()


# Spaces


def create_space(database: Database, name: str) -> Space:
    with database.write() as connection:
        space = Space(id=_new_id(connection, "spaces", name), name=name, created_at=now(), branches={MAIN: None})
        records.put_space(connection, space)
    return space


def list_spaces(database: Database, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Space]:
    """List the spaces by name."""
    with database.read() as connection:
        spaces = sorted(records.all_spaces(connection), key=lambda space: space.name)
    return page_of(spaces, limit, cursor)


def show_space(database: Database, name: str, branch: str = MAIN) -> SpaceView:
    """Return a space with its checkpoints and sessions, and a brief of one branch."""
    with database.read() as connection:
        space = records.space_named(connection, name)
        checkpoints = records.checkpoints_of(connection, space.id)
        head = _branch_head(space, branch)
        sessions = [describe_session(connection, session) for session in last_used_first(connection, space.id)]
    return SpaceView(
        id=space.id,
        name=space.name,
        created_at=space.created_at,
        branches=space.branches,
        checkpoints=list(checkpoints.values())[-MAX_LIMIT:],
        sessions=sessions,
        brief=brief(checkpoints[head]) if head else None,
        empty_branches=[
            other for other in space.branches if other != MAIN and _is_empty_branch(space, other, checkpoints)
        ],
    )


def rename_space(database: Database, name: str, new_name: str) -> Space:
    with database.write() as connection:
        space = records.space_named(connection, name)
        if new_name != space.name:
            _check_free_name(connection, "spaces", new_name)
            space = replace(space, name=new_name)
            records.put_space(connection, space)
    return space


def remove_branch(database: Database, name: str, branch: str) -> Space:
    """Remove a branch that has no checkpoint of its own, and that no session is on."""
    with database.write() as connection:
        space = records.space_named(connection, name)
        _branch_head(space, branch)  # Refuses an unknown branch.
        if branch == MAIN:
            raise InputError(f"Every space keeps its branch {MAIN}. Remove the whole space instead.")
        if not _is_empty_branch(space, branch, records.checkpoints_of(connection, space.id)):
            raise InputError(f"The branch {branch} has checkpoints, so it stays. Only an empty branch can be removed.")
        on_it = sorted(session.name for session in _sessions_in(connection, space) if session.branch == branch)
        if on_it:
            raise InputError(
                f"The branch {branch} is in use by {', '.join(on_it)}. "
                "Delete each session, or attach it to another branch."
            )
        space = replace(space, branches={other: head for other, head in space.branches.items() if other != branch})
        records.put_space(connection, space)
        _drop_turns_left_on(connection, space, branch)
    return space


def _drop_turns_left_on(connection: Connection, space: Space, branch: str) -> None:
    """Stop turns from waiting on a removed branch, or a later branch of that name would be sent them."""
    for session in records.all_sessions(connection):
        removed_place = place_of(replace(session, space_id=space.id, branch=branch))
        if removed_place in session.left_behind:
            left_behind = {place: turns for place, turns in session.left_behind.items() if place != removed_place}
            records.put_session(connection, replace(session, left_behind=left_behind))


def _is_empty_branch(space: Space, branch: str, checkpoints: dict[str, Checkpoint]) -> bool:
    """Whether nothing was saved on a branch, and another branch leads to the checkpoint that it starts from."""
    if any(checkpoint.branch == branch for checkpoint in checkpoints.values()):
        return False
    head = space.branches[branch]
    other_heads = [other_head for other, other_head in space.branches.items() if other_head and other != branch]
    return head is None or head in records.ancestors(checkpoints, *other_heads)


def remove_space(database: Database, name: str, confirmed: bool) -> Space:
    """Delete a space and its checkpoints. Its sessions stay, in no space."""
    with database.write() as connection:
        space = records.space_named(connection, name)
        has_checkpoints = any(space.branches.values())
        if has_checkpoints and not confirmed:
            raise InputError(
                f"That would delete {space.name}'s checkpoints for good. Confirm it to go ahead.", options=("yes",)
            )
        for session in _sessions_in(connection, space):
            save_session(connection, _detached(session))
        tables.remove_named(connection, "spaces", space.id)
    return space


def _sessions_in(connection: Connection, space: Space) -> list[SessionRecord]:
    return [session for session in records.all_sessions(connection) if session.space_id == space.id]


def _branch_head(space: Space, branch: str) -> str | None:
    """Return a branch's latest checkpoint, or None before its first."""
    if branch not in space.branches:
        raise NotFoundError(
            "branch", f"{space.name} has no branch {branch!r}. Use one of: {', '.join(space.branches)}."
        )
    return space.branches[branch]


def free_branch(space: Space, wanted: str) -> str:
    """Return `wanted` as the name for a new branch, with a number after it if it is taken."""
    name = wanted
    number = 1
    while name in space.branches:
        number += 1
        name = f"{wanted[:90]}-{number}"
    return name


def move_branch(connection: Connection, space: Space, branch: str, checkpoint_id: str) -> Space:
    """Make a checkpoint the head of a branch, which may be new."""
    space = replace(space, branches={**space.branches, branch: checkpoint_id})
    records.put_space(connection, space)
    return space


def checkpoint_in(connection: Connection, space: Space, ref: str) -> Checkpoint:
    """Find a checkpoint, which must be in this space."""
    checkpoint = records.checkpoint_named(connection, ref)
    if checkpoint.space_id != space.id:
        other = records.space_named(connection, checkpoint.space_id).name
        raise InputError(
            f"Checkpoint {checkpoint.id} is in the space {other}, not {space.name}. Choose one of {space.name}'s."
        )
    return checkpoint


# Sessions


def create_session(
    database: Database, name: str, space: str | None = None, branch: str | None = None, *, author: str | None = None
) -> Session:
    """Make a session, on its own or on a branch of a space. The branch is `main` unless one is named."""
    if branch is not None and space is None:
        raise InputError(f"A branch belongs to a space. Name the space that has {branch!r}.", options=("space",))
    with database.write() as connection:
        own_space = None if space is None else records.space_named(connection, space)
        session = _new_session(connection, name, author)
        if own_space:
            session = _attached(session, own_space, branch or MAIN)
        return save_session(connection, session)


def fork_session(database: Database, checkpoint: str, name: str, *, author: str | None = None) -> Session:
    """Make a session that starts from a checkpoint, on a new branch that is named after it."""
    with database.write() as connection:
        source = records.checkpoint_named(connection, checkpoint)
        session = _new_session(connection, name, author)
        space = records.space_named(connection, source.space_id)
        branch = free_branch(space, name)
        space = move_branch(connection, space, branch, source.id)
        return save_session(connection, _attached(session, space, branch), forked_from=source.id)


def get_session(database: Database, name: str) -> Session:
    with database.read() as connection:
        return describe_session(connection, records.session_named(connection, name))


def list_sessions(
    database: Database,
    space: str | None = None,
    limit: int = DEFAULT_LIMIT,
    cursor: str | None = None,
    *,
    author: str | None = None,
) -> Page[Session]:
    """List all sessions, or those of one space or author, last used first."""
    with database.read() as connection:
        wanted = [session for session in last_used_first(connection, space) if author in (None, session.author)]
        page = page_of(wanted, limit, cursor)
        return Page([describe_session(connection, session) for session in page.items], page.next_cursor)


def last_used_first(connection: Connection, space: str | None = None) -> list[SessionRecord]:
    """Load all sessions, or one space's."""
    if space:
        sessions = _sessions_in(connection, records.space_named(connection, space))
    else:
        sessions = records.all_sessions(connection)
    return sorted(sessions, key=lambda session: session.updated_at, reverse=True)


def newest_turn(connection: Connection) -> ChatTurn | None:
    """Return the turn that was made last, in any session."""
    newest = None
    for session in last_used_first(connection):
        if newest and session.updated_at < newest.created_at:
            break  # No turn is newer than the last use of its session.
        for turn in records.turns_of(connection, session.id, after=session.turns - 1):
            if newest is None or turn.created_at > newest.created_at:
                newest = turn
    return newest


def list_turns(database: Database, name: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[ChatTurn]:
    """List a session's turns, newest first."""
    with database.read() as connection:
        session = records.session_named(connection, name)
        newest = cursor_parts(cursor, "0")[0] if cursor else session.turns
        older_count = max(0, newest - check_limit(limit))
        turns = records.turns_of(connection, session.id, older_count, newest - older_count)
    next_cursor = f"{older_count}.0" if older_count else None
    return Page(turns[::-1], next_cursor)


def update_session(
    database: Database,
    name: str,
    space: str | None = None,
    branch: str | None = None,
    scope: int | None = None,
    new_name: str | None = None,
) -> Session:
    """Attach a session to a space or a branch, set its memory scope, or rename it.

    Attaching ends a mount, unless the session is on that branch already.
    """
    if scope not in (None, 1, 3):
        raise InputError(f"The memory scope is 1 or 3 checkpoints, not {scope}. Give one of those.")
    with database.write() as connection:
        session = records.session_named(connection, name)
        if new_name is not None:
            session = _renamed(connection, session, new_name)
            if space is None and branch is None and scope is None:  # Renaming is no use, so the date stays.
                records.put_session(connection, session)
                return describe_session(connection, session)
        if space is not None or branch is not None:
            new_space = space_of(connection, session) if space is None else records.space_named(connection, space)
            new_branch = branch or MAIN
            if new_space.id != session.space_id or new_branch != session.branch:
                session = _attached(session, new_space, new_branch)
        return save_session(connection, session, scope=scope or session.scope)


def _renamed(connection: Connection, session: SessionRecord, name: str) -> SessionRecord:
    if name == session.name:
        return session
    _check_free_name(connection, "sessions", name)
    former_names = {session.name, *session.former_names} - {name}
    return replace(session, name=name, former_names=sorted(former_names))


def mount(database: Database, name: str, checkpoint: str) -> Session:
    """Make a session see only this checkpoint, and the turns from now on."""
    with database.write() as connection:
        session = records.session_named(connection, name)
        mounted = checkpoint_in(connection, space_of(connection, session), checkpoint)
        return save_session(connection, session, mounted=mounted.id, mounts=session.mounts + 1)


def unmount(database: Database, name: str) -> Session:
    with database.write() as connection:
        return save_session(connection, records.session_named(connection, name), mounted=None)


def remove_session(database: Database, name: str, confirmed: bool) -> Session:
    """Delete a session and its turns. Its checkpoints and its recorded calls stay."""
    with database.write() as connection:
        session = describe_session(connection, records.session_named(connection, name))
        if session.turns and not confirmed:
            raise InputError(
                f"That would delete {session.name}'s turns for good. Confirm it to go ahead.", options=("yes",)
            )
        tables.remove_named(connection, "sessions", session.id)
    return session


def _new_session(connection: Connection, name: str, author: str | None) -> SessionRecord:
    session_id = _new_id(connection, "sessions", name)
    return SessionRecord(id=session_id, name=name, author=author, created_at=now(), updated_at=now())


def _detached(session: SessionRecord) -> SessionRecord:
    return replace(session, space_id=None, branch=None, seen=None, mounted=None, forked_from=None)


def _attached(session: SessionRecord, space: Space, branch: str) -> SessionRecord:
    return replace(_detached(session), space_id=space.id, branch=branch, seen=_branch_head(space, branch))


def save_session(connection: Connection, session: SessionRecord, **changes: Any) -> Session:
    """Store a session with these fields changed, and describe it."""
    session = replace(session, updated_at=now(), **changes)
    records.put_session(connection, session)
    return describe_session(connection, session)


def describe_session(connection: Connection, session: SessionRecord) -> Session:
    head = head_of(connection, session)
    return Session(
        id=session.id,
        name=session.name,
        title=session.title,
        created_at=session.created_at,
        updated_at=session.updated_at,
        space=space_of(connection, session).name if session.space_id else None,
        branch=session.branch,
        scope=session.scope,
        mode=mode_of(session, head),
        checkpoint=session.mounted or session.forked_from or head,
        turns=session.turns,
        provider=session.provider,
        model=session.models.get(session.provider or ""),
        former_names=session.former_names,
        author=session.author,
    )


def space_of(connection: Connection, session: SessionRecord) -> Space:
    """Return a session's space, or refuse if it is in none."""
    if session.space_id is None:
        raise InputError(
            f"Session {session.name} is in no space. Attach one with `forkmind session attach {session.name} SPACE`."
        )
    return records.space_named(connection, session.space_id)


def head_of(connection: Connection, session: SessionRecord) -> str | None:
    """Return the latest checkpoint on a session's branch, if there is one."""
    if not session.space_id:
        return None
    return space_of(connection, session).branches[session.branch or MAIN]


def selection_of(connection: Connection, session: SessionRecord) -> Selection:
    """Load the checkpoints and turns that a session's model may see."""
    turns = records.turns_of(connection, session.id, limit=session.turns)
    return select(session, head_of(connection, session), turns, partial(records.checkpoint_named, connection))
