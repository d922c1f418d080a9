"""The queries for a search among some attempts only. No text is read unless one of their nodes mentions it."""

from collections.abc import Collection, Iterator

from sqlalchemy import Connection, exists, select

from forkmind.store.graph import AFTER_ANY_KEY
from forkmind.store.listing import AttemptKeys, Filter, best_claim_first, conditions_of, is_listed, meets
from forkmind.store.packing import unpack
from forkmind.store.raw_sql import select_in
from forkmind.store.schema import attempts, mentions, nodes
from forkmind.store.search.candidates import candidates
from forkmind.store.search.folding import fold
from forkmind.store.search.passages import Passage

_ROOTS_PER_QUERY = 500

_parent = nodes.alias("parent")
_earlier = attempts.alias("earlier")


def find_passages(
    connection: Connection, query: str, newest_id: int, wanted: Filter, root_seqs: Collection[int] | None
) -> Iterator[Passage]:
    """Each mention of a text that holds `query`, by a node with an attempt that meets the filter. Newest text first."""
    if not newest_id:  # A store that is not made yet has no index to ask.
        return
    needle = fold(query)
    is_wanted = exists().where(attempts.c.node_seq == mentions.c.node_seq, meets(attempts, wanted))
    if root_seqs is not None:
        is_wanted = is_wanted.where((attempts.c.root_seq + 0).in_(root_seqs))  # The sum keeps to the index by node.
    mentioned = select(mentions).where(is_wanted).order_by(mentions.c.passage_id.desc(), mentions.c.node_seq.desc())
    for ids in candidates(connection, needle, newest_id):
        found = connection.execute(mentioned.where(mentions.c.passage_id.in_(ids))).all()
        stored = select_in(connection, "SELECT id, text FROM passages WHERE id IN", {row.passage_id for row in found})
        texts = {passage_id: unpack(packed).decode() for passage_id, packed in stored}
        holding = {passage_id for passage_id, text in texts.items() if needle in fold(text)}
        for passage_id, node_seq, place in found:
            if passage_id in holding:
                yield Passage(node_seq=node_seq, place=place, text=texts[passage_id], even_if_known=True)


def candidate_roots(connection: Connection, query: str, newest_id: int) -> set[int]:
    """The conversations that may hold the query, by their roots' seqs. It may name too many."""
    roots = select(attempts.c.root_seq).distinct().join(mentions, mentions.c.node_seq == attempts.c.node_seq)
    root_seqs: set[int] = set()
    for ids in candidates(connection, fold(query), newest_id):
        root_seqs.update(connection.scalars(roots.where(mentions.c.passage_id.in_(ids))))
    return root_seqs


def entries(connection: Connection, wanted: Filter, root_seqs: Collection[int] | None) -> list[AttemptKeys]:
    """The attempts at which a path enters the filter, with parents before their children.

    Such an attempt meets the filter, and continues none that does in the same run with the same system prompt.
    """
    continues_one = exists().where(
        _parent.c.key >= nodes.c.parent_id,  # A key starts with its node's id, and only keys have an index.
        _parent.c.key < nodes.c.parent_id + AFTER_ANY_KEY,
        _earlier.c.node_seq == _parent.c.seq,
        _earlier.c.setup == attempts.c.setup,
        _earlier.c.run_id.is_not_distinct_from(attempts.c.run_id),
        meets(_earlier, wanted),
        is_listed(connection, _earlier, wanted),
    )
    query = (
        select(*(attempts.c[name] for name in AttemptKeys._fields))
        .join(nodes, nodes.c.seq == attempts.c.node_seq)
        .where(*conditions_of(attempts, wanted), is_listed(connection, attempts, wanted), ~continues_one)
        .order_by(attempts.c.node_seq, *best_claim_first(connection))
    )
    if root_seqs is None:
        return [AttemptKeys(*row) for row in connection.execute(query)]
    newest_first = sorted(root_seqs, reverse=True)
    found = []
    for start in range(0, len(newest_first), _ROOTS_PER_QUERY):
        in_these = attempts.c.root_seq.in_(newest_first[start : start + _ROOTS_PER_QUERY])
        found += [AttemptKeys(*row) for row in connection.execute(query.where(in_these))]
    return found
