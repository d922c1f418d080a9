"""`forkmind live`: run an agent, take snapshots of it, and spawn and steer copies from those."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.live import (
    fan_out_exit_code,
    print_agent,
    print_agent_diff,
    print_agents,
    print_family,
    print_fan_out,
)
from forkmind.cli.render.terminal import printable
from forkmind.cli.render.wording import count
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.livebranch.control import Control

Name = Annotated[str, Argument(metavar="AGENT", help="Its name, its id, or SNAPSHOT/NAME.")]
Command = Annotated[list[str], Argument(help="The program and its arguments, after `--`.")]

_POLL_S = 0.2


@contextmanager
def _open_control() -> Iterator["Control"]:
    """Open the store, and yield what reaches its live agents."""
    from forkmind.livebranch.control import Control

    with open_store() as database:
        yield Control(database)


def run(
    command: Command,
    name: Annotated[str, Option(help="A name to branch it by.")],
    workspace: Annotated[
        str | None, Option(metavar="DIR", help="A folder that each child gets its own copy of.")
    ] = None,
    provider: Annotated[str | None, Option(help="Send every call to this provider.")] = None,
    upstream: Annotated[str | None, Option("--upstream", "-u", help="Send every call to this base URL.")] = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Run it in the background, with a log.")] = False,
) -> None:
    """Run an agent that can be branched at its next safe point."""
    from forkmind.livebranch.running import live_run

    with _open_control() as control:
        control.check_free(name)
    _, status, supervisor_stays = live_run(
        current_settings(),
        Path.cwd(),
        name,
        command,
        workspace=workspace,
        provider=provider,
        upstream=upstream,
        detach=detach,
    )
    if supervisor_stays:
        state = "is running" if detach else "has ended, and its snapshots stay"
        terminal.note(f"forkmind: {name} {state}. `forkmind live rm {name}` removes it all.")
    terminal.exit_as_program(status)


def supervise() -> None:
    """The process behind `live run`."""
    from forkmind.livebranch import running

    settings = current_settings()
    with open_store(settings) as database, open(os.dup(0), closefd=False) as from_live_run:
        running.supervise(settings, database, Path.cwd(), from_live_run, sys.stdout)
        database.close()
        os._exit(0)  # A thread may still be reading from `live run`.


def branch(
    name: Name,
    timeout: Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for a safe point.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Take a snapshot, and print its id. The agent goes on."""
    with _open_control() as control:
        snapshot = control.branch(name, timeout)
    line = f"{snapshot.id}  paused {snapshot.pause_ms:.1f} ms"
    if snapshot.copy_ms:
        line += f", and {snapshot.copy_ms:.1f} ms to copy files"
    terminal.print_result(snapshot, as_json, line)


def spawn(
    snapshot: Annotated[str, Argument(help="A snapshot's id.")],
    hints: Annotated[list[str] | None, Option("--hint", metavar="NAME=TEXT", help="One child. Repeatable.")] = None,
    number: Annotated[int | None, Option("--number", "-n", help="This many of each hint, or without one.")] = None,
    wait: Annotated[bool, Option("--wait", "-w", help="Wait for them, and show the results.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start children from a snapshot, even after its source has ended."""
    hints_by_name = _parse_hints(hints or [])
    with _open_control() as control:
        children = control.spawn(snapshot, hints_by_name, number)
        if wait:
            fan_out = control.wait(snapshot)
            print_fan_out(fan_out, as_json)
            raise Exit(fan_out_exit_code(fan_out))
    if as_json:
        terminal.print_json(children)
    else:
        print_agents(children)


def _parse_hints(values: list[str]) -> dict[str, str | None]:
    hints_by_name: dict[str, str | None] = {}
    for value in values:
        name, equals_sign, text = value.partition("=")
        if not equals_sign or name in hints_by_name:
            raise InputError("--hint takes NAME=TEXT, with a name of its own for each child. Correct it.")
        hints_by_name[name] = text
    return hints_by_name


def ls(
    snapshot: Annotated[str | None, Argument(help="Show this snapshot's agents side by side.")] = None,
    as_json: AsJson = False,
) -> None:
    """List live agents and their snapshots."""
    with _open_control() as control:
        if snapshot:
            print_fan_out(control.fan_out(snapshot, save=True), as_json)
            return
        families = control.families()
    if as_json:
        terminal.print_json(families)
    elif families:
        for family in families:
            print_family(family)
    else:
        terminal.note("No agent is live. Start one with `forkmind live run --name NAME -- COMMAND`.")


def logs(
    name: Name,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what an agent wrote to stdout and stderr."""
    with _open_control() as control:
        if as_json:
            terminal.print_json({"log": control.log(name)})
        elif follow:
            _follow_log(control, name)
        else:
            print(printable(control.log(name)), end="")


def _follow_log(control: "Control", name: str) -> None:
    path = control.log_file(name)
    while not path.exists() and control.is_running(name):  # It is still starting.
        time.sleep(_POLL_S)
    with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as stream:
        while True:
            was_running = control.is_running(name)  # Asked before the read, so that its last lines are not missed.
            print(printable(stream.read()), end="", flush=True)
            if not was_running:
                return
            time.sleep(_POLL_S)


def hint(name: Name, text: Annotated[str, Argument(help="Empty for none.")], as_json: AsJson = False) -> None:
    """Steer a running agent: its later calls get this hint in place of the last."""
    with _open_control() as control:
        agent = control.hint(name, text)
    print_agent(agent, as_json)


def exec_(name: Name, command: Command) -> None:
    """Run a command in an agent's workspace."""
    if command[0] == "--":  # The parser leaves it in, since it stops reading flags at the agent's name.
        command = command[1:]
    with _open_control() as control:
        words = control.command_in(name, command)
    os.execv(words[0], words)


def kill(name: Name, as_json: AsJson = False) -> None:
    """Stop an agent. Its workspace and its snapshots stay."""
    with _open_control() as control:
        agent = control.kill(name)
    print_agent(agent, as_json)


def rm(name: Annotated[str, Argument(help="An agent or a snapshot.")], as_json: AsJson = False) -> None:
    """Remove an agent or a snapshot, with all that came of it. Recorded calls stay."""
    with _open_control() as control:
        control.remove(name)
    terminal.print_result({"removed": name}, as_json, f"Removed {name}.")


def diff(
    a: Name,
    b: Name,
    full: Annotated[bool, Option("--full", help="Show unchanged text too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two agents' files and calls. `control` is the one that they were branched from."""
    with _open_control() as control:
        differences = control.diff(a, b)
    if as_json:
        terminal.print_json(differences)
    else:
        print_agent_diff(differences, full)


def keep(
    name: Name,
    force: Annotated[bool, Option("--force", help="Overwrite what has changed since.")] = False,
    as_json: AsJson = False,
) -> None:
    """Copy a child's changes back into the real workspace. Exits 1 on a conflict, having changed nothing."""
    with _open_control() as control:
        kept = control.keep(name, force)
    lines = [f"{change.op:<8} {change.path}" for change in kept.changed]
    lines.append(f"Kept {count(len(kept.changed), 'change')} in {kept.workspace}.")
    terminal.print_result(kept, as_json, "\n".join(lines))


COMMANDS: list[Callable[..., None]] = [run, branch, spawn, ls, logs, hint, exec_, diff, keep, kill, rm, supervise]
