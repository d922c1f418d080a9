"""Masking the text that differs between two runs of one program, so that their requests can match.

Each rule is narrow, because a mask that hides a real difference serves an answer to a question that was not asked.
"""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date

from forkmind.errors import InputError
from forkmind.history.clock import to_datetime
from forkmind.masking.received import ReceivedMasks

MASK = "‹masked›"
DATE_LABEL = r"[Tt]oday's date(?: is:?|:) "
DATE_IN_WORDS = r"(?:\w+day,? )?[A-Z][a-z]+ [0-9]{1,2},? [0-9]{4}"


class TextMasker:
    """Masks the user's patterns, and the folders and dates of the runs that are compared."""

    def __init__(
        self,
        *,
        patterns: Sequence[str],
        folders: Sequence[str],
        start_times_us: Sequence[int],
        rewrite: Callable[[str], str],
        received: Sequence[str] = (),
    ) -> None:
        self._rewrite = rewrite
        self._received = ReceivedMasks(received)
        self._user_patterns = [_compile(pattern) for pattern in patterns]
        self._folders = _pattern_for_folders(folders)
        self._days = _pattern_for_days(start_times_us)

    def with_patterns(self, patterns: Sequence[str]) -> "TextMasker":
        """A masker that applies these patterns after the user's."""
        wider = copy.copy(self)
        wider._user_patterns = [*self._user_patterns, *map(_compile, patterns)]
        return wider

    def mask(self, text: str, is_system: bool) -> str:
        """The text as it is compared. `is_system` says that it is part of a system prompt."""
        text = self._received.apply(self._rewrite(text), MASK)
        for pattern in self._user_patterns:
            text = pattern.sub(_mask_unless_empty, text)
        if self._folders:
            text = self._folders.sub(MASK, text)
        if is_system and self._days:  # Elsewhere a date may be what the user asks about.
            text = self._days.sub(MASK, text)
        return text


def _mask_unless_empty(match: re.Match[str]) -> str:
    """A pattern such as `x*` also matches between any two characters, where there is nothing to mask."""
    return MASK if match[0] else ""


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise InputError(f"{pattern[:80]!r} is not a regular expression: {error}. Correct it.") from error


def _pattern_for_folders(folders: Sequence[str]) -> re.Pattern[str] | None:
    """Matches any of the folders. None if they are all the same."""
    distinct = {folder for folder in folders if len(folder) > 1}  # The root would match every slash.
    if len(distinct) < 2:
        return None
    return pattern_for_paths(distinct)


def pattern_for_paths(paths: Iterable[str]) -> re.Pattern[str]:
    """Matches any of the paths, alone or at the start of a longer one."""
    longest_first = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    # /app is no part of /data/app, /apple or /app.old. In JSON text, a path may follow an escape such as \n.
    return re.compile(rf"(?:(?<![\w.-])|(?<=\\[nrt]))(?:{longest_first})(?![\w-]|\.\w)")


def _pattern_for_days(start_times_us: Sequence[int]) -> re.Pattern[str] | None:
    """Matches the date of any of the times, in UTC or in the local zone. None if they are all on one day."""
    if not start_times_us:  # A test's recording names its day only if a request has the ISO date.
        return re.compile(DATE_LABEL + DATE_IN_WORDS)
    moments = [to_datetime(start_us) for start_us in start_times_us]
    utc_days = {moment.date() for moment in moments}
    local_days = {moment.astimezone().date() for moment in moments}
    days: set[date] = set()
    for days_in_zone in (utc_days, local_days):
        if len(days_in_zone) > 1:
            days |= days_in_zone
    if not days:
        return None
    return re.compile("|".join(map(_pattern_for_day, days)))


def _pattern_for_day(day: date) -> str:
    """The ISO date, or the day in words where it is called today's: "Today's date is Monday, January 5, 2026"."""
    in_words = rf"(?:\w+day,? )?{day:%b}[a-z]* 0?{day.day},? {day.year}"
    return rf"{day.isoformat()}|{DATE_LABEL}{in_words}"
