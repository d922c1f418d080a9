"""The MCP tool that runs pinned tests on several variants, and compares them."""

from functools import partial
from itertools import product
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from forkmind.errors import InputError
from forkmind.mcp.timetravel import EditingTool
from forkmind.mcp.tool import McpTool, ToolContext
from forkmind.regression.suites.matrix import estimate_matrix, run_matrix
from forkmind.regression.suites.models import MAX_VARIANTS, FailureGroup, MatrixOptions, MatrixReport
from forkmind.timetravel.edit.dispatch import run_blocking
from forkmind.timetravel.edit.edits import Edit
from forkmind.wire.jsontext import Json

_CELLS_PER_GROUP = 5


class MatrixTool(EditingTool, frozen=True, kw_only=True):
    """Run all pinned tests, or a suite, and compare `models` or `hints` side by side. It calls the model and may cost
    money, so ask for the `estimate` first. Give a failure's baseline and candidate to forkmind_diff, and its blameRef
    to forkmind_blame.
    """

    name = "test"
    only: Annotated[list[str], Meta(description="Suites, names or globs. Default: all.")] = []
    failed: Annotated[bool, Meta(description="Only what did not pass last time.")] = False
    models: Annotated[list[str], Meta(max_length=MAX_VARIANTS)] = []
    hints: Annotated[list[str], Meta(max_length=MAX_VARIANTS, description="Instructions to add at the end.")] = []
    repeat: Annotated[int, Meta(ge=1, le=20, description="Above 1, differences are tested against chance.")] = 1
    estimate: Annotated[bool, Meta(description="Only say what it would cost.")] = False
    max_calls: Annotated[int, Meta(ge=1, le=100_000, description="A limit on calls to the model.")] = 1000
    max_cost: Annotated[float, Meta(ge=0, description="A limit in dollars.")] | None = None

    def call(self, context: ToolContext) -> Any:
        options = MatrixOptions(
            only=self.only,
            failed=self.failed,
            variants=self._variants(),
            repeat=self.repeat,
            max_calls=self.max_calls,
            max_cost=self.max_cost,
        )
        if self.estimate:
            return run_blocking(context.settings, context.database, None, partial(estimate_matrix, options=options))
        report = run_blocking(context.settings, context.database, None, partial(run_matrix, options=options))
        return {
            "ok": report.ok,
            "run": report.run,
            "stopped": report.stopped,
            "calls": report.calls,
            "cost": report.cost,
            "notes": report.notes,
            "problems": report.problems,
            "variants": report.variants,
            "comparisons": [comparison.summary for comparison in report.comparisons],
            "failures": [_group_row(report, group) for group in report.failures],
        }

    def _variants(self) -> list[Edit]:
        if self.model and self.models:
            raise InputError("Both `model` and `models` are given. Put every model in `models`.")
        hints: dict[str | None, str | None] = {f"hint {number}": hint for number, hint in enumerate(self.hints, 1)}
        models: list[str | None] = [*self.models] or [self.model]
        variants = []
        for (hint_name, hint), model in product((hints or {None: None}).items(), models):
            name = ", ".join(part for part in (hint_name, model) if part)
            variants.append(replace(self.edit(), hint=hint, model=model, name=name or None))
        return variants


def _group_row(report: MatrixReport, group: FailureGroup) -> Json:
    """Return one kind of failure, with how often it happened and its first few cells."""
    shown = {(failed.kind, failed.name, failed.variant) for failed in group.cells[:_CELLS_PER_GROUP]}
    examples = [
        {
            "name": scenario.name,
            "variant": cell.variant,
            "status": cell.status,
            "failed": [f"{check.name}: {check.detail}" for check in cell.failures],
            "baseline": cell.baseline,
            "candidate": cell.candidate,
            "blameRef": cell.blame_ref,
        }
        for scenario in report.scenarios
        for cell in scenario.cells
        if (scenario.kind, scenario.name, cell.variant) in shown
    ]
    return {"divergence": group.divergence.summary, "count": len(group.cells), "examples": examples}


TOOLS: list[type[McpTool]] = [MatrixTool]
