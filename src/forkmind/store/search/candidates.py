"""Asks the trigram index which passages may hold a text. It may name too many, and never too few.

The text that is searched for, once folded, is called the needle. SQLite's index knows which trigrams a passage has
but not where, so a phrase of common words has many candidates, and more as the store grows.
"""

import re
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from forkmind.store.raw_sql import is_sqlite, rows

_LAST_CHARACTER = "\U0010ffff"
_AS_INDEXED = {0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}  # FTS5 replaces these two.
_RARE_TO_COMMON = "zqxjkvbpygfwmucldrhsnioate "
_MAX_TRIGRAMS = 24
_PROBE_SIZES = (1, 2, 4, 8)  # How many of the needle's rarest trigrams are tried before all of them.
_MAX_EXPANSION = 200
_FEW = 8  # Reading this many passages is quicker than asking the index for fewer.
_BATCH = 64

_PAGE = f"ORDER BY 1 DESC LIMIT {_BATCH}"
_ALL = f"SELECT id FROM passages WHERE id <= ? {_PAGE}"
_LIKE = f"SELECT rowid FROM trigrams WHERE text LIKE ? AND rowid <= ? {_PAGE}"
_MATCHING = f"SELECT rowid FROM trigrams WHERE trigrams MATCH ? AND rowid <= ? {_PAGE}"
_PROBE = f"SELECT rowid FROM trigrams WHERE trigrams MATCH ? LIMIT {_FEW + 1}"
_NEXT_TRIGRAM = "SELECT term FROM trigram_terms WHERE term >= ? AND term <= ? LIMIT 1"

Batches = Iterator[Sequence[int]]


def candidates(connection: Connection, needle: str, newest_id: int) -> Batches:
    """The ids of the passages that may hold the needle, in batches, from `newest_id` downwards."""
    if not is_sqlite(connection):
        escaped = re.sub(r"[\\%_]", r"\\\g<0>", needle)
        return _paged(connection, _LIKE, [f"%{escaped}%"], newest_id)
    if len(needle) < 3:
        return _for_short_needle(connection, needle, newest_id)
    return _for_long_needle(connection, needle, newest_id)


def _for_short_needle(connection: Connection, needle: str, newest_id: int) -> Batches:
    """The passages with any trigram that starts with the needle."""
    trigrams = _trigrams_starting_with(connection, needle.translate(_AS_INDEXED))
    if trigrams is None:
        yield from _paged(connection, _ALL, [], newest_id)
    elif trigrams:
        yield from _paged(connection, _MATCHING, [" OR ".join(map(_quoted, trigrams))], newest_id)


def _for_long_needle(connection: Connection, needle: str, newest_id: int) -> Batches:
    """The passages with all of the needle's rarest trigrams."""
    distinct = dict.fromkeys(needle[start : start + 3] for start in range(len(needle) - 2))
    rarest_first = sorted(distinct, key=_commonness)[:_MAX_TRIGRAMS]
    terms = [_quoted(trigram) for trigram in rarest_first]
    # Common trigrams have long lists, so they are only opened while the rare ones leave many candidates.
    for size in _PROBE_SIZES:
        if size >= len(terms):
            break
        matches = rows(connection, _PROBE, [" AND ".join(terms[:size])])
        if len(matches) <= _FEW:
            ids = [passage_id for (passage_id,) in matches if passage_id <= newest_id]
            yield sorted(ids, reverse=True)
            return
    yield from _paged(connection, _MATCHING, [" AND ".join(terms)], newest_id)


def _paged(connection: Connection, sql: str, values: list[str], newest_id: int) -> Batches:
    while newest_id > 0:
        batch = [passage_id for (passage_id,) in rows(connection, sql, [*values, newest_id])]
        yield batch
        if len(batch) < _BATCH:
            return
        newest_id = batch[-1] - 1


def _commonness(trigram: str) -> int:
    """A guess at how many passages have the trigram, from its letters. It only affects speed."""
    return sum(_RARE_TO_COMMON.find(character) for character in trigram)


def _quoted(trigram: str) -> str:
    """The trigram as a term of an FTS5 query."""
    return '"' + trigram.replace('"', '""') + '"'


def _trigrams_starting_with(connection: Connection, start: str) -> list[str] | None:
    """The indexed trigrams that start so. None when there are so many that the text must be common."""
    trigrams: list[str] = []
    lowest = start
    highest = start + _LAST_CHARACTER * 2
    while len(trigrams) < _MAX_EXPANSION:
        following = rows(connection, _NEXT_TRIGRAM, [lowest, highest])
        if not following:
            return trigrams
        [(trigram,)] = following
        trigrams.append(trigram)
        lowest = trigram + "\x01"
    return None
