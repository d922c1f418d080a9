"""Substring search. The indexes narrow, and the stored text decides.

A passage's trigrams are indexed as it is stored. Its shingles follow later, in SQLite.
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
from forkmind.store.search.shingling import unshingle

_END = "\x03\x03"  # Appended, so that every character starts a trigram.
_BATCH = 64

_UNMENTIONED = f"""
    SELECT id, text FROM passages WHERE id > ? AND NOT EXISTS (SELECT 1 FROM mentions WHERE passage_id = id)
    ORDER BY id LIMIT {_BATCH}
"""
_MENTIONS = f"""
    SELECT node_seq, place FROM mentions WHERE passage_id = ? AND node_seq < ?
    ORDER BY node_seq DESC LIMIT {_BATCH}
"""
_ROOT_ABOVE = """
    SELECT root.seq FROM nodes JOIN attempts ON node_seq = nodes.seq JOIN nodes AS root ON root.seq = root_seq
    WHERE nodes.seq = ? AND nodes.parent_id IS NOT NULL AND root.parent_id IS NULL LIMIT 1
"""


class Passage(NamedTuple):
    node_seq: int
    place: str
    text: str
    even_if_known: bool  # Count this node as introducing the text, though another had it before.


def _key(text: bytes) -> int:
    return int.from_bytes(hashlib.sha256(text).digest()[:8], signed=True)


def index_texts(connection: Connection, packed: Sequence[tuple[int, bytes]]) -> None:
    insert(
        connection, "trigrams (rowid, text)", [(passage_id, fold_packed(text) + _END) for passage_id, text in packed]
    )


def forget_mentions(connection: Connection, node_seqs: Collection[int], passages: Sequence[Passage]) -> None:
    """All of those nodes', and these. A text that is then mentioned nowhere leaves the index."""
    delete_in(connection, schema.mentions, "node_seq", node_seqs)
    for passage in passages:
        sql = "DELETE FROM mentions WHERE node_seq = ? AND passage_id = (SELECT id FROM passages WHERE key = ?)"
        rows(connection, sql, [passage.node_seq, _key(storable(passage.text).encode())])
    last = 0
    while batch := rows(connection, _UNMENTIONED, [last]):
        ids, last = [passage_id for passage_id, _ in batch], batch[-1][0]
        if is_sqlite(connection):  # An index without content must be told what it held.
            folded = [(passage_id, fold_packed(text)) for passage_id, text in batch]
            insert(connection, "trigrams (trigrams, rowid, text)", [("delete", n, text + _END) for n, text in folded])
            unshingle(connection, folded)
        else:
            rows(connection, "DELETE FROM trigrams WHERE rowid = ANY(?)", [ids])
        delete_in(connection, schema.passages, "id", ids)
    if last and is_sqlite(connection):  # Until it is merged, a deletion is one more list of the text's terms.
        for index in ("trigrams", "shingles"):
            rows(connection, f"INSERT INTO {index} ({index}) VALUES ('optimize')")


def add_passages(connection: Connection, counters: Counters, passages: Sequence[Passage]) -> None:
    texts = [storable(passage.text).encode() for passage in passages]
    keys = list(map(_key, texts))
    ids = dict(select_in(connection, "SELECT key, id FROM passages WHERE key IN", set(keys)))
    new_passages, new_trigrams, new_mentions = [], [], []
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
    return rows(connection, "SELECT max(id) FROM passages")[0][0] or 0


def find_passages(connection: Connection, query: str, newest_id: int) -> Iterator[Passage]:
    """Each introduction of a text that holds `query`, newest text first."""
    needle = fold(query)
    for ids in candidates(connection, needle, newest_id) if newest_id else ():
        for passage_id, packed in sorted(select_in(connection, "SELECT id, text FROM passages WHERE id IN", ids))[::-1]:
            text = unpack(packed).decode()
            if needle in fold(text):
                yield from (Passage(seq, place, text, True) for seq, place in _mentions(connection, passage_id))


def root_above(connection: Connection, node_seq: int) -> int | None:
    """None for a root, and where that is not stored."""
    return next((seq for (seq,) in rows(connection, _ROOT_ABOVE, [node_seq])), None)


def _mentions(connection: Connection, passage_id: int) -> Iterator[tuple[int, str]]:
    before = 1 << 62
    while True:
        batch = rows(connection, _MENTIONS, [passage_id, before])
        yield from batch
        if len(batch) < _BATCH:
            return
        before = batch[-1][0]
