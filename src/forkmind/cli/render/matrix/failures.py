"""The failures of a matrix, each with its reasons and the commands that take it further."""

import shlex
from dataclasses import dataclass

from forkmind.cli.render import wording
from forkmind.cli.render.matrix.phrases import row_names, shortened
from forkmind.cli.render.verdicts import only_differs_from_baseline
from forkmind.regression.case_files import COMMANDS
from forkmind.regression.results import Kind
from forkmind.regression.suites.models import Cell, Divergence, MatrixReport

_REASONS = 5
_REASON_CHARACTERS = 300


@dataclass(frozen=True, kw_only=True)
class ShownFailure:
    """A cell that failed. Its `label` names the scenario, and the variant if there are several."""

    label: str
    name: str
    kind: Kind
    cell: Cell


@dataclass(frozen=True, kw_only=True)
class ShownGroup:
    """The cells that first went wrong in the same way."""

    divergence: Divergence
    failures: list[ShownFailure]

    @property
    def size(self) -> str:
        noun = "error" if self.divergence.kind == "error" else "failure"
        return wording.count(len(self.failures), noun)


def failure_groups(report: MatrixReport) -> list[ShownGroup]:
    """Find the cells that the report's groups name."""
    cells = {(row.kind, row.name, cell.variant): cell for row in report.scenarios for cell in row.cells}
    labels = dict(zip(((row.kind, row.name) for row in report.scenarios), row_names(report.scenarios), strict=True))
    groups = []
    for group in report.failures:
        failures = []
        for failed in group.cells:
            label = labels[failed.kind, failed.name]
            if len(report.variants) > 1:
                label += f" on {failed.variant}"
            cell = cells[failed.kind, failed.name, failed.variant]
            failures.append(ShownFailure(label=label, name=failed.name, kind=failed.kind, cell=cell))
        groups.append(ShownGroup(divergence=group.divergence, failures=failures))
    return groups


def reasons(cell: Cell) -> list[str]:
    """Word the first few checks that failed."""
    lines = [shortened(f"{check.name}: {check.detail}", _REASON_CHARACTERS) for check in cell.failures[:_REASONS]]
    if len(cell.failures) > _REASONS:
        lines.append(f"and {len(cell.failures) - _REASONS:,} more")
    return lines


def next_commands(name: str, kind: Kind, cell: Cell) -> dict[str, str]:
    """The commands that compare a failure with its baseline, find its cause and accept it, by those verbs."""
    commands: dict[str, str] = {}
    if cell.status != "fail":
        return commands
    if cell.baseline and cell.candidate:
        commands["compare"] = f"forkmind diff {cell.baseline} {cell.candidate}"
    if cell.blame_ref:
        commands["blame"] = _blame_command(cell.blame_ref, cell)
    if cell.accept_ref and only_differs_from_baseline(cell.failures):
        commands["accept"] = _accept_command(name, kind, cell.accept_ref, cell.route)
    return commands


def _blame_command(ref: str, cell: Cell) -> str:
    """Blame takes an answer's tool calls for the fault. Of an answer in words, only the user can say what is wrong."""
    words = ["forkmind", "blame", ref]
    if cell.divergence and cell.divergence.kind == "route":
        missed_tools = [tool for tool in cell.divergence.expected if tool not in cell.divergence.got]
        if missed_tools:
            words += ["--instead-tool", missed_tools[0]]
    if _blames_words(cell):
        return f"{shlex.join(words)} --contains TEXT  # its wrong words"
    return shlex.join(words)


def _blames_words(cell: Cell) -> bool:
    """Whether the answer to blame calls no tool. It is the last one, unless a step went astray or was forbidden."""
    if cell.divergence and cell.divergence.step:
        return not cell.divergence.got
    if any(check.name.startswith("does not call ") for check in cell.failures):
        return False
    return not cell.route or not cell.route[-1]


def _accept_command(name: str, kind: Kind, ref: str, route: list[list[str]]) -> str:
    end_of_flags = ["--"] if name.startswith("-") else []
    command = shlex.join(["forkmind", COMMANDS[kind], "accept", *end_of_flags, name, ref])
    if kind == "trajectory" and route and route[-1]:
        return f"{command}  # ends at step {len(route)}"
    return command
