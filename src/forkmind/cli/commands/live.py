"""`forkmind live`."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli.options import AsJson, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import count, inline, plain, printable
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.livebranch.control import Control
    from forkmind.livebranch.models import FanOut, LiveAgent

Name = Annotated[str, Argument(metavar="AGENT", help="Its name, its id, or SNAPSHOT/NAME.")]
Command = Annotated[list[str], Argument(help="The program and its arguments, after `--`.")]


@contextmanager
def _control() -> Iterator["Control"]:
    from forkmind.livebranch.control import Control

    with opened() as database:
        yield Control(database)


def _print_agents(agents: "Sequence[LiveAgent]") -> None:
    table = terminal.table("agent", "id", "state", "snapshot", "pid", "hint")
    for one in agents:
        state = one.state + (f" ({one.exit_code})" if one.exit_code else "")
        table.add_row(
            *map(inline, (one.name, one.id, state, one.snapshot or "", str(one.pid or ""), (one.hint or "")[:60]))
        )
    terminal.console().print(table)


def print_fan_out(fan_out: "FanOut", as_json: bool) -> None:
    """Exits 1 if a child failed."""
    if as_json:
        terminal.print_json(fan_out)
    else:
        table = terminal.table("agent", "state", "calls", "tokens", "files", "answer", numeric=("calls", "files"))
        for one in fan_out.agents:
            tokens = terminal.tokens(one.input_tokens, one.output_tokens)
            table.add_row(
                *map(inline, (one.name, one.state, str(one.calls), tokens, str(len(one.changed)), one.answer[:80]))
            )
        terminal.console().print(table)
        terminal.notes([f"The results are in {fan_out.snapshot.results}"])
    raise Exit(int(any(one.state in ("failed", "killed") for one in fan_out.agents[1:])))


def run(
    command: Command,
    name: Annotated[str, Option(help="A name to branch it by.")],
    workspace: Annotated[
        str | None, Option(metavar="DIR", help="A folder that each child gets its own copy of.")
    ] = None,
    provider: Annotated[str | None, Option(help="Send every call to this provider.")] = None,
    upstream: Annotated[str | None, Option(help="Send every call to this base URL.")] = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Run it in the background, with a log.")] = False,
) -> None:
    """Run an agent that can be branched at its next safe point."""
    from forkmind.livebranch.running import live_run

    with _control() as control:
        control.check_free(name)
    _, code, stays = live_run(
        current_settings(),
        Path.cwd(),
        name,
        command,
        workspace=workspace,
        provider=provider,
        upstream=upstream,
        detach=detach,
    )
    if stays:
        terminal.notes(
            [
                f"{name} {'is running' if detach else 'has ended, and its snapshots stay'}. "
                f"`forkmind live rm {name}` removes it all."
            ]
        )
    terminal.exit_as_program(code)


def supervise() -> None:
    """The process behind `live run`."""
    from forkmind.livebranch import running

    with opened(settings := current_settings()) as database, open(os.dup(0), closefd=False) as front:
        running.supervise(settings, database, Path.cwd(), front, sys.stdout)
        database.close()
        os._exit(0)  # A thread may still be reading from the front.


def branch(
    name: Name,
    timeout: Annotated[float, Option(metavar="SECONDS", min=0, help="How long to wait for a safe point.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Take a snapshot, and print its id. The agent goes on."""
    with _control() as control:
        made = control.branch(name, timeout)
    if as_json:
        terminal.print_json(made)
    else:
        print(
            f"{made.id}  paused {made.pause_ms:.1f} ms"
            + f", and {made.copy_ms:.1f} ms to copy files" * bool(made.copy_ms)
        )


