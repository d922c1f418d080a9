"""Putting spaces and sessions together again from the records that are left of them.

A checkpoint's id depends on its parents, so one is kept only with all its ancestors. A lost turn becomes an empty one,
as after a removal. A space or a session whose own record is lost is named `recovered-ID`.
"""

from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from forkmind.history.files.spacefile import SessionFile, SpaceFile, add_session, add_space
from forkmind.history.space_records import ChatTurn, Checkpoint, SessionRecord, Space, decoded, id_of
from forkmind.store.database import Connection
from forkmind.store.engines.sqlite_remains import Remains

_Record = TypeVar("_Record", Space, SessionRecord, Checkpoint, ChatTurn)


def salvage_spaces(remains: Remains, target: Connection) -> list[str]:
    """Store the spaces and sessions, as far as they are whole. Returns what was lost."""
    lost: list[str] = []
    checkpoints = _with_all_ancestors(_of_kind(remains.space_records, Checkpoint), lost)
    spaces = _store_spaces(target, _of_kind(remains.space_records, Space), checkpoints, lost)

    turns: dict[str, list[ChatTurn]] = {}  # By session id.
    for session_id, record in remains.turns:
        for turn in _of_kind([record], ChatTurn):
            turns.setdefault(session_id, []).append(turn)
    sessions = {session.id: session for session in _of_kind(remains.space_records, SessionRecord)}
    for session_id in sorted(turns.keys() - sessions.keys()):
        times = [turn.created_at for turn in turns[session_id]]
        name = f"recovered-{session_id}"
        sessions[session_id] = SessionRecord(id=session_id, name=name, created_at=min(times), updated_at=max(times))
        lost.append(f"the name and the settings of a session, which is now {name}")
    for session in sessions.values():
        attached = _without_lost_references(session, spaces, checkpoints, lost)
        add_session(target, _with_every_turn(attached, turns.get(session.id, []), lost))
    return lost


def _of_kind(records: list[bytes], kind: type[_Record]) -> list[_Record]:
    """The records that can be read as that kind. Each kind has a required field that the others lack."""
    found = []
    for record in records:
        with suppress(ValueError):
            found.append(decoded(record, kind))
    return found


def _with_all_ancestors(found: list[Checkpoint], lost: list[str]) -> dict[str, Checkpoint]:
    """The checkpoints that can be kept, by id, with parents before their children."""
    kept: dict[str, Checkpoint] = {}
    waiting = sorted(found, key=lambda checkpoint: checkpoint.created_at)
    while True:
        count_before = len(kept)
        for checkpoint in waiting:
            if all(parent in kept for parent in checkpoint.parents) and checkpoint.id == id_of(checkpoint):
                kept[checkpoint.id] = checkpoint
        waiting = [checkpoint for checkpoint in waiting if checkpoint.id not in kept]
        if len(kept) == count_before:
            break
    lost.extend(f"checkpoint {checkpoint.id}: it or an earlier one is damaged" for checkpoint in waiting)
    return kept


def _store_spaces(
    target: Connection, found: list[Space], checkpoints: dict[str, Checkpoint], lost: list[str]
) -> dict[str, Space]:
    spaces = {space.id: space for space in found}
    by_space: dict[str, list[Checkpoint]] = {space_id: [] for space_id in spaces}
    for checkpoint in checkpoints.values():
        by_space.setdefault(checkpoint.space_id, []).append(checkpoint)

    for space_id, own in by_space.items():
        newest: dict[str, str | None] = {checkpoint.branch: checkpoint.id for checkpoint in own}
        if space_id not in spaces:
            name = f"recovered-{space_id}"
            spaces[space_id] = Space(space_id, name, own[0].created_at, {"main": None} | newest)
            lost.append(f"the name of a space, which is now {name}")
        space = spaces[space_id]
        branches = dict(space.branches)
        for branch, head in space.branches.items():
            if head and head not in checkpoints:
                branches[branch] = newest.get(branch)
                lost.append(f"checkpoint {head}, the head of branch {branch} in space {space.name}")
        add_space(target, SpaceFile(replace(space, branches=branches), own))
    return spaces


def _without_lost_references(
    session: SessionRecord, spaces: dict[str, Space], checkpoints: dict[str, Checkpoint], lost: list[str]
) -> SessionRecord:
    if not session.space_id:
        return session
    space = spaces.get(session.space_id)
    if space is None or session.branch not in space.branches:
        lost.append(f"the place of session {session.name} in its space")
        return replace(session, space_id=None, branch=None, mounted=None, forked_from=None, seen=None)
    for name in ("mounted", "forked_from", "seen"):
        checkpoint_id = getattr(session, name)
        if checkpoint_id and checkpoint_id not in checkpoints:
            session = replace(session, **{name: None})
            lost.append(f"checkpoint {checkpoint_id}, which session {session.name} worked from")
    return session


def _with_every_turn(session: SessionRecord, found: list[ChatTurn], lost: list[str]) -> SessionFile:
    by_number = {turn.number: turn for turn in found}
    count = max([session.turns, *by_number])
    turns = []
    for number in range(1, count + 1):
        if number not in by_number:
            by_number[number] = _empty_turn(number, session.created_at)
            lost.append(f"turn {number} of session {session.name}")
        turns.append(by_number[number])
    return SessionFile(replace(session, turns=count), turns)


def _empty_turn(number: int, created_at: str) -> ChatTurn:
    return ChatTurn(
        number=number,
        message="",
        reply="",
        provider="",
        model="",
        node_id="",
        attempt_id="lost",
        created_at=created_at,
        mode="FRESH",
        mount=None,
        checkpoints=[],
        dropped=0,
    )
