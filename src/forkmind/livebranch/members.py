"""The members of a process tree: agents, snapshots and their workspaces, as a supervisor knows them."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.history.clock import now_us, to_iso
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.livebranch.models import AgentState, FileChange, LiveAgent, LiveSnapshot
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.rerun.conversation_turns import conversation_of
from forkmind.timetravel.rerun.hooks import RerunHooks
from forkmind.timetravel.rerun.live_editor import LiveEditor

if TYPE_CHECKING:
    import psutil


@dataclass(kw_only=True)
class Workspace:
    """The folder that an agent works in, and of which each child gets its own copy."""

    path: Path  # Where its agent sees it.
    view: Path  # Where the supervisor reaches it.
    origin: Path  # The user's real folder.
    baseline: Path | None = None  # The origin as it was when it was first copied.
    kind: Literal["overlay", "copy"] | None = None  # None for the user's real folder.
    descriptors: list[int] = field(default_factory=list)  # They keep alive its mount, and then its two namespaces.

    @staticmethod
    def real_folder(path: Path) -> "Workspace":
        """Describe a folder of the user's that is no copy."""
        return Workspace(path=path, view=path, origin=path)

    def subfolder(self, path: Path) -> "Workspace":
        """Describe a folder within this one, as a workspace of its own."""
        inner = path.relative_to(self.path)
        baseline = self.baseline / inner if self.baseline else None
        return Workspace(path=path, view=self.view / inner, origin=self.origin / inner, baseline=baseline)

    def namespace_paths(self) -> list[str]:
        """Return the paths through which another process can enter an overlay's namespaces."""
        return [f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self.descriptors[1:]]

    def release(self) -> None:
        """Stop keeping the overlay alive."""
        while self.descriptors:
            os.close(self.descriptors.pop())


@dataclass(kw_only=True, eq=False)
class Agent:
    """One running program: the source of a fan-out, or a child."""

    run: RunRecord
    name: str
    database: Database
    folder: Path  # Its part of the supervisor's temporary folder.
    hint: str | None = None
    snapshot: "Snapshot | None" = None  # The one that it was spawned from.
    workspace: Workspace | None = None
    hooks: list[Hook] = field(default_factory=list)  # Those of its port on the proxy, in order.
    proxy: EmbeddedProxy | None = None  # A child's port on the proxy, once it has one.
    editor: LiveEditor | None = None  # Made when its calls first need an edit.
    state: AgentState = "starting"
    pid: int | None = None
    steps: int = 0  # The step number of its latest call.
    last_node: str | None = None
    killed: bool = False
    tools: "list[psutil.Process]" = field(default_factory=list)  # What ran below it when it was about to be killed.
    refusal: str | None = None  # Why it could not be forked at its last safe point.
    wanted_snapshot: "asyncio.Future[Snapshot] | None" = None  # Set while `live branch` waits for a safe point.
    final_changes: list[FileChange] | None = None  # Kept once it has ended.
    close_port: Callable[[], None] = lambda: None
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.hooks += [_Tracking(self), _Steering(self)]

    @property
    def is_child(self) -> bool:
        return self.snapshot is not None

    @property
    def log_file(self) -> Path:
        return self.folder / "log"

    def path_for_copy_of(self, workspace: Workspace) -> Path:
        """Return where this child's plain copy of a workspace goes."""
        return self.folder / "copy" / workspace.path.name

    def play_back(self, rerun: RerunHooks) -> None:
        """Answer the agent from a recorded run where that is possible, and steer only the other calls."""
        steering = next(index for index, hook in enumerate(self.hooks) if isinstance(hook, _Steering))
        self.hooks[steering:steering] = [rerun.playback, rerun.other_playback]
        self.hooks.append(rerun.stopper)
        if rerun.key_guard:
            self.hooks.append(rerun.key_guard)
        self.editor = rerun.editor

    def describe(self) -> LiveAgent:
        return LiveAgent(
            id=self.run.id,
            name=self.name,
            state=self.state,
            hint=self.hint,
            snapshot=self.snapshot.id if self.snapshot else None,
            pid=self.pid,
            exit_code=self.run.exit_code,
            workspace=str(self.workspace.path) if self.workspace else None,
            has_log=self.is_child or self.log_file.exists(),
        )


