"""Finds the attempts that hold a text, among those that meet a filter.

The index names the node that introduced a text. A filter may leave that node out, as when a run continues an older
conversation. The text then counts for the first call that meets the filter and has it in its request.
"""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from forkmind.history.part_passages import part_passages
from forkmind.history.read.hit_sources import PLACES_IN_A_REPLY, passage_in_reply
from forkmind.history.requests import RequestParser
from forkmind.store import graph, listing
from forkmind.store.blobs import DocumentReader, is_in_pieces
from forkmind.store.database import Connection
from forkmind.store.listing import AttemptKeys, Filter
from forkmind.store.search import filtered
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import Passage, find_passages, root_above
from forkmind.wire.dialects import dialect_named

OnePer = Literal["node_seq", "root_seq", "run_id"]


class Match(NamedTuple):
    """An attempt, and its passage that holds the text."""

    attempt: AttemptKeys
    passage: Passage


class Finder:
    """Looks for one text, in the passages up to `newest_id` and the attempts that meet the filter."""

    def __init__(self, connection: Connection, query: str, newest_id: int, wanted: Filter) -> None:
        self._connection = connection
        self._query = query
        self._needle = fold(query)
        self._newest_id = newest_id
        self._wanted = wanted
        self._parser = RequestParser()
        self._documents = DocumentReader()
        self._root_prompt_has_text: dict[int, bool] = {}  # By the root's seq.

    def matches(self, one_per: OnePer, root_seqs: Collection[int] | None = None) -> Iterator[Match]:
        """A match for each node, conversation or run, newest text first. `root_seqs` limits the conversations."""
        found: set[int | str | None] = set()
        first_nodes: dict[tuple[int, str | None], int] = {}  # The first node with a match, by root and run.

        for passage in self._indexed_passages(root_seqs):
            attempts = listing.attempts_by_claim(self._connection, passage.node_seq, self._wanted)
            if all(getattr(attempt, one_per) in found for attempt in attempts):
                continue
            unfound = (attempt for attempt in attempts if getattr(attempt, one_per) not in found)
            for match in self._holders(passage, unfound):
                found.add(getattr(match.attempt, one_per))
                thread = (match.attempt.root_seq, match.attempt.run_id)
                first_nodes[thread] = min(passage.node_seq, first_nodes.get(thread, passage.node_seq))
                yield match

        for attempt in self._entries(root_seqs):
            thread = (attempt.root_seq, attempt.run_id)
            found_above = thread in first_nodes and first_nodes[thread] <= attempt.node_seq
            if found_above or getattr(attempt, one_per) in found:
                continue
            if inherited := next(self._passages_in_request(attempt.node_seq), None):
                found.add(getattr(attempt, one_per))
                first_nodes[thread] = attempt.node_seq
                yield Match(attempt, inherited)

    def _indexed_passages(self, root_seqs: Collection[int] | None) -> Iterator[Passage]:
        if self._wanted == Filter() and root_seqs is None:
            passages = find_passages(self._connection, self._query, self._newest_id)
        else:
            passages = filtered.find_passages(self._connection, self._query, self._newest_id, self._wanted, root_seqs)
        for passage in passages:
            if passage.place != "system" or not self._root_prompt_had_text(passage.node_seq):
                yield passage

    def _root_prompt_had_text(self, node_seq: int) -> bool:
        """A system prompt with the time in it is a new text in every call, though the root introduced the rest."""
        root_seq = root_above(self._connection, node_seq)
        if root_seq is None:
            return False
        if root_seq not in self._root_prompt_has_text:
            places = (passage.place for passage in self._passages_in_request(root_seq))
            self._root_prompt_has_text[root_seq] = "system" in places
        return self._root_prompt_has_text[root_seq]

    def _holders(self, passage: Passage, attempts: Iterator[AttemptKeys]) -> Iterator[Match]:
        """Those of a node's attempts that hold the passage: all if it is in the request, or else those that got it."""
        if self._is_in_request(passage):
            yield from (Match(attempt, passage) for attempt in attempts)
            return
        for attempt in attempts:
            if in_reply := passage_in_reply(self._connection, attempt, passage, self._needle):
                yield Match(attempt, in_reply)

    def _is_in_request(self, passage: Passage) -> bool:
        """Whether the passage is common to all of its node's attempts. A request's history has tool calls too."""
        if passage.place not in PLACES_IN_A_REPLY:
            return True
        attempts = listing.attempts_by_claim(self._connection, passage.node_seq, Filter(with_probes=True))
        if len(attempts) == 1:
            return True
        return not any(passage_in_reply(self._connection, attempt, passage, self._needle) for attempt in attempts)

    def _entries(self, root_seqs: Collection[int] | None) -> list[AttemptKeys]:
        """The attempts that may have inherited the text from a call that the filter leaves out."""
        if self._wanted == Filter():
            return []
        if not any(find_passages(self._connection, self._query, self._newest_id)):
            return []
        if root_seqs is None and not self._wanted.names_runs:  # Every request in the store would have to be read.
            root_seqs = filtered.candidate_roots(self._connection, self._query, self._newest_id)
        return filtered.entries(self._connection, self._wanted, root_seqs)

    def _passages_in_request(self, node_seq: int) -> Iterator[Passage]:
        """Each passage of a node's request that holds the text."""
        node = graph.node_at(self._connection, node_seq)
        body = self._documents.read(self._connection, node.layout)
        dialect = dialect_named(node.dialect)
        request = self._parser.parse(dialect, body, path="", is_stored_in_pieces=is_in_pieces(node.layout))
        placed = [("system", piece) for piece in request.system]
        placed += [(piece.keys.role, piece) for piece in request.history]
        for place, piece in placed:
            for part in piece.parts:
                for passage in part_passages(part, node_seq, place, even_if_known=True):
                    if self._needle in fold(passage.text):
                        yield passage
