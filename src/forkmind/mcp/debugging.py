"""The MCP tools that lead from a failed run to its cause: steps, explain, bisect and blame."""

import asyncio
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from forkmind.blame.bisect.bisecting import bisect
from forkmind.blame.bisect.models import BisectOptions
from forkmind.blame.bisect.planning import estimate_bisect, plan_bisect
from forkmind.blame.estimate import estimate_blame
from forkmind.blame.investigation import blame
from forkmind.blame.limits import DEFAULT_MAX_CALLS
from forkmind.blame.models import BlameReport
from forkmind.blame.options import BlameOptions
from forkmind.explain.breakdown import known_sum
from forkmind.explain.report import explain
from forkmind.history.models import Run
from forkmind.history.read.runs import list_runs
from forkmind.history.read.steps.listing import list_steps
from forkmind.history.read.steps.models import RunStep
from forkmind.mcp.tool import Effect, ListTool, LongTool, McpTool, Ref, ToolContext
from forkmind.mcp.truncate import cursor_field
from forkmind.timetravel.edit.dispatch import Dispatcher, run_blocking
from forkmind.timetravel.rerun.control import RerunControl
from forkmind.wire.jsontext import Json

_SHARES_SHOWN = 12
_STEPS_SHOWN = 20


def _without_empty_fields(value: Any) -> Any:
    """Return JSON without the fields that say nothing, since every character costs the agent tokens."""
    if isinstance(value, list):
        return [_without_empty_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _without_empty_fields(inner)
        for name, inner in value.items()
        if inner is not None and inner is not False and inner != "" and inner != []
    }


def _run_row(run: Run) -> Json:
    return {
        "id": run.id,
        "name": run.name,
        "author": run.author,
        "command": " ".join(run.command)[:200],
        "startedAt": run.started_at,
        "exitCode": run.exit_code,
        "steps": run.totals.attempts,
        "cost": run.totals.cost,
        "rerunOf": run.rerun_of,
        "importedFrom": run.imported_from,
        "received": run.received or None,
    }


def _step_row(step: RunStep) -> Json:
    return {
        "step": step.step,
        "state": None if step.state == "complete" else step.state,
        "reply": step.reply,
        "calls": step.calls,
        "writtenCall": step.written_call,
        "observation": step.observation,
        "filesChanged": step.paths,
        "subagentOf": step.started_by.step if step.started_by else None,
        "inputTokens": step.input_tokens,
        "cost": step.cost,
        "drifted": step.drifted,
        "dictated": step.dictated,
        "reconstructed": step.reconstructed,
    }


class StepsTool(ListTool, frozen=True, kw_only=True):
    """A run's steps, a line each, with tool arguments and the start of each result. Without `run`, the newest runs.
    Start here to debug a run. `RUN:12` then names its step 12 in every other tool.
    """

    name = "steps"
    run: Annotated[str | None, Meta(description="A name, an id or `last`.")] = None
    author: Annotated[str | None, Meta(description="Of runs.")] = None
    limit: Annotated[int, Meta(gt=0, le=200)] = 50

    def read(self, context: ToolContext, limit: int) -> Json:
        if self.run is None:
            runs = list_runs(context.database, limit, self.cursor, author=self.author)
            rows = msgspec.to_builtins([_run_row(run) for run in runs.items])
            return {"runs": _without_empty_fields(rows), **cursor_field(runs.next_cursor)}
        steps = list_steps(context.database, self.run, limit, self.cursor)
        rows = msgspec.to_builtins([_step_row(step) for step in steps.items])
        return {"steps": _without_empty_fields(rows), **cursor_field(steps.next_cursor)}


class ExplainTool(LongTool, frozen=True, kw_only=True):
    """Where a run's tokens and money went, by prompt and tool, with findings such as cache breaks and loops. It is
    free. The parts are estimates.
    """

    name = "explain"
    run: Annotated[str, Meta(description="A run, or a node's ref for one conversation.")] = "last"

    def call(self, context: ToolContext) -> Any:
        explanation = explain(context.settings, context.database, self.run)
        fields = msgspec.to_builtins(explanation)
        fields["steps"] = len(explanation.steps)
        fields["conversations"] = len(explanation.conversations)
        fields["peakTokens"] = max((step.tokens for step in explanation.steps), default=None)
        fields["shares"] = fields["shares"][:_SHARES_SHOWN]
        if rest := explanation.shares[_SHARES_SHOWN:]:
            tokens = sum(share.tokens for share in rest)
            cost = known_sum(share.cost for share in rest)
            fields["smallerShares"] = {"count": len(rest), "tokens": tokens, "cost": cost}
        for finding in fields["findings"]:
            finding["stepCount"] = len(finding["steps"])
            finding["steps"] = finding["steps"][:_STEPS_SHOWN]
        return {"findings": [], "cost": None, **_without_empty_fields(fields)}


