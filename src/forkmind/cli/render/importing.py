"""Shows the progress of an import of reconstructed runs, and what it added."""

import time
from collections.abc import Callable

from forkmind.cli.render import terminal
from forkmind.cli.render.wording import count, joined
from forkmind.reconstruct.importing import ImportedRuns, ImportProgress

_SECONDS_BETWEEN_LINES = 2.0


def progress_printer() -> Callable[[ImportProgress], None]:
    """A function that writes a line to stderr every two seconds, so that a quick import writes none."""
    next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES

    def show(progress: ImportProgress) -> None:
        nonlocal next_line_at
        if time.monotonic() >= next_line_at:
            next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES
            size = f"{progress.bytes_read / 1e6:,.1f} MB read" if progress.bytes_read else None
            terminal.notes([joined(progress.file, size, f"{count(progress.attempts, 'call')} added")])

    return show


def imported_in_words(imported: ImportedRuns) -> str:
    if not imported.run_ids:
        return "Imported nothing new."
    calls = count(imported.attempts, "call")
    runs = count(len(imported.run_ids), "run")
    summary = f"Imported {calls} in {runs}, reconstructed from {imported.source}."
    if len(imported.run_ids) == 1:
        return f"{summary} `forkmind steps {imported.run_ids[0]}` shows it."
    return f"{summary} `forkmind runs` lists them."
