"""Conversations: a root with all that descends from it, and the forks and replays of that root."""

from contextlib import suppress
from dataclasses import replace

from forkmind.errors import InputError
from forkmind.history.models import Hit, Model, Page, Run, Summary, Totals
from forkmind.history.paging import check_limit, cursor_parts, cut
from forkmind.history.read import runs, search
from forkmind.history.read.listing import Where, summaries
from forkmind.history.read.refs import resolve
from forkmind.store import graph, listing
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter, Listed

MAX_TREE_NODES = 5000
_SCANNED_PER_PAGE = 200
_SHORTEST_REF = 4


class Conversation(Model, frozen=True):
    """`latest` is its newest call that meets the filters, and `hit` where a search found it."""

    id: str
    title: str
    steps: int
    totals: Totals
    latest: Summary
    hit: Hit | None


class Tree(Model, frozen=True):
    """Its nodes, oldest first. A very large conversation keeps only its newest."""

    id: str
    title: str
    steps: int
    totals: Totals
    nodes: list[Summary]


def _rows(connection: Connection, latest: list[Listed], hits: dict[int, Hit]) -> list[Conversation]:
    seqs = [row.root_seq for row in latest]
    roots, sums = graph.nodes_at(connection, seqs), listing.sums_by_root(connection, seqs)
    return [
        Conversation(roots[seq].id, roots[seq].prompt, sums[seq][0], Totals(*sums[seq][1]), summary, hits.get(seq))
        for seq, summary in zip(seqs, summaries(connection, latest), strict=True)
    ]


def list_conversations(
    database: Database, where: Where, text: str, limit: int, cursor: str | None
) -> Page[Conversation]:
    """By their newest call. With a text, a page holds the conversations of one page of hits."""
    if text:
        page = search.search(database, text, limit, cursor)
        with database.read() as connection:
            wanted, hits = where.resolved(connection), {}
            with suppress(InputError):  # An id or a tag finds its conversation too.
                if cursor is None and len(text) >= _SHORTEST_REF:
                    named = resolve(connection, text)
                    hits[named.attempt.root_seq] = Hit(
                        named.node.id, "ref", text, 0, len(text), *summaries(connection, [named.attempt])
                    )
            for hit in reversed(page.items):
                hits[graph.root_of(connection, hit.id) or 0] = hit
            each = (
                listing.list_attempts(connection, replace(wanted, root_seq=seq), None, 1, one_per=None) for seq in hits
            )
            latest = sorted((row for found in each for row in found), key=lambda row: -row.started_us)
            return Page(_rows(connection, latest, hits), page.next_cursor)
    before = (int((parts := cursor_parts(cursor))[0]), int(parts[1])) if cursor else None
    with database.read() as connection:
        found = listing.list_attempts(
            connection, where.resolved(connection), before, check_limit(limit) + 1, one_per="root_seq"
        )
        rows, following = cut(found, limit, lambda row: f"{row.started_us}.{row.seq}")
        return Page(_rows(connection, list(rows), {}), following)


def names_to_filter_by(database: Database) -> dict[str, list[str]]:
    with database.read() as connection:
        return listing.names_in_use(connection, _SCANNED_PER_PAGE)


def tree_of(database: Database, ref: str) -> Tree:
    """The conversation that a node is in."""
    with database.read() as connection:
        seq = resolve(connection, ref).attempt.root_seq
        root, (steps, sums) = graph.node_at(connection, seq), listing.sums_by_root(connection, [seq])[seq]
        latest = listing.list_attempts(connection, Filter(root_seq=seq), None, MAX_TREE_NODES, one_per="node_seq")
        nodes = summaries(connection, sorted(latest, key=lambda row: row.node_seq))
    return Tree(root.id, root.prompt, steps, Totals(*sums), nodes)


def filter_runs(database: Database, where: Where, text: str, limit: int, cursor: str | None) -> Page[Run]:
    """Runs with an attempt that meets the filters, and the text in their name, their command or a recent hit."""
    if where == Where() and not text:
        return runs.list_runs(database, limit, cursor)
    page = runs.list_runs(database, _SCANNED_PER_PAGE, cursor)
    hits = search.search(database, text, _SCANNED_PER_PAGE).items if text else []
    with database.read() as connection:
        wanted = where.resolved(connection)
        with_hit = {row.run_id for hit in hits for row in resolve(connection, hit.id).attempts}

        def matches(run: Run) -> bool:
            named = text.casefold() in " ".join([run.id, run.name or "", *run.command]).casefold()
            if not (named or run.id in with_hit) or wanted.run_id not in (None, run.id):
                return False
            return where == Where() or listing.any_attempt(connection, replace(wanted, run_id=run.id))

        return Page(list(filter(matches, page.items)), page.next_cursor)
