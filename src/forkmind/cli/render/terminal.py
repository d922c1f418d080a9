"""Writing to the terminal. Recorded text is never markup there, and never an escape sequence.

Results go to stdout, and notes go to stderr.
"""

import os
import signal
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Exit

from forkmind.printing import UNSAFE_CHARACTER
from forkmind.printing import printable as printable

if TYPE_CHECKING:
    from forkmind.history.models import Page

_PIPE_WIDTH = 400

STATE_STYLES = {"complete": "green", "error": "red", "incomplete": "yellow"}


def plain(text: str, style: str = "") -> Text:
    """Make styled text that is safe to print."""
    return Text(printable(text), style)


def inline(text: str, style: str = "") -> Text:
    """Make styled text that is safe to print, on one line."""
    return plain(" ".join(text.split()), style)


def fact(name: str, value: str) -> Text:
    """Make a line of a header: a short name, and its value."""
    return plain(f"{name:<9}", "dim") + inline(value)


def console(*, stderr: bool = False) -> Console:
    """Make a Rich console that reads nothing in a text as markup."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(file=stream, highlight=False, markup=False, emoji=False, width=width)


def note(text: str) -> None:
    """Print a line to stderr. If nobody can read it there, the command still succeeds."""
    if sys.stderr is None:
        return
    try:
        print(printable(text), file=sys.stderr)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Or the flush at exit would fail too.


def notes(texts: Iterable[str]) -> None:
    """Print each text to stderr, after `forkmind: `."""
    for text in texts:
        note(f"forkmind: {text}")


def note_next_page(cursor: str | None) -> None:
    """Say how to get the next page of a list, if there is one."""
    if cursor:
        note(f"forkmind: There are more. Add --cursor {cursor}")


def print_json(value: object) -> None:
    """Print a value as indented JSON, in UTF-8, with the characters that could steer a terminal escaped."""
    from forkmind.wire.jsontext import dumps, indent

    text = indent(dumps(value)).decode()
    text = UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    sys.stdout.buffer.write(text.encode() + b"\n")
    sys.stdout.flush()


def print_result(value: object, as_json: bool, text: str) -> None:
    """Print a command's result: `value` as JSON if that was asked for, and otherwise `text`."""
    if as_json:
        print_json(value)
    else:
        print(printable(text))


def table(*headings: str, numeric: tuple[str, ...] = ()) -> Table:
    """Make a table without borders. The columns named in `numeric` are aligned to the right."""
    result = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        result.add_column(heading, justify="right" if heading in numeric else "left", overflow="fold")
    return result


def print_table(
    headings: tuple[str, ...], rows: Iterable[Iterable[str | None]], *, numeric: tuple[str, ...] = ()
) -> None:
    """Print rows of plain cells. A cell that is None is left empty."""
    result = table(*headings, numeric=numeric)
    for row in rows:
        cells = [inline(cell or "") for cell in row]
        result.add_row(*cells)
    console().print(result)


def print_page(
    page: "Page[Any]", as_json: bool, *, headings: tuple[str, ...], rows: Iterable[Iterable[str | None]], if_empty: str
) -> None:
    """Print one page of a list, as JSON or as a table."""
    if as_json:
        print_json(page)
    elif page.items:
        print_table(headings, rows)
        note_next_page(page.next_cursor)
    else:
        note(if_empty)


def exit_as_program(status: int) -> NoReturn:
    """End as the program that ForkMind ran has ended.

    After Ctrl-C a shell goes on with its loop or script, unless the command dies of the signal.
    """
    from forkmind.capture.launch.process import owns_terminal, shell_code

    if status == -signal.SIGINT and owns_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    raise Exit(shell_code(status))
