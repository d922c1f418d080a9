"""Lays out a matrix for the terminal: scenarios by variants, and each variant's totals."""

from string import ascii_uppercase

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.matrix import phrases
from forkmind.cli.render.matrix.phrases import FIGURES
from forkmind.cli.render.terminal import inline
from forkmind.regression.suites.models import Cell, MatrixReport, Scenario

STATUS_STYLES = {"pass": "green", "fail": "bold red", "error": "bold yellow", "not_run": "dim"}

_GAP = 2
_NAME_WIDTH = 26  # A longer name may wrap to make room.


class MatrixTables:
    """The tables of one report, for the rows in `scenarios` and a terminal of `width` columns.

    Variants head their columns by name if that fits, and otherwise by a letter. Each result has its figures
    beside it if those fit too. The name of a suite that all rows share is the first heading.
    """

    def __init__(self, report: MatrixReport, scenarios: list[Scenario], width: int) -> None:
        self._report = report
        self._scenarios = scenarios
        suite = _only_suite(scenarios)
        self._names_heading = inline(f"{suite}/").plain if suite else "scenario"
        self._names = [name.removeprefix(f"{suite}/") if suite else name for name in phrases.row_names(scenarios)]
        self._variant_names = [variant.name for variant in report.variants]
        name_width = min(_NAME_WIDTH, max(map(cell_len, [self._names_heading, *self._names])))
        self._room = width - name_width

        self._lettered = len(report.variants) > 1 and not self._fits(self._variant_names, with_figures=False)
        self._headings = list(ascii_uppercase[: len(report.variants)]) if self._lettered else self._variant_names
        if len(report.variants) == 1:
            self._headings = ["result"]
        self.has_figures = len(report.variants) == 1 or self._fits(self._headings, with_figures=True)
        self.fits_side_by_side = self._fits(self._headings, with_figures=False)

    def side_by_side(self) -> Table:
        """Make the table with a row for each scenario, and a column for each variant."""
        table = terminal.table(self._names_heading)
        columns = self._columns(self._headings, with_figures=self.has_figures)
        for heading, *_ in columns:
            table.add_column(heading, justify=heading.justify or "left", no_wrap=True)
        for row, name in enumerate(self._names, 1):
            table.add_row(inline(name), *(column[row] for column in columns))
        return table

    def one_below_another(self) -> Table:
        """Make the table with a row for each scenario on each variant."""
        table = _figures_table([self._names_heading, "variant"], ["result", *FIGURES])
        for name, scenario in zip(self._names, self._scenarios, strict=True):
            for index, cell in enumerate(scenario.cells):
                row_name = "" if index else name
                table.add_row(inline(row_name), inline(self._headings[index]), _result(cell), *phrases.figures(cell))
        return table

    def totals(self) -> Table:
        """Make the table with a row for each variant."""
        headings, rows = phrases.variant_totals(self._report.variants)
        table = _figures_table(["variant"], headings)
        names = self._headings if self._lettered else self._variant_names
        for name, row in zip(names, rows, strict=True):
            table.add_row(inline(name), *row)
        return table

    def letter_meanings(self) -> list[str]:
        """Say which variant each letter stands for, if letters are used."""
        if not self._lettered:
            return []
        return [f"{letter}: {name}" for letter, name in zip(self._headings, self._variant_names, strict=True)]

    def _columns(self, headings: list[str], *, with_figures: bool) -> list[list[Text]]:
        """The columns after the names, each starting with its heading."""
        columns = []
        for index, heading in enumerate(headings):
            cells = [scenario.cells[index] for scenario in self._scenarios]
            columns.append([inline(heading), *map(_result, cells)])
            if with_figures:
                rows = [FIGURES, *map(phrases.figures, cells)]
                for texts in zip(*rows, strict=True):
                    columns.append([Text(text, "dim", justify="right") for text in texts])
        return columns

    def _fits(self, headings: list[str], *, with_figures: bool) -> bool:
        columns = self._columns(headings, with_figures=with_figures)
        widths = [_GAP + max(text.cell_len for text in column) for column in columns]
        return sum(widths) <= self._room


def _only_suite(scenarios: list[Scenario]) -> str:
    suites = {scenario.suite for scenario in scenarios}
    return suites.pop() if len(suites) == 1 else ""


def _result(cell: Cell) -> Text:
    return inline(phrases.result(cell), STATUS_STYLES[cell.status])


def _figures_table(name_headings: list[str], figure_headings: list[str]) -> Table:
    """Make a table in which only the names wrap."""
    table = terminal.table(*name_headings)
    for heading in figure_headings:
        table.add_column(heading, justify="left" if heading == "result" else "right", no_wrap=True)
    return table
