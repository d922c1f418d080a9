"""Tools that read the history, and that fork, compare and test it."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta

from forkmind.errors import UpstreamError
from forkmind.history.models import Summary, Turn
from forkmind.history.read import listing, nodes, search, stats
from forkmind.mcp.tool import Cursor, ListTool, LongTool, McpTool, Ref, ToolContext
from forkmind.mcp.truncate import following, page
from forkmind.regression.options import RunOptions
from forkmind.regression.results import Verdict
from forkmind.regression.running import run_tests
from forkmind.store import graph
from forkmind.timetravel.compare import compare
from forkmind.timetravel.edit.dispatch import run_blocking
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.resend.fork import fork
from forkmind.timetravel.textdiff import Span
from forkmind.wire.jsontext import Json

_CONTEXT_CHARACTERS = 60


def _rows(kit: ToolContext, found: Sequence[Summary]) -> list[Json]:
    with kit.database.read() as connection:
        parents = [parent for _, parent in graph.children_of(connection, {one.id for one in found})]
    return [
        {"id": one.id, "parentId": one.parent_id, "provider": one.provider, "model": one.model}
        | {"timestamp": one.timestamp, "user": one.prompt, "assistant": one.reply, "childCount": parents.count(one.id)}
        | ({"tools": one.tools} if one.tools else {})
        | ({} if one.state == "complete" else {"state": one.state})
        for one in found
    ]


class Recent(ListTool, frozen=True, kw_only=True):
    """The newest recorded LLM calls, a line each. Start here to recall what was tried."""

    name = "recent"
    limit: Annotated[int, Meta(gt=0, le=100)] = 10
    run: Annotated[str | None, Meta(description="Only this run: a name, an id or `last`.")] = None

    def read(self, kit: ToolContext, limit: int) -> Json:
        found = listing.log(kit.database, listing.Where(self.run), limit, self.cursor)
        return {"count": len(found.items), "nodes": _rows(kit, found.items), **following(found.next_cursor)}


class GetNode(LongTool, frozen=True, kw_only=True):
    """One call in full: its request and its response. The request holds the whole conversation, so it can be long."""

    name = "get_node"
    id: Ref

    def call(self, kit: ToolContext) -> Any:
        node = nodes.get_node(kit.database, self.id)
        sent = node.meta
        meta = {"provider": sent.provider, "upstream": sent.upstream, "stream": sent.stream, "status": sent.status}
        more = {"run": sent.run, "cost": sent.cost, "forkOf": sent.fork_of, "replayOf": sent.replay_of}
        return {
            "id": node.id,
            "parentId": node.parent_id,
            "meta": meta | {name: value for name, value in more.items() if value is not None},
            "timestamp": node.timestamp,
            "request": node.request,
            "response": node.response,
            "children": node.children,
            "state": node.turn.state,
            "attemptCount": len(node.attempts),
        }


class Lineage(McpTool, frozen=True, kw_only=True):
    """The calls that led to a node, from the first, a line each."""

    name = "lineage"
    id: Ref
    cursor: Cursor = None

    def call(self, kit: ToolContext) -> Any:
        path = listing.whole_lineage(kit.database, self.id)
        shown, more = page(_rows(kit, path), self.cursor, kit.cap)
        return {"depth": len(path), "path": shown, **more}


class Children(ListTool, frozen=True, kw_only=True):
    """The calls that continue a node: its next step, and any forks of that."""

    name = "children"
    id: Ref

    def read(self, kit: ToolContext, limit: int) -> Json:
        found = listing.children(kit.database, self.id, limit, self.cursor)
        return {"count": len(found.items), "children": _rows(kit, found.items), **following(found.next_cursor)}


class Search(ListTool, frozen=True, kw_only=True):
    """Find text, in any case, in prompts, replies, tool calls and results. Each hit is the call that introduced it,
    with the match in context.
    """

    name = "search"
    query: str
    limit: Annotated[int, Meta(gt=0, le=50)] = 10

    def read(self, kit: ToolContext, limit: int) -> Json:
        found = search.search(kit.database, self.query, limit, self.cursor)
        rows = zip(_rows(kit, [hit.node for hit in found.items]), found.items, strict=True)
        results = [row | {"place": hit.place, "snippet": hit.snippet} for row, hit in rows]
        return {"query": self.query, "count": len(results), "results": results, **following(found.next_cursor)}


class Stats(McpTool, frozen=True, kw_only=True):
    """How much is recorded, with tokens and cost."""

    name = "stats"
    recalls = False

    def call(self, kit: ToolContext) -> Any:
        found, (leaves, providers) = (
            stats.stats(kit.database, listing.Where()),
            stats.leaves_and_providers(kit.database),
        )
        return {
            "total": found.nodes,
            "roots": found.roots,
            "leaves": leaves,
            "providers": providers,
            "totals": found.totals,
        }


def marked(spans: Sequence[Span]) -> str:
    """Changes as [-removed-]{+added+}, with a little of what stayed around them."""

    def shown(span: Span) -> str:
        if span.op != "same":
            return f"[-{span.text}-]" if span.op == "removed" else f"{{+{span.text}+}}"
        long = len(span.text) > 3 * _CONTEXT_CHARACTERS
        return f"{span.text[:_CONTEXT_CHARACTERS]} … {span.text[-_CONTEXT_CHARACTERS:]}" if long else span.text

    return "".join(map(shown, spans))


class Diff(LongTool, frozen=True, kw_only=True):
    """What differs between two nodes or two runs: settings, messages, reply, tool calls, tokens and cost. Text
    changes read [-only in a-]{+only in b+}.
    """

    name = "diff"
    a: Annotated[str, Meta(description="A node, or a run's name or id.")]
    b: str

    def call(self, kit: ToolContext) -> Any:
        found = compare(kit.database, self.a, self.b)
        changed = [one for one in found.messages if one.op != "same"]
        return {
            "a": found.a,
            "b": found.b,
            "commonAncestor": found.common_ancestor,
            "firstDifference": found.first_difference,
            "parameters": found.parameters,
            "messages": [{"role": one.role, "a": one.a, "b": one.b, "text": marked(one.spans)} for one in changed],
            "reply": marked(found.reply),
            "toolCalls": found.tool_calls,
            "deltas": found.deltas,
            "differingSteps": [one for one in found.steps if not (one.same_request and one.same_reply)],
        }


class _Editing(McpTool, frozen=True, kw_only=True):
    """No upstream can be named, so recalled text cannot talk an agent into sending a prompt or a key elsewhere."""

    effect = "spends"
    system: Annotated[str | None, Meta(description="Another system prompt.")] = None
    model: str | None = None
    provider: Annotated[str | None, Meta(description="The name of a configured provider.")] = None


def _answer(turn: Turn) -> Json:
    given = {"text": turn.text or turn.refusal, "toolCalls": turn.tool_calls, "error": turn.error}
    return {"state": turn.state} | {name: value for name, value in given.items() if value}


class Fork(_Editing, frozen=True, kw_only=True):
    """Send a recorded call again with a change, and get the new answer. It calls the model and may cost money. No
    tool is executed, and the original stays.
    """

    name = "fork"
    id: Ref
    message: Annotated[str | None, Meta(description="Another last user message.")] = None
    hint: Annotated[str | None, Meta(description="An instruction to add at the end.")] = None
    samples: Annotated[int, Meta(ge=1, le=10)] = 1

    def call(self, kit: ToolContext) -> Any:
        edit = Edit(system=self.system, message=self.message, model=self.model, provider=self.provider, hint=self.hint)
        made = run_blocking(
            kit.settings, kit.database, None, partial(fork, ref=self.id, edits=[edit], samples=self.samples)
        )
        branches = [
            {"id": one.node_id, "model": one.model, "cost": one.cost, **_answer(one.turn)} for one in made.branches
        ]
        if not any(one.turn.state == "complete" for one in made.branches):
            remedy = " ".join(made.notes) or "Check the model's name and the provider's key, then try again."
            raise UpstreamError(f"The fork {made.nodes[0]} failed: {made.branches[0].turn.error}. {remedy}")
        return {"ok": made.ok, "source": made.source, "branches": branches, "notes": made.notes}


def _verdict(verdict: Verdict) -> Json:
    row: Json = {"name": verdict.name, "ok": verdict.ok, "passRate": verdict.pass_rate}
    if trial := next((trial for trial in verdict.trials if not trial.ok), None):
        failed = [f"{check.name}: {check.detail}" for check in trial.checks if check.status == "fail"]
        row |= {"failed": failed, "baseline": trial.baseline, "candidate": trial.candidate}
    return row | ({"notes": verdict.notes} if verdict.notes else {})


class RunTests(_Editing, frozen=True, kw_only=True):
    """Run the pinned cases or trajectories, optionally with another prompt or model. It calls the model and may cost
    money. Give a failure's baseline and candidate to forkmind_diff.
    """

    name = "run_tests"
    kind: Literal["case", "trajectory"] = "case"
    only: Annotated[list[str], Meta(description="Names. Default: all.")] = []
    repeat: Annotated[int, Meta(ge=1, le=20)] = 1

    def call(self, kit: ToolContext) -> Any:
        edit = Edit(system=self.system, model=self.model, provider=self.provider)
        work = partial(
            run_tests, kind=self.kind, options=RunOptions(only=self.only, edit=edit, repeat=self.repeat), judge_key=None
        )
        report = run_blocking(kit.settings, kit.database, None, work)
        results = [_verdict(one) for one in sorted(report.results, key=lambda one: one.ok)]
        return {
            "ok": report.ok,
            "run": report.run,
            "passed": report.passed,
            "failed": report.failed,
            "cost": report.cost,
            "results": results,
        }


TOOLS: list[type[McpTool]] = [Recent, GetNode, Lineage, Children, Search, Stats, Diff, Fork, RunTests]