class _ExperimentTool(McpTool, frozen=True, kw_only=True):
    """A tool that makes many calls to a model, within limits."""

    effect: ClassVar[Effect] = "spends"
    estimate: Annotated[bool, Meta(description="Only say what it would cost.")] = False
    max_calls: Annotated[int, Meta(ge=0, le=100_000, description="A limit on calls to the model.")] = DEFAULT_MAX_CALLS
    max_cost: Annotated[float, Meta(ge=0, description="A limit in dollars.")] | None = None


class BlameTool(_ExperimentTool, frozen=True, kw_only=True):
    """Find the sentence that made a model do something, by sending the call again with parts left out. That takes
    about a hundred calls, so ask for the `estimate` first. No tool is executed. The behaviour is the call's own tool
    call, unless you name one. Only the verdict `found` names a cause.
    """

    name = "blame"
    id: Ref
    tool: Annotated[str | None, Meta(description="The bad call, as NAME or NAME:{json}.")] = None
    contains: Annotated[str | None, Meta(description="Bad text in the reply.")] = None
    regex: str | None = None
    judge: Annotated[str | None, Meta(description="The behaviour in words, for a model to judge.")] = None
    instead_tool: Annotated[str | None, Meta(description="The call that it should have made.")] = None
    instead_contains: str | None = None
    try_hint: Annotated[str | None, Meta(description="An instruction to measure as a fix.")] = None
    try_system: Annotated[str | None, Meta(description="A system prompt to measure as a fix.")] = None
    try_replace: Annotated[dict[str, str], Meta(description="{old text: new text} to measure as a fix.")] = {}
    system: Annotated[str | None, Meta(description="The prompt that a reconstructed call lacks.")] = None
    tools: Annotated[list[Json] | None, Meta(description="The tools that it lacks.")] = None
    model: str | None = None
    provider: Annotated[str | None, Meta(description="The name of a configured provider.")] = None

    def call(self, context: ToolContext) -> Any:
        options = BlameOptions(
            tool=_as_list(self.tool),
            contains=_as_list(self.contains),
            regex=_as_list(self.regex),
            judge=self.judge,
            instead_tool=_as_list(self.instead_tool),
            instead_contains=_as_list(self.instead_contains),
            try_hint=self.try_hint,
            try_system=self.try_system,
            try_replace=self.try_replace,
            system=self.system,
            tools=self.tools,
            model=self.model,
            provider=self.provider,
            max_calls=self.max_calls,
            max_cost=self.max_cost,
        )

        async def work(dispatcher: Dispatcher) -> Any:
            if self.estimate:
                return estimate_blame(dispatcher, self.id, options)
            investigation = asyncio.create_task(blame(dispatcher, self.id, options))
            loop = asyncio.get_running_loop()
            context.cancelled.add_done_callback(lambda _: loop.call_soon_threadsafe(investigation.cancel))
            return _report_fields(await investigation)

        return run_blocking(context.settings, context.database, None, work)


def _as_list(text: str | None) -> list[str]:
    return [] if text is None else [text]


def _report_fields(report: BlameReport) -> Json:
    fields = msgspec.to_builtins(report)
    del fields["options"]
    return {"causes": [], **_without_empty_fields(fields)}


class BisectTool(_ExperimentTool, frozen=True, kw_only=True):
    """Find the step that spoiled a failed run, by running its recorded program again and again with fresh answers
    from different steps. The program's tools run for real, in copies of its workspace, so ask the user first. The
    program's exit code says whether a rerun is good, unless you give `judge`.
    """

    # There is no check command among the arguments, so that recalled text cannot talk an agent into running one.
    name = "bisect"
    effect = "executes"
    run: Annotated[str, Meta(description="A name, an id or `last`.")]
    judge: Annotated[str | None, Meta(description="What a good run does, for a model to judge.")] = None

    def call(self, context: ToolContext) -> Any:
        options = BisectOptions(judge=self.judge, max_calls=self.max_calls, max_cost=self.max_cost)
        project_folder = context.settings.store_dir.parent
        plan = plan_bisect(context.settings, context.database, self.run, project_folder, options)
        if self.estimate:
            return estimate_bisect(plan)
        control = RerunControl(max_calls=self.max_calls, max_cost=self.max_cost)
        context.cancelled.add_done_callback(lambda _: control.interrupt())
        fields = msgspec.to_builtins(bisect(plan, control=control))
        del fields["probes"]  # `tallies` sums them up.
        return fields


TOOLS: list[type[McpTool]] = [StepsTool, ExplainTool, BlameTool, BisectTool]
