"""Lists of nodes: the log, a node's children and its ancestors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast, get_args

from forkmind.errors import InputError, StoreError
from forkmind.history.clock import parse_moment, to_iso
from forkmind.history.models import Page, Summary
from forkmind.history.paging import DEFAULT_LIMIT, check_limit, cursor_parts, cut, page_of
from forkmind.history.read.call_previews import arguments_line
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.previews import without_marks
from forkmind.history.read.refs import nodes_with_id, path_to, ref_of, resolve
from forkmind.history.read.runs import LAST, find_run
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph, listing, runs
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter, Listed, Position
from forkmind.store.rows import AttemptRow, NodeRow, storable
from forkmind.wire.jsontext import loads
from forkmind.wire.neutral import State, calls_in


@dataclass(frozen=True, kw_only=True)
class Where:
    """A user's filter: which attempts count. All conditions must hold."""

    run: str | None = None
    model: str | None = None
    tool: str | None = None
    state: str | None = None
    author: str | None = None
    since: str | datetime | None = None
    until: str | datetime | None = None
    probes: bool = False  # List probes too.

    def resolved(self, connection: Connection) -> Filter:
        """The same filter in the store's terms, with the run looked up and the times parsed."""
        if self.state not in (None, *get_args(State)):
            raise InputError(f"{self.state!r} is not a state. Use one of: {', '.join(get_args(State))}.")
        return Filter(
            run_id=None if self.run is None else find_run(connection, self.run).id,
            model=None if self.model is None else storable(self.model),
            tool=None if self.tool is None else storable(self.tool),
            state=self.state,
            author=None if self.author is None else storable(self.author),
            since_us=None if self.since is None else parse_moment(self.since),
            until_us=None if self.until is None else parse_moment(self.until),
            with_probes=self.probes,
        )

    def resolved_by_part(self, connection: Connection) -> Filter:
        """The same for names as they are typed into a form. One that names nothing is taken as part of a name."""
        wanted = replace(self, run=None).resolved(connection)
        if wanted.model is not None and not listing.any_attempt(connection, Filter(model=wanted.model)):
            wanted = replace(wanted, model=None, model_part=wanted.model)
        if wanted.tool is not None and not listing.is_tool_name(connection, wanted.tool):
            wanted = replace(wanted, tool=None, tool_part=wanted.tool)
        if self.run is None:
            return wanted
        run = storable(self.run)
        if run == LAST or runs.run_with_id(connection, run):
            return replace(wanted, run_id=find_run(connection, run).id)
        if runs.newest_run_named(connection, run):
            return replace(wanted, run_name=run)
        return replace(wanted, run_part=run)


def summaries(
    connection: Connection, attempts: Sequence[Listed | AttemptRow], *, with_arguments: bool = True
) -> list[Summary]:
    """A summary of each attempt with its node, in the same order. Arguments take time, as each reply is parsed."""
    seqs = {attempt.node_seq for attempt in attempts}
    nodes = graph.nodes_at(connection, seqs)
    tags = graph.tags_of(connection, seqs)
    counts = listing.attempt_counts(connection, seqs)
    resent_seqs = [seq for seq, count in counts.items() if count > 1]
    folded_counts = counts | listing.attempt_counts_before_probes(connection, resent_seqs)
    result = []
    for attempt in attempts:
        node = nodes[attempt.node_seq]
        meta = decode_record(attempt.sending, AttemptMeta)
        number = listing.attempt_number(connection, attempt) if counts[node.seq] > 1 else 1
        tools = loads(attempt.tools)
        result.append(
            Summary(
                id=node.id,
                parent_id=node.parent_id,
                timestamp=to_iso(attempt.started_us),
                state=cast(State, attempt.state),
                status=meta.status,
                provider=meta.provider,
                model=attempt.model,
                prompt=without_marks(node.prompt),
                reply=attempt.reply if attempt.state == "error" else without_marks(attempt.reply),
                tools=tools,
                input_tokens=attempt.input_tokens,
                output_tokens=attempt.output_tokens,
                cached_tokens=attempt.cached_tokens,
                cost=meta.cost,
                duration_ms=meta.duration_ms,
                run=meta.run,
                step=meta.step,
                fork_of=meta.fork_of,
                replay_of=meta.replay_of,
                served_from=meta.served_from,
                drifted=meta.drifted,
                dictated=meta.dictated,
                attempt_number=number,
                attempt_count=counts[node.seq] if meta.probe else folded_counts[node.seq],
                tags=tags.get(node.seq, []),
                ref=ref_of(node.id, number),
                test=meta.test,
                probe=meta.probe,
                author=meta.author,
                offloaded=meta.offloaded,
                reconstructed=meta.reconstructed,
                arguments=_arguments(connection, node, meta) if with_arguments and tools else [],
            )
        )
    return result


def _arguments(connection: Connection, node: NodeRow, meta: AttemptMeta) -> list[str]:
    attempt = graph.attempt_with_id(connection, meta.id)
    if attempt is None:  # Another process has just removed it.
        return []
    try:
        _, outcome = read_attempt(node, attempt)
    except StoreError:  # One damaged reply must not hide the rest of a list.
        return []
    return [arguments_line(call.args) for call in calls_in(outcome.reply.parts)]


def cursor_after(attempt: Listed) -> str:
    """The cursor of the page that follows this attempt, in a list by time."""
    return f"{attempt.started_us}.{attempt.seq}"


def position_of(cursor: str | None) -> Position | None:
    """The position that `cursor_after` wrote into a cursor."""
    if not cursor:
        return None
    started_us, seq = cursor_parts(cursor)
    return started_us, int(seq)


def log(
    database: Database, where: Where, limit: int = DEFAULT_LIMIT, cursor: str | None = None, *, steps: bool = False
) -> Page[Summary]:
    """A page of the log, newest first: each node at the attempt that it shows or, with `steps`, every attempt."""
    before = position_of(cursor)
    with database.read() as connection:
        wanted = where.resolved(connection)
        check_limit(limit)
        attempts = listing.list_attempts(connection, wanted, before, limit + 1, one_per=None if steps else "node_seq")
        shown, next_cursor = cut(attempts, limit, cursor_after)
        return Page(summaries(connection, shown), next_cursor)


def lineage(database: Database, ref: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
    """The path from the root down to the ref, along the attempts that were continued."""
    with database.read() as connection:
        path = path_to(connection, resolve(connection, ref))
        page = page_of(path, limit, cursor)
        return Page(summaries(connection, [step.attempt for step in page.items]), page.next_cursor)


def whole_lineage(database: Database, ref: str) -> list[Summary]:
    """The same as `lineage`, without pages."""
    with database.read() as connection:
        path = path_to(connection, resolve(connection, ref))
        return summaries(connection, [step.attempt for step in path])


def children(database: Database, ref: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
    """A page of a node's children, oldest first."""
    with database.read() as connection:
        parent = resolve(connection, ref).node
        distinct_ids = list(dict.fromkeys(graph.child_ids(connection, parent.id)))
        page = page_of(distinct_ids, limit, cursor)
        nodes = [node for child_id in page.items for node in nodes_with_id(connection, child_id)]
        shown = listing.shown_attempts(connection, [node.seq for node in nodes])
        attempts = [shown[node.seq] for node in nodes if node.seq in shown]
        return Page(summaries(connection, attempts), page.next_cursor)
