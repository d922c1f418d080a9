"""The words for a matrix's cells, figures and totals, which the terminal, JUnit and Markdown share."""

from collections import Counter

from forkmind.cli.render import wording
from forkmind.regression.results import Check
from forkmind.regression.suites.models import Cell, MatrixReport, Scenario, VariantSummary

FIGURES = ("steps", "tokens", "cost", "time")
UNKNOWN = "-"

_RESULTS = {"pass": "pass", "fail": "FAIL", "error": "ERROR", "not_run": "not run"}
_UNCHANGED_MARK = "="
_SKIPPED_MARK = "?"
_UPDATED_MARK = "+"
_MARK_MEANINGS = {
    _UNCHANGED_MARK: "the edit changed nothing in this scenario, so it ran as pinned",
    _SKIPPED_MARK: "a check was skipped",
    _UPDATED_MARK: "the baseline was updated",
}
# The order in which scenarios get the rows of a table that cannot hold them all.
_STATUS_RANKS = {"fail": 0, "error": 1, "not_run": 2, "pass": 3}


def result(cell: Cell) -> str:
    """Word a cell, as in `pass`, or `FAIL 3/5` if it was repeated. Trials without an answer are counted apart."""
    words = [_RESULTS[cell.status]]
    answered = cell.trials - cell.errored
    if cell.trials > 1 and answered:
        words.append(f"{cell.passed}/{answered}")
        if cell.errored:
            words.append(f"({cell.errored} err)")
    if marks := _marks(cell):
        words.append(marks)
    return " ".join(words)


def _skipped(cell: Cell) -> list[Check]:
    """The skipped checks that weaken a pass. A trial that fails often stops before its other checks."""
    return cell.skipped if cell.status == "pass" else []


def _marks(cell: Cell) -> str:
    applies = {_UNCHANGED_MARK: cell.unchanged, _SKIPPED_MARK: _skipped(cell), _UPDATED_MARK: cell.updated}
    return "".join(mark for mark in applies if applies[mark])


def legend(report: MatrixReport) -> list[str]:
    """Explain each mark that some cell has, and say how many have it."""
    counts = Counter(mark for scenario in report.scenarios for cell in scenario.cells for mark in _marks(cell))
    return [f"{mark} {_MARK_MEANINGS[mark]} ({wording.count(cells, 'result')})" for mark, cells in counts.items()]


def figures(means: Cell | VariantSummary) -> list[str]:
    """Word the mean figures of a trial, in the order of `FIGURES`."""
    return [
        UNKNOWN if means.steps is None else f"{round(means.steps, 1):g}",
        UNKNOWN if means.tokens is None else f"{means.tokens:,.0f}",
        UNKNOWN if means.cost is None else wording.dollars(means.cost),
        UNKNOWN if means.duration_ms is None else wording.duration(means.duration_ms),
    ]


def percent(share: float | None) -> str:
    """Word a pass rate. Only all is 100%, and only none is 0%."""
    if share is None:
        return UNKNOWN
    if 0 < share < 1:
        return f"{min(max(share, 0.01), 0.99):.0%}"
    return f"{share:.0%}"


def variant_totals(variants: list[VariantSummary]) -> tuple[list[str], list[list[str]]]:
    """Word how each variant did, as headings and rows. Scenarios without a verdict do not count against it."""
    headings = ["passed", "pass rate", *FIGURES]
    rows = []
    for variant in variants:
        passed = f"{variant.passed:,}/{variant.passed + variant.failed:,}"
        rows.append([passed, percent(variant.pass_rate), *figures(variant)])
    if any(variant.errored or variant.not_run for variant in variants):
        headings.insert(1, "no verdict")
        for row, variant in zip(rows, variants, strict=True):
            row.insert(1, f"{variant.errored + variant.not_run:,}")
    return headings, rows


def tally(report: MatrixReport) -> str:
    """Count the cells of each status, as in `36 passed, 4 failed, 2 not run`."""
    counts = Counter(cell.status for scenario in report.scenarios for cell in scenario.cells)
    parts = [f"{counts['pass']:,} passed", f"{counts['fail']:,} failed"]
    if counts["error"]:
        parts.append(wording.count(counts["error"], "error"))
    if counts["not_run"]:
        parts.append(f"{counts['not_run']:,} not run")
    if report.problems:
        parts.append(wording.count(len(report.problems), "unusable file"))
    return ", ".join(parts)


def spending(report: MatrixReport) -> str:
    """Word what the whole run took."""
    return wording.joined(
        wording.count(report.calls, "call"), f"cost {wording.total_cost(report)}", wording.duration(report.duration_ms)
    )


def stop_sentences(report: MatrixReport) -> list[str]:
    """Say why the run ended early, if it did."""
    return [f"The run stopped early. {report.stopped}"] if report.stopped else []


def chance_sentences(report: MatrixReport) -> list[str]:
    """Say whether the variants differ by more than chance, or why that is not known."""
    if report.comparisons:
        beyond_chance_first = sorted(report.comparisons, key=lambda comparison: not comparison.beyond_chance)
        return [comparison.summary for comparison in beyond_chance_first]
    cells = [cell for scenario in report.scenarios for cell in scenario.cells]
    repeated = any(cell.trials > 1 for cell in cells)
    if len(report.variants) > 1 and not repeated and any(cell.status == "fail" for cell in cells):
        return ["Each scenario ran once, so a difference may be chance. --repeat 5 can tell."]
    return []


def cell_notes(report: MatrixReport) -> list[str]:
    """The cells' notes and skipped checks, each once, after the name of the first scenario that has it."""
    first_names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for scenario in report.scenarios:
        notes = [note for cell in scenario.cells for note in cell.notes]
        notes += [f"Skipped {check.name}: {check.detail}" for cell in scenario.cells for check in _skipped(cell)]
        for note in dict.fromkeys(notes):
            first_names.setdefault(note, scenario.name)
            counts[note] += 1
    lines = []
    for note, scenarios in counts.most_common():
        others = f" and {scenarios - 1:,} more" if scenarios > 1 else ""
        lines.append(f"{first_names[note]}{others}: {note}")
    return lines


def rows_to_show(scenarios: list[Scenario], limit: int) -> tuple[list[Scenario], str | None]:
    """Choose at most `limit` scenarios, and word the rest. Of too many, those that simply passed get no row."""
    if len(scenarios) <= limit:
        return scenarios, None
    not_passed = [scenario for scenario in scenarios if any(cell.status != "pass" for cell in scenario.cells)]
    not_passed.sort(key=lambda scenario: min(_STATUS_RANKS[cell.status] for cell in scenario.cells))
    left_out = []
    if len(not_passed) > limit:
        left_out.append(f"{len(not_passed) - limit:,} more that did not pass")
    if passed := len(scenarios) - len(not_passed):
        left_out.append(f"{wording.count(passed, 'scenario')} that passed")
    return not_passed[:limit], f"Not shown: {', and '.join(left_out)}."


def row_names(scenarios: list[Scenario]) -> list[str]:
    """Name each row. If a case and a trajectory share a name, both also get their kind."""
    case_names = {scenario.name for scenario in scenarios if scenario.kind == "case"}
    shared_names = {scenario.name for scenario in scenarios if scenario.kind != "case"} & case_names
    return [f"{row.name} ({row.kind})" if row.name in shared_names else row.name for row in scenarios]


def shortened(text: str, limit: int) -> str:
    """Put a text on one line of at most `limit` characters."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
