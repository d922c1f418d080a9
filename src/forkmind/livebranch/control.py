"""Steering live agents from another process, and reading fan-outs that have ended."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from forkmind.errors import AmbiguousRefError, InputError, NotFoundError
from forkmind.livebranch import workspaces
from forkmind.livebranch.agent.link import BranchError, Link
from forkmind.livebranch.diff import Side, compare_sides
from forkmind.livebranch.models import (
    CONTROL,
    AgentDiff,
    FanOut,
    Kept,
    LiveAgent,
    LiveFamily,
    LiveSnapshot,
)
from forkmind.livebranch.process_tree import MAX_CHILDREN, cards_folder, check_name
from forkmind.livebranch.results import not_live, saved_fan_outs
from forkmind.store.database import Database

_MAX_LOG_BYTES = 1 << 20
_MAX_FAN_OUTS = 50


class _Found(NamedTuple):
    link: Link
    family: LiveFamily
    id: str


class Control:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _reachable(self) -> Iterator[tuple[Link, LiveFamily]]:
        for path in sorted(cards_folder(self._database.folder).glob("*.json")):
            with suppress(OSError, ValueError, KeyError, BranchError, psutil.Error):
                card = json.loads(path.read_bytes())
                # After a reboot, the process id and the port may be another program's.
                if path.stat().st_mtime < psutil.boot_time() - 5 or not psutil.pid_exists(card["pid"]):
                    path.unlink()
                elif psutil.Process(card["pid"]).status() != psutil.STATUS_STOPPED:  # After Ctrl-Z it cannot answer.
                    link = Link.parse(card["link"])
                    yield link, msgspec.convert(link.call("status"), LiveFamily)

    def families(self) -> list[LiveFamily]:
        return [family for _, family in self._reachable()]

    def check_free(self, name: str) -> None:
        if check_name(name) in (family.name for family in self.families()):
            raise InputError(f"A live agent is already named {name!r}. Choose another, or `forkmind live rm {name}`.")

    def _find(self, name: str, agents: bool = True, snapshots: bool = False) -> _Found:
        """By id, by name, or as SNAPSHOT/NAME."""
        found = []
        for link, family in self._reachable():
            ids = [
                one.id for one in family.agents if agents and name in (one.id, one.name, f"{one.snapshot}/{one.name}")
            ]
            ids += [one.id for one in family.snapshots if snapshots and one.id == name]
            found += [_Found(link, family, one) for one in ids]
        if found[1:]:
            raise AmbiguousRefError(
                f"{name!r} names several agents. Give its id: {', '.join(one.id for one in found[:8])}."
            )
        if not found:
            raise not_live(name)
        return found[0]

    def branch(self, name: str, timeout_s: float = 60) -> LiveSnapshot:
        link, _, agent = self._find(name)
        return msgspec.convert(link.call("branch", agent=agent, timeout_s=timeout_s), LiveSnapshot)

    def spawn(self, snapshot: str, hints: Mapping[str, str | None], count: int | None = None) -> list[LiveAgent]:
        """`count` children of each hint, or that many without one."""
        link, family, _ = self._find(snapshot, agents=False, snapshots=True)
        if count is not None and not 1 <= count <= MAX_CHILDREN:
            raise InputError(f"A snapshot has 1 to {MAX_CHILDREN:,} children, not {count}. Ask for fewer.")
        wanted = dict(hints)
        if count is not None or not hints:
            taken, wanted = {one.name for one in family.agents}, {}
            for stem, hint in (hints or {"child": None}).items():
                free = (name for at in range(1, len(taken) + MAX_CHILDREN + 1) if (name := f"{stem}-{at}") not in taken)
                wanted |= {next(free): hint for _ in range(count or 1)}
        return msgspec.convert(link.call("spawn", snapshot=snapshot, hints=wanted), list[LiveAgent])

    def wait(self, snapshot: str) -> FanOut:
        self._find(snapshot, agents=False, snapshots=True).link.call("wait", snapshot=snapshot, timeout_s=None)
        return self.fan_out(snapshot)

    def hint(self, name: str, text: str) -> LiveAgent:
        link, _, agent = self._find(name)
        return msgspec.convert(link.call("hint", agent=agent, text=text), LiveAgent)

    def kill(self, name: str) -> LiveAgent:
        link, _, agent = self._find(name)
        return msgspec.convert(link.call("kill", agent=agent), LiveAgent)

    def remove(self, name: str) -> None:
        """Of a fan-out that has ended, it removes the results."""
        try:
            link, family, target = self._find(name, snapshots=True)
        except NotFoundError:
            return workspaces.remove_tree(Path(self.fan_out(name).snapshot.results))
        if target != family.agents[0].id:
            link.call("rm", target=target)
            return None
        with suppress(BranchError):  # It may end before it has answered.
            link.call("rm", target=target)
        deadline = time.monotonic() + 10
        with suppress(psutil.Error):
            while psutil.Process(family.pid).status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)
        return None

    def log_file(self, name: str) -> Path:
        try:
            link, family, agent = self._find(name)
        except NotFoundError:
            side = self._side(name, save=False)
            return side.folder / f"{side.agent.name}.log"
        path = Path(link.call("place", agent=agent)["log"])
        if agent == family.agents[0].id and not path.exists():
            raise InputError(f"{name} writes to the terminal that started it. Start it with --detach to have a log.")
        return path

    def log(self, name: str) -> str:
        """Its last mebibyte."""
        with suppress(FileNotFoundError), (path := self.log_file(name)).open("rb") as stream:
            stream.seek(max(0, path.stat().st_size - _MAX_LOG_BYTES))
            return stream.read().decode(errors="replace")
        return ""

    def is_running(self, name: str) -> bool:
        with suppress(NotFoundError):
            _, family, agent = self._find(name)
            return any(one.id == agent and one.state in ("starting", "running") for one in family.agents)
        return False

    def command_in(self, name: str, command: Sequence[str]) -> list[str]:
        """What to execute for a command to run in that agent's workspace."""
        from forkmind.livebranch.agent.launch import command_line

        link, _, agent = self._find(name)
        if not (place := link.call("place", agent=agent))["workspace"]:
            raise InputError(f"{name} has no workspace. Start the agent with --workspace DIR.")
        if not command:
            raise InputError("There is no command to run. Give one after `--`.")
        return command_line("join", place, *command)

    def fan_outs(self) -> list[FanOut]:
        """The newest 50, with the running ones as they stand."""
        live = []
        for link, family in self._reachable():
            for snapshot in family.snapshots:
                with suppress(BranchError, InputError):  # It was removed meanwhile.
                    live.append(msgspec.convert(link.call("summary", snapshot=snapshot.id, save=False), FanOut))
        ended = [one for one in saved_fan_outs(self._database) if all(one.snapshot.id != it.snapshot.id for it in live)]
        return sorted([*live, *ended], key=lambda one: one.snapshot.created_at, reverse=True)[:_MAX_FAN_OUTS]

    def fan_out(self, snapshot: str, save: bool = False) -> FanOut:
        with suppress(NotFoundError):
            link = self._find(snapshot, agents=False, snapshots=True).link
            return msgspec.convert(link.call("summary", snapshot=snapshot, save=save), FanOut)
        for saved in saved_fan_outs(self._database):
            if saved.snapshot.id == snapshot:
                return saved
        raise not_live(snapshot)

    def _side(self, name: str, save: bool = True, beside: Side | None = None) -> Side:
        """A live agent, or else the newest that has ended. `control` is that of the fan-out it is `beside`."""
        if beside and name in (CONTROL, beside.fan_out.name, beside.fan_out.snapshot.source):
            return Side(beside.fan_out, beside.fan_out.agents[0])
        try:
            _, family, name = self._find(name)
            own = [one.snapshot for one in family.agents if one.id == name and one.snapshot]
            taken = [one.id for one in reversed(family.snapshots) if one.source == name]
            candidates = [self.fan_out(snapshot, save) for snapshot in (*own, *taken)[:1]]
        except NotFoundError:
            stem, slash, _ = name.partition("/")
            candidates = [self.fan_out(stem, save)] if slash else saved_fan_outs(self._database)
        for fan_out in candidates:
            for agent in fan_out.agents:
                if name in (agent.run, agent.name, f"{fan_out.snapshot.id}/{agent.name}"):
                    return Side(fan_out, agent)
        raise not_live(name)

    def diff(self, a: str, b: str) -> AgentDiff:
        right = self._side(b) if b != CONTROL else None
        left = self._side(a, beside=right)
        right = self._side(b, beside=left) if right is None or right.agent.name == CONTROL else right
        return compare_sides(self._database, left, right)

    def keep(self, name: str, force: bool = False) -> Kept:
        if self.is_running(name) and not force:
            raise BranchError(
                f"{name} is still running. Let it finish, kill it, or take its files as they are with --force."
            )
        side = self._side(name)
        if side.fan_out.origin is None or not Path(side.fan_out.origin).is_dir():
            raise InputError(f"{name} has no workspace to copy back to. Branch with one, and leave it in place.")
        return Kept(
            side.fan_out.origin, workspaces.keep(side.agent.changed, side.files, Path(side.fan_out.origin), force)
        )
