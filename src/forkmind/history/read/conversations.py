"""Lists conversations, and reads one as a tree.

A conversation is a root with all that descends from it, and the forks and replays of that root.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from forkmind.errors import InputError
from forkmind.history.models import Hit, Model, Page, Run, Summary, Totals
from forkmind.history.paging import check_limit, cut
from forkmind.history.read import runs, search
from forkmind.history.read.listing import Where, cursor_after, position_of, summaries
from forkmind.history.read.matches import Finder, Match
from forkmind.history.read.previews import without_marks
from forkmind.history.read.refs import names_attempt, resolve
from forkmind.store import graph, listing, totals
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter, Listed
from forkmind.store.search.passages import last_passage_id

MAX_TREE_NODES = 5000
_SCANNED_PER_PAGE = 200
_SHORTEST_REF = 4


class Conversation(Model, frozen=True, kw_only=True):
    """A conversation in a list. `latest` is its first node in the log with the same filters, and `hit` the first of
    the `hit_count` steps where a search found it.
    """

    id: str
    title: str
    steps: int
    totals: Totals
    latest: Summary
    hit: Hit | None
    hit_count: int


class _Found(NamedTuple):
    """What a search found in one conversation. `attempt` is that of the first hit."""

    first: Hit
    attempt: Listed
    hit_count: int


class Tree(Model, frozen=True, kw_only=True):
    """A conversation with its nodes, oldest first. A very large conversation keeps only its newest.

    `totals` are the conversation's own, and `probe_totals` those of the probes that blame and bisect sent in it.
    """

    id: str
    title: str
    steps: int
    totals: Totals
    probe_totals: Totals
    nodes: list[Summary]


def list_conversations(
    database: Database, where: Where, text: str, limit: int, cursor: str | None
) -> Page[Conversation]:
    """Conversations by their newest call. With a text, pages go by the newest text that matches."""
    if text:
        return _conversations_with_text(database, where, text, limit, cursor)
    before = position_of(cursor)
    with database.read() as connection:
        wanted = where.resolved_by_part(connection)
        check_limit(limit)
        latest = listing.list_attempts(connection, wanted, before, limit + 1, one_per="root_seq")
        shown, next_cursor = cut(latest, limit, cursor_after)
        return Page(_conversations_of(connection, shown, found={}), next_cursor)


def _conversations_with_text(
    database: Database, where: Where, text: str, limit: int, cursor: str | None
) -> Page[Conversation]:
    search.check_query(text)
    with database.read() as connection:
        wanted = where.resolved_by_part(connection)
        newest_id, start = search.page_start(connection, cursor)
        end = start + check_limit(limit)
        finder = Finder(connection, text, newest_id, wanted)
        root_seqs = [match.attempt.root_seq for match in islice(finder.matches("root_seq"), end + 1)]
        next_cursor = f"{newest_id}.{end}" if len(root_seqs) > end else None

        found = _found_as_ref(connection, text, wanted) if cursor is None else {}
        for root_seq, matches in _matches_by_root(finder, root_seqs[start:end]).items():
            [first] = search.hits_of(connection, matches[:1], text, wanted)
            [attempt] = listing.attempts_at(connection, [matches[0].attempt.seq]).values()
            found.setdefault(root_seq, _Found(first, attempt, len(matches)))

        latest = []
        for root_seq, in_conversation in found.items():
            newest = listing.list_attempts(connection, replace(wanted, root_seq=root_seq), None, 1, one_per="node_seq")
            latest += newest or [in_conversation.attempt]  # The log leaves out a test's attempt, and a search does not.
        latest.sort(key=lambda attempt: attempt.started_us, reverse=True)
        return Page(_conversations_of(connection, latest, found), next_cursor)


def _matches_by_root(finder: Finder, root_seqs: Sequence[int]) -> dict[int, list[Match]]:
    """The matches in each of these conversations, from its first step to its last."""
    by_root: dict[int, list[Match]] = {}
    if root_seqs:
        for match in sorted(finder.matches("node_seq", root_seqs), key=lambda match: match.attempt.node_seq):
            by_root.setdefault(match.attempt.root_seq, []).append(match)
    return by_root


def hits_in_conversation(database: Database, ref: str, where: Where, text: str) -> list[Hit]:
    """Every hit in the conversation that a node is in, from its first step to its last."""
    search.check_query(text)
    with database.read() as connection:
        root_seq = resolve(connection, ref).attempt.root_seq
        wanted = where.resolved_by_part(connection)
        finder = Finder(connection, text, last_passage_id(connection), wanted)
        matches = _matches_by_root(finder, [root_seq]).get(root_seq, [])
        return search.hits_of(connection, matches, text, wanted)


def _found_as_ref(connection: Connection, text: str, wanted: Filter) -> dict[int, _Found]:
    """The node that the text names as an id or a tag, by its root's seq. Empty if it names none within the filter."""
    if len(text) < _SHORTEST_REF:
        return {}
    try:
        located = resolve(connection, text)
    except InputError:
        return {}
    seqs = [attempt.seq for attempt in listing.attempts_by_claim(connection, located.node.seq, wanted)]
    if names_attempt(connection, text):
        seqs = [seq for seq in seqs if seq == located.attempt.seq]
    if not seqs:
        return {}
    [attempt] = listing.attempts_at(connection, seqs[:1]).values()
    [summary] = summaries(connection, [attempt])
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
    return {attempt.root_seq: _Found(hit, attempt, hit_count=1)}


