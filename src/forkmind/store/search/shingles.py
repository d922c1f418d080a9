"""Shingles: short stretches of a text, by hash, which rule out what trigrams cannot.

Nearly every passage holds the trigrams of an ordinary phrase, but few hold the seven characters around one of its
spaces. Whether a stretch is a shingle depends on its own characters alone, so a text has every shingle of each of its
substrings. The index holds no content and is told a text's shingles to delete it: a change here needs a migration
that empties the index.
"""

import re
from zlib import crc32

_LETTER = "0-9a-z\x80-\U0010ffff"  # Not \w, which changes with Python's version of Unicode.
_WORD = f"[{_LETTER}]{{1,7}}"  # Longer ones are seldom common, and would cost disk.
_KINDS = [  # The most telling first.
    re.compile(pattern, re.DOTALL)
    for pattern in (
        f"[^{_LETTER}](?<=(....))(?=({_WORD}[^{_LETTER}]...))",  # A short word, with four characters on either side.
        f"[^{_LETTER}](?<=(....))(?=([{_LETTER}]..))",  # A word's first three letters, with four characters before.
        "[aeiou](?<=([a-z]{3}))(?=([a-z]{2}))",  # Five letters around a vowel.
    )
]
_WINDOW = 16 << 10
_OVERLAP = 256  # So that any stretch of this length is whole in some window.
_MOST_ASKED = 4


def _of_kind(kind: re.Pattern[str], folded: str) -> set[str]:
    """Each as two characters of two bytes, which is 22 bits. Digits would take a fifth more disk."""
    hashes = [crc32((before + after).encode()) for before, after in kind.findall(folded)]
    return {chr(0x100 + one % 0x700) + chr(0x100 + (one >> 12) % 0x700) for one in hashes}


def windows(folded: str) -> range:
    return range(len(folded) // _WINDOW + 1)


def terms(folded: str, window: int = 0) -> str:
    """What the index is given for one window of a text."""
    part = folded[window * _WINDOW : (window + 1) * _WINDOW + _OVERLAP]
    return " ".join([one for kind in _KINDS for one in _of_kind(kind, part)])


def query(needle: str) -> str:
    """An FTS5 query that some window of every text with the needle satisfies. Empty when it has no shingle."""
    hashes = [one for kind in _KINDS for one in sorted(_of_kind(kind, needle[:_OVERLAP]))]
    return " AND ".join(hashes[:_MOST_ASKED])
