"""Lists conversations, and reads one as a tree.

A conversation is a root with all that descends from it, and the forks and replays of that root.
"""

from collections.abc import Sequence
from dataclasses import replace

from forkmind.errors import InputError
from forkmind.history.models import Hit, Model, Page, Run, Summary, Totals
from forkmind.history.paging import check_limit, cut
from forkmind.history.read import runs, search
from forkmind.history.read.listing import Where, cursor_after, position_of, summaries
from forkmind.history.read.refs import resolve
from forkmind.store import graph, listing
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter, Listed

MAX_TREE_NODES = 5000
_SCANNED_PER_PAGE = 200
_SHORTEST_REF = 4


class Conversation(Model, frozen=True, kw_only=True):
    """A conversation in a list. `latest` is its first node in the log with the same filters, and `hit` where a search
    found it.
    """

    id: str
    title: str
    steps: int
    totals: Totals
    latest: Summary
    hit: Hit | None


class Tree(Model, frozen=True, kw_only=True):
    """A conversation with its nodes, oldest first. A very large conversation keeps only its newest."""

    id: str
    title: str
    steps: int
    totals: Totals
    nodes: list[Summary]


def list_conversations(
    database: Database, where: Where, text: str, limit: int, cursor: str | None
) -> Page[Conversation]:
    """Conversations by their newest call. With a text, a page holds the conversations of one page of search hits."""
    if text:
        return _conversations_with_text(database, where, text, limit, cursor)
    before = position_of(cursor)
    with database.read() as connection:
        wanted = where.resolved(connection)
        check_limit(limit)
        latest = listing.list_attempts(connection, wanted, before, limit + 1, one_per="root_seq")
        shown, next_cursor = cut(latest, limit, cursor_after)
        return Page(_conversations_of(connection, shown, hits={}), next_cursor)


def _conversations_with_text(
    database: Database, where: Where, text: str, limit: int, cursor: str | None
) -> Page[Conversation]:
    page = search.search(database, text, limit, cursor)
    with database.read() as connection:
        wanted = where.resolved(connection)
        hits: dict[int, Hit] = {}  # One for each conversation, by its root's seq.
        if cursor is None and len(text) >= _SHORTEST_REF:
            hits.update(_hit_as_ref(connection, text))
        for hit in reversed(page.items):  # The newest comes last, and so is the one that stays.
            root_seq = graph.root_of(connection, hit.id) or 0
            hits[root_seq] = hit

        latest = []
        for root_seq in hits:
            in_conversation = replace(wanted, root_seq=root_seq)
            latest += listing.list_attempts(connection, in_conversation, before=None, limit=1, one_per="node_seq")
        latest.sort(key=lambda attempt: attempt.started_us, reverse=True)
        return Page(_conversations_of(connection, latest, hits), page.next_cursor)


def _hit_as_ref(connection: Connection, text: str) -> dict[int, Hit]:
    """A hit for the node that the text names as an id or a tag, by its root's seq. Empty if it names none."""
    try:
        located = resolve(connection, text)
    except InputError:
        return {}
    [summary] = summaries(connection, [located.attempt])
    hit = Hit(
        id=located.node.id,
        place="ref",
        snippet=text,
        start=0,
        end=len(text),
        node=summary,
        ref=summary.ref,
        run=summary.run,
        step=summary.step,
    )
    return {located.attempt.root_seq: hit}


def _conversations_of(connection: Connection, latest: Sequence[Listed], hits: dict[int, Hit]) -> list[Conversation]:
    """The conversation of each of these attempts."""
    root_seqs = [attempt.root_seq for attempt in latest]
    roots = graph.nodes_at(connection, root_seqs)
    sums_by_root = listing.sums_by_root(connection, root_seqs)
    conversations = []
    for root_seq, summary in zip(root_seqs, summaries(connection, latest), strict=True):
        root = roots[root_seq]
        steps, sums = sums_by_root[root_seq]
        conversations.append(
            Conversation(
                id=root.id, title=root.prompt, steps=steps, totals=Totals(*sums), latest=summary, hit=hits.get(root_seq)
            )
        )
    return conversations


def names_to_filter_by(database: Database) -> dict[str, list[str]]:
    with database.read() as connection:
        return listing.names_in_use(connection, _SCANNED_PER_PAGE)


def tree_of(database: Database, ref: str) -> Tree:
    """The conversation that a node is in."""
    with database.read() as connection:
        root_seq = resolve(connection, ref).attempt.root_seq
        root = graph.node_at(connection, root_seq)
        steps, sums = listing.sums_by_root(connection, [root_seq])[root_seq]
        wanted = Filter(root_seq=root_seq)
        latest = listing.list_attempts(connection, wanted, before=None, limit=MAX_TREE_NODES, one_per="node_seq")
        latest.sort(key=lambda attempt: attempt.node_seq)
        nodes = summaries(connection, latest)
    return Tree(id=root.id, title=root.prompt, steps=steps, totals=Totals(*sums), nodes=nodes)


def filter_runs(database: Database, where: Where, text: str, limit: int, cursor: str | None) -> Page[Run]:
    """Runs with an attempt that meets the filters, and the text in their name, their command or a recent hit."""
    has_filters = where != Where()
    if not has_filters and not text:
        return runs.list_runs(database, limit, cursor)
    page = runs.list_runs(database, _SCANNED_PER_PAGE, cursor)
    hits = search.search(database, text, _SCANNED_PER_PAGE).items if text else []
    with database.read() as connection:
        wanted = where.resolved(connection)
        runs_with_hit = {attempt.run_id for hit in hits for attempt in resolve(connection, hit.id).attempts}

        def has_text(run: Run) -> bool:
            description = " ".join([run.id, run.name or "", *run.command])
            return text.casefold() in description.casefold() or run.id in runs_with_hit

        def meets_filters(run: Run) -> bool:
            if not has_filters:
                return True
            if wanted.run_id not in (None, run.id):
                return False
            return listing.any_attempt(connection, replace(wanted, run_id=run.id))

        return Page([run for run in page.items if has_text(run) and meets_filters(run)], page.next_cursor)
