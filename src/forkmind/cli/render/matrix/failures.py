"""The failures of a matrix, each with its reasons and the commands that take it further."""

import shlex
from dataclasses import dataclass

from forkmind.cli.render import wording
from forkmind.cli.render.matrix.phrases import shortened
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
    groups = []
    for group in report.failures:
        failures = []
        for failed in group.cells:
            label = failed.name if len(report.variants) == 1 else f"{failed.name} on {failed.variant}"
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
        end_of_flags = ["--"] if name.startswith("-") else []
        commands["accept"] = shlex.join(["forkmind", COMMANDS[kind], "accept", *end_of_flags, name, cell.accept_ref])
    return commands


def _blame_command(ref: str, cell: Cell) -> str:
    return shlex.join(["forkmind", "blame", ref])
