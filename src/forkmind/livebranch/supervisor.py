"""The supervisor: it answers the requests of agents and of `forkmind live`, on a loopback port."""

import asyncio
import hmac
import json
import secrets
import tempfile
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.capture.proxy.serving import allow_many_sockets
from forkmind.errors import ForkMindError, InputError
from forkmind.livebranch import child_orders, removal, results
from forkmind.livebranch.agent.link import LINK, BranchError, Link
from forkmind.livebranch.members import Agent, Snapshot
from forkmind.livebranch.models import AgentResult, FanOut, LiveAgent, LiveFamily, LiveSnapshot
from forkmind.livebranch.names import check_child_names, not_live
from forkmind.livebranch.process_tree import ProcessTree
from forkmind.livebranch.processes import kill_marked
from forkmind.livebranch.taking_snapshots import add_snapshot
from forkmind.livebranch.waiting import wait_for_all
from forkmind.settings import Settings
from forkmind.wire.jsontext import Json, dumps

_Result = TypeVar("_Result")

ENDED_FROM_TERMINAL = (129, 130, 131)  # The exit codes for SIGHUP, SIGINT and SIGQUIT.
INTERRUPTED = (*ENDED_FROM_TERMINAL, 137, 143)  # And those for SIGKILL and SIGTERM.

_MAX_LINE_BYTES = 16 << 20
_CALLS_SETTLE_S = 0.3
_FORK_PATIENCE_S = 60


