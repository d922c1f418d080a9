"""The `forkmind` command: the list of its commands, and the one place where errors become exit codes."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import typer

from forkmind._version import __version__
from forkmind.cli.commands import (
    capsules,
    chat,
    checkpoints,
    live,
    reading,
    recording,
    regression,
    replicas,
    retention,
    sessions,
    spaces,
    store,
    telemetry,
    timetravel,
    transfer,
)
from forkmind.cli.helptext import CommandWithValueNames, GroupWithValueNames
from forkmind.cli.render.remedies import with_flags
from forkmind.cli.render.terminal import printable
from forkmind.errors import ForkMindError

CommandFunction = Callable[..., None]

_ALLOCATIONS_PER_COLLECTION = 50_000  # Imports make many objects and little garbage.


def _by_name(commands: Iterable[CommandFunction]) -> dict[str, CommandFunction]:
    """Name each command after its function. `import_` becomes `import`, and `rm_branch` becomes `rm-branch`."""
    return {command.__name__.rstrip("_").replace("_", "-"): command for command in commands}


@dataclass(frozen=True, kw_only=True)
class _CommandGroup:
    """A command that has commands of its own, such as `forkmind live`."""

    panel: str  # The heading that it is listed under in `--help`.
    help: str
    commands: dict[str, CommandFunction]


_COMMANDS_BY_PANEL: dict[str, list[CommandFunction]] = {
    "Record": [recording.run, recording.start, recording.demo, recording.mcp],
    "Read": [reading.log, reading.show, reading.search, reading.runs, reading.stats, reading.tag],
    "Travel in time": [timetravel.fork, timetravel.replay, timetravel.diff, timetravel.rerun],
    "Keep context": chat.COMMANDS,
    "Look after the store": [
        store.init,
        transfer.export,
        transfer.import_,
        telemetry.otlp,
        retention.backup,
        retention.rm,
        retention.prune,
        store.verify,
        store.doctor,
    ],
}

# By the words that follow `forkmind`. A group comes after the group that it is in.
_GROUPS = {
    "regression": _CommandGroup(
        panel="Test", help="Pin single answers, and run them as tests.", commands=regression.commands("case")
    ),
    "trajectory": _CommandGroup(
        panel="Test",
        help="Pin whole routes of tool calls, and run them as tests.",
        commands=regression.commands("trajectory"),
    ),
    "live": _CommandGroup(
        panel="Travel in time", help="Fork a running agent into steered copies.", commands=_by_name(live.COMMANDS)
    ),
    "context": _CommandGroup(
        panel="Keep context",
        help="Offload context into encrypted capsules, and restore it.",
        commands=_by_name(capsules.COMMANDS),
    ),
    "space": _CommandGroup(
        panel="Keep context",
        help="Lines of work, with their branches of checkpoints.",
        commands=_by_name(spaces.COMMANDS),
    ),
    "session": _CommandGroup(
        panel="Keep context", help="Chats, and what the model sees in them.", commands=_by_name(sessions.COMMANDS)
    ),
    "checkpoint": _CommandGroup(
        panel="Keep context",
        help="Save, draft, compare and merge what was decided.",
        commands=_by_name(checkpoints.COMMANDS),
    ),
    "context replicas": _CommandGroup(
        panel="Commands", help="Mirror capsules to other folders.", commands=_by_name(replicas.COMMANDS)
    ),
}

# Groups took their words from npm ForkMind or from git, so each answers to the other's too.
_SYNONYMS = {"rm": "remove", "remove": "rm", "ls": "list", "list": "ls"}

# In these commands, what follows the program's name belongs to the program, even without `--`.
_RUN_A_PROGRAM = (recording.run, live.run, live.exec_)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"forkmind {__version__}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Version control for what a model sees. Begin with `forkmind run -- python agent.py`."""


def create_app(only: str | None = None) -> typer.Typer:
    """Build the Typer application.

    Building every command takes longer than most of them run. So if `only` names a command, the rest are left out.
    """
    names = set(_GROUPS)
    for commands in _COMMANDS_BY_PANEL.values():
        names.update(_by_name(commands))
    if only in names:
        names = {only}

    app = typer.Typer(
        name="forkmind",
        cls=GroupWithValueNames,
        callback=_global_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # They would print local variables, and so keys.
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, commands in _COMMANDS_BY_PANEL.items():
        for name, command in _by_name(commands).items():
            if name in names:
                parsing = _parser_settings(command)
                app.command(name, cls=CommandWithValueNames, rich_help_panel=panel, context_settings=parsing)(command)

    apps_by_path = {"": app}
    for path, group in _GROUPS.items():
        if path.split()[0] in names:
            apps_by_path[path] = _group_app(group)
            parent_path, _, name = path.rpartition(" ")
            apps_by_path[parent_path].add_typer(apps_by_path[path], name=name, rich_help_panel=group.panel)
    return app


def _group_app(group: _CommandGroup) -> typer.Typer:
    app = typer.Typer(cls=GroupWithValueNames, help=group.help, no_args_is_help=True)
    for name, command in group.commands.items():
        hidden = command is live.supervise
        app.command(name, cls=CommandWithValueNames, hidden=hidden, context_settings=_parser_settings(command))(command)
        if name in _SYNONYMS:
            app.command(_SYNONYMS[name], cls=CommandWithValueNames, hidden=True)(command)
    return app


def _parser_settings(command: CommandFunction) -> dict[str, bool]:
    return {"allow_interspersed_args": command not in _RUN_A_PROGRAM}


class _LogFormat(logging.Formatter):
    """Writes a log record as a line from `forkmind`, with its control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        return f"forkmind: {printable(super().format(record))}"


def _set_up_streams() -> None:
    """Make pipes and files UTF-8. Python would use the locale's encoding, which on Windows is one such as cp1252."""
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        with suppress(io.UnsupportedOperation):  # The caller of `main` has begun to read it.
            sys.stdin.reconfigure(encoding="utf-8-sig", errors=sys.stdin.errors)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def _set_up_process() -> None:
    """Tune the garbage collector, and prepare the standard streams and the log."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # The last collection would only free what the exit frees anyway.
    _set_up_streams()
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormat())
    logging.basicConfig(handlers=[handler])


def main(args: list[str] | None = None) -> None:
    """Run one command, by default the one in `sys.argv`, and raise SystemExit with its exit code.

    It may be called again in the same process.
    """
    _set_up_process()
    words = sys.argv[1:] if args is None else args
    try:
        app = create_app(only=words[0] if words else None)
        app(args, prog_name="forkmind")
    except ForkMindError as error:
        print(f"forkmind: {printable(with_flags(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        remedy = "Check the path, its permissions and the free space."
        print(f"forkmind: {printable(str(error))}. {remedy}", file=sys.stderr)
        sys.exit(1)


def main_mcp() -> None:
    """Run `forkmind mcp`. This is the `forkmind-mcp` command."""
    main(["mcp", *sys.argv[1:]])