class _Tracking(Hook):
    """Makes an agent's calls part of its run, and notes how far it has come."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def before_send(self, call: Call) -> None:
        agent = self._agent
        call.labels.run = agent.run.id
        agent.steps = call.labels.step or 0
        if agent.snapshot and agent.last_node == agent.snapshot.node:  # A child's first call follows the snapshot.
            call.placement.previous_ref = call.placement.previous_ref or agent.last_node

    async def after_placing(self, call: Call, attempt: NewAttempt) -> None:
        self._agent.last_node = attempt.node_id


class _Steering(Hook):
    """Adds an agent's current hint to its calls. Until one needs an edit, they pass untouched."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def before_send(self, call: Call) -> None:
        agent = self._agent
        if agent.editor is None and self._needs_edit(call):
            agent.editor = LiveEditor(agent.database, Edit())
        if agent.editor:
            agent.editor.set_hint(agent.hint)
            await agent.editor.before_send(call)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if self._agent.editor:
            await self._agent.editor.after_commit(call, attempt)

    def _needs_edit(self, call: Call) -> bool:
        if self._agent.hint:
            return True
        # Children must not all add to one conversation that the provider holds.
        return self._agent.is_child and bool(conversation_of(call.dialect, call.content))


@dataclass(frozen=True, kw_only=True)
class Overwritten:
    """A path of the real workspace that `live keep` wrote to."""

    kept: str | None  # The fingerprint of what it put there, or None if it removed the path.
    own_change: FileChange | None  # What the control had done there before.


@dataclass(kw_only=True, eq=False)
class Snapshot:
    """A frozen fork of an agent, from which children are spawned, with the files that were copied for it."""

    id: str
    source: Agent
    node: str | None  # The source's last call before it.
    steps: int  # How many calls the source had made.
    folder: Path  # Its part of the supervisor's temporary folder.
    results: Path
    workspace: Workspace | None  # The source's.
    databases: list[str] = field(default_factory=list)  # Those outside the workspace, which are copied too.
    created_us: int = field(default_factory=now_us)
    pid: int | None = None
    pause_ms: float | None = None
    copy_ms: float = 0.0
    children: list[Agent] = field(default_factory=list)
    overwritten: dict[str, Overwritten] = field(default_factory=dict)  # By the path in the workspace.
    orders: asyncio.StreamWriter | None = None  # The connection on which its process is told to fork a child.
    frozen: asyncio.Event = field(default_factory=asyncio.Event)  # That connection has been made.
    paused: asyncio.Event = field(default_factory=asyncio.Event)  # The source has forked, and reported its pause.
    gone: asyncio.Event = field(default_factory=asyncio.Event)  # Its process has ended.

    @property
    def base(self) -> Path:
        """The copy of the workspace that its children start from."""
        return self.folder / "base"

    @property
    def set_aside(self) -> Path:
        """The folder of the source's own versions of the files that `live keep` overwrote."""
        return self.folder / "set-aside"

    @property
    def baseline(self) -> Path:
        """What changes are measured against. For a snapshot of a child, that is the first copy of the user's folder."""
        if self.workspace and self.workspace.baseline:
            return self.workspace.baseline
        return self.base

    def unfinished_children(self) -> list[Agent]:
        return [child for child in self.children if not child.ended.is_set()]

    def describe(self) -> LiveSnapshot:
        return LiveSnapshot(
            id=self.id,
            source=self.source.run.id,
            node=self.node,
            created_at=to_iso(self.created_us),
            pause_ms=self.pause_ms,
            copy_ms=self.copy_ms,
            workspace=str(self.workspace.path) if self.workspace else None,
            results=str(self.results),
            can_spawn=self.orders is not None,
        )
