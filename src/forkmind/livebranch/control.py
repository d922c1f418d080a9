"""Steering live agents from another process, and reading fan-outs that have ended."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from forkmind.errors import AmbiguousRefError, InputError, NotFoundError
from forkmind.livebranch import workspaces
from forkmind.livebranch.agent.link import BranchError, Link
from forkmind.livebranch.diff import Side, compare_sides
from forkmind.livebranch.discovery import reachable_supervisors
from forkmind.livebranch.models import (
    CONTROL,
    AgentDiff,
    FanOut,
    Kept,
    LiveAgent,
    LiveFamily,
    LiveSnapshot,
)
from forkmind.livebranch.names import MAX_CHILDREN, check_name, not_live
from forkmind.livebranch.results import saved_fan_outs
from forkmind.store.database import Database
from forkmind.timetravel.restore.folders import remove_tree

_MAX_LOG_BYTES = 1 << 20
_MAX_FAN_OUTS = 50
_EXIT_PATIENCE_S = 10


class _LiveTarget(NamedTuple):
    """A live agent or snapshot: the way to its supervisor, that supervisor's status, and its own id."""

    link: Link
    status: LiveFamily
    id: str

    @property
    def is_source(self) -> bool:
        """Whether this is the agent that the supervisor was started for."""
        return self.id == self.status.agents[0].id


