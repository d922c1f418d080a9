"""The stored records of spaces, sessions, checkpoints and chat turns, and how each is read and written."""

import hashlib
import re
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from forkmind.errors import AmbiguousRefError, InputError, NotFoundError
from forkmind.history.models import Model
from forkmind.history.records import SafeId
from forkmind.store import spaces as tables
from forkmind.store.database import Connection
from forkmind.wire.jsontext import dumps, loads

PROSE = ("title", "objective", "summary")
LISTS = ("decisions", "assumptions", "tasks", "open_questions", "entities")

Mode = Literal["FRESH", "HEAD", "MOUNTED", "FORKED"]
Name = Annotated[str, Meta(pattern=r"^(?!\.+\Z|\s)[^/\x00-\x1f\x7f\ud800-\udfff]{1,100}(?<!\s)\Z")]


class State(Model, frozen=True, kw_only=True):
    """What was decided."""

    title: str = ""
    objective: str = ""
    summary: str = ""
    decisions: list[str] = []
    assumptions: list[str] = []
    tasks: list[str] = []
    open_questions: list[str] = []
    entities: list[str] = []


class Checkpoint(State, frozen=True, kw_only=True):
    """A saved state of a space. `session` saved it, from its `turns`. `nodes` are the recorded calls that it came
    from.
    """

    id: SafeId
    space_id: SafeId
    branch: Name
    parents: list[SafeId]
    author: str
    session: str | None
    turns: list[int]
    nodes: list[str]
    created_at: str


class Space(Model, frozen=True):
    """A line of work. `branches` has each branch's latest checkpoint, or null before the first."""

    id: SafeId
    name: Name
    created_at: str
    branches: dict[str, SafeId | None]


class SessionRecord(Model, frozen=True, kw_only=True, omit_defaults=True):
    """A chat, as it is stored, without its turns."""

    id: SafeId
    name: Name
    created_at: str
    updated_at: str
    former_names: list[str] = []  # Checkpoints never change, so they keep the name that they were saved under.
    title: str | None = None
    author: str | None = None  # The name of the token that started it.
    space_id: SafeId | None = None
    branch: str | None = None
    scope: Literal[1, 3] = 1
    forked_from: SafeId | None = None  # Until it saves a checkpoint.
    mounted: SafeId | None = None
    mounts: int = 0  # Counts them, so that each mount's turns are its own.
    seen: SafeId | None = None  # The branch's head, as of when the session last worked from it.
    turns: int = 0
    saved_after: int = 0  # The number of turns when it last saved a checkpoint.
    saved_mount: int | None = None  # The mount that it was in then. A reply that was under way follows the save.
    unsaved: list[int] = []  # The turns up to then that the model saw, and that the checkpoint does not hold.
    left_behind: dict[str, list[int]] = {}  # By "space id/branch": unsaved turns that it left there, from a mount.
    provider: str | None = None
    models: dict[str, str] = {}  # The last one used with each provider.
    budgets: dict[str, int] = {}  # By "provider/model": the tokens that fitted after it refused more.


class ChatTurn(Model, frozen=True, omit_defaults=True):
    """A message and its reply. `mount` numbers the mount that it was made in, and `dropped` turns did not fit."""

    number: int
    message: str
    reply: str
    provider: str
    model: str
    node_id: str
    attempt_id: SafeId
    created_at: str
    mode: Mode
    mount: int | None
    checkpoints: list[str]
    dropped: int
    author: str | None = None  # Left out of JSON when it is unknown, so that files stay as they were without authors.


_Record = TypeVar("_Record", Space, SessionRecord, Checkpoint, ChatTurn)


def decoded(data: bytes, kind: type[_Record]) -> _Record:
    return msgspec.convert(loads(data), kind)


def encoded(record: _Record) -> bytes:
    """A record as JSON. Refuses what could not be read back: one such record would break every list that it is in."""
    try:
        data = dumps(record)
        decoded(data, type(record))
    except (TypeError, ValueError) as error:
        raise InputError(f"A value has the wrong type, so nothing was saved: {error}. Correct it.") from error
    return data


