"""Which passages may hold a text, by the indexes. They may name too many, and never too few."""

import re
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from forkmind.store import shingles
from forkmind.store.direct import is_sqlite, rows

LAST_SHINGLED = "last_shingled_passage"

_LAST_CHARACTER = "\U0010ffff"
_RARE_TO_COMMON = "zqxjkvbpygfwmucldrhsnioate "
_MAX_TRIGRAMS = 24
_PROBES = (1, 2, 4, 8)
_MAX_EXPANSION = 200
# Reading this many passages is quicker than asking the trigram index for fewer.
_FEW_BY_TRIGRAMS, _FEW_BY_SHINGLES, _FEW_UNSHINGLED = 8, 128, 16
_BATCH = 64

_BETWEEN = "rowid > ? AND rowid <= ?"
_ALL = "SELECT id FROM passages WHERE id > ? AND id <= ?"
_LIKE = f"SELECT rowid FROM trigrams WHERE text LIKE ? AND {_BETWEEN}"
_BY_TRIGRAMS = f"SELECT rowid FROM trigrams WHERE trigrams MATCH ? AND {_BETWEEN}"
_BY_SHINGLES = f"SELECT rowid FROM shingles WHERE shingles MATCH ? AND {_BETWEEN}"

Batches = Iterator[list[int]]
_Condition = tuple[str, Sequence[str]]  # A query for ids, and its values before the two bounds.


def last_shingled(connection: Connection) -> int:
    """Passages up to this id are in both indexes, and later ones only in that of trigrams."""
    found = rows(connection, "SELECT value FROM facts WHERE name = ?", [LAST_SHINGLED])
    return int(found[0][0]) if found else 0


def candidates(connection: Connection, needle: str, newest: int) -> Batches:
    """Ids from `newest` downwards. The needle is folded."""
    if not is_sqlite(connection):
        yield from _meeting(connection, [(_LIKE, ["%" + re.sub(r"[\\%_]", r"\\\g<0>", needle) + "%"])], 0, newest)
        return
    match = shingles.query(needle)
    shingled = min(newest, last_shingled(connection)) if match else 0
    if newest - shingled > _FEW_UNSHINGLED:
        yield from _by_trigrams(connection, needle, [], shingled, newest)
    elif newest > shingled:
        yield list(range(newest, shingled, -1))
    if not shingled:
        return
    if (few := _few(connection, "shingles", match, _FEW_BY_SHINGLES)) is None:
        yield from _by_trigrams(connection, needle, [(_BY_SHINGLES, [match])], 0, shingled)
    else:
        yield from _among(few, 0, shingled)


def _by_trigrams(connection: Connection, needle: str, also: list[_Condition], after: int, newest: int) -> Batches:
    if len(needle) < 3:
        if (starting := _trigrams_starting_with(connection, needle)) is None:
            return _meeting(connection, [(_ALL, [])], after, newest)
        if not starting:
            return iter(())
        return _meeting(connection, [(_BY_TRIGRAMS, [" OR ".join(map(_quoted, starting))])], after, newest)
    distinct = dict.fromkeys(needle[at : at + 3] for at in range(len(needle) - 2))
    trigrams = [_quoted(trigram) for trigram in sorted(distinct, key=_commonness)[:_MAX_TRIGRAMS]]
    # Common trigrams have long lists, so they are only opened while the rare ones leave many candidates.
    for count in (count for count in _PROBES if count < len(trigrams)):
        if (few := _few(connection, "trigrams", " AND ".join(trigrams[:count]), _FEW_BY_TRIGRAMS)) is not None:
            return _among(few, after, newest)
    return _meeting(connection, [*also, (_BY_TRIGRAMS, [" AND ".join(trigrams)])], after, newest)


def _few(connection: Connection, index: str, match: str, most: int) -> list[int] | None:
    """All that match, or None when there are more."""
    found = rows(connection, f"SELECT rowid FROM {index} WHERE {index} MATCH ? LIMIT {most + 1}", [match])
    return [one for (one,) in found] if len(found) <= most else None


def _among(ids: list[int], after: int, newest: int) -> Batches:
    kept = sorted((one for one in ids if after < one <= newest), reverse=True)
    return (kept[at : at + _BATCH] for at in range(0, len(kept), _BATCH))


def _meeting(connection: Connection, conditions: list[_Condition], after: int, newest: int) -> Batches:
    sql = " INTERSECT ".join(query for query, _ in conditions) + f" ORDER BY 1 DESC LIMIT {_BATCH}"
    while True:
        values = [value for _, own in conditions for value in (*own, after, newest)]
        # PostgreSQL plans it anew each time: a rare text needs the index, and a common one does not.
        batch = [one for (one,) in rows(connection, sql, values, prepare=False)]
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
