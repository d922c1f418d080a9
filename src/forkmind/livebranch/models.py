"""What is reported of live agents, and of a fan-out."""

from typing import Literal

from forkmind.history.models import Model
from forkmind.timetravel.compare import Comparison

CONTROL = "control"

AgentState = Literal["starting", "running", "finished", "failed", "killed"]


class LiveAgent(Model, frozen=True, kw_only=True):
    """An agent that a supervisor looks after. `id` is its run's. `snapshot` is the one that it was spawned from."""

    id: str
    name: str
    state: AgentState
    hint: str | None
    snapshot: str | None
    pid: int | None
    exit_code: int | None
    workspace: str | None
    has_log: bool = True  # False if it writes to a terminal.


class LiveSnapshot(Model, frozen=True, kw_only=True):
    """A frozen fork of an agent, from which children are spawned.

    `node` is the last call before it, and `results` its folder. `pause_ms` leaves out `copy_ms`.
    """

    id: str
    source: str
    node: str | None
    created_at: str
    pause_ms: float | None
    copy_ms: float
    workspace: str | None
    results: str
    can_spawn: bool = False  # Its process is waiting for orders.


class LiveFamily(Model, frozen=True, kw_only=True):
    """An agent and all that came of it. `pid` is their supervisor's."""

    name: str
    pid: int
    agents: list[LiveAgent]
    snapshots: list[LiveSnapshot]


class FileChange(Model, frozen=True, kw_only=True):
    """A change in a workspace. `before` and `after` are fingerprints, and null where there is no such file."""

    path: str
    op: Literal["added", "changed", "removed"]
    before: str | None
    after: str | None


class AgentResult(Model, frozen=True, kw_only=True):
    """What one agent of a fan-out did. Counts are from the branch point on.

    `node` is that of its last call, and `ref` names the attempt. `can_keep` says that it is a child whose changes can
    still be copied back.
    """

    name: str
    run: str
    hint: str | None
    state: AgentState
    exit_code: int | None
    answer: str
    node: str | None
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    changed: list[FileChange]
    workspace: Literal["overlay", "copy"] | None
    ref: str | None = None
    can_keep: bool = False


class FanOut(Model, frozen=True, kw_only=True):
    """A snapshot's agents side by side, the control first. This is `summary.json`.

    `origin` is the real workspace. `shared_ref` names the attempt of the last call before the snapshot.
    """

    format_version: int
    name: str
    snapshot: LiveSnapshot
    origin: str | None
    agents: list[AgentResult]
    shared_ref: str | None = None


class FileDiff(Model, frozen=True):
    """A file that differs between two agents. `patch` is a unified diff from A to B, or says why there is none."""

    path: str
    patch: str


class AgentDiff(Model, frozen=True, kw_only=True):
    """How two agents' files and calls differ. `calls` is null unless the history has a call of each.

    Against a control, `calls` compares the last calls, and its figures cover all calls since the branch point.
    """

    a: str
    b: str
    files: list[FileDiff]
    calls: Comparison | None


class Kept(Model, frozen=True):
    """The changes that were copied back into the real workspace."""

    workspace: str
    changed: list[FileChange]
