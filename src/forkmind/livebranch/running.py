"""Running a program that can be branched: within `forkmind run`, or under a supervisor that outlives it."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from forkmind.capture.launch.embedded_proxy import embedded_proxy
from forkmind.capture.launch.environment import Redirection, plan_redirection
from forkmind.capture.launch.process import CannotRunError, run_process, shell_code
from forkmind.capture.launch.runs import Program, prepare_program, record_program
from forkmind.errors import ForkMindError, InputError
from forkmind.history.records import RunRecord
from forkmind.livebranch.agent.link import LINK
from forkmind.livebranch.members import Agent, Workspace
from forkmind.livebranch.supervisor import Supervisor
from forkmind.settings import Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

_BOOT = Path(__file__).parent / "agent" / "boot"
_INTERRUPTED = (129, 130, 131, 137, 143)  # Ended by SIGHUP, SIGINT, SIGQUIT, SIGKILL or SIGTERM.
_OF_ANOTHER_FAMILY = ("FORKMIND_BRANCH", "FORKMIND_WORKSPACE")


def require_fork() -> None:
    if not hasattr(os, "fork"):
        raise InputError("Live branches need fork(2), which Windows lacks. Use WSL.")


def workspace_at(path: Path) -> Workspace:
    if not (real := path.resolve()).is_dir():
        raise InputError(f"The workspace {path} is not a folder. Make it first, or name another.")
    return Workspace(real, real, real)


@contextmanager
def _supervised(
    settings: Settings, database: Database, program: Program, workspace: Workspace | None = None
) -> Iterator[tuple[Supervisor, list[str], dict[str, str]]]:
    """Yields the command and the environment to start it with."""
    run = program.run
    supervisor = Supervisor(settings, source := Agent(run, run.name or run.id, database, Path(), workspace=workspace))
    with (
        embedded_proxy(settings, database, run, program.plan.overrides, source.hooks) as proxy,
        supervisor.attending(proxy),
    ):
        source.folder = Path(supervisor.family.link.folder)
        env = {name: value for name, value in program.environment(proxy.url).items() if name not in _OF_ANOTHER_FAMILY}
        env |= {LINK: str(supervisor.family.link), **({"FORKMIND_WORKSPACE": str(workspace.path)} if workspace else {})}
        yield supervisor, program.command(proxy.url), env


def record_branching_program(
    settings: Settings, database: Database, command: Sequence[str], cwd: Path, plan: Redirection, name: str | None
) -> tuple[RunRecord, int, list[Path]]:
    """`forkmind run`. It ends when the program and its children have. Gives its status, and their results."""
    if not hasattr(os, "fork"):
        run = record_program(settings, database, command, cwd, plan, name=name)
        return run, run.exit_code or 0, []
    program = prepare_program(settings, command, cwd, plan, name)
    with _supervised(settings, database, program) as (supervisor, words, env):
        try:
            status = run_process(words, env, cwd, on_start=lambda pid: supervisor.run(supervisor.source_started(pid)))
        except CannotRunError as error:
            program.run.exit_code = error.exit_code
            raise
        supervisor.run(supervisor.source_ended(code := shell_code(status)))
        if code not in _INTERRUPTED:
            if running := [one.name for one in list(supervisor.family.agents.values()) if not one.ended.is_set()]:
                log.warning("Waiting for %s. Ctrl-C ends them.", ", ".join(running[:8]) + "…" * bool(running[8:]))
            with suppress(KeyboardInterrupt):
                supervisor.run(supervisor.wait_for_children())
        folders = [one.results for one in list(supervisor.family.snapshots.values())]
    return program.run, status, [folder for folder in folders if folder.exists()]


def _tell(stream: IO[str], **fields: object) -> None:
    with suppress(OSError):
        print(json.dumps(fields), file=stream, flush=True)


def supervise(settings: Settings, database: Database, cwd: Path, front: IO[str], back: IO[str]) -> None:
    """The process behind `live run`. It stays while there are snapshots, and ends everything if its front is killed."""
    asked = json.loads(front.readline())
    try:
        plan = plan_redirection(settings, cwd, asked["provider"], asked["upstream"], command=asked["command"])
        program = prepare_program(settings, asked["command"], cwd, plan, asked["name"])
        workspace = asked["workspace"] and workspace_at(cwd / asked["workspace"])
    except ForkMindError as error:
        return _tell(back, error=str(error), code=error.exit_code)
    with _supervised(settings, database, program, workspace) as (supervisor, words, env):
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_BOOT), env.get("PYTHONPATH"))))
        supervisor.run(supervisor.open())
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        follow = _run_detached if asked["detach"] else _follow_front
        threading.Thread(target=follow, args=(supervisor, words, env, front, back), daemon=True).start()
        try:
            supervisor.dismissed.wait()
        except KeyboardInterrupt:
            supervisor.run(supervisor.dismiss(keep_copies=True))
    return None


def _run_detached(supervisor: Supervisor, words: list[str], env: dict[str, str], front: IO[str], back: IO[str]) -> None:
    try:
        with (supervisor.source.folder / "log").open("ab") as output:
            process = subprocess.Popen(
                words, env={"PYTHONUNBUFFERED": "1", **env}, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
    except OSError as error:
        _tell(back, error=str(CannotRunError(words[0], error)), code=126)
        return supervisor.dismissed.set()
    supervisor.run(supervisor.source_started(process.pid))
    _tell(back, run=supervisor.source.run.id)
    return supervisor.run(supervisor.source_ended(process.wait()))


def _follow_front(supervisor: Supervisor, words: list[str], env: dict[str, str], front: IO[str], back: IO[str]) -> None:
    _tell(back, run=supervisor.source.run.id, command=words, env=env)
    for said in map(json.loads, front):
        if "pid" in said:
            supervisor.run(supervisor.source_started(said["pid"]))
            continue
        asked_for = supervisor.source.killed
        supervisor.run(supervisor.source_ended(said["code"]))
        if supervisor.family.snapshots and (asked_for or said["code"] not in _INTERRUPTED[:3]):
            return _tell(back, stays=True)
        if said["code"] not in _INTERRUPTED:
            return supervisor.dismissed.set()
        break
    return supervisor.run(supervisor.dismiss(keep_copies=True))


class _SupervisorError(ForkMindError):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.exit_code, self.http_status = code, 500 if code == 1 else 400


def live_run(
    settings: Settings,
    cwd: Path,
    name: str,
    command: Sequence[str],
    *,
    workspace: str | None,
    provider: str | None,
    upstream: str | None,
    detach: bool,
) -> tuple[str, int, bool]:
    """The run's id, the program's status as `run_process` gives it, and whether the supervisor stays."""
    require_fork()
    behind = subprocess.Popen(
        [sys.executable, "-P", "-m", "forkmind", "live", "supervise"],
        cwd=cwd,
        env={**settings.env, "FORKMIND_DIR": str(settings.store_dir)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )
    to, back = behind.stdin, behind.stdout
    assert to and back
    threading.Thread(target=behind.wait, daemon=True).start()
    with suppress(BrokenPipeError), back, to:
        _tell(
            to,
            name=name,
            command=list(command),
            workspace=workspace,
            provider=provider,
            upstream=upstream,
            detach=detach,
        )
        told = json.loads(
            back.readline() or '{"error": "The supervisor did not start. Run `forkmind doctor`.", "code": 1}'
        )
        if "error" in told:
            raise _SupervisorError(told["error"], told["code"])
        code, stays = 0, True
        if not detach:
            code = run_process(told["command"], told["env"], cwd, on_start=lambda pid: _tell(to, pid=pid))
            _tell(to, code=shell_code(code))
            stays = bool(back.readline())
    return told["run"], code, stays