def spawn(
    snapshot: Annotated[str, Argument(help="A snapshot's id.")],
    hints: Annotated[list[str] | None, Option("--hint", metavar="NAME=TEXT", help="One child. Repeatable.")] = None,
    number: Annotated[int | None, Option("--number", "-n", help="This many of each hint, or without one.")] = None,
    wait: Annotated[bool, Option("--wait", "-w", help="Wait for them, and show the results.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start children from a snapshot, even after its source has ended."""
    pairs = [hint.partition("=") for hint in hints or []]
    if not all(sign for _, sign, _ in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
        raise InputError("--hint takes NAME=TEXT, with a name of its own for each child. Correct it.")
    with _control() as control:
        children = control.spawn(snapshot, {name: text for name, _, text in pairs}, number)
        if wait:
            print_fan_out(control.wait(snapshot), as_json)
    terminal.print_json(children) if as_json else _print_agents(children)


def ls(
    snapshot: Annotated[str | None, Argument(help="Show this snapshot's agents side by side.")] = None,
    as_json: AsJson = False,
) -> None:
    """List live agents and their snapshots."""
    with _control() as control:
        if snapshot:
            with suppress(Exit):
                print_fan_out(control.fan_out(snapshot, save=True), as_json)
            return
        families = control.families()
    if as_json:
        terminal.print_json(families)
    elif not families:
        terminal.note("No agent is live. Start one with `forkmind live run --name NAME -- COMMAND`.")
    for family in [] if as_json else families:
        _print_agents(family.agents)
        names = {one.id: one.name for one in family.agents}
        for one in family.snapshots:
            print(printable(f"snapshot {one.id} of {names[one.source]}, at {terminal.local_time(one.created_at)}"))


def logs(
    name: Name,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what an agent wrote to stdout and stderr."""
    with _control() as control:
        if as_json or not follow:
            terminal.print_json({"log": control.log(name)}) if as_json else print(printable(control.log(name)), end="")
            return
        path = control.log_file(name)
        while not path.exists() and control.is_running(name):  # It is still starting.
            time.sleep(0.2)
        with suppress(FileNotFoundError), path.open(errors="replace") as stream:
            while follow:
                follow = control.is_running(name)
                print(printable(stream.read()), end="", flush=True)
                time.sleep(0.2 * follow)


def hint(name: Name, text: Annotated[str, Argument(help="Empty for none.")], as_json: AsJson = False) -> None:
    """Steer a running agent: its later calls get this hint in place of the last."""
    with _control() as control:
        agent = control.hint(name, text)
    terminal.print_json(agent) if as_json else _print_agents([agent])


def exec_(name: Name, command: Command) -> None:
    """Run a command in an agent's workspace."""
    with _control() as control:
        words = control.command_in(name, command[1:] if command[0] == "--" else command)
    os.execv(words[0], words)


def kill(name: Name, as_json: AsJson = False) -> None:
    """Stop an agent. Its workspace and its snapshots stay."""
    with _control() as control:
        agent = control.kill(name)
    terminal.print_json(agent) if as_json else _print_agents([agent])


def rm(name: Annotated[str, Argument(help="An agent or a snapshot.")], as_json: AsJson = False) -> None:
    """Remove an agent or a snapshot, with all that came of it. Recorded calls stay."""
    with _control() as control:
        control.remove(name)
    terminal.print_json({"removed": name}) if as_json else print(printable(f"Removed {name}."))


def diff(
    a: Name,
    b: Name,
    full: Annotated[bool, Option("--full", help="Show unchanged text too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two agents' files and calls. `control` is the one that they were branched from."""
    from forkmind.cli.render.comparison import print_comparison

    with _control() as control:
        found = control.diff(a, b)
    if as_json:
        terminal.print_json(found)
        return
    out = terminal.console()
    out.print(plain(f"A {found.a} · B {found.b} · differences in {count(len(found.files), 'file')}", "bold"))
    for file in found.files:
        for line in (f"\n{file.path}", *file.patch.splitlines()):
            out.print(plain(line, {"+": "green", "-": "red", "\n": "bold"}.get(line[:1], "")), soft_wrap=True)
    if found.calls:
        print()
        print_comparison(found.calls, full)


def keep(
    name: Name,
    force: Annotated[bool, Option("--force", help="Overwrite what has changed since.")] = False,
    as_json: AsJson = False,
) -> None:
    """Copy a child's changes back into the real workspace. Exits 1 on a conflict, having changed nothing."""
    with _control() as control:
        kept = control.keep(name, force)
    if as_json:
        terminal.print_json(kept)
    else:
        lines = (f"{one.op:<8} {one.path}" for one in kept.changed)
        print(printable("\n".join([*lines, f"Kept {count(len(kept.changed), 'change')} in {kept.workspace}."])))


COMMANDS: list[Callable[..., None]] = [run, branch, spawn, ls, logs, hint, exec_, diff, keep, kill, rm, supervise]
