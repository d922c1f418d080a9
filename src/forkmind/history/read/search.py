"""Search: case-insensitive substrings in any script. A hit is a node that introduced the text."""

import unicodedata
from bisect import bisect_left

from forkmind.errors import InputError
from forkmind.history.models import Hit, Page, Summary
from forkmind.history.paging import DEFAULT_LIMIT, check_limit, cursor_parts
from forkmind.history.read.hit_sources import source_of
from forkmind.history.read.listing import summaries
from forkmind.history.requests import RequestParser
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection, Database
from forkmind.store.listing import shown_attempts
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import Passage, find_passages, last_passage_id, root_above
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Text

MAX_QUERY_CHARACTERS = 10_000
_CHARACTERS_BEFORE = 40  # Of a match, in a hit's snippet.
_CHARACTERS_AFTER = 80


class _RootPrompts:
    """Tells whether the system prompt of a node's root already held the text that is searched for.

    A system prompt with the time in it is a new text in every call, though the root introduced all the rest of it.
    """

    def __init__(self, connection: Connection, needle: str) -> None:
        self._connection = connection
        self._needle = needle
        self._parser = RequestParser()
        self._documents = DocumentReader()
        self._holds_needle: dict[int, bool] = {}  # By the root's seq.

    def root_had_needle(self, node_seq: int) -> bool:
        root_seq = root_above(self._connection, node_seq)
        if root_seq is None:
            return False
        if root_seq not in self._holds_needle:
            texts = self._system_texts(root_seq)
            self._holds_needle[root_seq] = any(self._needle in fold(text) for text in texts)
        return self._holds_needle[root_seq]

    def _system_texts(self, node_seq: int) -> list[str]:
        node = graph.node_at(self._connection, node_seq)
        body = self._documents.read(self._connection, node.layout)
        request = self._parser.parse(dialect_named(node.dialect), body, path="")
        prompts = request.system + [piece for piece in request.history if piece.keys.role == "system"]
        return [part.text for piece in prompts for part in piece.parts if isinstance(part, Text)]


def search(database: Database, query: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Hit]:
    """A page of hits, newest text first, with each node once."""
    if not 1 <= len(query) <= MAX_QUERY_CHARACTERS:
        raise InputError(f"Search for 1 to {MAX_QUERY_CHARACTERS:,} characters; this query has {len(query):,}.")
    with database.read() as connection:
        # A cursor holds the newest passage at the time of the first page, so that later calls do not shift the pages.
        if cursor:
            newest_id, hits_shown = cursor_parts(cursor)
            start = int(hits_shown)
        else:
            newest_id = last_passage_id(connection)
            start = 0
        end = start + check_limit(limit)
        matching = _one_passage_per_node(connection, query, newest_id, count=end + 1)
        passages = matching[start:end]
        attempts = shown_attempts(connection, [passage.node_seq for passage in passages])
        nodes = summaries(connection, [attempts[passage.node_seq] for passage in passages])
        needle = fold(query)
        hits = [_hit(connection, passage, needle, node) for passage, node in zip(passages, nodes, strict=True)]
    next_cursor = f"{newest_id}.{end}" if len(matching) > end else None
    return Page(hits, next_cursor)


def _one_passage_per_node(connection: Connection, query: str, newest_id: int, count: int) -> list[Passage]:
    """The newest passage that holds the query, for each of up to `count` nodes."""
    root_prompts = _RootPrompts(connection, fold(query))
    by_node: dict[int, Passage] = {}
    for passage in find_passages(connection, query, newest_id):
        if passage.place == "system" and root_prompts.root_had_needle(passage.node_seq):
            continue
        by_node.setdefault(passage.node_seq, passage)
        if len(by_node) == count:
            break
    return list(by_node.values())


def _hit(connection: Connection, passage: Passage, needle: str, node: Summary) -> Hit:
    """A hit whose snippet is the passage's first match, with some text on either side."""
    holder = node
    if node.attempt_count > 1 and (source := source_of(connection, passage, needle)):
        attempt, passage = source
        [holder] = summaries(connection, [attempt])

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
