"""Folds text to the form in which search compares it: composed, and without case.

The index holds text in this form, so a change here needs a migration that rebuilds it.
"""

import unicodedata

from forkmind.store.packing import unpack
from forkmind.store.rows import storable


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", storable(text)).casefold().replace("i\u0307", "i")  # İ folds to i and a dot.


def fold_packed(packed: bytes) -> str:
    return fold(unpack(packed).decode())
