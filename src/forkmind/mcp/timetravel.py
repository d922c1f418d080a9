"""The MCP tools that compare, fork and test recorded calls."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, to_builtins

from forkmind.errors import UpstreamError
from forkmind.history.models import Turn
from forkmind.mcp.tool import LongTool, McpTool, Ref, ToolContext
from forkmind.mcp.whole_runs import FILES_SHOWN, files_field
from forkmind.regression.options import RunOptions
from forkmind.regression.results import Verdict
from forkmind.regression.running import run_tests
from forkmind.timetravel.compare import Comparison, compare
from forkmind.timetravel.edit.dispatch import run_blocking
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.resend.fork import fork
from forkmind.timetravel.textdiff import Span
from forkmind.wire.jsontext import Json

_CONTEXT_CHARACTERS = 60


def marked_changes(spans: Sequence[Span]) -> str:
    """Return a text's changes as [-removed-]{+added+}, with a little of what stayed around them."""
    return "".join(_marked_span(span) for span in spans)


def _marked_span(span: Span) -> str:
    if span.op == "removed":
        return "[-" + span.text + "-]"
    if span.op == "added":
        return "{+" + span.text + "+}"
    if len(span.text) > 3 * _CONTEXT_CHARACTERS:
        return f"{span.text[:_CONTEXT_CHARACTERS]} … {span.text[-_CONTEXT_CHARACTERS:]}"
    return span.text


def _conversations_field(comparison: Comparison) -> dict[str, Any]:
    """The conversations of two runs, without their lists of steps. The counts hold even where the list is cut."""
    if comparison.kind != "runs":
        return {}
    conversations = to_builtins(comparison.conversations)
    for conversation in conversations:
        del conversation["steps"]
    counts = Counter(conversation.status for conversation in comparison.conversations)
    return {
        "routeChanged": comparison.route_changed,
        "conversationCounts": dict(counts),
        "conversations": conversations,
    }


class DiffTool(LongTool, frozen=True, kw_only=True):
    """What differs between two nodes or two runs: settings, messages, reply, tool calls, tokens and cost. Text
    changes read [-only in a-]{+only in b+}. For runs, which conversations changed route.
    """

    name = "diff"
    a: Annotated[str, Meta(description="A node, or a run's name or id.")]
    b: str

    def call(self, context: ToolContext) -> Any:
        comparison = compare(context.database, self.a, self.b, FILES_SHOWN)
        changed_messages = [
            {"role": message.role, "a": message.a, "b": message.b, "text": marked_changes(message.spans)}
            for message in comparison.messages
            if message.op != "same"
        ]
        compared_steps = [step for step in comparison.steps if not step.before_branch]
        differing_steps = [step for step in compared_steps if not (step.same_request and step.same_reply)]
        return {
            "a": comparison.a,
            "b": comparison.b,
            "commonAncestor": comparison.common_ancestor,
            "firstDifference": comparison.first_difference,
            "parameters": comparison.parameters,
            "messages": changed_messages,
            "reply": marked_changes(comparison.reply),
            "toolCalls": comparison.tool_calls,
            "deltas": comparison.deltas,
            **_conversations_field(comparison),
            "differingSteps": differing_steps,
            **files_field(comparison.files),
        }


class EditingTool(McpTool, frozen=True, kw_only=True):
    """A tool that sends recorded calls again, with changes.

    No upstream can be named, so recalled text cannot talk an agent into sending a prompt or a key elsewhere.
    """

    effect = "spends"
    system: Annotated[str | None, Meta(description="Another system prompt.")] = None
    model: str | None = None
    provider: Annotated[str | None, Meta(description="The name of a configured provider.")] = None
    replace: Annotated[dict[str, str], Meta(description="{old text: new text} in each prompt.")] = {}
    patch: Annotated[dict[str, str], Meta(description="{old template: new template}. Keeps each prompt's values.")] = {}
    tools: Annotated[list[Json] | None, Meta(description="Other tool definitions.")] = None

    def edit(self, **other_fields: Any) -> Edit:
        return Edit(
            system=self.system,
            model=self.model,
            provider=self.provider,
            replace=self.replace,
            patch=self.patch,
            tools=self.tools,
            **other_fields,
        )


def _reply_fields(turn: Turn) -> Json:
    optional_fields = {"text": turn.text or turn.refusal, "toolCalls": turn.tool_calls, "error": turn.error}
    return {"state": turn.state} | {name: value for name, value in optional_fields.items() if value}


class ForkTool(EditingTool, frozen=True, kw_only=True):
    """Send a recorded call again with a change, and get the new answer. It calls the model and may cost money. No
    tool is executed, and the original stays.
    """

    name = "fork"
    id: Ref
    message: Annotated[str | None, Meta(description="Another last user message.")] = None
    hint: Annotated[str | None, Meta(description="An instruction to add at the end.")] = None
    results: Annotated[dict[str, str], Meta(description="Other tool results, by call id or @N for the Nth.")] = {}
    samples: Annotated[int, Meta(ge=1, le=10)] = 1

    def call(self, context: ToolContext) -> Any:
        edit = self.edit(message=self.message, results=self.results, hint=self.hint)
        work = partial(fork, ref=self.id, edits=[edit], samples=self.samples)
        result = run_blocking(context.settings, context.database, None, work)
        if not any(branch.turn.state == "complete" for branch in result.branches):
            first = result.branches[0]
            remedy = " ".join(result.notes) or "Check the model's name and the provider's key, then try again."
            raise UpstreamError(f"The fork {first.ref} failed: {first.turn.error}. {remedy}")
        branches = [
            {"id": branch.node_id, "ref": branch.ref, "model": branch.model, "cost": branch.cost}
            | _reply_fields(branch.turn)
            for branch in result.branches
        ]
        return {"ok": result.ok, "source": result.source, "branches": branches, "notes": result.notes}


def _verdict_row(verdict: Verdict) -> Json:
    """Return one test's result, with the details of its first failed trial."""
    row: Json = {"name": verdict.name, "ok": verdict.ok, "passRate": verdict.pass_rate}
    failed_trials = [trial for trial in verdict.trials if not trial.ok]
    if failed_trials:
        trial = failed_trials[0]
        row["failed"] = [f"{check.name}: {check.detail}" for check in trial.checks if check.status == "fail"]
        row["baseline"] = trial.baseline
        row["candidate"] = trial.candidate
    if verdict.notes:
        row["notes"] = verdict.notes
    return row


class RunTestsTool(EditingTool, frozen=True, kw_only=True):
    """Run the pinned cases or trajectories, optionally with another prompt or model. It calls the model and may cost
    money. Give a failure's baseline and candidate to forkmind_diff.
    """

    name = "run_tests"
    kind: Literal["case", "trajectory"] = "case"
    only: Annotated[list[str], Meta(description="Names. Default: all.")] = []
    repeat: Annotated[int, Meta(ge=1, le=20)] = 1

    def call(self, context: ToolContext) -> Any:
        options = RunOptions(only=self.only, edit=self.edit(), repeat=self.repeat)
        work = partial(run_tests, kind=self.kind, options=options, judge_key=None)
        report = run_blocking(context.settings, context.database, None, work)
        failures_first = sorted(report.results, key=lambda verdict: verdict.ok)
        return {
            "ok": report.ok,
            "run": report.run,
            "passed": report.passed,
            "failed": report.failed,
            "problems": report.problems,
            "cost": report.cost,
            "results": [_verdict_row(verdict) for verdict in failures_first],
        }


TOOLS: list[type[McpTool]] = [DiffTool, ForkTool, RunTestsTool]
