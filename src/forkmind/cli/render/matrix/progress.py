"""Shows the estimate of a test run, and its progress, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forkmind.cli.render import terminal
from forkmind.cli.render.verdicts import progress_bar
from forkmind.cli.render.wording import count, dollars
from forkmind.regression.suites.models import MatrixEstimate

_SECONDS_BETWEEN_LINES = 15


def estimate_sentence(estimate: MatrixEstimate) -> str:
    tests = count(estimate.scenarios, "scenario")
    if len(estimate.variants) > 1:
        tests += f" on {count(len(estimate.variants), 'variant')}"
    cost = "at an unknown cost" if estimate.cost is None else f"and {dollars(estimate.cost)}"
    return f"{tests}: about {count(estimate.calls, 'call')}, {cost}."


def note_estimate(estimate: MatrixEstimate) -> None:
    """Say what the run will take. Its warnings come now too, while Ctrl-C can still save the money."""
    if estimate.scenarios:
        terminal.notes([estimate_sentence(estimate), *estimate.notes])


@contextmanager
def showing_trials() -> Iterator[Callable[[int, int], None]]:
    """Yield the function to call with the trials done and their total. A log gets a line now and then, and no bar."""
    if terminal.console(stderr=True).is_terminal:
        with progress_bar() as update_bar:
            yield update_bar
        return

    last_line_at = time.monotonic()

    def note_progress(done: int, total: int) -> None:
        nonlocal last_line_at
        if time.monotonic() - last_line_at >= _SECONDS_BETWEEN_LINES:
            last_line_at = time.monotonic()
            terminal.notes([f"{done:,} of {count(total, 'trial')} done"])

    yield note_progress
