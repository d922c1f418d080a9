"""Shows the progress of an import, what it added, and what can be done with someone else's runs."""

import shlex
import time
from collections.abc import Callable

from forkmind.cli.render import terminal
from forkmind.cli.render.wording import count, joined
from forkmind.history.files.receiving import ReceivedRun, ReceivedRuns
from forkmind.reconstruct.importing import ImportedRuns, ImportProgress

_SECONDS_BETWEEN_LINES = 2.0
_RUNS_DESCRIBED = 3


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


def received_lines(transfer: ReceivedRuns, *, is_file: bool = True) -> list[str]:
    """Which runs came, what their mark means, and the commands to go on with."""
    marked = [run for run in transfer.received if not run.is_own]
    lines = [_received_run_line(run) for run in transfer.received[:_RUNS_DESCRIBED]]
    if len(transfer.received) > _RUNS_DESCRIBED:
        lines.append("`forkmind runs` lists the other runs.")
    if not marked:
        return lines
    meaning = "Someone else's command runs only once you confirm it, and gets no key until you name a provider."
    if is_file:
        meaning += " For an export of your own, import with --trust into a store that lacks it."
    lines.append(meaning)
    first = marked[0]
    ref = shlex.quote(first.name) if first.name and not first.name.startswith("-") else first.id
    lines.append(f"  forkmind steps {ref}")
    if first.has_command:
        lines.append(f"  forkmind rerun {ref} --offline" + (" --restore-all" if first.has_files else ""))
    return lines


def _received_run_line(run: ReceivedRun) -> str:
    if run.is_own:
        return f"Run {run.name or run.id} is your own, and stays as it is."
    files = "its files" if run.has_files else "no files"
    line = f"Run {run.name or run.id} is someone else's, with {count(run.steps, 'step')} and {files}."
    return f"{line} It was sent as {run.sent_as}, which names another run here." if run.sent_as else line
