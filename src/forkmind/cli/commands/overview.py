"""`forkmind --help`, which names every command on one screen, and `forkmind help`, which says what each one does."""

import textwrap
from typing import Annotated, Any

from typer import Argument, Context
from typer.core import TyperGroup

from forkmind.errors import InputError

_COLUMNS = 80

_OPENING = """\
Usage: forkmind COMMAND [ARGS]...

Version control for what a model sees. Begin with one of these:
  forkmind demo                     Explore a sample history. Needs no key.
  forkmind run -- python agent.py   Record a program's LLM calls.
"""

_CLOSING = """
  forkmind help                     Say in a line what each command does.
  forkmind COMMAND --help           Show a command's flags. So does -h.
  forkmind --version                Show the version. So does -V.
  forkmind --install-completion     Complete commands in this shell.
  forkmind --show-completion        Print the script that does so."""


class MainGroup(TyperGroup):
    """The `forkmind` command itself, whose help is the names of its commands under their headings."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        panels = _commands_by_panel(self)
        indent = max(map(len, panels)) + 3
        print(_OPENING)
        for panel, commands in panels.items():
            _print_row(panel, "  ".join(command.name for command in commands), indent)
        print(_CLOSING)


def help_(
    context: Context,
    words: Annotated[list[str] | None, Argument(metavar="COMMAND", help="Such as `blame`, or `token create`.")] = None,
) -> None:
    """Say in a line what each command does, or show one command's flags."""
    root = context.find_root()
    if not words:
        _print_every_command(root.command)
        return
    shown: Any = root
    for word in words:
        command = getattr(shown.command, "commands", {}).get(word)
        if command is None:
            raise InputError(f"There is no command {' '.join(words)!r}. `forkmind help` lists them.")
        shown = Context(command, parent=shown, info_name=word)
    print(shown.get_help())


def _commands_by_panel(group: Any) -> dict[str, list[Any]]:
    """The commands that have a heading, which is all but `help`."""
    panels: dict[str, list[Any]] = {}
    for name, command in group.commands.items():
        if name != "help":
            panels.setdefault(command.rich_help_panel, []).append(command)
    return panels


def _print_every_command(group: Any) -> None:
    indent = max(map(len, group.commands)) + 4
    for panel, commands in _commands_by_panel(group).items():
        print(panel)
        for command in commands:
            _print_row(f"  {command.name}", command.help, indent)
        print()
    print("`forkmind help COMMAND` shows a command's flags, or a group's commands.")


def _print_row(label: str, text: str, indent: int) -> None:
    row = label.ljust(indent) + text
    print(textwrap.fill(row, _COLUMNS, subsequent_indent=" " * indent, break_on_hyphens=False))
