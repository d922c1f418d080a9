"""The `forkmind` command, and the one place where errors become exit codes."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable, Iterable
from typing import Annotated

import typer

from forkmind._version import __version__
from forkmind.cli.commands import (
    capsules,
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
)
from forkmind.cli.helptext import Command, Group
from forkmind.cli.render.terminal import printable
from forkmind.errors import ForkMindError

_ALLOCATIONS_PER_COLLECTION = 50_000  # Imports make many objects and little garbage.

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Record": [recording.run, recording.start, recording.demo, recording.mcp],
    "Read": [reading.log, reading.show, reading.search, reading.runs, reading.stats, reading.tag],
    "Travel in time": [timetravel.fork, timetravel.replay, timetravel.diff, timetravel.rerun],
    "Keep context": sessions.TOP_LEVEL,
    "Look after the store": [
        store.init,
        store.export,
        store.import_,
        telemetry.otlp,
        retention.backup,
        retention.rm,
        retention.prune,
        store.verify,
        store.doctor,
    ],
}


def _named(commands: Iterable[Callable[..., None]]) -> dict[str, Callable[..., None]]:
    return {command.__name__.rstrip("_"): command for command in commands}


# Commands with commands of their own: their panel, their help, and those by name.
_GROUPS: dict[str, tuple[str, str, dict[str, Callable[..., None]]]] = {
    "regression": ("Test", "Pin single answers, and run them as tests.", regression.commands("case")),
    "trajectory": ("Test", "Pin whole routes of tool calls, and run them as tests.", regression.commands("trajectory")),
    "live": ("Travel in time", "Fork a running agent into steered copies.", _named(live.COMMANDS)),
    "context": ("Keep context", "Offload context into encrypted capsules, and restore it.", _named(capsules.COMMANDS)),
    "space": ("Keep context", "Lines of work, with their branches of checkpoints.", _named(spaces.COMMANDS)),
    "session": ("Keep context", "Chats, and what the model sees in them.", _named(sessions.COMMANDS)),
    "checkpoint": ("Keep context", "Save, draft, compare and merge what was decided.", _named(checkpoints.COMMANDS)),
    "context replicas": ("Commands", "Mirror capsules to other folders.", _named(replicas.COMMANDS)),
}
# Groups took their words from npm ForkMind or from git, so each answers to the other's too.
_SYNONYMS = {"rm": "remove", "remove": "rm", "ls": "list", "list": "ls"}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"forkmind {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Version control for what a model sees. Begin with `forkmind run -- python agent.py`."""


def create_app(only: str | None = None) -> typer.Typer:
    """Building every command takes longer than most of them run. So given one's name, it has just that one."""
    known = only in (*_GROUPS, *(name for commands in _COMMANDS.values() for name in _named(commands)))
    app = typer.Typer(
        name="forkmind",
        cls=Group,
        callback=_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # They would print local variables, and so keys.
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, commands in _COMMANDS.items():
        for name, command in _named(commands).items():
            if known and name != only:
                continue
            # What follows a program's name is that program's, even without `--`.
            settings = {"allow_interspersed_args": command is not recording.run}
            app.command(name, cls=Command, rich_help_panel=panel, context_settings=settings)(command)
    groups = {"": app}
    for path, (panel, about, members) in _GROUPS.items():
        if known and path.partition(" ")[0] != only:
            continue
        groups[path] = group = typer.Typer(cls=Group, help=about, no_args_is_help=True)
        for member, command in members.items():
            settings = {"allow_interspersed_args": command not in (live.run, live.exec_)}
            group.command(member, cls=Command, hidden=command is live.supervise, context_settings=settings)(command)
            if member in _SYNONYMS:
                group.command(_SYNONYMS[member], cls=Command, hidden=True)(command)
        outer, _, name = path.rpartition(" ")
        groups[outer].add_typer(group, name=name, rich_help_panel=panel)
    return app


class _LogFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"forkmind: {printable(super().format(record))}"


def _with_flags(error: ForkMindError) -> str:
    """The error's message, and the flags for the options that it speaks of."""
    flags = ["--" + option.replace("_", "-") for option in error.options]
    if not flags:
        return str(error)
    return f"{error} See {', '.join(flags)}."


def main(args: list[str] | None = None) -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # The last collection would only free what the exit frees anyway.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormat())
    logging.basicConfig(handlers=[handler])
    try:
        create_app(next(iter(sys.argv[1:] if args is None else args), None))(args, prog_name="forkmind")
    except ForkMindError as error:
        print(f"forkmind: {printable(_with_flags(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(
            f"forkmind: {printable(str(error))}. Check the path, its permissions and the free space.", file=sys.stderr
        )
        sys.exit(1)


def main_mcp() -> None:
    main(["mcp", *sys.argv[1:]])
