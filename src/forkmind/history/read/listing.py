"""Lists of nodes: the log, a node's children and its ancestors."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import cast, get_args

from forkmind.errors import InputError
from forkmind.history.clock import parse_moment, to_iso
from forkmind.history.models import Page, Summary
from forkmind.history.paging import DEFAULT_LIMIT, check_limit, cursor_parts, cut, page_of
from forkmind.history.read.refs import locate, nodes_with_id, path_to, resolve
from forkmind.history.read.runs import find_run
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph, listing
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter, Listed
from forkmind.store.rows import AttemptRow, storable
from forkmind.wire.jsontext import loads
from forkmind.wire.neutral import State


@dataclass(frozen=True)
class Where:
    """Which attempts count. All conditions must hold."""

    run: str | None = None
    model: str | None = None
    tool: str | None = None
    state: str | None = None
    since: str | datetime | None = None
    until: str | datetime | None = None

    def resolved(self, connection: Connection) -> Filter:
        if self.state not in (None, *get_args(State)):
            raise InputError(f"{self.state!r} is not a state. Use one of: {', '.join(get_args(State))}.")
        return Filter(
            run_id=None if self.run is None else find_run(connection, self.run).id,
            model=self.model and storable(self.model),
            tool=self.tool and storable(self.tool),
            state=self.state,
            since_us=None if self.since is None else parse_moment(self.since),
            until_us=None if self.until is None else parse_moment(self.until),
        )


def summaries(connection: Connection, attempts: Sequence[Listed | AttemptRow]) -> list[Summary]:
    seqs = {attempt.node_seq for attempt in attempts}
    nodes, tags = graph.nodes_at(connection, seqs), graph.tags_of(connection, seqs)
    counts = listing.attempt_counts(connection, seqs)
    result = []
    for attempt in attempts:
        node, meta = nodes[attempt.node_seq], decode_record(attempt.sending, AttemptMeta)
        result.append(
            Summary(
                id=node.id,
                parent_id=node.parent_id,
                timestamp=to_iso(attempt.started_us),
                state=cast(State, attempt.state),
                status=meta.status,
                provider=meta.provider,
                model=attempt.model,
                prompt=node.prompt,
                reply=attempt.reply,
                tools=loads(attempt.tools),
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
                attempt_number=listing.attempt_number(connection, attempt) if counts[node.seq] > 1 else 1,
                attempt_count=counts[node.seq],
                tags=tags.get(node.seq, []),
            )
        )
    return result


def log(
    database: Database, where: Where, limit: int = DEFAULT_LIMIT, cursor: str | None = None, *, steps: bool = False
) -> Page[Summary]:
    """Newest first: each node at its newest matching attempt or, with `steps`, every attempt."""
    before = None
    if cursor:
        started_us, seq = cursor_parts(cursor)
        before = (started_us, int(seq))
    with database.read() as connection:
        wanted = where.resolved(connection)
        found = listing.list_attempts(
            connection, wanted, before, check_limit(limit) + 1, one_per=None if steps else "node_seq"
        )
        rows, following = cut(found, limit, lambda row: f"{row.started_us}.{row.seq}")
        return Page(summaries(connection, rows), following)


def lineage(database: Database, ref: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
    """The path from the root down to the ref, along the attempts that were continued."""
    with database.read() as connection:
        page = page_of(path_to(connection, resolve(connection, ref)), limit, cursor)
        return Page(summaries(connection, [step.attempt for step in page.items]), page.next_cursor)


def whole_lineage(database: Database, ref: str) -> list[Summary]:
    with database.read() as connection:
        return summaries(connection, [step.attempt for step in path_to(connection, resolve(connection, ref))])


def children(database: Database, ref: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Summary]:
    """Oldest first."""
    with database.read() as connection:
        ids = list(dict.fromkeys(graph.child_ids(connection, resolve(connection, ref).node.id)))
        page = page_of(ids, limit, cursor)
        found = [locate(connection, node).attempt for one in page.items for node in nodes_with_id(connection, one)]
        return Page(summaries(connection, found), page.next_cursor)
