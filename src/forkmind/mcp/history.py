"""The MCP tools that read the history."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta

from forkmind.history.models import Summary
from forkmind.history.read import listing, nodes, search, stats
from forkmind.history.read.node_or_run import RUN_PREFIX, node_or_run
from forkmind.history.read.other_call_listing import get_other_call
from forkmind.history.read.refs import ref_of
from forkmind.history.read.steps.additions import get_addition
from forkmind.history.records import RunRecord
from forkmind.mcp.tool import Cursor, ListTool, LongTool, McpTool, Ref, ToolContext
from forkmind.mcp.truncate import cursor_field, page
from forkmind.mcp.whole_runs import FILES_SHOWN, files_field, whole_run
from forkmind.store import graph
from forkmind.timetravel.filediff.files import files_of_step
from forkmind.wire.jsontext import Json


def _node_rows(context: ToolContext, summaries: Sequence[Summary]) -> list[Json]:
    """Return the short form in which every list shows its nodes."""
    with context.database.read() as connection:
        child_counts = {node.id: len(graph.child_ids(connection, node.id)) for node in summaries}
    return [_node_row(node, child_counts[node.id]) for node in summaries]


def _node_row(node: Summary, child_count: int) -> Json:
    row: Json = {
        "id": node.id,
        "parentId": node.parent_id,
        "provider": node.provider,
        "model": node.model,
        "timestamp": node.timestamp,
        "user": node.prompt,
        "assistant": node.reply,
        "childCount": child_count,
    }
    if node.attempt_count > 1:
        row["ref"] = node.ref
    if node.step is not None:
        row["step"] = node.step
    if node.author:
        row["author"] = node.author
    if node.drifted:
        row["drifted"] = True
    if node.dictated:
        row["dictated"] = True
    if node.reconstructed:
        row["reconstructed"] = node.reconstructed.source
    if node.test:
        row["test"] = node.test
    if node.tools:
        row["tools"] = node.tools
    if node.state != "complete":
        row["state"] = node.state
    return row


class RecentTool(ListTool, frozen=True, kw_only=True):
    """The newest recorded LLM calls, a line each. Start here to recall what was tried."""

    name = "recent"
    limit: Annotated[int, Meta(gt=0, le=100)] = 10
    run: Annotated[str | None, Meta(description="Only this run: a name, an id or `last`.")] = None
    author: str | None = None

    def read(self, context: ToolContext, limit: int) -> Json:
        recent = listing.log(context.database, listing.Where(run=self.run, author=self.author), limit, self.cursor)
        rows = _node_rows(context, recent.items)
        return {"count": len(rows), "nodes": rows, **cursor_field(recent.next_cursor)}


class GetNodeTool(LongTool, frozen=True, kw_only=True):
    """One call in full: its request, its response and the files that it changed. The request holds the whole
    conversation, so prefer `new`. For the id `run:NAME`: that run's commit, input, files and other calls.
    """

    name = "get_node"
    id: Ref
    new: Annotated[bool, Meta(description="Only what this call added to the conversation, and its reply.")] = False
    other_call: Annotated[int | None, Meta(description="With a run: read its other call of this number.")] = None

    def call(self, context: ToolContext) -> Any:
        if self.other_call is not None:
            return get_other_call(context.database, self.id.removeprefix(RUN_PREFIX), self.other_call, full=True)
        if self.new:
            return get_addition(context.database, self.id)
        if self.id.startswith(RUN_PREFIX) and self._names_a_run(context):
            return whole_run(context.database, self.id.removeprefix(RUN_PREFIX))
        return self._read_node(context)

    def _names_a_run(self, context: ToolContext) -> bool:
        """`run:NAME` does, but `run:NAME:12` names a step."""
        with context.database.read() as connection:
            return isinstance(node_or_run(connection, self.id), RunRecord)

    def _read_node(self, context: ToolContext) -> Json:
        node = nodes.get_node(context.database, self.id)
        meta = node.meta
        with context.database.read() as connection:
            files = files_of_step(connection, meta.run, meta.step, FILES_SHOWN)
        meta_fields = {
            "provider": meta.provider,
            "upstream": meta.upstream,
            "stream": meta.stream,
            "status": meta.status,
        }
        optional_fields = {
            "run": meta.run,
            "step": meta.step,
            "author": meta.author,
            "test": meta.test,
            "cost": meta.cost,
            "forkOf": meta.fork_of,
            "replayOf": meta.replay_of,
            "drifted": meta.drifted or None,
            "dictated": meta.dictated or None,
            "offloaded": meta.offloaded,
            "reconstructed": meta.reconstructed,
        }
        return {
            "id": node.id,
            "parentId": node.parent_id,
            "meta": meta_fields | {name: value for name, value in optional_fields.items() if value is not None},
            "timestamp": node.timestamp,
            "request": node.request,
            "response": node.response,
            "children": node.children,
            "state": node.turn.state,
            "attemptCount": len(node.attempts),
            "ref": ref_of(node.id, meta.number),
            **files_field(files),
        }


class LineageTool(McpTool, frozen=True, kw_only=True):
    """The calls that led to a node, from the first, a line each."""

    name = "lineage"
    id: Ref
    cursor: Cursor = None

    def call(self, context: ToolContext) -> Any:
        path = listing.whole_lineage(context.database, self.id)
        shown, next_page = page(_node_rows(context, path), self.cursor, context.max_characters)
        return {"depth": len(path), "path": shown, **next_page}


class ChildrenTool(ListTool, frozen=True, kw_only=True):
    """The calls that continue a node: its next step, and any forks of that."""

    name = "children"
    id: Ref

    def read(self, context: ToolContext, limit: int) -> Json:
        children = listing.children(context.database, self.id, limit, self.cursor)
        rows = _node_rows(context, children.items)
        return {"count": len(rows), "children": rows, **cursor_field(children.next_cursor)}


class SearchTool(ListTool, frozen=True, kw_only=True):
    """Find text, in any case, in prompts, replies, tool calls and results. Each hit is the call that introduced it,
    with the match in context.
    """

    name = "search"
    query: str
    run: Annotated[str | None, Meta(description="Only this run: a name, an id or `last`.")] = None
    author: str | None = None
    limit: Annotated[int, Meta(gt=0, le=50)] = 10

    def read(self, context: ToolContext, limit: int) -> Json:
        where = listing.Where(run=self.run, author=self.author)
        hits = search.search(context.database, self.query, limit, self.cursor, where)
        rows = _node_rows(context, [hit.node for hit in hits.items])
        for row, hit in zip(rows, hits.items, strict=True):
            row["place"] = hit.place
            row["snippet"] = hit.snippet
            if hit.ref != hit.node.ref:
                row["foundIn"] = hit.ref
        return {"query": self.query, "count": len(rows), "results": rows, **cursor_field(hits.next_cursor)}


class HistoryStatsTool(McpTool, frozen=True, kw_only=True):
    """How much is recorded, with tokens and cost."""

    name = "stats"
    recalls = False

    def call(self, context: ToolContext) -> Any:
        counts = stats.stats(context.database, listing.Where())
        leaves, providers = stats.leaves_and_providers(context.database)
        return {
            "total": counts.nodes,
            "roots": counts.roots,
            "leaves": leaves,
            "providers": providers,
            "totals": counts.totals,
            **({"authors": counts.authors} if counts.authors else {}),
        }


TOOLS: list[type[McpTool]] = [RecentTool, GetNodeTool, LineageTool, ChildrenTool, SearchTool, HistoryStatsTool]
