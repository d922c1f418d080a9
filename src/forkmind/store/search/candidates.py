"""Which passages may hold a text, by the indexes. They may name too many, and never too few."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from sqlalchemy import Connection

from forkmind.store.raw_sql import is_sqlite, rows, slices
from forkmind.store.search import shingles
from forkmind.store.search.shingling import last_shingled, passage_of

_LAST_CHARACTER = "\U0010ffff"
_AS_INDEXED = {0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD}  # FTS5 replaces these two.
_RARE_TO_COMMON = "zqxjkvbpygfwmucldrhsnioate "
_MAX_TRIGRAMS = 24
_PROBES = (1, 2, 4, 8)
_MAX_EXPANSION = 200
# Reading this many passages is quicker than asking the trigram index for fewer.
_FEW_BY_TRIGRAMS, _FEW_BY_SHINGLES, _FEW_UNSHINGLED = 8, 256, 16
_BATCH = 64

_PAGE = f"ORDER BY 1 DESC LIMIT {_BATCH}"
_ALL = f"SELECT id FROM passages WHERE id > ? AND id <= ? {_PAGE}"
_LIKE = f"SELECT rowid FROM trigrams WHERE text LIKE ? AND rowid > ? AND rowid <= ? {_PAGE}"
_MATCHING = f"SELECT rowid FROM trigrams WHERE trigrams MATCH ? AND rowid > ? AND rowid <= ? {_PAGE}"

Batches = Iterator[Sequence[int]]


def candidates(connection: Connection, needle: str, newest: int) -> Batches:
    """Ids from `newest` downwards. The needle is folded."""
    if not is_sqlite(connection):
        return _paged(connection, _LIKE, ["%" + re.sub(r"[\\%_]", r"\\\g<0>", needle) + "%"], 0, newest)
    match = shingles.query(needle)
    shingled = min(newest, last_shingled(connection)) if match else 0
    if not shingled or (few := _few(connection, "shingles", match, _FEW_BY_SHINGLES)) is None:
        return _by_trigrams(connection, needle, 0, newest)
    if newest - shingled > _FEW_UNSHINGLED:
        later = _by_trigrams(connection, needle, shingled, newest)
    else:
        later = _among(range(newest, shingled, -1), shingled, newest)
    return chain(later, _among(set(map(passage_of, few)), 0, shingled))


def _by_trigrams(connection: Connection, needle: str, after: int, newest: int) -> Batches:
    if len(needle) < 3:
        if (starting := _trigrams_starting_with(connection, needle.translate(_AS_INDEXED))) is None:
            return _paged(connection, _ALL, [], after, newest)
        match = " OR ".join(map(_quoted, starting))
        return _paged(connection, _MATCHING, [match], after, newest) if match else iter(())
    distinct = dict.fromkeys(needle[at : at + 3] for at in range(len(needle) - 2))
    trigrams = [_quoted(trigram) for trigram in sorted(distinct, key=_commonness)[:_MAX_TRIGRAMS]]
    # Common trigrams have long lists, so they are only opened while the rare ones leave many candidates.
    for count in (count for count in _PROBES if count < len(trigrams)):
        if (few := _few(connection, "trigrams", " AND ".join(trigrams[:count]), _FEW_BY_TRIGRAMS)) is not None:
            return _among(few, after, newest)
    return _paged(connection, _MATCHING, [" AND ".join(trigrams)], after, newest)


def _few(connection: Connection, index: str, match: str, most: int) -> list[int] | None:
    """All that match, or None when there are more."""
    found = rows(connection, f"SELECT rowid FROM {index} WHERE {index} MATCH ? LIMIT {most + 1}", [match])
    return [one for (one,) in found] if len(found) <= most else None


def _among(ids: Iterable[int], after: int, newest: int) -> Batches:
    return slices(sorted((one for one in ids if after < one <= newest), reverse=True), _BATCH)


def _paged(connection: Connection, sql: str, values: list[str], after: int, newest: int) -> Batches:
    while newest > after:
        # PostgreSQL plans it anew each time: a rare text needs the index, and a common one does not.
        batch = [one for (one,) in rows(connection, sql, [*values, after, newest], prepare=False)]
        yield batch
        if len(batch) < _BATCH:
            return
        newest = batch[-1] - 1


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
