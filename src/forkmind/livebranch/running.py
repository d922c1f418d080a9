"""Running a program that can be branched.

`forkmind run` has the supervisor in its own process, which ends with the program and its children. `forkmind live run`
starts the supervisor as a background process, which can outlive the program. The two talk in lines of JSON.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from forkmind.capture.launch.companions import Companion, Launch, hooks_of
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy, embedded_proxy
from forkmind.capture.launch.environment import Redirection, plan_redirection
from forkmind.capture.launch.process import CannotRunError, run_process, shell_code
from forkmind.capture.launch.runs import Program, execute, prepare_program, record_program
from forkmind.errors import ForkMindError, InputError
from forkmind.history.records import RunRecord
from forkmind.livebranch.agent.link import LINK, OWN_BRANCH, WORKSPACE
from forkmind.livebranch.members import Agent, Workspace
from forkmind.livebranch.supervisor import ENDED_FROM_TERMINAL, INTERRUPTED, Supervisor
from forkmind.settings import Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

_BOOT = Path(__file__).parent / "agent" / "boot"
_LISTED_AGENTS = 8


def require_fork() -> None:
    if not hasattr(os, "fork"):
        raise InputError("Live branches need fork(2), which Windows lacks. Use WSL.")


def workspace_at(path: Path) -> Workspace:
    """Describe the folder that a user named as the workspace."""
    real_path = path.resolve()
    if not real_path.is_dir():
        raise InputError(f"The workspace {path} is not a folder. Make it first, or name another.")
    return Workspace.real_folder(real_path)


class _SupervisedProgram(NamedTuple):
    """A supervisor that is ready, with the command and the environment to start its agent with."""

    supervisor: Supervisor
    proxy: EmbeddedProxy
    command: list[str]
    env: dict[str, str]


@contextmanager
def _supervised(
    settings: Settings,
    database: Database,
    program: Program,
    workspace: Workspace | None = None,
    companions: Sequence[Companion] = (),
) -> Iterator[_SupervisedProgram]:
    """Run a proxy and a supervisor for a program during the block."""
    run = program.run
    source = Agent(run=run, name=run.name or run.id, database=database, folder=Path(), workspace=workspace)
    supervisor = Supervisor(settings, source)
    hooks = [*source.hooks, *hooks_of(companions)]
    with (
        embedded_proxy(settings, database, run, program.plan.overrides, hooks) as proxy,
        supervisor.serving(proxy),
    ):
        source.folder = supervisor.tree.temp_folder.path
        env = dict(program.environment(proxy.url))
        for variable in (OWN_BRANCH, WORKSPACE):  # They are set if this was started by another supervisor's agent.
            env.pop(variable, None)
        env[LINK] = str(supervisor.tree.link)
        if workspace:
            env[WORKSPACE] = str(workspace.path)
        yield _SupervisedProgram(supervisor, proxy, program.command(proxy.url), env)


# `forkmind run`


def record_branching_program(
    settings: Settings,
    database: Database,
    command: Sequence[str],
    cwd: Path,
    plan: Redirection,
    name: str | None,
    companions: Sequence[Companion] = (),
) -> tuple[RunRecord, int, list[Path]]:
    """Record a program until it and its children have ended. Return its run, its status and the results folders."""
    if not hasattr(os, "fork"):
        run = record_program(settings, database, command, cwd, plan, name=name, companions=companions)
        return run, run.exit_code or 0, []
    program = prepare_program(settings, command, cwd, plan, name)
    with _supervised(settings, database, program, companions=companions) as supervised:
        supervisor = supervised.supervisor

        def on_start(pid: int) -> None:
            supervisor.run(supervisor.source_started(pid))

        launch = Launch(run=program.run, command=supervised.command, env=supervised.env, cwd=cwd)
        status = execute(launch, supervised.proxy, companions, on_start)
        exit_code = shell_code(status)
        supervisor.run(supervisor.source_ended(exit_code))
        if exit_code not in INTERRUPTED:
            _wait_for_children(supervisor)
        snapshots = list(supervisor.tree.snapshots.values())
    return program.run, status, [snapshot.results for snapshot in snapshots if snapshot.results.exists()]


def _wait_for_children(supervisor: Supervisor) -> None:
    agents = list(supervisor.tree.agents.values())  # A copy, since the event loop's thread may add to them.
    names = [agent.name for agent in agents if not agent.ended.is_set()]
    if names:
        ellipsis = "…" if len(names) > _LISTED_AGENTS else ""
        log.warning("Waiting for %s. Ctrl-C ends them.", ", ".join(names[:_LISTED_AGENTS]) + ellipsis)
    with suppress(KeyboardInterrupt):
        supervisor.run(supervisor.wait_for_children())


# `forkmind live run`: the foreground process


def _send(stream: IO[str], **fields: object) -> None:
    """Send a line of JSON to the other process, if it is still there."""
    with suppress(OSError):
        print(json.dumps(fields), file=stream, flush=True)


class _SupervisorError(ForkMindError):
    """An error from the supervisor's process, raised again in the foreground."""

    def __init__(self, message: str, exit_code: int, options: Sequence[str] = ()) -> None:
        super().__init__(message, options=options)
        self.exit_code = exit_code
        self.http_status = 500 if exit_code == 1 else 400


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
    """Start a supervisor in the background, and run a program under it.

    Return the run's id, the program's status as `run_process` gives it, and whether the supervisor stays.
    """
    require_fork()
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "forkmind", "live", "supervise"],
        cwd=cwd,
        env={**settings.env, "FORKMIND_DIR": str(settings.store_dir)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )
    to_supervisor = process.stdin
    from_supervisor = process.stdout
    assert to_supervisor
    assert from_supervisor
    threading.Thread(target=process.wait, daemon=True).start()  # So that it leaves no zombie.
    status = 0
    stays = True
    with suppress(BrokenPipeError), from_supervisor, to_supervisor:
        _send(
            to_supervisor,
            name=name,
            command=list(command),
            workspace=workspace,
            provider=provider,
            upstream=upstream,
            detach=detach,
        )
        answer = _read_answer(from_supervisor)
        if not detach:
            status = run_process(
                answer["command"], answer["env"], cwd, on_start=lambda pid: _send(to_supervisor, pid=pid)
            )
            _send(to_supervisor, code=shell_code(status))
            stays = bool(from_supervisor.readline())
    return answer["run"], status, stays


