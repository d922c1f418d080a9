"""Prints a rerun's drift, and the flags that would get it past its misses."""

import shlex
from typing import assert_never

from forkmind.cli.render import terminal
from forkmind.timetravel.rerun.drift_search import Drift
from forkmind.timetravel.rerun.misses import describe_change
from forkmind.timetravel.rerun.remedies import Remedy
from forkmind.timetravel.rerun.result import Rerun


def drift_line(drift: Drift) -> str:
    return f"forkmind: drift from step {drift.step} on, at {describe_change(drift.difference)}"


def remedy_line(remedy: Remedy) -> str:
    return f"forkmind: {remedy.reason} {_advice(remedy)}"


def note_fan_out_rerun(name: str, rerun: Rerun) -> None:
    """Say what a fan-out's table does not show of one rerun: its drift, its failure and the remedies."""
    lines = [drift_line(drift) for drift in rerun.drift]
    if rerun.failure:
        lines.append(f"forkmind: {rerun.failure}")
    lines += map(remedy_line, rerun.remedies)
    if lines:
        terminal.note("\n".join([f"forkmind: rerun {name} ({rerun.run}):", *lines]))


def _advice(remedy: Remedy) -> str:
    """Flags stand last, with nothing after them, so that they can be copied."""
    match remedy.option:
        case "restore":
            return "To rerun in a copy without those changes, add --restore"
        case "restore_all":
            return "To rerun in a copy of them, add --restore-all"
        case "ignore":
            flags = " ".join(f"--ignore {shlex.quote(pattern)}" for pattern in remedy.values)
            return f"It matches with {flags}"
        case "allow_drift":
            return "To serve it all the same, add --allow-drift"
        case "http":
            return "To have them served too, record again with `forkmind run --http`"
        case _:
            assert_never(remedy.option)
