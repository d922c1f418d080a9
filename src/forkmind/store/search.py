"""Substring search over a trigram index. The index narrows, and the stored text decides."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from forkmind.store import schema
from forkmind.store.direct import Counters, insert, is_sqlite, rows, select_in
from forkmind.store.packing import pack, unpack
from forkmind.store.removal import delete_in
from forkmind.store.rows import storable

_END = "\x03\x03"  # Appended, so that every character starts a trigram.
_LAST_CHARACTER = "\U0010ffff"
_RARE_TO_COMMON = "zqxjkvbpygfwmucldrhsnioate "
_MAX_TRIGRAMS = 24
_PROBES = (1, 2, 4, 8)
_FEW = 4
_MAX_EXPANSION = 200
_BATCH = 64

_MATCHING = f"""
    SELECT id, text FROM passages WHERE id IN
    (SELECT rowid FROM trigrams WHERE trigrams MATCH ? AND rowid <= ? ORDER BY rowid DESC LIMIT {_BATCH})
    ORDER BY id DESC
"""
_LIKE = f"""
    SELECT id, text FROM passages WHERE id IN
    (SELECT rowid FROM trigrams WHERE text LIKE ? AND rowid <= ? ORDER BY rowid DESC LIMIT {_BATCH})
    ORDER BY id DESC
"""
_UNMENTIONED = f"""
    SELECT id, text FROM passages WHERE id > ? AND NOT EXISTS (SELECT 1 FROM mentions WHERE passage_id = id)
    ORDER BY id LIMIT {_BATCH}
"""
_COUNT = f"SELECT count(*) FROM (SELECT 1 FROM trigrams WHERE trigrams MATCH ? LIMIT {_FEW})"
_ALL = f"SELECT id, text FROM passages WHERE id <= ? ORDER BY id DESC LIMIT {_BATCH}"
_MENTIONS = f"""
    SELECT node_seq, place FROM mentions WHERE passage_id = ? AND node_seq < ?
    ORDER BY node_seq DESC LIMIT {_BATCH}
"""


class Passage(NamedTuple):
    node_seq: int
    place: str
    text: str
    even_if_known: bool  # Count this node as introducing the text, though another had it before.


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", storable(text)).casefold().replace("i\u0307", "i")  # İ folds to i and a dot.


def _key(text: bytes) -> int:
    return int.from_bytes(hashlib.sha256(text).digest()[:8], signed=True)


def _indexed(packed: Sequence[tuple[int, bytes]]) -> list[tuple[int, str]]:
    return [(passage_id, fold(unpack(text).decode()) + _END) for passage_id, text in packed]


def index_texts(connection: Connection, packed: Sequence[tuple[int, bytes]]) -> None:
    insert(connection, "trigrams (rowid, text)", _indexed(packed))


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
            insert(connection, "trigrams (trigrams, rowid, text)", [("delete", *row) for row in _indexed(batch)])
        else:
            rows(connection, "DELETE FROM trigrams WHERE rowid = ANY(?)", [ids])
        delete_in(connection, schema.passages, "id", ids)
    if last and is_sqlite(connection):  # Until it is merged, a deletion is one more list of the text's trigrams.
        rows(connection, "INSERT INTO trigrams (trigrams) VALUES ('optimize')")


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


def _commonness(trigram: str) -> int:
    """A guess, which only affects speed."""
    return sum(_RARE_TO_COMMON.find(character) for character in trigram)


def _quoted(trigram: str) -> str:
    return '"' + trigram.replace('"', '""') + '"'


def _trigrams_starting_with(connection: Connection, start: str) -> list[str] | None:
    """None when there are so many that the text must be common."""
    found: list[str] = []
    while len(found) < _MAX_EXPANSION:
        bounds = [found[-1] + "\x01" if found else start, start + _LAST_CHARACTER * 2]
        following = rows(connection, "SELECT term FROM trigram_terms WHERE term >= ? AND term <= ? LIMIT 1", bounds)
        if not following:
            return found
        found.append(following[0][0])
    return None


def _index_query(connection: Connection, needle: str) -> str | None:
    """An FTS5 query that every match satisfies: empty when none can, None to read every passage."""
    if len(needle) < 3:
        trigrams = _trigrams_starting_with(connection, needle)
        return None if trigrams is None else " OR ".join(map(_quoted, trigrams))
    distinct = dict.fromkeys(needle[at : at + 3] for at in range(len(needle) - 2))
    trigrams = [_quoted(trigram) for trigram in sorted(distinct, key=_commonness)[:_MAX_TRIGRAMS]]
    # Common trigrams have long lists, so they are only opened while the rare ones leave many candidates.
    for count in (count for count in _PROBES if count < len(trigrams)):
        match = " AND ".join(trigrams[:count])
        [(candidates,)] = rows(connection, _COUNT, [match])
        if candidates < _FEW:
            return match if candidates else ""
    return " AND ".join(trigrams)


def _candidates(connection: Connection, needle: str) -> Callable[[int], list[tuple[int, bytes]]]:
    """Gives a batch of texts that may hold the needle, from an id downwards."""
    if not is_sqlite(connection):  # Planned anew each time: a rare text needs the index, and a common one does not.
        pattern = "%" + re.sub(r"[\\%_]", r"\\\g<0>", needle) + "%"
        return lambda newest: rows(connection, _LIKE, [pattern, newest], prepare=False)
    if (match := _index_query(connection, needle)) is None:
        return lambda newest: rows(connection, _ALL, [newest])
    return lambda newest: rows(connection, _MATCHING, [match, newest]) if match else []


def find_passages(connection: Connection, query: str, newest_id: int) -> Iterator[Passage]:
    """Each introduction of a text that holds `query`, newest text first."""
    needle = fold(query)
    from_id = _candidates(connection, needle) if newest_id else lambda newest: []
    while True:
        batch = from_id(newest_id)
        for passage_id, packed in batch:
            text = unpack(packed).decode()
            if needle in fold(text):
                yield from (Passage(seq, place, text, True) for seq, place in _mentions(connection, passage_id))
        if len(batch) < _BATCH:
            return
        newest_id = batch[-1][0] - 1


def _mentions(connection: Connection, passage_id: int) -> Iterator[tuple[int, str]]:
    before = 1 << 62
    while True:
        batch = rows(connection, _MENTIONS, [passage_id, before])
        yield from batch
        if len(batch) < _BATCH:
            return
        before = batch[-1][0]
