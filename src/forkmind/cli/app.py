"""The `forkmind` command: builds its parser, and is the one place where errors become exit codes."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from forkmind._version import __version__
from forkmind.cli.commands import reading, show
from forkmind.cli.commands.overview import MainGroup, help_
from forkmind.cli.helptext import GroupWithValueNames
from forkmind.cli.render.bad_values import CommandWithPlainErrors
from forkmind.cli.render.remedies import with_flags
from forkmind.cli.render.terminal import printable
from forkmind.errors import ForkMindError

if TYPE_CHECKING:
    from forkmind.cli.commands.catalog import CommandGroup

_ALLOCATIONS_PER_COLLECTION = 50_000  # Imports make many objects and little garbage.


# Groups took their words from npm ForkMind or from git, so each answers to the other's too.
_SYNONYMS = {"rm": "remove", "remove": "rm", "ls": "list", "list": "ls"}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"forkmind {__version__}")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Version control for what a model sees."""


def create_app(only: str | None = None) -> typer.Typer:
    """Build the Typer application.

    Building every command takes longer than most of them run. So if `only` names a command, the rest are left out.
    """
    from forkmind.cli.commands import catalog

    names = set(catalog.GROUPS)
    for commands in catalog.COMMANDS_BY_PANEL.values():
        names.update(catalog.by_name(commands))
    if only in names:
        names = {only}

    app = typer.Typer(
        name="forkmind",
        cls=MainGroup,
        callback=_global_options,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # They would print local variables, and so keys.
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, commands in catalog.COMMANDS_BY_PANEL.items():
        for name, command in catalog.by_name(commands).items():
            if name in names:
                parsing = {"allow_interspersed_args": command not in catalog.RUN_A_PROGRAM}
                app.command(name, cls=CommandWithPlainErrors, rich_help_panel=panel, context_settings=parsing)(command)

    app.command("help", cls=CommandWithPlainErrors)(help_)

    apps_by_path = {"": app}
    for path, group in catalog.GROUPS.items():
        if path.split()[0] in names:
            apps_by_path[path] = _group_app(group)
            parent_path, _, name = path.rpartition(" ")
            apps_by_path[parent_path].add_typer(apps_by_path[path], name=name, rich_help_panel=group.panel)
    return app


def _group_app(group: "CommandGroup") -> typer.Typer:
    from forkmind.cli.commands import catalog

    app = typer.Typer(cls=GroupWithValueNames, help=group.help, no_args_is_help=True)
    for name, command in group.commands.items():
        hidden = command in catalog.HIDDEN
        parsing = {"allow_interspersed_args": command not in catalog.RUN_A_PROGRAM}
        app.command(name, cls=CommandWithPlainErrors, hidden=hidden, context_settings=parsing)(command)
        if name in _SYNONYMS:
            app.command(_SYNONYMS[name], cls=CommandWithPlainErrors, hidden=True)(command)
    return app


def _plain_reading(words: list[str]) -> Callable[[], None] | None:
    """The call that these words ask for, if they are `log` or `show [REF]` with no option but `--json`."""
    as_json = "--json" in words[1:]
    match words[:1] + [word for word in words[1:] if word != "--json"]:
        case ["log"]:
            return partial(reading.log, as_json=as_json)
        case ["show"]:
            return partial(show.show, as_json=as_json)
        case ["show", ref] if not ref.startswith("-"):
            return partial(show.show, ref, as_json=as_json)
        case _:
            return None


def _run_without_parsing(command: Callable[[], None]) -> None:
    """Run a command with Typer's handling of Ctrl-C and closed pipes, but with no parameter.

    For its first parameter Typer loads pydantic, which is a quarter of the time that `log` takes.
    """
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command("forkmind", add_help_option=False)(lambda: command())
    app([], prog_name="forkmind")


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
        if command := _plain_reading(words):
            _run_without_parsing(command)
        else:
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
