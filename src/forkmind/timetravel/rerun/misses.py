"""Describing a miss: a request of a rerun that no recorded answer fits."""

import os.path

from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.rerun.cassette import Miss
from forkmind.wire.jsontext import dumps

# How much of each value is shown, around the first character that differs.
_CHARACTERS_BEFORE = 60
_CHARACTERS_AFTER = 160


def describe_miss(miss: Miss) -> str:
    """Say which step missed, and show the old and the new value where it first differs."""
    change = miss.difference
    if miss.nearest_step is None:
        return f"Step {miss.step} has no recorded answer, because the run has none."
    if change is None:
        return f"Step {miss.step} repeats recorded step {miss.nearest_step} more often than the recording did."
    return f"Step {miss.step} differs from recorded step {miss.nearest_step} at {describe_change(change)}"


def describe_change(change: Change) -> str:
    """Its path, and below that the old and the new value around the first character that differs."""
    old = dumps(change.old).decode()
    new = dumps(change.new).decode()
    shared_start = os.path.commonprefix([old, new])  # noqa: RUF071 - these are texts, not paths
    start = max(0, len(shared_start) - _CHARACTERS_BEFORE)
    old_excerpt = "(absent)" if change.op == "added" else _excerpt(old, start)
    new_excerpt = "(absent)" if change.op == "removed" else _excerpt(new, start)
    return f"{change.path}\n  old: {old_excerpt}\n  new: {new_excerpt}"


def _excerpt(text: str, start: int) -> str:
    end = start + _CHARACTERS_BEFORE + _CHARACTERS_AFTER
    opening = "…" if start else ""
    closing = "…" if end < len(text) else ""
    return opening + text[start:end] + closing
