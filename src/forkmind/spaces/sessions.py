"""Making, finding and steering spaces and sessions. No model is called here."""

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
from forkmind.spaces.context import Selection, brief, mode_of, select
from forkmind.spaces.models import Session, SpaceView
from forkmind.store import spaces as tables
from forkmind.store.database import Connection, Database

MAIN = "main"


def now() -> str:
    return to_iso(now_us())


def _new_id(connection: Connection, kind: tables.Named, name: str) -> str:
    if tables.find_named(connection, kind, "name", records.valid_name(name)):
        raise InputError(f"There is already a {kind[:-1]} named {name!r}. Choose another name.")
    if tables.find_named(connection, kind, "id", name):
        raise InputError(f"{name!r} is the id of another {kind[:-1]}. Choose another name.")
    return secrets.token_hex(12)


def head_of(connection: Connection, session: SessionRecord) -> str | None:
    return (
        records.space_named(connection, session.space_id).branches[session.branch or MAIN] if session.space_id else None
    )


def selection_of(connection: Connection, session: SessionRecord) -> Selection:
    turns = records.turns_of(connection, session.id, limit=session.turns)
    return select(session, head_of(connection, session), turns, partial(records.checkpoint_named, connection))


def described(connection: Connection, one: SessionRecord) -> Session:
    space, head = records.space_named(connection, one.space_id).name if one.space_id else None, head_of(connection, one)
    return Session(
        *(one.id, one.name, one.title, one.created_at, one.updated_at, space, one.branch, one.scope),
        mode=mode_of(one, head),
        checkpoint=one.mounted or one.forked_from or head,
        turns=one.turns,
        provider=one.provider,
        model=one.models.get(one.provider or ""),
    )


def changed(connection: Connection, session: SessionRecord, **fields: Any) -> Session:
    records.put_session(connection, session := replace(session, updated_at=now(), **fields))
    return described(connection, session)


def _branch_head(space: Space, branch: str) -> str | None:
    if branch not in space.branches:
        raise NotFoundError(
            "branch", f"{space.name} has no branch {branch!r}. Use one of: {', '.join(space.branches)}."
        )
    return space.branches[branch]


def free_branch(space: Space, wanted: str) -> str:
    names = (wanted, *(f"{wanted[:90]}-{number}" for number in range(2, len(space.branches) + 3)))
    return next(name for name in names if name not in space.branches)


def create_space(database: Database, name: str) -> Space:
    with database.write() as connection:
        records.put_space(connection, space := Space(_new_id(connection, "spaces", name), name, now(), {MAIN: None}))
    return space


def list_spaces(database: Database, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Space]:
    with database.read() as connection:
        return page_of(sorted(records.all_spaces(connection), key=lambda one: one.name), limit, cursor)


def show_space(database: Database, name: str, branch: str = MAIN) -> SpaceView:
    with database.read() as connection:
        space = records.space_named(connection, name)
        checkpoints, head = records.checkpoints_of(connection, space.id), _branch_head(space, branch)
        sessions = [described(connection, one) for one in records.all_sessions(connection) if one.space_id == space.id]
    newest, state = list(checkpoints.values())[-MAX_LIMIT:], brief(checkpoints[head]) if head else None
    return SpaceView(space.id, space.name, space.created_at, space.branches, newest, sessions, state)


def _joining(space: Space | None, branch: str = MAIN) -> dict[str, Any]:
    place = {"space_id": space.id, "branch": branch, "seen": _branch_head(space, branch)} if space else {}
    return dict.fromkeys(("space_id", "branch", "seen", "mounted", "forked_from")) | place


def remove_space(database: Database, name: str, confirmed: bool) -> Space:
    """Its sessions stay, on their own."""
    with database.write() as connection:
        space = records.space_named(connection, name)
        if any(space.branches.values()) and not confirmed:
            raise InputError(f"That would delete {space.name}'s checkpoints for good. Confirm it with --yes.")
        for session in records.all_sessions(connection):
            if session.space_id == space.id:
                changed(connection, session, **_joining(None))
        tables.remove_named(connection, "spaces", space.id)
    return space


