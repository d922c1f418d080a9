"""What a supervisor knows of each agent and snapshot."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from forkmind.capture.call import Call, Hooks
from forkmind.history.clock import now_us, to_iso
from forkmind.history.records import RunRecord
from forkmind.history.write.lineage import Parent
from forkmind.livebranch.models import AgentState, FileChange, LiveAgent, LiveSnapshot
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.matching import Masks, Matcher
from forkmind.timetravel.rerun.cassette import Cassette, conversation_of
from forkmind.timetravel.rerun.playback import Playback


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
class Agent(Hooks):
    """Its calls pass through it, to become its run's and to get its hint."""

    run: RunRecord
    name: str
    database: Database
    folder: Path
    hint: str | None = None
    snapshot: "Snapshot | None" = None
    workspace: Workspace | None = None
    stand_in: Playback | None = None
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

    def before_send(self, call: Call) -> None:
        call.run, self.steps = self.run.id, call.step or 0
        if self.snapshot and self.last_node == self.snapshot.node:
            call.previous_ref = call.previous_ref or self.last_node
        # Children must not all add to one conversation that the provider holds.
        if self.stand_in or self.hint or (self.snapshot and conversation_of(call.dialect, call.content)):
            nothing = Cassette([], Matcher(Masks(), []))
            self.stand_in = self.stand_in or Playback(self.database, nothing, offline=False, live_from=0, edit=Edit())
            self.stand_in.steer(self.hint)
            self.stand_in.before_send(call)
        told = call.on_placed

        def remember(placed: Parent) -> None:
            self.last_node = placed.node_id
            if told:
                told(placed)

        call.on_placed = remember

    def describe(self) -> LiveAgent:
        place, snapshot = (
            str(self.workspace.path) if self.workspace else None,
            self.snapshot.id if self.snapshot else None,
        )
        return LiveAgent(self.run.id, self.name, self.state, self.hint, snapshot, self.pid, self.run.exit_code, place)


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