def _read_answer(from_supervisor: IO[str]) -> Any:
    line = from_supervisor.readline()
    if not line:
        raise _SupervisorError("The supervisor did not start. Run `forkmind doctor`.", exit_code=1)
    answer = json.loads(line)
    if "error" in answer:
        raise _SupervisorError(answer["error"], answer["code"], answer.get("options", ()))
    return answer


# `forkmind live run`: the supervisor's process


def supervise(
    settings: Settings, database: Database, cwd: Path, from_foreground: IO[str], to_foreground: IO[str]
) -> None:
    """Supervise the program that `live_run` asks for.

    This stays while there are snapshots, and ends everything if the foreground process is killed.
    """
    request = json.loads(from_foreground.readline())
    try:
        plan = plan_redirection(settings, cwd, request["provider"], request["upstream"], command=request["command"])
        program = prepare_program(settings, request["command"], cwd, plan, request["name"])
        workspace = workspace_at(cwd / request["workspace"]) if request["workspace"] else None
    except ForkMindError as error:
        _send(to_foreground, error=str(error), code=error.exit_code, options=error.options)
        return
    with _supervised(settings, database, program, workspace) as supervised:
        supervisor = supervised.supervisor
        _add_boot_folder(supervised.env)
        supervisor.run(supervisor.announce())
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if request["detach"]:
            follow = partial(_run_detached, supervised, to_foreground)
        else:
            follow = partial(_follow_foreground, supervised, from_foreground, to_foreground)
        threading.Thread(target=follow, daemon=True).start()
        try:
            supervisor.dismissed.wait()
        except KeyboardInterrupt:
            supervisor.run(supervisor.dismiss(keep_copies=True))


def _add_boot_folder(env: dict[str, str]) -> None:
    """Make a Python agent run `agent/boot/sitecustomize.py` at start-up."""
    folders = [str(_BOOT)]
    if env.get("PYTHONPATH"):
        folders.append(env["PYTHONPATH"])
    env["PYTHONPATH"] = os.pathsep.join(folders)


def _run_detached(supervised: _SupervisedProgram, to_foreground: IO[str]) -> None:
    """Run the program from this process, with its output in a log."""
    supervisor = supervised.supervisor
    env = {"PYTHONUNBUFFERED": "1", **supervised.env}
    try:
        with supervisor.source.log_file.open("ab") as output:
            process = subprocess.Popen(
                supervised.command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
    except OSError as error:
        _send(to_foreground, error=str(CannotRunError(supervised.command[0], error)), code=126)
        supervisor.dismissed.set()
        return
    supervisor.run(supervisor.source_started(process.pid))
    _send(to_foreground, run=supervisor.source.run.id)
    status = process.wait()
    supervisor.run(supervisor.source_ended(status))


def _follow_foreground(supervised: _SupervisedProgram, from_foreground: IO[str], to_foreground: IO[str]) -> None:
    """Have the foreground process run the program, and decide at its end whether the supervisor stays."""
    supervisor = supervised.supervisor
    _send(to_foreground, run=supervisor.source.run.id, command=supervised.command, env=supervised.env)
    exit_code = _wait_for_exit_code(supervisor, from_foreground)
    if exit_code is None:
        supervisor.run(supervisor.dismiss(keep_copies=True))
        return
    killed_on_request = supervisor.source.killed
    supervisor.run(supervisor.source_ended(exit_code))
    user_gave_up = exit_code in ENDED_FROM_TERMINAL and not killed_on_request
    if supervisor.tree.snapshots and not user_gave_up:
        _send(to_foreground, stays=True)
    elif exit_code in INTERRUPTED:
        supervisor.run(supervisor.dismiss(keep_copies=True))
    else:
        supervisor.dismissed.set()


def _wait_for_exit_code(supervisor: Supervisor, from_foreground: IO[str]) -> int | None:
    """Note the program's start, and return its exit code. Return None if the foreground process goes away first."""
    for line in from_foreground:
        report = json.loads(line)
        if "pid" not in report:
            return int(report["code"])
        supervisor.run(supervisor.source_started(report["pid"]))
    return None