def _conversations_of(connection: Connection, latest: Sequence[Listed], found: dict[int, _Found]) -> list[Conversation]:
    """The conversation of each of these attempts."""
    root_seqs = [attempt.root_seq for attempt in latest]
    roots = graph.nodes_at(connection, root_seqs)
    sums_by_root = totals.sums_by_root(connection, root_seqs)
    conversations = []
    for root_seq, summary in zip(root_seqs, summaries(connection, latest), strict=True):
        root = roots[root_seq]
        steps, sums = sums_by_root[root_seq]
        hits = found.get(root_seq)
        conversations.append(
            Conversation(
                id=root.id,
                title=without_marks(root.prompt),
                steps=steps,
                totals=Totals(*sums),
                latest=summary,
                hit=hits.first if hits else None,
                hit_count=hits.hit_count if hits else 0,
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
        steps, sums = totals.sums_by_root(connection, [root_seq])[root_seq]
        probe_sums = totals.probe_sums(connection, root_seq)
        wanted = Filter(root_seq=root_seq)
        latest = listing.list_attempts(connection, wanted, before=None, limit=MAX_TREE_NODES, one_per="node_seq")
        latest.sort(key=lambda attempt: attempt.node_seq)
        nodes = summaries(connection, latest, with_arguments=False)
    return Tree(
        id=root.id,
        title=without_marks(root.prompt),
        steps=steps,
        totals=Totals(*sums),
        probe_totals=Totals(*probe_sums),
        nodes=nodes,
    )


def filter_runs(database: Database, where: Where, text: str, limit: int, cursor: str | None) -> Page[Run]:
    """Runs with an attempt that meets the filters, and the text in their name, their command or one of their calls.

    The filter's author is that of the run itself.
    """
    author = where.author
    where = replace(where, author=None)
    has_filters = where != Where()
    if not has_filters and not text:
        return runs.list_runs(database, limit, cursor, author=author)
    page = runs.list_runs(database, _SCANNED_PER_PAGE, cursor, author=author)
    with database.read() as connection:
        wanted = where.resolved_by_part(connection)
        runs_with_hit = set()
        if text:
            search.check_query(text)
            in_page = replace(wanted, run_ids=tuple(run.id for run in page.items))
            finder = Finder(connection, text, last_passage_id(connection), in_page)
            matches = islice(finder.matches("run_id"), len(page.items))
            runs_with_hit = {match.attempt.run_id for match in matches}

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
