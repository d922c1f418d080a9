"""A space or a session as one JSON object, for export and import."""

from collections.abc import Iterator

from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.history.models import Model
from forkmind.history.space_records import (
    ChatTurn,
    Checkpoint,
    SessionRecord,
    Space,
    all_sessions,
    all_spaces,
    ancestors,
    checkpoints_of,
    decoded,
    id_of,
    put_session,
    put_space,
    turns_of,
)
from forkmind.store import spaces as tables
from forkmind.store.database import Connection, Database
from forkmind.wire.jsontext import dumps


class SpaceFile(Model, frozen=True):
    space: Space
    checkpoints: list[Checkpoint]


class SessionFile(Model, frozen=True):
    session: SessionRecord
    turns: list[ChatTurn]


def space_files(database: Database) -> Iterator[SpaceFile | SessionFile]:
    """Sessions are read first, so that every checkpoint they name is in the spaces read after."""
    with database.read() as connection:
        sessions, spaces = all_sessions(connection), all_spaces(connection)
        for space in spaces:
            yield SpaceFile(space, list(checkpoints_of(connection, space.id).values()))
        for session in sessions:
            yield SessionFile(session, turns_of(connection, session.id, limit=session.turns))


def _existing(connection: Connection, kind: tables.Named, given: Space | SessionRecord) -> bytes | None:
    record = tables.find_named(connection, kind, "id", given.id)
    if record is None and tables.find_named(connection, kind, "name", given.name):
        raise InputError(f"{kind[:-1]} {given.name}: another one has that name here")
    return record


def add_space(connection: Connection, file: SpaceFile) -> bool:
    """True if it added anything. A branch that has moved apart here arrives under another name."""
    record, space = _existing(connection, "spaces", file.space), file.space
    known = checkpoints_of(connection, space.id)
    new = {one.id: one for one in file.checkpoints if one.id not in known}
    known |= new
    named = {*filter(None, space.branches.values()), *(parent for one in new.values() for parent in one.parents)}
    if named - known.keys() or any(one.id != id_of(one) or one.space_id != space.id for one in new.values()):
        raise InputError(f"space {space.name}: a checkpoint is missing or was changed")
    branches = dict(decoded(record, Space).branches) if record else {}
    for name, theirs in space.branches.items():
        ours = branches.get(name)
        if ours is None or (theirs and ours in ancestors(known, theirs)):
            branches[name] = theirs
        elif theirs and theirs not in ancestors(known, *filter(None, branches.values())):
            branches[f"{name[:80]}-{theirs[:6]}"] = theirs
    for one in new.values():
        tables.add_checkpoint(connection, one.id, space.id, dumps(one))
    put_space(connection, replace(space, branches=branches))
    return bool(new) or record is None


def add_session(connection: Connection, file: SessionFile) -> bool:
    session = file.session
    record, ours = _existing(connection, "sessions", session), turns_of(connection, session.id)
    if [turn.number for turn in file.turns] != list(range(1, len(file.turns) + 1)) or len(file.turns) != session.turns:
        raise InputError(f"session {session.name}: a turn is missing")
    if any(here.attempt_id != there.attempt_id for here, there in zip(ours, file.turns, strict=False)):
        raise InputError(f"session {session.name}: it has gone on differently here")
    if record and len(file.turns) <= len(ours):
        return False
    if session.space_id:
        space = tables.find_named(connection, "spaces", "id", session.space_id)
        needed = set(filter(None, (session.mounted, session.forked_from)))
        if (
            not (space and session.branch in decoded(space, Space).branches)
            or needed - checkpoints_of(connection, session.space_id).keys()
        ):
            raise InputError(f"session {session.name}: its space was not imported")
    for turn in file.turns[len(ours) :]:
        tables.add_turn(connection, session.id, turn.number, turn.attempt_id, dumps(turn))
    put_session(connection, session)
    return True