class Supervisor:
    """Looks after one process tree. Each `on_*` method answers the request of that name.

    In those methods, the parameters `agent`, `snapshot` and `target` are ids, as the request gave them.
    """

    tree: ProcessTree

    def __init__(self, settings: Settings, source: Agent) -> None:
        self._settings = settings
        self.source = source
        self.dismissed = threading.Event()  # Set when nothing is left to supervise.
        # The source's end may end this process, so it waits here for whoever is killing it to get an answer.
        self._killing = asyncio.Lock()

    # For the thread that runs the program.

    @contextmanager
    def serving(self, proxy: EmbeddedProxy) -> Iterator[None]:
        """Answer requests during the block, on the proxy's event loop."""
        self._proxy = proxy
        server = proxy.run(self._listen())
        try:
            yield
        finally:
            proxy.run(self._close(server))

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Run a coroutine on the supervisor's event loop, from another thread, and wait for its result."""
        return self._proxy.run(work)

    async def announce(self) -> None:
        """Let other processes find this supervisor, before it has any snapshot."""
        self.tree.temp_folder.open()

    async def source_started(self, pid: int) -> None:
        self.source.pid = pid
        self.source.state = "running"

    async def source_ended(self, status: int) -> None:
        """Note the source's end. If it was killed, its tools go too, unless it is a plain run that never branched."""
        self.tree.mark_ended(self.source, status)
        was_killed = self.source.killed or self.source.run.exit_code in INTERRUPTED
        async with self._killing:
            if was_killed and self.tree.temp_folder.is_open:
                await removal.kill_tools(self.tree, [self.source])

    async def wait_for_children(self) -> None:
        """Wait until every agent has ended, including those that are spawned meanwhile."""
        while unfinished := [agent for agent in self.tree.agents.values() if not agent.ended.is_set()]:
            await wait_for_all(*(agent.ended for agent in unfinished))

    async def dismiss(self, keep_copies: bool) -> None:
        """Kill the source agent, and remove all that came of it."""
        async with self._killing:
            await removal.kill_agents(self.tree, [self.source])
            await removal.close_tree(self.tree, keep_copies)
            await asyncio.to_thread(kill_marked, LINK, str(self.tree.link))
        self.dismissed.set()

    # The port.

    async def _listen(self) -> asyncio.Server:
        self._loop = asyncio.get_running_loop()
        server = await asyncio.start_server(self._serve_connection, "127.0.0.1", 0, limit=_MAX_LINE_BYTES, backlog=1024)
        folder = Path(tempfile.gettempdir()).resolve() / f"forkmind-live-{secrets.token_hex(8)}"
        link = Link(port=server.sockets[0].getsockname()[1], token=secrets.token_hex(16), folder=str(folder))
        self.tree = ProcessTree(self._settings, link, self.source, self._proxy)
        return server

    async def _close(self, server: asyncio.Server) -> None:
        await removal.close_tree(self.tree, keep_copies=True)
        server.close()

    async def _serve_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one request. One that is malformed, or lacks the token, gets no answer."""
        with suppress(ValueError, LookupError, TypeError, AttributeError, ConnectionError, asyncio.CancelledError):
            request = json.loads(await reader.readline())
            if hmac.compare_digest(request.pop("token"), self.tree.link.token):
                op = request.pop("op")
                if op == "frozen":
                    await self._serve_snapshot(self.tree.snapshots[request["snapshot"]], reader, writer)
                else:
                    answer = await self._answer(op, request)
                    writer.write(dumps(answer) + b"\n")
                    await writer.drain()
        writer.close()

    async def _answer(self, op: str, fields: Json) -> Json:
        try:
            handler = getattr(self, f"on_{op}")
            return {"result": await handler(**fields)}
        except ForkMindError as error:
            return {"error": str(error), "input": isinstance(error, InputError), "options": error.options}
        except OSError as error:
            return {"error": f"{error}. Check the free space, and the limit on open files.", "input": False}

    async def _serve_snapshot(
        self, snapshot: Snapshot, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Keep a snapshot's connection for as long as it lives. Orders go out on it, and children's ends come in."""
        allow_many_sockets()
        snapshot.orders = writer
        snapshot.frozen.set()
        try:
            async for line in reader:
                child_id, status = json.loads(line)
                if child_id in self.tree.agents:
                    self.tree.mark_ended(self.tree.agents[child_id], status)
        finally:
            snapshot.orders = None
            snapshot.gone.set()
            # Without the snapshot, nothing would report the end of its children.
            self.tree.in_background(removal.kill_agents(self.tree, snapshot.unfinished_children()))

    def _agent(self, agent_id: str) -> Agent:
        if agent_id not in self.tree.agents:
            raise not_live(agent_id)
        return self.tree.agents[agent_id]

    def _running_agent(self, agent_id: str) -> Agent:
        agent = self._agent(agent_id)
        if agent.ended.is_set():
            raise BranchError(f"{agent.name} has ended. Spawn a child from a snapshot, or start the agent again.")
        return agent

    def _snapshot(self, snapshot_id: str) -> Snapshot:
        if snapshot_id not in self.tree.snapshots:
            raise not_live(snapshot_id)
        return self.tree.snapshots[snapshot_id]

    # Requests from agents.

    async def on_snapshot(
        self, agent: str, hints: dict[str, str | None] | None, workspace: str | None, databases: list[str]
    ) -> Json:
        """Get ready for an agent's fork, and order a child for each hint.

        Without hints, the agent is at a safe point, and this is the snapshot that `on_branch` waits for.
        """
        source = self._agent(agent)
        if hints is not None:
            check_child_names(hints)
        await self._wait_for_calls_to_end(source)
        if hints is None:
            snapshot = await self._add_wanted_snapshot(source, workspace, databases)
        else:
            snapshot = await add_snapshot(self.tree, source, workspace, databases)
            children = child_orders.add_children(self.tree, snapshot, hints)
            self.tree.in_background(child_orders.send_orders(self.tree, snapshot, children))
        return {
            "id": snapshot.id,
            "workspace": snapshot.describe().workspace,
            "copy_ms": snapshot.copy_ms,
            "results": str(snapshot.results),
        }

    async def _wait_for_calls_to_end(self, agent: Agent) -> None:
        deadline = self._loop.time() + _CALLS_SETTLE_S
        while self._proxy.sender.in_flight.count(agent.run.id):
            if self._loop.time() > deadline:
                raise BranchError("A model call is in flight, and no child would get its answer. Await it first.")
            await asyncio.sleep(0.001)

    async def _add_wanted_snapshot(self, source: Agent, workspace: str | None, databases: list[str]) -> Snapshot:
        wanted = source.wanted_snapshot
        if wanted is None:
            raise BranchError("No snapshot is wanted any more.")
        self._stop_wanting_snapshot(source)
        try:
            snapshot = await add_snapshot(self.tree, source, workspace, databases)
        except ForkMindError as error:
            wanted.set_exception(error)
            raise
        wanted.set_result(snapshot)
        return snapshot

    async def on_paused(self, snapshot: str, pause_ms: float, pid: int | None = None) -> None:
        """Note that the source has forked, which process that made, and how long it was paused."""
        self._snapshot(snapshot).pid = pid
        self._snapshot(snapshot).pause_ms = pause_ms
        self._snapshot(snapshot).paused.set()

    async def on_refused(self, agent: str, reason: str) -> None:
        """Note why an agent could not be forked at a safe point."""
        self._agent(agent).refusal = reason

    async def on_ready(self, agent: str, pid: int, mounted: bool) -> str | None:
        """Note that a child's process runs, and return the path of its workspace."""
        return await child_orders.admit_child(self.tree, self._agent(agent), pid, mounted)

    async def on_wait(self, snapshot: str, timeout_s: float | None) -> list[Json] | None:
        """Wait for a snapshot's children and return their outcomes, or None if the time runs out."""
        awaited = self._snapshot(snapshot)
        all_ended = await wait_for_all(*(child.ended for child in awaited.children), timeout_s=timeout_s)
        if not all_ended:
            return None
        fan_out = await self.tree.save_results(awaited)
        child_results = fan_out.agents[1:]
        return [_outcome_fields(result, awaited.results) for result in child_results]

    # Requests from `Control`.

    async def on_status(self) -> LiveFamily:
        return self.tree.describe()

    async def on_summary(self, snapshot: str, save: bool) -> FanOut:
        """Return a fan-out as it stands. With `save`, write its results folder too."""
        if save:
            return await self.tree.save_results(self._snapshot(snapshot))
        return await asyncio.to_thread(results.summarise, self._snapshot(snapshot))

    async def on_branch(self, agent: str, timeout_s: float) -> LiveSnapshot:
        """Ask an agent for a snapshot at its next safe point, and wait until that exists."""
        source = self._running_agent(agent)
        if source.wanted_snapshot:
            raise BranchError(f"A snapshot of {source.name} is already being waited for. Let that one finish.")
        wanted: asyncio.Future[Snapshot] = self._loop.create_future()
        source.wanted_snapshot = wanted
        source.refusal = None
        ended = asyncio.create_task(source.ended.wait())
        Path(self.tree.link.wanted_file(agent)).touch()
        await asyncio.wait((wanted, ended), timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        ended.cancel()
        if source.wanted_snapshot is wanted:
            self._stop_wanting_snapshot(source)
            raise _no_safe_point(source, timeout_s)
        snapshot = await wanted
        forked = await wait_for_all(snapshot.paused, snapshot.frozen, timeout_s=_FORK_PATIENCE_S)
        if not forked or snapshot.gone.is_set():
            raise BranchError(f"{source.name} could not be forked. See its output.")
        return snapshot.describe()

    def _stop_wanting_snapshot(self, agent: Agent) -> None:
        agent.wanted_snapshot = None
        Path(self.tree.link.wanted_file(agent.run.id)).unlink(missing_ok=True)

    async def on_spawn(self, snapshot: str, hints: dict[str, str | None]) -> list[LiveAgent]:
        """Order a child for each hint, and wait until they have started."""
        parent = self._snapshot(snapshot)
        if parent.source.pid is None:
            raise BranchError(f"Snapshot {snapshot} belongs to a rerun, and has no process. Rerun with more hints.")
        if parent.gone.is_set():
            raise BranchError(f"The process of snapshot {snapshot} has ended. Take another snapshot.")
        children = child_orders.add_children(self.tree, parent, hints)
        await child_orders.send_orders(self.tree, parent, children)
        await wait_for_all(*(child.started for child in children))
        return [child.describe() for child in children]

    async def on_hint(self, agent: str, text: str) -> LiveAgent:
        """Replace an agent's hint. An empty text removes it."""
        steered = self._running_agent(agent)
        steered.hint = text or None
        return steered.describe()

    async def on_place(self, agent: str) -> Json:
        """Say where an agent's log and workspace are, and which namespaces lead to the workspace."""
        owner = self._agent(agent)
        return {
            "log": str(owner.log_file),
            "workspace": owner.describe().workspace,
            "namespaces": owner.workspace.namespace_paths() if owner.workspace else [],
        }

    async def on_keeping(self, kept: dict[str, str | None]) -> None:
        """Note that `live keep` is about to give these absolute paths these fingerprints."""
        paths = {Path(path): after for path, after in kept.items()}
        async with self.tree.results_lock:
            for snapshot in list(self.tree.snapshots.values()):
                await asyncio.to_thread(results.expect_keep, snapshot, paths)

    async def on_kill(self, agent: str) -> LiveAgent:
        killed = self._agent(agent)
        async with self._killing if killed is self.source else nullcontext():
            await removal.kill_agents(self.tree, [killed])
        return killed.describe()

    async def on_rm(self, target: str) -> None:
        """Remove a snapshot, a child or the source agent, with all that came of it."""
        if target in self.tree.snapshots:
            await removal.remove_snapshot(self.tree, self._snapshot(target), keep_copies=False)
        elif self._agent(target) is self.source:
            await self.dismiss(keep_copies=False)
        else:
            await removal.remove_children(self.tree, [self._agent(target)], keep_copies=False)


def _no_safe_point(agent: Agent, timeout_s: float) -> BranchError:
    when = "before it ended" if agent.ended.is_set() else f"within {timeout_s:g} s"
    cause = f"{agent.name} reached no safe point {when}."
    if agent.refusal:
        return BranchError(f"{cause} {agent.refusal}")
    remedy = "It needs a `live.branch_point()` call or a LangGraph step, or else a longer timeout."
    return BranchError(f"{cause} {remedy}", options=("timeout",))


def _outcome_fields(result: AgentResult, results_folder: Path) -> Json:
    """Return the fields of a `live.Outcome`."""
    return {
        "name": result.name,
        "hint": result.hint,
        "run": result.run,
        "ok": result.state == "finished",
        "exit_code": result.exit_code,
        "answer": result.answer,
        "input_tokens": result.input_tokens,
        "output_tokens": result.output_tokens,
        "cost": result.cost,
        "changed": [change.path for change in result.changed],
        "log": str(results_folder / f"{result.name}.log"),
    }
