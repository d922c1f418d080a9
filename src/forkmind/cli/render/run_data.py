"""Words for the run data that a command counted: other calls, piped input and files."""

from typing import TYPE_CHECKING

from forkmind.cli.render.wording import count

if TYPE_CHECKING:
    from forkmind.history.models import Removal, Stats, Transfer


def run_data_counts(counted: "Removal | Stats | Transfer") -> list[str]:
    """A phrase for each kind of which there is any."""
    phrases = []
    if counted.other_calls:
        phrases.append(count(counted.other_calls, "other call"))
    if counted.inputs:
        phrases.append(f"the input of {count(counted.inputs, 'run')}")
    if counted.workspaces:
        phrases.append(f"the files of {count(counted.workspaces, 'run')}")
    return phrases


def with_run_data(counted: "Removal | Transfer") -> str:
    """The end of a sentence that has counted nodes, attempts and runs."""
    phrases = run_data_counts(counted)
    if reports := getattr(counted, "blame_reports", 0):
        phrases.insert(0, count(reports, "blame report"))  # After "the files of 1 run", it would seem to have files.
    if not phrases:
        return ""
    *others, last = phrases
    return f", with {', '.join(others)} and {last}" if others else f", with {last}"
