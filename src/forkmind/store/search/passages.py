"""Stores passages of text, and finds those that hold a substring.

Each distinct text is stored once, and its trigrams are indexed at once. A mention ties a text to a node that introduced
it. In a search the index narrows, and the stored text decides.
"""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from forkmind.store import schema
from forkmind.store.packing import pack, unpack
from forkmind.store.raw_sql import Counters, insert, is_sqlite, rows, select_in
from forkmind.store.removal import delete_in
from forkmind.store.rows import storable
from forkmind.store.search.candidates import candidates
from forkmind.store.search.folding import fold, fold_packed

_END = "\x03\x03"  # Appended, so that every character starts a trigram.
_BATCH = 64
_ABOVE_ANY_SEQ = 1 << 62

_UNMENTIONED = f"""
    SELECT id, text FROM passages WHERE id > ? AND NOT EXISTS (SELECT 1 FROM mentions WHERE passage_id = id)
    ORDER BY id LIMIT {_BATCH}
"""
_FORGET_MENTION = "DELETE FROM mentions WHERE node_seq = ? AND passage_id = (SELECT id FROM passages WHERE key = ?)"
_MENTIONS = f"""
    SELECT node_seq, place FROM mentions WHERE passage_id = ? AND node_seq < ?
    ORDER BY node_seq DESC LIMIT {_BATCH}
"""
_ROOT_ABOVE = """
    SELECT root.seq FROM nodes JOIN attempts ON node_seq = nodes.seq JOIN nodes AS root ON root.seq = root_seq
    WHERE nodes.seq = ? AND nodes.parent_id IS NOT NULL AND root.parent_id IS NULL LIMIT 1
"""


class Passage(NamedTuple):
    """A text, with the node that introduced it."""

    node_seq: int
    place: str  # Where in the call it is: a role, or such as `reply`, `call` or `result`.
    text: str
    even_if_known: bool  # Count this node as introducing the text, though another had it before.


def _key(text: bytes) -> int:
    return int.from_bytes(hashlib.sha256(text).digest()[:8], signed=True)


def index_texts(connection: Connection, packed: Sequence[tuple[int, bytes]]) -> None:
    """Index passages that are stored already, each given as (id, packed text)."""
    entries = [(passage_id, fold_packed(text) + _END) for passage_id, text in packed]
    insert(connection, "trigrams (rowid, text)", entries)


def forget_mentions(connection: Connection, node_seqs: Collection[int], passages: Sequence[Passage]) -> None:
    """Delete every mention by those nodes, and these single ones. A text that nothing mentions is deleted too.

    On SQLite a deletion is one more list of the text's terms, until scrubbing merges the index. Merging here would put
    the whole index into one transaction's log, for which a full disk has no room.
    """
    delete_in(connection, schema.mentions, "node_seq", node_seqs)
    for passage in passages:
        key = _key(storable(passage.text).encode())
        rows(connection, _FORGET_MENTION, [passage.node_seq, key])

    last_deleted_id = 0
    while unmentioned := rows(connection, _UNMENTIONED, [last_deleted_id]):
        _delete_texts(connection, unmentioned)
        last_deleted_id, _ = unmentioned[-1]


def _delete_texts(connection: Connection, packed: Sequence[tuple[int, bytes]]) -> None:
    ids = [passage_id for passage_id, _ in packed]
    if is_sqlite(connection):  # An index without content must be told what it held.
        deletions = [("delete", passage_id, fold_packed(text) + _END) for passage_id, text in packed]
        insert(connection, "trigrams (trigrams, rowid, text)", deletions)
    else:
        rows(connection, "DELETE FROM trigrams WHERE rowid = ANY(?)", [ids])
    delete_in(connection, schema.passages, "id", ids)


def add_passages(connection: Connection, counters: Counters, passages: Sequence[Passage]) -> None:
    """Store and index the texts that are new, and note which nodes introduced them."""
    texts = [storable(passage.text).encode() for passage in passages]
    keys = list(map(_key, texts))
    ids = dict(select_in(connection, "SELECT key, id FROM passages WHERE key IN", set(keys)))
    new_passages = []
    new_trigrams = []
    new_mentions = []
    for passage, text, key in zip(passages, texts, keys, strict=True):
        if key not in ids:
            ids[key] = counters.next("passage")
            new_passages.append((ids[key], key, pack(text)))
            new_trigrams.append((ids[key], fold(passage.text) + _END))
        elif not passage.even_if_known:
            continue
        new_mentions.append((ids[key], passage.node_seq, passage.place))
    insert(connection, schema.passages, new_passages)
    insert(connection, schema.mentions, new_mentions, keep_existing=True)
    insert(connection, "trigrams (rowid, text)", new_trigrams)


def last_passage_id(connection: Connection) -> int:
    [(last_id,)] = rows(connection, "SELECT max(id) FROM passages")
    return last_id or 0


def find_passages(connection: Connection, query: str, newest_id: int) -> Iterator[Passage]:
    """Each mention of a text that holds `query`, newest text first."""
    if not newest_id:  # A store that is not made yet has no index to ask.
        return
    needle = fold(query)
    for ids in candidates(connection, needle, newest_id):
        stored = select_in(connection, "SELECT id, text FROM passages WHERE id IN", ids)
        for passage_id, packed in sorted(stored, reverse=True):
            text = unpack(packed).decode()
            if needle in fold(text):
                for node_seq, place in _mentions(connection, passage_id):
                    yield Passage(node_seq=node_seq, place=place, text=text, even_if_known=True)


def root_above(connection: Connection, node_seq: int) -> int | None:
    """The seq of the root of the node's conversation. None for a root, and where the root is not stored."""
    roots = rows(connection, _ROOT_ABOVE, [node_seq])
    return roots[0][0] if roots else None


def _mentions(connection: Connection, passage_id: int) -> Iterator[tuple[int, str]]:
    """(node seq, place) for each mention of a text, newest node first."""
    before = _ABOVE_ANY_SEQ
    while True:
        batch = rows(connection, _MENTIONS, [passage_id, before])
        yield from batch
        if len(batch) < _BATCH:
            return
        before = batch[-1][0]
