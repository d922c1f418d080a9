"""Proposing masks for two requests that differ only in clocks, random ids and temporary paths."""

import re
from collections.abc import Iterator

from forkmind.timetravel.jsondiff import changes
from forkmind.timetravel.pairing import shared_start
from forkmind.timetravel.volatile_text import MASK
from forkmind.wire.jsontext import Json

_MOST_PATTERNS = 6
_NEARBY_CHARACTERS = 300  # How far from a difference the value that holds it may begin and end.

# Each of these is its own mask. The first that fits is taken, so a longer shape stands before its parts.
_SHAPES = (
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?",
    r"[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d",  # As `date` prints it.
    r"[A-Z][a-z]{2} +\d+ \d\d:\d\d(?::\d\d)?",  # As `ls -l` does.
    r"\d\d?:\d\d:\d\d(?:[.,]\d+)?",
    r"\b\d\d?:\d\d\b",
    r"\d{4}-\d\d-\d\d",
    r"\b1\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b",  # A Unix time, from seconds to nanoseconds.
    r"\b\d+(?:\.\d+)? ?(?:[nµum]?s|seconds?)\b",
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\b0x[0-9a-f]{8,16}\b",  # An object's address.
    r"\btmp[a-z0-9_]{8}\b",  # A name from Python's tempfile.
    r"\btmp\.[A-Za-z0-9]{10}\b",  # A name from mktemp.
)
_TEMPORARY_PATH = r"(?:/tmp|/var/folders)/[\w./-]+"
_HEX_ID = r"(?<![0-9A-Za-z])[0-9a-f]{7,64}(?![0-9A-Za-z])"
_PREFIXED_ID = r"\b([A-Za-z]+[_-])(?=[A-Za-z]*[0-9]|[a-z]+[A-Z][a-z]*[A-Z])[A-Za-z0-9]{8,}\b"


def proposed_masks(old: Json, new: Json) -> list[str]:
    """Regular expressions that cover every difference. Empty if any difference has another shape."""
    patterns: list[str] = []
    for change in changes(old, new):
        if not (isinstance(change.old, str) and isinstance(change.new, str)):
            return []
        while (old_text := _masked(change.old, patterns)) != (new_text := _masked(change.new, patterns)):
            pattern = next(_patterns_for_first_difference(old_text, new_text), None)
            if pattern is None or pattern in patterns or len(patterns) == _MOST_PATTERNS:
                return []
            patterns.append(pattern)
    return patterns


def _masked(text: str, patterns: list[str]) -> str:
    for pattern in patterns:
        text = re.sub(pattern, MASK, text)
    return text


def _patterns_for_first_difference(old: str, new: str) -> Iterator[str]:
    """The masks that would cover it, the best first."""
    position = shared_start(old, new)

    def values(shape: str) -> tuple[re.Match[str], re.Match[str]] | None:
        old_value = _value_at(shape, old, position)
        new_value = _value_at(shape, new, position)
        if old_value and new_value and old_value.start() == new_value.start() and old_value[0] != new_value[0]:
            return old_value, new_value
        return None

    yield from filter(values, _SHAPES)
    if paths := values(_TEMPORARY_PATH):
        folder = old[paths[0].start() : position].rpartition("/")[0]
        yield re.escape(folder) + r"/[\w.-]+"
    if ids := values(_PREFIXED_ID):
        yield rf"\b{ids[0][1]}[A-Za-z0-9]{{8,}}"
    # Digits alone are more likely an amount or an order's number.
    if (ids := values(_HEX_ID)) and not (ids[0][0] + ids[1][0]).isdigit():
        yield rf"\b[0-9a-f]{{{len(ids[0][0])}}}\b"


def _value_at(shape: str, text: str, position: int) -> re.Match[str] | None:
    nearby = re.compile(shape).finditer(text, max(0, position - _NEARBY_CHARACTERS), position + _NEARBY_CHARACTERS)
    return next((match for match in nearby if match.start() <= position <= match.end()), None)
