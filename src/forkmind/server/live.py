"""The routes for live branches, under `/api/live`. All but the three that list need the token, on loopback too."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from msgspec import Meta

from forkmind.errors import ForkMindError
from forkmind.files import check_system_text
from forkmind.history.models import Model, Strict
from forkmind.livebranch.control import Control
from forkmind.livebranch.models import AgentDiff, FanOut, Kept, LiveAgent, LiveFamily, LiveSnapshot
from forkmind.livebranch.running import live_run
from forkmind.server.route_support import Schemas, json_response, read_body
from forkmind.server.signin import require_token
from forkmind.settings import Settings
from forkmind.store.database import Database

Seconds = Annotated[float, Meta(gt=0, le=86400)]
_MAX_OUTPUT_BYTES = 1 << 20


class RunRequest(Strict, frozen=True):
    """An agent to start. It runs in the project's folder."""

    name: str
    command: list[str]
    workspace: str | None = None
    provider: str | None = None


class BranchRequest(Strict, frozen=True):
    """How long to wait for the agent's next safe point."""

    timeout_s: Seconds = 60


class SpawnRequest(Strict, frozen=True):
    """The children to start: their hints by name, and how many of each."""

    hints: dict[str, str | None] = {}
    count: int | None = None


class HintRequest(Strict, frozen=True):
    """The hint for an agent's later calls. An empty one is none."""

    text: str


class ExecRequest(Strict, frozen=True):
    """A command to run in an agent's workspace."""

    command: list[str]
    timeout_s: Seconds = 60


class KeepRequest(Strict, frozen=True):
    """How to copy a child's changes back. `force` overwrites what has changed since."""

    force: bool = False


class Executed(Model, frozen=True):
    """How a command ended. `output` is the last mebibyte of stdout and stderr."""

    exit_code: int
    output: str


class Log(Model, frozen=True):
    """What an agent wrote to stdout and stderr."""

    log: str


def add_live_routes(app: FastAPI, schemas: Schemas, settings: Settings, database: Database) -> None:
    control = Control(database)
    with_token = APIRouter(dependencies=[Depends(require_token)])

    @app.get("/api/live", **schemas.of(list[LiveFamily]))
    def list_live() -> Response:
        return json_response(control.families())

    @app.get("/api/live/snapshots", **schemas.of(list[FanOut]))
    def list_fan_outs() -> Response:
        """The newest 50, running or ended."""
        return json_response(control.fan_outs())

    @app.get("/api/live/snapshots/{snapshot}", **schemas.of(FanOut))
    def get_fan_out(snapshot: str) -> Response:
        return json_response(control.fan_out(snapshot))

    @with_token.get("/api/live/diff", **schemas.of(AgentDiff))
    def diff_agents(a: str, b: str) -> Response:
        return json_response(control.diff(a, b))

    @with_token.get("/api/live/agents/{agent:path}/log", **schemas.of(Log))
    def get_agent_log(agent: str) -> Response:
        return json_response(Log(control.log(agent)))

    def start(body: RunRequest) -> LiveFamily | None:
        _check_command(body.command)
        check_system_text(body.workspace or "", "workspace")
        control.check_free(body.name)
        run_id, _, _ = live_run(
            settings,
            settings.store_dir.parent,
            body.name,
            body.command,
            workspace=body.workspace,
            provider=body.provider,
            upstream=None,
            detach=True,
        )
        for family in control.families():
            if family.agents[0].id == run_id:
                return family
        return None

    @with_token.post("/api/live", **schemas.of(LiveFamily, RunRequest))
    async def run_agent(request: Request) -> Response:
        """Start an agent in the background."""
        body = await read_body(request, RunRequest)
        return json_response(await asyncio.to_thread(start, body))

    @with_token.post("/api/live/agents/{agent:path}/branch", **schemas.of(LiveSnapshot, BranchRequest))
    async def branch_agent(agent: str, request: Request) -> Response:
        """Take a snapshot at its next safe point."""
        body = await read_body(request, BranchRequest)
        return json_response(await asyncio.to_thread(control.branch, agent, body.timeout_s))

    @with_token.post("/api/live/snapshots/{snapshot}/spawn", **schemas.of(list[LiveAgent], SpawnRequest))
    async def spawn_children(snapshot: str, request: Request) -> Response:
        body = await read_body(request, SpawnRequest)
        return json_response(await asyncio.to_thread(control.spawn, snapshot, body.hints, body.count))

    @with_token.post("/api/live/agents/{agent:path}/hint", **schemas.of(LiveAgent, HintRequest))
    async def hint_agent(agent: str, request: Request) -> Response:
        body = await read_body(request, HintRequest)
        return json_response(await asyncio.to_thread(control.hint, agent, body.text))

    @with_token.post("/api/live/agents/{agent:path}/exec", **schemas.of(Executed, ExecRequest))
    async def exec_in_workspace(agent: str, request: Request) -> Response:
        body = await read_body(request, ExecRequest)
        _check_command(body.command)
        command = await asyncio.to_thread(control.command_in, agent, body.command)
        return json_response(await _execute(command, body.timeout_s, settings))

    @with_token.post("/api/live/agents/{agent:path}/keep", **schemas.of(Kept, KeepRequest))
    async def keep_changes(agent: str, request: Request) -> Response:
        """409 on a conflict, having changed nothing."""
        body = await read_body(request, KeepRequest)
        return json_response(await asyncio.to_thread(control.keep, agent, body.force))

    @with_token.post("/api/live/agents/{agent:path}/kill", **schemas.of(LiveAgent))
    def kill_agent(agent: str) -> Response:
        return json_response(control.kill(agent))

    @with_token.delete("/api/live/{name:path}", **schemas.of(list[LiveFamily]))
    def remove_live(name: str) -> Response:
        """An agent or a snapshot, with all that came of it. Gives what is left."""
        control.remove(name)
        return json_response(control.families())

    app.router.routes += with_token.routes


def _check_command(command: list[str]) -> None:
    for word in command:
        check_system_text(word, "argument")


async def _execute(command: list[str], timeout_s: float, settings: Settings) -> Executed:
    """Run a command to its end. However it ends, every process in its group is then killed."""
    process = await asyncio.create_subprocess_exec(
        *command,
        env=dict(settings.env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout is not None
    output = b""
    try:
        async with asyncio.timeout(timeout_s):
            while chunk := await process.stdout.read(1 << 16):
                output = (output + chunk)[-_MAX_OUTPUT_BYTES:]
            exit_code = await process.wait()
        return Executed(exit_code=exit_code, output=output.decode(errors="replace"))
    except TimeoutError:
        raise ForkMindError(f"The command was killed after {timeout_s:g} s. Raise `timeoutS`.") from None
    finally:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
