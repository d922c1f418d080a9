"""What callers get back, beside the stored `Space`, `Checkpoint` and `ChatTurn`."""

from typing import Any

from forkmind.errors import ForkMindError
from forkmind.history.models import Model
from forkmind.history.space_records import ChatTurn, Checkpoint, Mode, Space, State
from forkmind.timetravel.textdiff import Span


class HeadMovedError(ForkMindError):
    """Another writer saved a checkpoint on the branch first. Nothing was saved."""

    http_status = 409
    title = "head moved"
    code = "HEAD_MOVED"


class MergeConflictError(ForkMindError):
    """Both sides changed the same prose. Nothing was saved."""

    http_status = 409
    title = "merge conflict"
    code = "MERGE_CONFLICT"


class NoReplyError(ForkMindError):
    """A model gave no usable answer. Its call is in the history."""

    http_status = 502
    title = "no usable reply"
    code = "NO_REPLY"


class Session(Model, frozen=True):
    """A chat. `checkpoint` is the one that it works from now, and `author` the named user who started it."""

    id: str
    name: str
    title: str | None
    created_at: str
    updated_at: str
    space: str | None
    branch: str | None
    scope: int
    mode: Mode
    checkpoint: str | None
    turns: int
    provider: str | None
    model: str | None
    former_names: list[str] = []
    author: str | None = None


class SessionHit(Model, frozen=True):
    """A session that a search found.

    `turns` are the numbers of those that have the phrase. `said_at` and `snippet` are from the first of them. If only
    the title or the name has the phrase, `turns` is empty and `said_at` is null. The phrase is `snippet[start:end]`,
    in code points.
    """

    session: Session
    turns: list[int]
    said_at: str | None
    snippet: str
    start: int
    end: int


class SessionTurn(Model, frozen=True):
    """A session, and the number of one of its turns."""

    session: Session
    turn: int


class SpaceView(Space, frozen=True):
    """A space with its checkpoints and sessions.

    `checkpoints` are the newest 1,000, oldest first. `brief` is the state of one branch, for any model.
    `empty_branches` are those besides `main` on which nothing was saved.
    """

    checkpoints: list[Checkpoint]
    sessions: list[Session]
    brief: str | None
    empty_branches: list[str] = []


class SessionContext(Model, frozen=True):
    """What a session's model would see next.

    `request` is the exact body, and is null until a provider and a model are known.
    """

    mode: Mode
    checkpoints: list[Checkpoint]
    system: str | None
    turns: list[ChatTurn]
    dropped: list[int]
    tokens_estimated: int
    provider: str | None
    model: str | None
    request: dict[str, Any] | None


class ChatReply(Model, frozen=True):
    """A new turn, with its session as it then stands."""

    turn: ChatTurn
    session: Session
    notes: list[str]


class Draft(State, frozen=True, kw_only=True):
    """A checkpoint that is not saved yet. `parent` is the one that it builds on, `none` on an empty branch.

    `turns` numbers the turns that it holds, of the session `turns_of`. Without `turns`, it holds the active turns that
    are among its `nodes`, or all of them if it names no node.
    """

    parent: str | None = None
    turns: list[int] | None = None
    turns_of: str | None = None
    nodes: list[str] = []
    notes: list[str] = []


class ListDiff(Model, frozen=True):
    """How one list differs between two checkpoints."""

    only_a: list[str]
    only_b: list[str]
    shared: list[str]
    removed_by_merge: list[str] = []


class CheckpointDiff(Model, frozen=True):
    """How two checkpoints differ. `conflicts` names the prose that a merge would need settled."""

    a: str
    b: str
    common_ancestor: str | None
    title: list[Span]
    objective: list[Span]
    summary: list[Span]
    decisions: ListDiff
    assumptions: ListDiff
    tasks: ListDiff
    open_questions: ListDiff
    entities: ListDiff
    conflicts: list[str]
