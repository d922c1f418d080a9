"""One agent, its snapshots and their children, from their start to their removal. Lives on the proxy's event loop."""

import asyncio
import json
import logging
import os
import re
import secrets
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any

from forkmind.capture.launch.embedded_proxy import EmbeddedProxy, new_run
from forkmind.errors import ForkMindError, InputError
from forkmind.history.clock import now_us
from forkmind.livebranch import results, workspaces
from forkmind.livebranch.agent.link import RUN, BranchError, Link
from forkmind.livebranch.cleanup_process import kill_marked, start_janitor
from forkmind.livebranch.members import Agent, Snapshot, Workspace
from forkmind.livebranch.models import CONTROL, FanOut, LiveFamily
from forkmind.settings import Settings
from forkmind.store.folder import create_folder

log = logging.getLogger("forkmind")

MAX_CHILDREN = 1000
_GRACE_S = 2
_FREEZE_PATIENCE_S = 120


def cards_folder(store: Path) -> Path:
    """A file for each supervisor, which says how to reach it."""
    return store / "live"


def check_name(name: object) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,59}", name)):
        raise InputError(f"{name!r} cannot name an agent. Use up to 60 letters, digits, dashes and underscores.")
    return name


async def within(seconds: float | None, *events: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()
    return all(event.is_set() for event in events)


class ProcessTree:
    def __init__(self, settings: Settings, link: Link, source: Agent, host: EmbeddedProxy) -> None:
        self._settings, self.link, self.source, self._host = settings, link, source, host
        self.agents = {source.run.id: source}
        self.snapshots: dict[str, Snapshot] = {}
        self._card = cards_folder(settings.store_dir) / f"{source.run.id}.json"
        self._janitor: subprocess.Popen[bytes] | None = None
        self._overlay: asyncio.Task[str | None] | None = None
        self._saving = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._copies: set[asyncio.Task[None]] = set()
        self._closing = False

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _check_not_closing(self) -> None:
        if self._closing:
            raise BranchError(f"{self.source.name} is being removed. Start it again.")

    async def _copying(self, copy: Callable[..., None], *args: object) -> None:
        """A thread cannot be stopped, and would make a removed folder again. So a removal waits for these."""
        self._check_not_closing()
        self._copies.add(task := asyncio.create_task(asyncio.to_thread(copy, *args)))
        task.add_done_callback(self._copies.discard)
        await asyncio.shield(task)
        self._check_not_closing()

    async def _finish_copies(self) -> None:
        await asyncio.gather(*self._copies, return_exceptions=True)

    def open(self) -> None:
        """From now on there is something to find, and to clean up."""
        self._check_not_closing()
        if self._janitor is None:
            self._janitor = start_janitor(str(self.link), Path(self.link.folder), self._card)
            Path(self.link.folder).mkdir(mode=0o700)
            create_folder(self._settings.store_dir)
            self._card.parent.mkdir(exist_ok=True)
            with open(self._card, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as card:
                json.dump({"formatVersion": 1, "link": str(self.link), "pid": os.getpid()}, card)

    def describe(self) -> LiveFamily:
        agents, snapshots = self.agents.values(), self.snapshots.values()
        return LiveFamily(
            self.source.name, os.getpid(), [one.describe() for one in agents], [one.describe() for one in snapshots]
        )

    def _workspace_for(self, agent: Agent, given: str | None) -> Workspace | None:
        workspace = agent.workspace
        if given is not None:
            path = Path(given)
            workspace = (workspace and workspace.within(path)) or Workspace(path, path, path)
        if workspace is None:
            return None
        path = workspace.path
        if not workspace.view.is_dir():
            raise InputError(f"The workspace {path} is not a folder. Make it first, or name another.")
        if Path(self.link.folder).is_relative_to(path) or (
            agent.snapshot and agent.workspace and agent.workspace.path.parent.is_relative_to(path)
        ):
            raise InputError(
                f"The workspace {path} holds ForkMind's temporary folder, or this child's own workspace. "
                "Name a smaller one, or set TMPDIR to a folder outside it."
            )
        return workspace

    async def take(self, agent: Agent, given: str | None, databases: list[str]) -> Snapshot:
        """Everything but the fork. The agent is waiting, so what can is left until after the answer."""
        workspace, name = self._workspace_for(agent, given), secrets.token_hex(4)
        outside = [path for path in databases if not (workspace and Path(path).is_relative_to(workspace.path))]
        folder, kept = Path(self.link.folder, name), results.results_folder(self._settings.store_dir) / name
        snapshot = Snapshot(name, agent, agent.last_node, agent.steps, folder, kept, workspace, outside)
        if workspace or outside:
            started = time.perf_counter()
            try:
                self.open()
                await self._copying(self._copy, snapshot)
            except OSError as error:
                workspaces.remove_tree(folder)
                raise BranchError(
                    f"Cannot copy the workspace: {error}. Check its permissions, and the space in TMPDIR."
                ) from error
            snapshot.copy_ms = round((time.perf_counter() - started) * 1000, 2)
        self.snapshots[name] = snapshot
        return snapshot

    def _copy(self, snapshot: Snapshot) -> None:
        snapshot.folder.mkdir()
        if workspace := snapshot.workspace:
            workspaces.copy_tree(workspace.view, snapshot.base, self._settings.store_dir, workspace.path)
        for number, path in enumerate(snapshot.databases):
            _copy_database(path, snapshot.folder / f"{number}.db")

    def enrol(self, snapshot: Snapshot, hints: Mapping[str, str | None]) -> list[Agent]:
        """The children exist from here on, though their processes do not yet."""
        check_hints(hints, [child.name for child in snapshot.children])
        source, children = snapshot.source, []
        for name, hint in hints.items():
            run = new_run(None if name == "last" else name, source.run.command, source.run.cwd)
            run.provider, run.upstream, run.branch_of = source.run.provider, source.run.upstream, source.run.id
            children.append(
                Agent(
                    run,
                    name,
                    source.database,
                    snapshot.folder / run.id,
                    hint or None,
                    snapshot,
                    last_node=snapshot.node,
                )
            )
        snapshot.children += children
        self.agents |= {child.run.id: child for child in children}
        return children

    async def order_for(self, child: Agent) -> dict[str, Any]:
        """Makes its folder, its run and its port."""
        snapshot = child.snapshot
        assert snapshot
        self.open()
        child.folder.mkdir(parents=True)
        if snapshot.workspace and self._overlay is None:
            self._overlay = asyncio.create_task(asyncio.to_thread(workspaces.why_not_overlay, self._settings.env))
        databases = {path: str(child.folder / f"{number}.db") for number, path in enumerate(snapshot.databases)}
        for own in databases.values():
            await self._copying(_copy_database, snapshot.folder / Path(own).name, Path(own))
        self._host.sender.recorder.save_run(copy(child.run))
        port = await self._host.add_port(child.hooks)
        child.close_port = port.close
        return {
            "id": child.run.id,
            "name": child.name,
            "hint": child.hint,
            "port": port.number,
            "url": port.url,
            "folder": str(child.folder),
            "databases": databases,
            "base": str(snapshot.base),
            "workspace": snapshot.workspace and str(snapshot.workspace.path),
            "overlay": self._overlay is not None and await self._overlay is None,
        }

    async def spawn(self, snapshot: Snapshot, children: list[Agent]) -> None:
        await within(_FREEZE_PATIENCE_S, snapshot.paused, snapshot.frozen)
        for child in (one for one in children if not one.ended.is_set()):
            try:
                order = await self.order_for(child)
                if child.ended.is_set():
                    child.close_port()
                    continue
                if snapshot.orders is None:
                    raise BranchError("Its snapshot's process has ended. Take another snapshot.")
                snapshot.orders.write(json.dumps(order).encode() + b"\n")
            except (ForkMindError, OSError) as error:
                with suppress(OSError):
                    (child.folder / "log").write_text(f"forkmind: This child did not start. {error}\n")
                self.end(child, 71)

    async def settle(self, child: Agent, pid: int, mounted: bool) -> str | None:
        """The path of the child's workspace."""
        snapshot = child.snapshot
        assert snapshot
        if child.ended.is_set():
            raise BranchError("This child was killed before it started.")
        child.pid = pid
        if source := snapshot.workspace:
            if mounted:
                held = [
                    os.open(f"/proc/{pid}/{name}", os.O_RDONLY) for name in (f"root{source.path}", "ns/user", "ns/mnt")
                ]
                child.workspace = Workspace(
                    source.path, Path(f"/proc/self/fd/{held[0]}"), source.origin, snapshot.baseline, "overlay", held
                )
            else:
                own = child.folder / "copy" / source.path.name
                await self._copying(workspaces.copy_tree, snapshot.base, own, self._settings.store_dir, source.path)
                child.workspace = Workspace(own, own, source.origin, snapshot.baseline, "copy")
        if child.killed or child.ended.is_set():
            raise BranchError("This child was killed while it started.")
        child.state = "running"
        child.started.set()
        return child.describe().workspace

    def end(self, agent: Agent, code: int) -> None:
        if agent.ended.is_set():
            return
        agent.run.exit_code, agent.run.ended_us = 128 - code if code < 0 else code, now_us()
        agent.state = "killed" if agent.killed else "failed" if code else "finished"
        agent.close_port()
        self._host.sender.recorder.save_run(copy(agent.run))
        agent.started.set()
        agent.ended.set()
        for snapshot in self.snapshots.values():
            last = agent is snapshot.source or agent.snapshot is snapshot
            if last and snapshot.children and all(child.ended.is_set() for child in snapshot.children):
                self.in_background(self._save_quietly(snapshot))

    async def save(self, snapshot: Snapshot) -> FanOut:
        async with self._saving:
            if snapshot.id not in self.snapshots:
                raise results.not_live(snapshot.id)
            return await asyncio.to_thread(results.save, snapshot)

    async def _save_quietly(self, snapshot: Snapshot) -> None:
        try:
            await self.save(snapshot)
        except (ForkMindError, OSError) as error:
            if snapshot.id in self.snapshots:
                log.warning("The results of snapshot %s could not be written: %s", snapshot.id, error)

    async def kill(self, agents: list[Agent]) -> None:
        """Politely, and then not. A child's own subprocesses go with it."""
        for agent in agents:
            agent.killed |= not agent.ended.is_set()
            if agent.snapshot and not agent.pid:  # It will not be started, or is refused when it reports.
                self.end(agent, -signal.SIGKILL)
        for number in (signal.SIGTERM, signal.SIGKILL):
            for agent in agents:
                if agent.pid and not agent.ended.is_set():
                    with suppress(OSError):
                        (os.killpg if agent.snapshot else os.kill)(agent.pid, number)
            await within(_GRACE_S, *(agent.ended for agent in agents))
        for agent in agents:
            self.end(agent, -signal.SIGKILL)
        if children := [agent.run.id for agent in agents if agent.snapshot]:
            await asyncio.to_thread(kill_marked, RUN, *children)

    async def remove_children(self, children: list[Agent], keep_copies: bool) -> None:
        """With the snapshots that were taken of them."""
        await self.kill(children)
        await self._finish_copies()
        for snapshot in [one for one in self.snapshots.values() if one.source in children]:
            await self.remove_snapshot(snapshot, keep_copies)
        for snapshot in {child.snapshot for child in children if child.snapshot}:
            await self._save_quietly(snapshot)
        async with self._saving:
            for child in (one for one in children if self.agents.pop(one.run.id, None) and one.snapshot):
                assert child.snapshot
                child.snapshot.children.remove(child)
                if child.workspace:
                    child.workspace.release()
                for folder in (child.folder, *([] if keep_copies else [child.snapshot.results / "files" / child.name])):
                    await asyncio.to_thread(workspaces.remove_tree, folder)
            for snapshot in {child.snapshot for child in children if child.snapshot and not child.snapshot.children}:
                for name in () if keep_copies else results.COPIES:
                    await asyncio.to_thread(workspaces.remove_tree, snapshot.results / name)

    async def remove_snapshot(self, snapshot: Snapshot, keep_copies: bool) -> None:
        await self.remove_children(list(snapshot.children), keep_copies)
        self.snapshots.pop(snapshot.id, None)
        if snapshot.orders:
            snapshot.orders.write_eof()
            await within(_GRACE_S, snapshot.gone)
        await asyncio.to_thread(workspaces.remove_tree, snapshot.folder)

    async def close(self, keep_copies: bool) -> None:
        self._closing = True
        await self._finish_copies()
        for snapshot in [one for one in self.snapshots.values() if one.source is self.source]:
            await self.remove_snapshot(snapshot, keep_copies)
        for task in list(self._tasks):
            task.cancel()
        if janitor := self._janitor:
            self._janitor = None
            workspaces.remove_tree(Path(self.link.folder))
            self._card.unlink(missing_ok=True)
            await asyncio.to_thread(janitor.communicate, b"done\n")


def check_hints(hints: Mapping[str, str | None], taken: list[str]) -> None:
    if not 1 <= len(hints) <= MAX_CHILDREN - len(taken):
        raise InputError(
            f"A snapshot has 1 to {MAX_CHILDREN:,} children. Give at least one hint, or remove some children."
        )
    names = [CONTROL, *(name.casefold() for name in taken)]  # They name files, on any file system.
    for name in map(check_name, hints):
        if name.casefold() in names:
            raise InputError(f"The name {name!r} is taken in this fan-out. Choose another.")
        names.append(name.casefold())


def _copy_database(source: str | Path, target: Path) -> None:
    shutil.copyfile(source, target)
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{source}-wal", f"{target}-wal")
