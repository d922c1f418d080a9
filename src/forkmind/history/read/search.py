"""Search: case-insensitive substrings in any script. A hit is a node that introduced the text."""

import unicodedata
from bisect import bisect_left

from forkmind.errors import InputError
from forkmind.history.models import Hit, Page, Summary
from forkmind.history.paging import DEFAULT_LIMIT, check_limit, cursor_parts
from forkmind.history.read.listing import summaries
from forkmind.history.requests import RequestParser
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection, Database
from forkmind.store.listing import newest_attempts
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import Passage, find_passages, last_passage_id, root_above
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Text

MAX_QUERY_CHARACTERS = 10_000
_BEFORE, _AFTER = 40, 80


class _Openings:
    """A system prompt with the time in it is a new text in every call, though its root introduced the rest."""

    def __init__(self, connection: Connection, needle: str) -> None:
        self._connection, self._needle = connection, needle
        self._parser, self._documents = RequestParser(), DocumentReader()
        self._known: dict[int, bool] = {}

    def had_it(self, node_seq: int) -> bool:
        if (root_seq := root_above(self._connection, node_seq)) is None:
            return False
        if root_seq not in self._known:
            root = graph.node_at(self._connection, root_seq)
            request = self._parser.parse(
                dialect_named(root.dialect), self._documents.read(self._connection, root.layout), path=""
            )
            prompts = (*request.system, *(piece for piece in request.history if piece.keys.role == "system"))
            texts = (part.text for piece in prompts for part in piece.parts if isinstance(part, Text))
            self._known[root_seq] = any(self._needle in fold(text) for text in texts)
        return self._known[root_seq]


def search(database: Database, query: str, limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[Hit]:
    """Newest text first, each node once."""
    if not 1 <= len(query) <= MAX_QUERY_CHARACTERS:
        raise InputError(f"Search for 1 to {MAX_QUERY_CHARACTERS:,} characters; this query has {len(query):,}.")
    needle = fold(query)
    with database.read() as connection:
        newest_id, skipped = cursor_parts(cursor) if cursor else (last_passage_id(connection), "0")
        end = int(skipped) + check_limit(limit)
        found: dict[int, Passage] = {}
        openings = _Openings(connection, needle)
        for passage in find_passages(connection, query, newest_id):
            if passage.place == "system" and openings.had_it(passage.node_seq):
                continue
            found.setdefault(passage.node_seq, passage)
            if len(found) > end:
                break
        passages = list(found.values())[int(skipped) : end]
        attempts = newest_attempts(connection, [passage.node_seq for passage in passages])
        nodes = summaries(connection, [attempts[passage.node_seq] for passage in passages])
    hits = [_hit(passage, needle, node) for passage, node in zip(passages, nodes, strict=True)]
    return Page(hits, f"{newest_id}.{end}" if len(found) > end else None)


def _hit(passage: Passage, needle: str, node: Summary) -> Hit:
    text = unicodedata.normalize("NFC", passage.text)
    folded = fold(text)
    start = folded.index(needle)
    end = start + len(needle)
    if len(folded) != len(text):  # Folding lengthens some letters: ß becomes ss.
        start, end = (bisect_left(range(len(text)), at, key=lambda n: len(fold(text[:n]))) for at in (start, end))
    before = ("…" if start > _BEFORE else "") + text[max(0, start - _BEFORE) : start]
    after = text[end : end + _AFTER] + ("…" if len(text) > end + _AFTER else "")
    return Hit(node.id, passage.place, before + text[start:end] + after, len(before), len(before) + end - start, node)