def id_of(checkpoint: Checkpoint) -> str:
    """A checkpoint's id: a hash of all but its time.

    Fields are named one by one, so that a later one cannot change old ids.
    """
    names = (*PROSE, *LISTS, "space_id", "branch", "parents", "author", "session", "turns", "nodes")
    return hashlib.sha256(dumps([getattr(checkpoint, name) for name in names])).hexdigest()[:12]


def valid_name(name: str) -> str:
    try:
        msgspec.convert(name, Name)
    except ValueError as error:
        raise InputError(
            f"{name[:120]!r} cannot be a name. Use up to 100 characters, with no slash and no space at either end."
        ) from error
    return name


def put_space(connection: Connection, space: Space) -> None:
    tables.put_named(connection, "spaces", space.id, space.name, encoded(space))


def put_session(connection: Connection, session: SessionRecord) -> None:
    tables.put_named(connection, "sessions", session.id, session.name, encoded(session))


def _named(connection: Connection, kind: tables.Named, name: str) -> bytes:
    """The record with that id or name. Ids come first: records refer to each other by id, and no name may hide one."""
    record = tables.find_named(connection, kind, "id", name)
    if record is None:
        record = tables.find_named(connection, kind, "name", name)
    if record is None:
        what = kind.removesuffix("s")
        raise NotFoundError(
            what,
            f"There is no {what} named {name!r}. `forkmind {what} list` lists them, "
            f"and `forkmind {what} create` makes one.",
        )
    return record


def space_named(connection: Connection, name: str) -> Space:
    return decoded(_named(connection, "spaces", name), Space)


def session_named(connection: Connection, name: str) -> SessionRecord:
    return decoded(_named(connection, "sessions", name), SessionRecord)


def all_spaces(connection: Connection) -> list[Space]:
    return [decoded(record, Space) for record in tables.all_named(connection, "spaces")]


def all_sessions(connection: Connection) -> list[SessionRecord]:
    return [decoded(record, SessionRecord) for record in tables.all_named(connection, "sessions")]


def checkpoint_named(connection: Connection, ref: str) -> Checkpoint:
    """The checkpoint with that id, or with an id that starts so."""
    prefix = ref.strip().lower()
    matches = []
    if re.fullmatch("[0-9a-f]+", prefix):
        matches = tables.checkpoints_starting_with(connection, prefix, limit=2)
    if not matches:
        raise NotFoundError(
            "checkpoint", f"There is no checkpoint {ref[:40]!r}. `forkmind checkpoint list` lists them."
        )
    if len(matches) > 1:
        raise AmbiguousRefError(f"{ref!r} matches more than one checkpoint. Give more of the id.")
    return decoded(matches[0], Checkpoint)


def checkpoints_of(connection: Connection, space_id: str) -> dict[str, Checkpoint]:
    """A space's checkpoints by id, with parents before their children, and otherwise oldest first."""
    oldest_first = [decoded(record, Checkpoint) for record in tables.checkpoints_in(connection, space_id)]
    oldest_first.sort(key=lambda checkpoint: (checkpoint.created_at, checkpoint.id))
    by_id = {checkpoint.id: checkpoint for checkpoint in oldest_first}
    ordered: dict[str, Checkpoint] = {}
    stack = list(reversed(by_id))
    while stack:
        checkpoint = by_id[stack[-1]]
        unplaced_parents = [parent for parent in checkpoint.parents if parent not in ordered]
        if unplaced_parents:
            stack += unplaced_parents
        else:
            stack.pop()
            ordered.setdefault(checkpoint.id, checkpoint)
    return ordered


def ancestors(checkpoints: dict[str, Checkpoint], *start: str) -> set[str]:
    """The ids of these checkpoints and of all that they descend from."""
    reached = set(start)
    to_visit = list(start)
    while to_visit:
        checkpoint = checkpoints[to_visit.pop()]
        new_parents = set(checkpoint.parents) - reached
        reached |= new_parents
        to_visit += new_parents
    return reached


def turns_of(connection: Connection, session_id: str, after: int = 0, limit: int | None = None) -> list[ChatTurn]:
    return [decoded(record, ChatTurn) for record in tables.turns_of(connection, session_id, after, limit)]