class Control:
    """What the `forkmind live` commands and the server's live routes can do.

    An agent is named by its id, by its name, or as SNAPSHOT/NAME. A snapshot is named by its id.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def families(self) -> list[LiveFamily]:
        """Return each supervisor's agents and snapshots."""
        return [status for _, status in reachable_supervisors(self._database.folder)]

    def check_free(self, name: str) -> None:
        """Refuse a name that a new agent cannot have."""
        check_name(name)
        if any(status.name == name for status in self.families()):
            raise InputError(f"A live agent is already named {name!r}. Choose another, or `forkmind live rm {name}`.")

    def _find(self, name: str, *, agents: bool = True, snapshots: bool = False) -> _LiveTarget:
        matches = []
        for link, status in reachable_supervisors(self._database.folder):
            for agent in status.agents:
                if agents and name in (agent.id, agent.name, f"{agent.snapshot}/{agent.name}"):
                    matches.append(_LiveTarget(link, status, agent.id))
            for snapshot in status.snapshots:
                if snapshots and name == snapshot.id:
                    matches.append(_LiveTarget(link, status, snapshot.id))
        if len(matches) > 1:
            ids = ", ".join(match.id for match in matches[:8])
            raise AmbiguousRefError(f"{name!r} names several agents. Give its id: {ids}.")
        if not matches:
            raise not_live(name)
        return matches[0]

    def _find_snapshot(self, snapshot: str) -> _LiveTarget:
        return self._find(snapshot, agents=False, snapshots=True)

    def branch(self, name: str, timeout_s: float = 60) -> LiveSnapshot:
        """Take a snapshot at the agent's next safe point."""
        agent = self._find(name)
        return msgspec.convert(agent.link.call("branch", agent=agent.id, timeout_s=timeout_s), LiveSnapshot)

    def spawn(self, snapshot: str, hints: Mapping[str, str | None], count: int | None = None) -> list[LiveAgent]:
        """Start a child for each hint. With `count`, start that many of each hint, or that many without one."""
        parent = self._find_snapshot(snapshot)
        if count is not None and not 1 <= count <= MAX_CHILDREN:
            raise InputError(f"A snapshot has 1 to {MAX_CHILDREN:,} children, not {count}. Ask for fewer.")
        if count is not None or not hints:
            taken = {agent.name for agent in parent.status.agents}
            hints = _numbered(hints or {"child": None}, count or 1, taken)
        return msgspec.convert(parent.link.call("spawn", snapshot=snapshot, hints=dict(hints)), list[LiveAgent])

    def wait(self, snapshot: str) -> FanOut:
        """Wait for a snapshot's children to end, and return their results."""
        self._find_snapshot(snapshot).link.call("wait", snapshot=snapshot, timeout_s=None)
        return self.fan_out(snapshot)

    def hint(self, name: str, text: str) -> LiveAgent:
        """Replace the hint that an agent's later calls get."""
        agent = self._find(name)
        return msgspec.convert(agent.link.call("hint", agent=agent.id, text=text), LiveAgent)

    def kill(self, name: str) -> LiveAgent:
        agent = self._find(name)
        return msgspec.convert(agent.link.call("kill", agent=agent.id), LiveAgent)

    def remove(self, name: str) -> None:
        """Remove an agent or a snapshot, with all that came of it. Of a fan-out that has ended, remove the results."""
        try:
            target = self._find(name, snapshots=True)
        except NotFoundError:
            remove_tree(Path(self.fan_out(name).snapshot.results))
            return
        if not target.is_source:
            target.link.call("rm", target=target.id)
            return
        with suppress(BranchError):  # The supervisor may end before it has answered.
            target.link.call("rm", target=target.id)
        _wait_for_exit(target.status.pid)

    def log_file(self, name: str) -> Path:
        """Return the file with an agent's output, which may not exist yet."""
        try:
            agent = self._find(name)
        except NotFoundError:
            side = self._side(name, save=False)
            return side.folder / f"{side.agent.name}.log"
        path = Path(agent.link.call("place", agent=agent.id)["log"])
        if agent.is_source and not path.exists():
            raise InputError(
                f"{name} writes to the terminal that started it. "
                "Start it with `forkmind live run --detach` to have a log."
            )
        return path

    def log(self, name: str) -> str:
        """Return the last mebibyte of an agent's output."""
        with suppress(FileNotFoundError):
            path = self.log_file(name)
            with path.open("rb") as stream:
                stream.seek(max(0, path.stat().st_size - _MAX_LOG_BYTES))
                return stream.read().decode(errors="replace")
        return ""

    def is_running(self, name: str) -> bool:
        try:
            target = self._find(name)
        except NotFoundError:
            return False
        return any(agent.id == target.id and agent.state in ("starting", "running") for agent in target.status.agents)

    def command_in(self, name: str, command: Sequence[str]) -> list[str]:
        """Return what to execute for a command to run in an agent's workspace."""
        from forkmind.livebranch.agent.launch import command_line

        agent = self._find(name)
        place = agent.link.call("place", agent=agent.id)
        if not place["workspace"]:
            raise InputError(f"{name} has no workspace. Start the agent with `forkmind live run --workspace DIR`.")
        if not command:
            raise InputError("There is no command to run. Give a program and its arguments.")
        return command_line("join", place, *command)

    def fan_outs(self) -> list[FanOut]:
        """Return the newest 50 fan-outs, with the running ones as they stand."""
        live = []
        for link, status in reachable_supervisors(self._database.folder):
            for snapshot in status.snapshots:
                with suppress(BranchError, InputError):  # It was removed meanwhile.
                    live.append(msgspec.convert(link.call("summary", snapshot=snapshot.id, save=False), FanOut))
        live_ids = {fan_out.snapshot.id for fan_out in live}
        ended = [fan_out for fan_out in saved_fan_outs(self._database) if fan_out.snapshot.id not in live_ids]
        newest_first = sorted([*live, *ended], key=lambda fan_out: fan_out.snapshot.created_at, reverse=True)
        return newest_first[:_MAX_FAN_OUTS]

    def fan_out(self, snapshot: str, save: bool = False) -> FanOut:
        """Return one fan-out. With `save`, a live one's results folder is brought up to date."""
        with suppress(NotFoundError):
            link = self._find_snapshot(snapshot).link
            return msgspec.convert(link.call("summary", snapshot=snapshot, save=save), FanOut)
        for saved in saved_fan_outs(self._database):
            if saved.snapshot.id == snapshot:
                return saved
        raise not_live(snapshot)

    def _side(self, name: str, save: bool = True, beside: Side | None = None) -> Side:
        """Find an agent's results: a live agent's, or else those of the newest one that has ended.

        `beside` is the other side of a comparison, whose fan-out says which control is meant.
        """
        if beside and name in (CONTROL, beside.fan_out.name, beside.fan_out.snapshot.source):
            return Side(beside.fan_out, beside.fan_out.agents[0])
        try:
            target = self._find(name)
            name = target.id
            snapshot = _snapshot_showing(target)
            candidates = [self.fan_out(snapshot, save)] if snapshot else []
        except NotFoundError:
            snapshot, slash, _ = name.partition("/")
            candidates = [self.fan_out(snapshot, save)] if slash else saved_fan_outs(self._database)
        for fan_out in candidates:
            for agent in fan_out.agents:
                if name in (agent.run, agent.name, f"{fan_out.snapshot.id}/{agent.name}"):
                    return Side(fan_out, agent)
        raise not_live(name)

    def diff(self, a: str, b: str) -> AgentDiff:
        """Compare two agents. A control is taken from the fan-out of the other side."""
        side_b = None if b == CONTROL else self._side(b)
        side_a = self._side(a, beside=side_b)
        if side_b is None or side_b.agent.name == CONTROL:
            side_b = self._side(b, beside=side_a)
        return compare_sides(self._database, side_a, side_b)

    def keep(self, name: str, force: bool = False) -> Kept:
        """Copy an agent's changes back into the real workspace."""
        if self.is_running(name) and not force:
            raise BranchError(
                f"{name} is still running. Let it finish, kill it, or take its files as they are, by force.",
                options=("force",),
            )
        side = self._side(name)
        origin = side.fan_out.origin
        if origin is None or not Path(origin).is_dir():
            raise InputError(f"{name} has no workspace to copy back to. Branch with one, and leave it in place.")
        kept = workspaces.keep(side.agent.changed, side.files, Path(origin), force, announce=self._announce_keep)
        return Kept(workspace=origin, changed=kept)

    def _announce_keep(self, kept: dict[str, str | None]) -> None:
        """Tell every supervisor what will be written, since any of their controls may work in that folder."""
        for link, _ in reachable_supervisors(self._database.folder):
            with suppress(BranchError):  # It has ended meanwhile.
                link.call("keeping", kept=kept)


def _numbered(hints: Mapping[str, str | None], count: int, taken: set[str]) -> dict[str, str | None]:
    """Repeat each hint `count` times, under the first free names of NAME-1, NAME-2 and so on."""
    numbered = {}
    for stem, hint in hints.items():
        names = [f"{stem}-{number}" for number in range(1, len(taken) + count + 1)]
        free_names = [name for name in names if name not in taken]
        for name in free_names[:count]:
            numbered[name] = hint
    return numbered


def _snapshot_showing(target: _LiveTarget) -> str | None:
    """Return the snapshot that an agent was spawned from, or else the latest that was taken of it."""
    for agent in target.status.agents:
        if agent.id == target.id and agent.snapshot:
            return agent.snapshot
    for snapshot in reversed(target.status.snapshots):
        if snapshot.source == target.id:
            return snapshot.id
    return None


def _wait_for_exit(pid: int) -> None:
    deadline = time.monotonic() + _EXIT_PATIENCE_S
    with suppress(psutil.Error):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.02)
