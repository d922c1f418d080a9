"""Whether one text repeats another, however it was quoted, wrapped or escaped on the way."""

import re

_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|[nrt])?")
_NOT_LETTERS = re.compile(r"[\W_]+")
_WINDOW = 16  # Letters: about three words.
_MAX_WINDOWS = 60


def letters_of(text: str) -> str:
    """The text's letters and digits, in one case, with JSON's escapes undone."""
    unescaped = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    return _NOT_LETTERS.sub("", unescaped).casefold()


def windows_of(letters: str) -> list[str]:
    """Short samples from all over the letters."""
    last_start = max(0, len(letters) - _WINDOW)
    stride = max(_WINDOW // 4, last_start // _MAX_WINDOWS)
    return [letters[start : start + _WINDOW] for start in range(0, last_start + 1, stride)]


def share_within(letters: str, other: str) -> float:
    """About how much of the letters the other text repeats, from 0 to 1."""
    windows = windows_of(letters)
    return sum(window in other for window in windows) / len(windows)
