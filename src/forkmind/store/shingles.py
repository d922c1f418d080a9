"""Shingles: short stretches of a text, by hash, which rule out what trigrams cannot.

Nearly every passage holds the trigrams of an ordinary phrase, but few hold the seven characters around one of its
spaces. Whether a stretch is a shingle depends on its own characters alone, so a text has every shingle of each of its
substrings. The index holds no content and is told a text's shingles to delete it: a change here needs a migration
that empties the index.
"""

import re
from zlib import crc32

_LETTER = "0-9a-z\x80-\U0010ffff"  # Not \w, which changes with Python's version of Unicode.
_WORD = f"[{_LETTER}]{{1,16}}"
_KINDS = [  # The most telling first.
    re.compile(pattern, re.DOTALL)
    for pattern in (
        f"[^{_LETTER}](?<=(....))(?=({_WORD}[^{_LETTER}]...))",  # A word, with four characters on either side.
        f"[^{_LETTER}](?<=(....))(?=([{_LETTER}]..))",  # A word's first three letters, with four characters before.
        "[aeiou](?<=([a-z]{3}))(?=([a-z]{2}))",  # Five letters around a vowel.
    )
]
_LONGEST = 24
_WINDOW = 1 << 16  # Bounds the memory that a very long text takes.
_MOST_ASKED = 4


def _of_kind(kind: re.Pattern[str], folded: str) -> set[int]:
    return {crc32((before + after).encode()) & 0xFFFFFF for before, after in kind.findall(folded)}


def terms(folded: str) -> str:
    """What the index is given for a text."""
    found: set[int] = set()
    for start in range(0, len(folded), _WINDOW):
        found.update(*(_of_kind(kind, folded[start : start + _WINDOW + _LONGEST]) for kind in _KINDS))
    return " ".join([f"{one:06x}" for one in found])


def query(needle: str) -> str:
    """An FTS5 query that every text with the needle satisfies. Empty when the needle has no shingle."""
    return " AND ".join([f"{one:06x}" for kind in _KINDS for one in sorted(_of_kind(kind, needle))][:_MOST_ASKED])
