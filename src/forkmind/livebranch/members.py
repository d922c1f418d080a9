"""What a supervisor knows of each agent and snapshot."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.history.clock import now_us, to_iso
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.livebranch.models import AgentState, FileChange, LiveAgent, LiveSnapshot
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.rerun.conversation_turns import conversation_of
from forkmind.timetravel.rerun.live_editor import LiveEditor
from forkmind.timetravel.rerun.rerun import RerunHooks


@dataclass
class Workspace:
    path: Path  # As its agent sees it.
    view: Path  # As the supervisor reaches it.
    origin: Path  # The user's real folder.
    baseline: Path | None = None  # The origin as it was when it was first copied.
    kind: Literal["overlay", "copy"] | None = None
    held: list[int] = field(default_factory=list)  # Its mount and its namespaces, which these keep alive.

    def within(self, path: Path) -> "Workspace | None":
        if not path.is_relative_to(self.path):
            return None
        inner = path.relative_to(self.path)
        return Workspace(path, self.view / inner, self.origin / inner, self.baseline and self.baseline / inner)

    def release(self) -> None:
        while self.held:
            os.close(self.held.pop())


@dataclass(eq=False)
class Agent:
    """One running program: the source of a fan-out, or a child."""

    run: RunRecord
    name: str
    database: Database
    folder: Path
    hint: str | None = None
    snapshot: "Snapshot | None" = None
    workspace: Workspace | None = None
    hooks: list[Hook] = field(default_factory=list)  # Those of its port on the proxy, in order.
    editor: LiveEditor | None = None  # Made when its calls first need an edit.
    state: AgentState = "starting"
    pid: int | None = None
    steps: int = 0
    last_node: str | None = None
    killed: bool = False
    refusal: str | None = None
    wanted: "asyncio.Future[Snapshot] | None" = None
    changed: list[FileChange] | None = None  # Kept once it has ended.
    close_port: Callable[[], None] = lambda: None
    started: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.hooks += [_Tracking(self), _Steering(self)]

    def play_back(self, rerun: RerunHooks) -> None:
        """Answer the agent from a recording where that is possible, and steer only the other calls."""
        self.hooks.insert(-1, rerun.playback)
        self.editor = rerun.editor

    def describe(self) -> LiveAgent:
        place, snapshot = (
            str(self.workspace.path) if self.workspace else None,
            self.snapshot.id if self.snapshot else None,
        )
        return LiveAgent(self.run.id, self.name, self.state, self.hint, snapshot, self.pid, self.run.exit_code, place)


class _Tracking(Hook):
    """Makes an agent's calls part of its run, and notes how far it has come."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def before_send(self, call: Call) -> None:
        agent = self._agent
        call.labels.run = agent.run.id
        agent.steps = call.labels.step or 0
        if agent.snapshot and agent.last_node == agent.snapshot.node:
            call.placement.previous_ref = call.placement.previous_ref or agent.last_node

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if attempt:
            self._agent.last_node = attempt.node_id


class _Steering(Hook):
    """Adds an agent's current hint to its calls. Until one needs an edit, they pass untouched."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def before_send(self, call: Call) -> None:
        agent = self._agent
        # Children must not all add to one conversation that the provider holds.
        if agent.editor is None and (agent.hint or (agent.snapshot and conversation_of(call.dialect, call.content))):
            agent.editor = LiveEditor(agent.database, Edit())
        if agent.editor:
            agent.editor.set_hint(agent.hint)
            await agent.editor.before_send(call)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if self._agent.editor:
            await self._agent.editor.after_commit(call, attempt)


@dataclass(eq=False)
class Snapshot:
    id: str
    source: Agent
    node: str | None
    steps: int  # The source's, before it.
    folder: Path
    results: Path
    workspace: Workspace | None  # The source's.
    databases: list[str] = field(default_factory=list)  # Those outside the workspace, which are copied too.
    created_us: int = field(default_factory=now_us)
    pause_ms: float | None = None
    copy_ms: float = 0.0
    children: list[Agent] = field(default_factory=list)
    orders: asyncio.StreamWriter | None = None
    frozen: asyncio.Event = field(default_factory=asyncio.Event)
    paused: asyncio.Event = field(default_factory=asyncio.Event)
    gone: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def base(self) -> Path:
        return self.folder / "base"

    @property
    def baseline(self) -> Path:
        return (self.workspace and self.workspace.baseline) or self.base

    def describe(self) -> LiveSnapshot:
        place = str(self.workspace.path) if self.workspace else None
        return LiveSnapshot(
            self.id,
            self.source.run.id,
            self.node,
            to_iso(self.created_us),
            self.pause_ms,
            self.copy_ms,
            place,
            str(self.results),
        )
