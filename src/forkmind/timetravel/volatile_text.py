"""Masking the text that differs between two runs of one program, so that their requests can match.

Each rule is narrow, because a mask that hides a real difference serves an answer to a question that was not asked.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from forkmind.errors import InputError
from forkmind.history.clock import to_datetime

MASK = "‹masked›"

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}|(?:\w+day,? )?[A-Z][a-z]+ [0-9]{1,2},? [0-9]{4}"


class _AgentRule(NamedTuple):
    """Something that a coding agent writes differently in every run."""

    markers: tuple[str, ...]  # The rule applies only to a text that has all of these.
    pattern: re.Pattern[str]  # What is masked. Its first group is a label, which is kept.


_AGENT_RULES = (
    # Claude Code: a subagent's id, and how long the subagent took.
    _AgentRule(("agentId: ",), re.compile(r"(agentId: )[0-9a-f]{7,}\b")),
    _AgentRule(("duration_ms: ", "agentId: "), re.compile(r"(agentId: |duration_ms: )[\w-]+")),
    _AgentRule(("duration_ms: ", "<usage>"), re.compile(r"(duration_ms: )[0-9]+|\ba[0-9a-f]{16}\b")),
    # Claude Code: the path of a session's transcript.
    _AgentRule((".jsonl",), re.compile(rf"()(?:/[^\s/]{{1,255}}){{0,32}}/{_UUID}(?=\.jsonl)")),
    # Codex: the heading of a command's output.
    _AgentRule(("Chunk ID: ",), re.compile(r"\A(Chunk ID: )\w+(?:\nWall time: [0-9.]+)?")),
    _AgentRule(("Wall time", "Output:"), re.compile(r"\A((?:.*\n)?Wall time:? )[0-9.]+(?= seconds\n)")),
    # Codex: the date and the folder.
    _AgentRule(("<environment_context>",), re.compile(r"(<current_date>|<cwd>)[^<]*")),
)
# Masked in prompts that a client wrote, never in what a user or a tool said. Each group is a label, which is kept.
_DATE_OR_FOLDER_LINE = re.compile(rf"([Tt]oday's date(?: is:?|:) )(?:{_DATE})|([Ww]orking directory: )\S+")


class TextMasker:
    """Masks the user's patterns, what coding agents vary, and the folders and dates of the runs that are compared."""

    def __init__(
        self,
        *,
        patterns: Sequence[str],
        folders: Sequence[str],
        start_times_us: Sequence[int],
        rewrite: Callable[[str], str],
    ) -> None:
        self._rewrite = rewrite
        self._user_patterns = [_compile(pattern) for pattern in patterns]
        self._folders = _pattern_for_folders(folders)
        self._days = _pattern_for_days(start_times_us)

    def mask(self, text: str, is_system: bool) -> str:
        """The text as it is compared. `is_system` says that it is part of a system prompt."""
        text = self._rewrite(text)
        for pattern in self._user_patterns:
            text = pattern.sub(_mask_unless_empty, text)
        for rule in _AGENT_RULES:
            if all(marker in text for marker in rule.markers):
                text = rule.pattern.sub(_mask_after_label, text)
        if is_system or "<system-reminder>" in text:
            text = _DATE_OR_FOLDER_LINE.sub(_mask_after_label, text)
        if self._folders:
            text = self._folders.sub(MASK, text)
        if is_system and self._days:  # Elsewhere a date may be what the user asks about.
            text = self._days.sub(MASK, text)
        return text


def _mask_unless_empty(match: re.Match[str]) -> str:
    """A pattern such as `x*` also matches between any two characters, where there is nothing to mask."""
    return MASK if match[0] else ""


def _mask_after_label(match: re.Match[str]) -> str:
    label = "".join(match.groups(default=""))
    return label + MASK


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"{error.pattern!r} is not a regular expression: {error}. Correct it.") from error


def _pattern_for_folders(folders: Sequence[str]) -> re.Pattern[str] | None:
    """Matches any of the folders. None if they are all the same."""
    distinct = {folder for folder in folders if len(folder) > 1}  # The root would match every slash.
    if len(distinct) < 2:
        return None
    longest_first = sorted(distinct, key=len, reverse=True)
    return re.compile("|".join(rf"{re.escape(folder)}(?![\w-])" for folder in longest_first))


def _pattern_for_days(start_times_us: Sequence[int]) -> re.Pattern[str] | None:
    """Matches the ISO date of any of the times, in UTC or in the local zone. None if there is only one such date."""
    days = set()
    for start_us in start_times_us:
        moment = to_datetime(start_us)
        days.add(moment.date().isoformat())
        days.add(moment.astimezone().date().isoformat())
    if len(days) < 2:
        return None
    return re.compile("|".join(days))
