"""A miss, in words."""

import os.path
from typing import Any

from forkmind.timetravel.rerun.cassette import Miss
from forkmind.wire.jsontext import dumps

_BEFORE, _AFTER = 60, 160


def describe_miss(miss: Miss) -> str:
    change = miss.difference
    if miss.nearest_step is None:
        return f"Step {miss.step} has no recorded answer, because the run has none."
    if change is None:
        return f"Step {miss.step} repeats recorded step {miss.nearest_step} more often than the recording did."
    old, new = _text(change.old), _text(change.new)
    start = max(0, len(os.path.commonprefix([old, new])) - _BEFORE)  # noqa: RUF071 - these are texts, not paths
    return (
        f"Step {miss.step} differs from recorded step {miss.nearest_step} at {change.path}\n"
        f"  old: {'(absent)' if change.op == 'added' else _excerpt(old, start)}\n"
        f"  new: {'(absent)' if change.op == 'removed' else _excerpt(new, start)}"
    )


def _text(value: Any) -> str:
    return dumps(value).decode()


def _excerpt(text: str, start: int) -> str:
    end = start + _BEFORE + _AFTER
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