def _new_session(connection: Connection, name: str) -> SessionRecord:
    return SessionRecord(id=_new_id(connection, "sessions", name), name=name, created_at=now(), updated_at=now())


def create_session(database: Database, name: str, space: str | None = None) -> Session:
    with database.write() as connection:
        joined = None if space is None else records.space_named(connection, space)
        return changed(connection, _new_session(connection, name), **_joining(joined))


def get_session(database: Database, name: str) -> Session:
    with database.read() as connection:
        return described(connection, records.session_named(connection, name))


def list_sessions(
    database: Database, space: str | None = None, limit: int = DEFAULT_LIMIT, cursor: str | None = None
) -> Page[Session]:
    """Last used first."""
    with database.read() as connection:
        wanted = space and records.space_named(connection, space).id
        found = [one for one in records.all_sessions(connection) if not wanted or one.space_id == wanted]
        page = page_of(sorted(found, key=lambda one: one.updated_at, reverse=True), limit, cursor)
        return Page([described(connection, one) for one in page.items], page.next_cursor)


def list_turns(database: Database, name: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[ChatTurn]:
    """Newest first."""
    with database.read() as connection:
        session = records.session_named(connection, name)
        last = cursor_parts(cursor, "0")[0] if cursor else session.turns
        after = max(0, last - check_limit(limit))
        return Page(
            records.turns_of(connection, session.id, after, last - after)[::-1], f"{after}.0" if after else None
        )


def remove_session(database: Database, name: str, confirmed: bool) -> Session:
    """Its checkpoints and its recorded calls stay."""
    with database.write() as connection:
        session = described(connection, records.session_named(connection, name))
        if session.turns and not confirmed:
            raise InputError(f"That would delete {session.name}'s turns for good. Confirm it with --yes.")
        tables.remove_named(connection, "sessions", session.id)
    return session


def update_session(
    database: Database, name: str, space: str | None = None, branch: str | None = None, scope: int | None = None
) -> Session:
    """Attaching ends a mount, unless the session is on that branch already."""
    if scope not in (None, 1, 3):
        raise InputError(f"The memory scope is 1 or 3 checkpoints, not {scope}. Give one of those.")
    with database.write() as connection:
        session = records.session_named(connection, name)
        fields: dict[str, Any] = {"scope": scope or session.scope}
        if space is not None or branch is not None:
            joined = records.space_named(connection, _space_id_of(session) if space is None else space)
            if (joined.id, branch or MAIN) != (session.space_id, session.branch):
                fields |= _joining(joined, branch or MAIN)
        return changed(connection, session, **fields)


def _space_id_of(session: SessionRecord) -> str:
    if session.space_id is None:
        raise InputError(
            f"Session {session.name} is in no space. Attach one with `forkmind session attach {session.name} SPACE`."
        )
    return session.space_id


def space_of(connection: Connection, session: SessionRecord) -> Space:
    return records.space_named(connection, _space_id_of(session))


def checkpoint_in(connection: Connection, space: Space, given: str) -> Checkpoint:
    checkpoint = records.checkpoint_named(connection, given)
    if checkpoint.space_id != space.id:
        other = records.space_named(connection, checkpoint.space_id).name
        raise InputError(
            f"Checkpoint {checkpoint.id} is in the space {other}, not {space.name}. Choose one of {space.name}'s."
        )
    return checkpoint


def mount(database: Database, name: str, checkpoint: str) -> Session:
    with database.write() as connection:
        session = records.session_named(connection, name)
        found = checkpoint_in(connection, space_of(connection, session), checkpoint)
        return changed(connection, session, mounted=found.id, mounts=session.mounts + 1)


def unmount(database: Database, name: str) -> Session:
    with database.write() as connection:
        return changed(connection, records.session_named(connection, name), mounted=None)


def fork_session(database: Database, checkpoint: str, name: str) -> Session:
    """A new session, on a new branch of its name."""
    with database.write() as connection:
        source, session = records.checkpoint_named(connection, checkpoint), _new_session(connection, name)
        space = records.space_named(connection, source.space_id)
        branch = free_branch(space, name)
        records.put_space(connection, space := replace(space, branches={**space.branches, branch: source.id}))
        return changed(connection, session, **_joining(space, branch) | {"forked_from": source.id})
