"""A supervisor: a family, and the port on which its agents and `forkmind live` ask for things."""

import asyncio
import hmac
import json
import os
import secrets
import tempfile
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.capture.proxy.serving import allow_many_sockets
from forkmind.errors import ForkMindError, InputError
from forkmind.livebranch import results
from forkmind.livebranch.agent.link import LINK, BranchError, Link
from forkmind.livebranch.cleanup_process import kill_marked
from forkmind.livebranch.members import Agent, Snapshot
from forkmind.livebranch.process_tree import ProcessTree, check_hints, within
from forkmind.settings import Settings
from forkmind.wire.jsontext import dumps

_Result = TypeVar("_Result")

_MAX_LINE_BYTES = 16 << 20
_CALLS_SETTLE_S = 0.3


class Supervisor:
    """Each `on_*` method answers the request of that name."""

    family: ProcessTree

    def __init__(self, settings: Settings, source: Agent) -> None:
        self._settings, self.source = settings, source
        self.dismissed = threading.Event()  # `live rm` has removed the whole family.

    @contextmanager
    def attending(self, proxy: EmbeddedProxy) -> Iterator[None]:
        """Answer requests during the block, on the proxy's event loop."""
        self._host = proxy
        server = proxy.run(self._listen())
        try:
            yield
        finally:
            proxy.run(self._close(server))

    async def _listen(self) -> asyncio.Server:
        self._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(self._answer, "127.0.0.1", 0, limit=_MAX_LINE_BYTES, backlog=1024)
        folder = Path(tempfile.gettempdir()).resolve() / f"forkmind-live-{secrets.token_hex(8)}"
        link = Link(server.sockets[0].getsockname()[1], secrets.token_hex(16), str(folder))
        self.family = ProcessTree(self._settings, link, self.source, self._host)
        return server

    async def _close(self, server: asyncio.Server) -> None:
        await self.family.close(keep_copies=True)
        server.close()

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """From another thread: run this on the supervisor's event loop, and wait for its result."""
        return self._host.run(work)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ValueError, LookupError, TypeError, AttributeError, ConnectionError, asyncio.CancelledError):
            asked = json.loads(await reader.readline())
            if hmac.compare_digest(asked.pop("token"), self.family.link.token):
                if (op := asked.pop("op")) == "frozen":
                    await self._serve_snapshot(self.family.snapshots[asked["snapshot"]], reader, writer)
                else:
                    writer.write(dumps(await self._result(op, asked)) + b"\n")
                    await writer.drain()
        writer.close()

    async def _result(self, op: str, fields: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": await getattr(self, f"on_{op}")(**fields)}
        except ForkMindError as error:
            return {"error": str(error), "input": isinstance(error, InputError)}
        except OSError as error:
            return {"error": f"{error}. Check the free space, and the limit on open files.", "input": False}

    async def _serve_snapshot(
        self, snapshot: Snapshot, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        allow_many_sockets()
        snapshot.orders = writer
        snapshot.frozen.set()
        try:
            async for line in reader:
                child, code = json.loads(line)
                if child in self.family.agents:
                    self.family.end(self.family.agents[child], code)
        finally:
            snapshot.orders = None
            snapshot.gone.set()
            # Nothing would tell of their end.
            self.family.in_background(self.family.kill([one for one in snapshot.children if not one.ended.is_set()]))

    def _agent(self, name: str) -> Agent:
        if name not in self.family.agents:
            raise results.not_live(name)
        return self.family.agents[name]

    def _running(self, name: str) -> Agent:
        if (agent := self._agent(name)).ended.is_set():
            raise BranchError(f"{agent.name} has ended. Spawn a child from a snapshot, or start the agent again.")
        return agent

    def _snapshot(self, name: str) -> Snapshot:
        if name not in self.family.snapshots:
            raise results.not_live(name)
        return self.family.snapshots[name]

    async def on_snapshot(
        self, agent: str, hints: dict[str, str | None] | None, workspace: str | None, databases: list[str]
    ) -> Any:
        """Without hints it is one that was asked for from outside."""
        source, deadline = self._agent(agent), self._loop.time() + _CALLS_SETTLE_S
        if hints is not None:
            check_hints(hints, [])
        while self._host.sender.in_flight.count(agent):
            if self._loop.time() > deadline:
                raise BranchError("A model call is in flight, and no child would get its answer. Await it first.")
            await asyncio.sleep(0.001)
        if hints is None and not source.wanted:
            raise BranchError("No snapshot is wanted any more.")
        wanted = None if hints else source.wanted
        if wanted:
            self._stop_wanting(source)
        try:
            made = await self.family.take(source, workspace, databases)
        except ForkMindError as error:
            if wanted:
                wanted.set_exception(error)
            raise
        if wanted:
            wanted.set_result(made)
        if hints:
            self.family.in_background(self.family.spawn(made, self.family.enrol(made, hints)))
        return {
            "id": made.id,
            "workspace": made.describe().workspace,
            "copy_ms": made.copy_ms,
            "results": str(made.results),
        }

    async def on_paused(self, snapshot: str, pause_ms: float) -> None:
        self._snapshot(snapshot).pause_ms = pause_ms
        self._snapshot(snapshot).paused.set()

    async def on_refused(self, agent: str, reason: str) -> None:
        self._agent(agent).refusal = reason

    async def on_ready(self, agent: str, pid: int, mounted: bool) -> str | None:
        return await self.family.settle(self._agent(agent), pid, mounted)

    async def on_wait(self, snapshot: str, timeout_s: float | None) -> Any:
        found = self._snapshot(snapshot)
        if not await within(timeout_s, *(child.ended for child in found.children)):
            return None
        return [
            {
                name: getattr(one, name)
                for name in ("name", "hint", "run", "exit_code", "answer", "input_tokens", "output_tokens", "cost")
            }
            | {
                "ok": one.state == "finished",
                "changed": [it.path for it in one.changed],
                "log": str(found.results / f"{one.name}.log"),
            }
            for one in (await self.family.save(found)).agents[1:]
        ]

    async def on_status(self) -> Any:
        return self.family.describe()

    async def on_summary(self, snapshot: str, save: bool) -> Any:
        found = self._snapshot(snapshot)
        return await (self.family.save(found) if save else asyncio.to_thread(results.summarise, found))

    def _stop_wanting(self, agent: Agent) -> None:
        agent.wanted = None
        Path(self.family.link.wanted_file(agent.run.id)).unlink(missing_ok=True)

    async def on_branch(self, agent: str, timeout_s: float) -> Any:
        source = self._running(agent)
        if source.wanted:
            raise BranchError(f"A snapshot of {source.name} is already being waited for. Let that one finish.")
        wanted = source.wanted = self._loop.create_future()
        source.refusal, ended = None, asyncio.create_task(source.ended.wait())
        Path(self.family.link.wanted_file(agent)).touch()
        await asyncio.wait((wanted, ended), timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        ended.cancel()
        if source.wanted is wanted:
            self._stop_wanting(source)
            when = "before it ended" if source.ended.is_set() else f"within {timeout_s:g} s"
            raise BranchError(
                f"{source.name} reached no safe point {when}. "
                + (source.refusal or "It needs a `live.branch_point()` call or a LangGraph step; or raise --timeout.")
            )
        made: Snapshot = await wanted
        if not await within(60, made.paused, made.frozen) or made.gone.is_set():
            raise BranchError(f"{source.name} could not be forked. See its output.")
        return made.describe()

    async def on_spawn(self, snapshot: str, hints: dict[str, str | None]) -> Any:
        if (found := self._snapshot(snapshot)).gone.is_set():
            raise BranchError(f"The process of snapshot {snapshot} has ended. Take another snapshot.")
        await self.family.spawn(found, children := self.family.enrol(found, hints))
        await within(None, *(child.started for child in children))
        return [child.describe() for child in children]

    async def on_hint(self, agent: str, text: str) -> Any:
        (found := self._running(agent)).hint = text or None
        return found.describe()

    async def on_place(self, agent: str) -> Any:
        found = self._agent(agent)
        held = found.workspace.held[1:] if found.workspace else []
        namespaces = [f"/proc/{os.getpid()}/fd/{number}" for number in held]
        return {"log": str(found.folder / "log"), "workspace": found.describe().workspace, "namespaces": namespaces}

    async def on_kill(self, agent: str) -> Any:
        await self.family.kill([found := self._agent(agent)])
        return found.describe()

    async def on_rm(self, target: str) -> None:
        if target in self.family.snapshots:
            await self.family.remove_snapshot(self._snapshot(target), keep_copies=False)
        elif self._agent(target) is not self.source:
            await self.family.remove_children([self._agent(target)], keep_copies=False)
        else:
            await self.dismiss(keep_copies=False)

    async def dismiss(self, keep_copies: bool) -> None:
        await self.family.kill([self.source])
        await self.family.close(keep_copies)
        await asyncio.to_thread(kill_marked, LINK, str(self.family.link))
        self.dismissed.set()

    async def source_started(self, pid: int) -> None:
        self.source.pid, self.source.state = pid, "running"

    async def source_ended(self, code: int) -> None:
        self.family.end(self.source, code)

    async def open(self) -> None:
        self.family.open()

    async def wait_for_children(self) -> None:
        while running := [agent.ended for agent in self.family.agents.values() if not agent.ended.is_set()]:
            await within(None, *running)
