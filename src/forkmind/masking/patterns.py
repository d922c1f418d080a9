"""Compiling a user's regex, so that every way of getting it wrong is a clear error."""

import math
import re

import regex

from forkmind.errors import InputError

_MAX_REPEATS = 1_000_000  # Compiling unrolls counted repeats, and no time limit covers that.


def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    """The pattern, in the engine whose searches take a time limit. Raises InputError."""
    group_counts = [int(count) for count in re.findall(r"\)\{([0-9]{1,12})", pattern)]
    other_counts = [int(count) for count in re.findall(r"(?<!\))\{([0-9]{1,12})", pattern)]
    # Groups may be nested, so at worst their counts multiply.
    repeats = math.prod(max(1, count) for count in group_counts) * max([1, *other_counts])
    if repeats > _MAX_REPEATS:
        raise InputError(f"The regex {pattern[:80]!r} repeats too much. Use smaller counts, or + and *.")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, ValueError) as error:
        raise InputError(f"The regex {pattern[:80]!r} is not valid: {error}. Correct it.") from error
