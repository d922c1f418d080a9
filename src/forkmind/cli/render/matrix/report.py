"""Prints the report of `forkmind test`: the table, the failures by kind, and last the totals."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from forkmind.cli.render import terminal, wording
from forkmind.cli.render.matrix import phrases
from forkmind.cli.render.matrix.failures import ShownFailure, ShownGroup, failure_groups, next_commands, reasons
from forkmind.cli.render.matrix.tables import STATUS_STYLES, MatrixTables
from forkmind.cli.render.remedies import check_remedies
from forkmind.cli.render.terminal import inline, plain
from forkmind.regression.suites.models import MatrixReport

# How much is shown without --verbose.
_ROWS = 40
_GROUPS = 8
_OTHER_NAMES = 5
_NOTES = 5
_COMPARISONS = 10

_LABEL_WIDTH = 8
_NARROWEST = 60


def print_matrix(report: MatrixReport, *, verbose: bool) -> None:
    """Print a report for a person to read. It is as wide as the terminal, and 80 columns in a pipe."""
    console = terminal.console()
    console.width = max(_NARROWEST, shutil.get_terminal_size().columns)
    printer = _MatrixPrinter(console, verbose=verbose)
    if report.scenarios:
        printer.print_report(report)
    else:
        printer.print_sentences(report.notes)


class _MatrixPrinter:
    """Prints the parts of a report. Sentences are wrapped, and commands are not, so that they can be copied."""

    def __init__(self, console: Console, *, verbose: bool) -> None:
        self._console = console
        self._verbose = verbose

    def print_report(self, report: MatrixReport) -> None:
        row_limit = len(report.scenarios) if self._verbose else _ROWS
        scenarios, left_out = phrases.rows_to_show(report.scenarios, row_limit)
        tables = MatrixTables(report, scenarios, self._console.width)
        if scenarios:
            self._print_scenarios(tables)
        if left_out:
            self.print_sentences([f"{left_out} --verbose shows all."], "dim")
        self.print_sentences(phrases.legend(report), "dim")
        self._print_failures(failure_groups(report))

        self._console.print()
        if len(report.variants) > 1 or len(report.scenarios) > 1:
            self.print_sentences(tables.letter_meanings())
            self._console.print(tables.totals())
            self._console.print()
        self.print_sentences(self._first(phrases.chance_sentences(report), _COMPARISONS, "comparison"))
        self.print_sentences(self._first(phrases.cell_notes(report), _NOTES, "note"), "yellow")
        self.print_sentences(report.notes, "yellow")
        self.print_sentences(phrases.stop_sentences(report), "yellow")
        totals = wording.joined(phrases.tally(report), phrases.spending(report), f"run {report.run}")
        self._console.print(plain(totals, "bold green" if report.ok else "bold red"), soft_wrap=True)

    def print_sentences(self, sentences: Iterable[str], style: str = "") -> None:
        for sentence in sentences:
            self._print_wrapped(plain(""), sentence, style)

    def _print_scenarios(self, tables: MatrixTables) -> None:
        wants_figures = self._verbose and not tables.has_figures
        if wants_figures or not tables.fits_side_by_side:
            self._console.print(tables.one_below_another())
        else:
            self._console.print(tables.side_by_side())

    def _print_failures(self, groups: list[ShownGroup]) -> None:
        shown_groups = groups if self._verbose else groups[:_GROUPS]
        for group in shown_groups:
            self._console.print()
            style = STATUS_STYLES["error" if group.divergence.kind == "error" else "fail"]
            self.print_sentences([f"{group.divergence.summary} ({group.size})"], style)
            self._print_group(group)
        if len(groups) > len(shown_groups):
            others = wording.count(len(groups) - len(shown_groups), "more kind")
            self._console.print()
            self.print_sentences([f"Not shown: {others} of failure. --verbose shows all."], "dim")

    def _print_group(self, group: ShownGroup) -> None:
        detailed = group.failures if self._verbose else group.failures[:1]
        for failure in detailed:
            self._print_failure(failure)
        others = [failure.label for failure in group.failures[len(detailed) :]]
        if len(others) > _OTHER_NAMES:
            others[_OTHER_NAMES:] = [f"and {len(others) - _OTHER_NAMES:,} more"]
        if others:
            self._print_wrapped(plain("  also ", "dim"), "; ".join(others))

    def _print_failure(self, failure: ShownFailure) -> None:
        self._print_wrapped(plain("  "), failure.label)
        for reason in reasons(failure.cell):
            self._print_wrapped(_label("failed"), reason)
        for remedy in check_remedies(failure.cell.failures):
            self._print_wrapped(_label("flags"), remedy, "dim")
        for verb, command in next_commands(failure.name, failure.kind, failure.cell).items():
            self._console.print(_label(verb) + plain(command), soft_wrap=True)

    def _print_wrapped(self, opening: Text, text: str, style: str = "") -> None:
        """Print a text after an opening, with its later lines indented as far."""
        room = self._console.width - opening.cell_len
        for line in textwrap.wrap(inline(text).plain, room, break_on_hyphens=False, break_long_words=False):
            self._console.print(opening + Text(line, style), soft_wrap=True)
            opening = plain(" " * opening.cell_len)

    def _first(self, sentences: list[str], limit: int, noun: str) -> Iterator[str]:
        """Yield the first sentences, and then how many were left out."""
        shown = sentences if self._verbose else sentences[:limit]
        yield from shown
        if len(shown) < len(sentences):
            yield f"Not shown: {wording.count(len(sentences) - len(shown), f'more {noun}')}. --verbose shows all."


def _label(name: str) -> Text:
    return plain(f"    {name:<{_LABEL_WIDTH}}", "dim")
