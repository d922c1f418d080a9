"""A space or a session as one JSON object, for export and import."""

from collections.abc import Iterable, Iterator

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
    """A space with all its checkpoints."""

    space: Space
    checkpoints: list[Checkpoint]


class SessionFile(Model, frozen=True):
    """A session with all its turns."""

    session: SessionRecord
    turns: list[ChatTurn]


def space_files(database: Database) -> Iterator[SpaceFile | SessionFile]:
    """Yield every space, and then every session."""
    with database.read() as connection:
        # Sessions are read first, so that every checkpoint they name is in the spaces read after.
        sessions = all_sessions(connection)
        for space in all_spaces(connection):
            checkpoints = checkpoints_of(connection, space.id)
            yield SpaceFile(space, list(checkpoints.values()))
        for session in sessions:
            yield SessionFile(session, turns_of(connection, session.id, limit=session.turns))


def add_space(connection: Connection, file: SpaceFile) -> bool:
    """Store a space, or merge it into the one with its id. Returns whether the space or a checkpoint was new."""
    space = file.space
    stored_record = _stored_record(connection, "spaces", space)
    stored = checkpoints_of(connection, space.id)
    new = {checkpoint.id: checkpoint for checkpoint in file.checkpoints if checkpoint.id not in stored}
    checkpoints = stored | new
    if not _is_intact(space, new.values(), checkpoints):
        raise InputError(f"space {space.name}: a checkpoint is missing or was changed")

    stored_branches = {}
    if stored_record:
        stored_space = decoded(stored_record, Space)
        stored_branches = stored_space.branches
        space = replace(space, name=stored_space.name)  # Either side may have renamed it.
    branches = _merge_branches(stored_branches, space.branches, checkpoints)
    for checkpoint in new.values():
        tables.add_checkpoint(connection, checkpoint.id, space.id, dumps(checkpoint))
    put_space(connection, replace(space, branches=branches))
    return bool(new) or stored_record is None


def _is_intact(space: Space, new: Iterable[Checkpoint], checkpoints: dict[str, Checkpoint]) -> bool:
    """Whether each new checkpoint matches its id and its space, and every head and parent is there."""
    needed_ids = {head for head in space.branches.values() if head}
    for checkpoint in new:
        if checkpoint.id != id_of(checkpoint) or checkpoint.space_id != space.id:
            return False
        needed_ids.update(checkpoint.parents)
    return needed_ids <= checkpoints.keys()


def _merge_branches(
    stored: dict[str, str | None], imported: dict[str, str | None], checkpoints: dict[str, Checkpoint]
) -> dict[str, str | None]:
    """Return each branch's head. A branch only moves forward; one that has moved apart arrives under another name."""
    branches = dict(stored)
    for name, their_head in imported.items():
        our_head = branches.get(name)
        if our_head is None:
            branches[name] = their_head
        elif not their_head:
            continue
        elif our_head in ancestors(checkpoints, their_head):
            branches[name] = their_head
        else:
            all_heads = [head for head in branches.values() if head]
            if their_head not in ancestors(checkpoints, *all_heads):
                branches[f"{name[:80]}-{their_head[:6]}"] = their_head
    return branches


def add_session(connection: Connection, file: SessionFile) -> bool:
    """Store a session, or the turns by which it continues the one with its id. Returns whether anything was new."""
    session = file.session
    stored_record = _stored_record(connection, "sessions", session)
    stored_turns = turns_of(connection, session.id)
    if not _has_every_turn(file):
        raise InputError(f"session {session.name}: a turn is missing")
    if any(ours.attempt_id != theirs.attempt_id for ours, theirs in zip(stored_turns, file.turns, strict=False)):
        raise InputError(f"session {session.name}: it has gone on differently here")
    new_turns = file.turns[len(stored_turns) :]
    if stored_record and not new_turns:
        return False
    if not _has_its_space(connection, session):
        raise InputError(f"session {session.name}: its space was not imported")
    for turn in new_turns:
        tables.add_turn(connection, session.id, turn.number, turn.attempt_id, dumps(turn))
    if stored_record:
        session = _under_stored_name(session, decoded(stored_record, SessionRecord))
    put_session(connection, session)
    return True


def _under_stored_name(imported: SessionRecord, stored: SessionRecord) -> SessionRecord:
    """Keep the name that a session has here, since either side may have renamed it."""
    all_names = {imported.name, *imported.former_names, *stored.former_names}
    return replace(imported, name=stored.name, former_names=sorted(all_names - {stored.name}))


def _has_every_turn(file: SessionFile) -> bool:
    if len(file.turns) != file.session.turns:
        return False
    return all(turn.number == number for number, turn in enumerate(file.turns, 1))


def _has_its_space(connection: Connection, session: SessionRecord) -> bool:
    """Whether the space, the branch and the checkpoints that a session names are all stored."""
    if not session.space_id:
        return True
    space_record = tables.find_named(connection, "spaces", "id", session.space_id)
    if not space_record or session.branch not in decoded(space_record, Space).branches:
        return False
    needed_ids = {checkpoint_id for checkpoint_id in (session.mounted, session.forked_from) if checkpoint_id}
    return needed_ids <= checkpoints_of(connection, session.space_id).keys()


def _stored_record(connection: Connection, table: tables.Named, imported: Space | SessionRecord) -> bytes | None:
    """Return the stored record with the same id, if any. Raises if a different one has the name."""
    record = tables.find_named(connection, table, "id", imported.id)
    if record is None and tables.find_named(connection, table, "name", imported.name):
        kind = table.removesuffix("s")
        raise InputError(f"{kind} {imported.name}: another one has that name here")
    return record
