"""Writing to the terminal. Recorded text is never markup there, and never an escape sequence."""

import os
import re
import signal
import sys
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import Exit

if TYPE_CHECKING:
    from forkmind.history.models import Page, Totals
    from forkmind.regression.results import Report

# Control characters but for tab and newline, and those that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

STATE_STYLES = {"complete": "green", "error": "red", "incomplete": "yellow"}


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def inline(text: str, style: str = "") -> Text:
    return plain(" ".join(text.split()), style)


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, highlight=False, markup=False, emoji=False, width=None if stream.isatty() else 400)


def note(text: str) -> None:
    """One that nobody can read is no failure."""
    if sys.stderr is None:
        return
    try:
        print(printable(text), file=sys.stderr)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Or the flush at exit would fail too.


def exit_as_program(status: int) -> NoReturn:
    """A shell goes on with its loop or script after Ctrl-C, unless the command dies of the signal."""
    from forkmind.capture.launch.process import owns_terminal, shell_code

    if status == -signal.SIGINT and owns_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    raise Exit(shell_code(status))


def notes(texts: Iterable[str]) -> None:
    for text in texts:
        note(f"forkmind: {text}")


def print_json(value: object) -> None:
    from forkmind.wire.jsontext import dumps, indent

    text = indent(dumps(value)).decode()
    sys.stdout.buffer.write(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode() + b"\n")
    sys.stdout.flush()


def table(*headings: str, numeric: tuple[str, ...] = ()) -> Table:
    result = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        result.add_column(heading, justify="right" if heading in numeric else "left", overflow="fold")
    return result


def print_page(
    page: "Page[Any]", as_json: bool, headings: tuple[str, ...], rows: Iterable[Iterable[str | None]], if_empty: str
) -> None:
    if as_json:
        print_json(page)
    elif page.items:
        listed = table(*headings)
        for row in rows:
            listed.add_row(*(inline(cell or "") for cell in row))
        console().print(listed)
        notes([f"There are more. Add --cursor {page.next_cursor}"] if page.next_cursor else [])
    else:
        note(if_empty)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tokens(sent: int | None, received: int | None) -> str:
    if sent is None and received is None:
        return ""
    return "→".join("?" if number is None else f"{number:,}" for number in (sent, received)) + " tokens"


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else f"${cost:.4f}" if cost >= 0.001 else f"${cost:.6f}"


def total_cost(totals: "Totals | Report") -> str:
    if totals.cost is None:
        return "unknown"
    return dollars(totals.cost) + (f" + {totals.unpriced:,} unpriced" if totals.unpriced else "")


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def local_time(timestamp: str) -> str:
    moment = datetime.fromisoformat(timestamp).astimezone()
    return moment.strftime("%H:%M:%S" if moment.date() == datetime.now().astimezone().date() else "%Y-%m-%d %H:%M")


def joined(*pieces: str | None) -> str:
    return " · ".join(filter(None, pieces))
