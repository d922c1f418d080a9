"""Unified diffs of two texts, in the form that `diff -u` prints but without the lines that name the files."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from forkmind.timetravel.textdiff import aligned

_CONTEXT_LINES = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # `splitlines` would also cut at a form feed or a lone carriage return.
_NO_NEWLINE = "\n\\ No newline at end of file\n"


class _ChangedLines(NamedTuple):
    """Neighbouring lines of the old text, and the lines that the new text has in their place. Either may be empty."""

    old: slice
    new: slice


def unified_patch(old: str, new: str) -> str:
    """The hunks that turn `old` into `new`. difflib is not used, since it takes minutes on some long files."""
    old_lines = _LINE.findall(old)
    new_lines = _LINE.findall(new)
    stretches = aligned(old_lines, new_lines)
    replacements = [_ChangedLines(in_old, in_new) for equal, in_old, in_new in stretches if not equal]
    return "".join(line for hunk in _hunks(replacements) for line in _hunk_lines(hunk, old_lines, new_lines))


def _hunks(replacements: Sequence[_ChangedLines]) -> list[list[_ChangedLines]]:
    """Group the replacements whose context lines would touch."""
    hunks: list[list[_ChangedLines]] = []
    for replacement in replacements:
        if hunks and replacement.old.start - hunks[-1][-1].old.stop <= 2 * _CONTEXT_LINES:
            hunks[-1].append(replacement)
        else:
            hunks.append([replacement])
    return hunks


def _hunk_lines(hunk: Sequence[_ChangedLines], old_lines: Sequence[str], new_lines: Sequence[str]) -> Iterator[str]:
    first = hunk[0]
    last = hunk[-1]
    before = min(_CONTEXT_LINES, first.old.start)
    after = min(_CONTEXT_LINES, len(old_lines) - last.old.stop)
    old_range = _line_range(first.old.start - before, last.old.stop + after)
    new_range = _line_range(first.new.start - before, last.new.stop + after)
    yield f"@@ -{old_range} +{new_range} @@\n"
    position = first.old.start - before
    for replacement in hunk:
        yield from _signed(" ", old_lines[position : replacement.old.start])
        yield from _signed("-", old_lines[replacement.old])
        yield from _signed("+", new_lines[replacement.new])
        position = replacement.old.stop
    yield from _signed(" ", old_lines[position : position + after])


def _line_range(start: int, stop: int) -> str:
    """Lines count from 1, and an empty range names the line before it."""
    if start == stop:
        return f"{start},0"
    return f"{start + 1},{stop - start}"


def _signed(sign: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line if line.endswith("\n") else sign + line + _NO_NEWLINE
