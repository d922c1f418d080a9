"""Search: case-insensitive substrings in any script. A hit is a node that introduced the text."""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice

from forkmind.errors import InputError
from forkmind.history.models import Hit, Page, Summary
from forkmind.history.paging import DEFAULT_LIMIT, check_limit, cursor_parts
from forkmind.history.read.listing import Where, summaries
from forkmind.history.read.matches import Finder, Match
from forkmind.store import listing
from forkmind.store.database import Connection, Database
from forkmind.store.listing import Filter
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import Passage, last_passage_id

MAX_QUERY_CHARACTERS = 10_000
_CHARACTERS_BEFORE = 40  # Of a match, in a hit's snippet.
_CHARACTERS_AFTER = 80


def search(
    database: Database, query: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None, where: Where | None = None
) -> Page[Hit]:
    """A page of hits, newest text first, with each node once. With a filter, each is an attempt that meets it."""
    check_query(query)
    with database.read() as connection:
        wanted = where.resolved(connection) if where else Filter()
        newest_id, start = page_start(connection, cursor)
        end = start + check_limit(limit)
        matches = list(islice(Finder(connection, query, newest_id, wanted).matches("node_seq"), end + 1))
        hits = hits_of(connection, matches[start:end], query, wanted)
    next_cursor = f"{newest_id}.{end}" if len(matches) > end else None
    return Page(hits, next_cursor)


def check_query(query: str) -> None:
    if not 1 <= len(query) <= MAX_QUERY_CHARACTERS:
        raise InputError(f"Search for 1 to {MAX_QUERY_CHARACTERS:,} characters; this query has {len(query):,}.")


def page_start(connection: Connection, cursor: str | None) -> tuple[int, int]:
    """The newest passage to search, and how many results earlier pages showed.

    A cursor holds the newest passage at the time of the first page, so that later calls do not shift the pages.
    """
    if not cursor:
        return last_passage_id(connection), 0
    newest_id, shown = cursor_parts(cursor)
    return newest_id, int(shown)


def hits_of(connection: Connection, matches: Sequence[Match], query: str, wanted: Filter) -> list[Hit]:
    """A hit for each match. Under a filter, its node shows the attempt that has the text."""
    attempts = listing.attempts_at(connection, [match.attempt.seq for match in matches])
    holders = summaries(connection, [attempts[match.attempt.seq] for match in matches])
    nodes = holders
    if wanted == Filter() and any(holder.attempt_count > 1 for holder in holders):
        shown = listing.shown_attempts(connection, [match.attempt.node_seq for match in matches])
        nodes = summaries(connection, [shown[match.attempt.node_seq] for match in matches])
    needle = fold(query)
    return [
        _hit(match.passage, needle, node, holder) for match, node, holder in zip(matches, nodes, holders, strict=True)
    ]


def _hit(passage: Passage, needle: str, node: Summary, holder: Summary) -> Hit:
    """A hit whose snippet is the passage's first match, with some text on either side."""
    text = unicodedata.normalize("NFC", passage.text)
    folded = fold(text)
    start = folded.index(needle)
    end = start + len(needle)
    if len(folded) != len(text):  # Folding lengthens some letters: ß becomes ss.
        start = _offset_before_folding(text, start)
        end = _offset_before_folding(text, end)

    before = text[max(0, start - _CHARACTERS_BEFORE) : start]
    if start > _CHARACTERS_BEFORE:
        before = "…" + before
    after = text[end : end + _CHARACTERS_AFTER]
    if len(text) > end + _CHARACTERS_AFTER:
        after += "…"
    match = text[start:end]
    return Hit(
        id=node.id,
        place=passage.place,
        snippet=before + match + after,
        start=len(before),
        end=len(before) + len(match),
        node=node,
        ref=holder.ref,
        run=holder.run,
        step=holder.step,
    )


def _offset_before_folding(text: str, folded_offset: int) -> int:
    """The length of the shortest start of the text that, folded, reaches that offset."""
    return bisect_left(range(len(text)), folded_offset, key=lambda length: len(fold(text[:length])))
