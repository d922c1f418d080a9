"""A matrix as a summary for a pull request, in GitHub's Markdown.

Every name and every sentence that may quote a model or a test's file is written as code. Escaping would not do, because
GitHub makes links of mentions, issue numbers and addresses in any other text.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from forkmind.cli.render import wording
from forkmind.cli.render.matrix import phrases
from forkmind.cli.render.matrix.failures import ShownGroup, failure_groups, next_commands, reasons
from forkmind.printing import printable
from forkmind.regression.suites.models import Cell, MatrixReport, Scenario

MAX_BYTES = 60_000  # GitHub refuses a comment of over 65,536 characters. The rest is for what a CI job adds.

_ROWS = 100
_NAME_CHARACTERS = 100
_SENTENCE_CHARACTERS = 500
_OTHER_NAMES = 5
_ICONS = {"pass": "✅", "fail": "❌", "error": "⚠️", "not_run": "⏸️"}


def matrix_as_markdown(report: MatrixReport) -> str:
    """Write a summary of at most `MAX_BYTES`. If it would be longer, its lists are halved until it fits."""
    limit = _ROWS
    while True:
        summary = "\n\n".join(_blocks(report, limit)) + "\n"
        if len(summary.encode()) <= MAX_BYTES or limit == 0:
            return summary
        limit //= 2


def _blocks(report: MatrixReport, limit: int) -> Iterator[str]:
    """Yield the summary's paragraphs and tables, with at most `limit` entries in each list."""
    yield f"### {_ICONS['pass' if report.ok else 'fail']} ForkMind: {phrases.tally(report)}"
    if report.scenarios:
        yield _totals_table(report)
        yield f"The figures are means for one trial. In all: {phrases.spending(report)}."

    stopped = phrases.stop_sentences(report)
    chance = phrases.chance_sentences(report)
    for sentences in (stopped, report.problems, chance, report.notes, phrases.cell_notes(report)):
        yield from _sentence_list(sentences, limit // 10 + 1)

    groups = failure_groups(report)
    group_limit = limit // 5
    for group in islice(groups, group_limit):
        yield from _group_blocks(group)
    if len(groups) > group_limit:
        yield f"Not shown: {wording.count(len(groups) - group_limit, 'more kind')} of failure."

    scenarios, left_out = phrases.rows_to_show(report.scenarios, limit)
    if scenarios:
        yield "#### Scenarios"
        yield _scenario_table(report, scenarios)
    if left_out:
        yield left_out
    yield from (f"`{line[0]}`{line[1:]}" for line in phrases.legend(report))


def _totals_table(report: MatrixReport) -> str:
    headings, totals = phrases.variant_totals(report.variants)
    rows = [[_name_cell(variant.name), *row] for variant, row in zip(report.variants, totals, strict=True)]
    return _table(["variant", *headings], rows, alignment="--:")


def _scenario_table(report: MatrixReport, scenarios: list[Scenario]) -> str:
    headings = ["scenario", *(_name_cell(variant.name) for variant in report.variants)]
    rows = []
    for name, scenario in zip(phrases.row_names(scenarios), scenarios, strict=True):
        rows.append([_name_cell(name), *map(_result_cell, scenario.cells)])
    return _table(headings, rows, alignment="---")


def _result_cell(cell: Cell) -> str:
    steps, tokens, cost, time = phrases.figures(cell)
    figures = (f"{steps} {'step' if steps == '1' else 'steps'}", f"{tokens} tokens", cost, time)
    known_figures = [figure for figure in figures if not figure.startswith(phrases.UNKNOWN)]
    return wording.joined(f"{_ICONS[cell.status]} {phrases.result(cell)}", *known_figures)


def _table(headings: list[str], rows: list[list[str]], *, alignment: str) -> str:
    rule = ["---"] + [alignment] * (len(headings) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *rows))


def _group_blocks(group: ShownGroup) -> Iterator[str]:
    yield f"**{group.size}:** {_code(group.divergence.summary, _SENTENCE_CHARACTERS)}"
    first, *others = group.failures
    commands = next_commands(first.name, first.kind, first.cell)
    yield _code_block([first.label, *reasons(first.cell), *commands.values()])
    if others:
        names = [_code(failure.label, _NAME_CHARACTERS) for failure in others[:_OTHER_NAMES]]
        more = f" and {len(others) - _OTHER_NAMES:,} more" if len(others) > _OTHER_NAMES else ""
        yield f"Also {', '.join(names)}{more}."


def _sentence_list(sentences: list[str], limit: int) -> Iterator[str]:
    items = [f"- {_code(sentence, _SENTENCE_CHARACTERS)}" for sentence in sentences[:limit]]
    if len(sentences) > limit:
        items.append(f"- and {len(sentences) - limit:,} more")
    if items:
        yield "\n".join(items)


def _name_cell(name: str) -> str:
    """Write a name for a table, where even a bar in code would end the cell.

    Parsers disagree about a backslash before an escaped bar, so a space goes between the two.
    """
    return _code(name, _NAME_CHARACTERS).replace("\\|", "\\ |").replace("|", "\\|")


def _code(text: str, limit: int) -> str:
    line = phrases.shortened(printable(text), limit)
    ticks = _backticks(line, at_least=1)
    padding = " " if "`" in line or not line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}"


def _code_block(lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    fence = _backticks(text, at_least=3)
    return f"{fence}text\n{text}\n{fence}"


def _backticks(text: str, *, at_least: int) -> str:
    """A row of backticks that is longer than any in the text, which therefore cannot close it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(at_least, longest + 1)
