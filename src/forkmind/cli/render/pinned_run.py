"""Prints what pinning a run did to a suite."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from forkmind.cli.render import terminal

if TYPE_CHECKING:
    from forkmind.regression.model import Pin
    from forkmind.regression.run_pinning.pinning import PinnedRun

_NAMES_SHOWN = 3


def print_pinned_run(pinned: "PinnedRun", store_dir: Path, as_json: bool) -> None:
    from forkmind.regression.case_files import COMMANDS

    written = pinned.new + pinned.updated
    if as_json:
        terminal.print_json(pinned)
    else:
        rows = []
        for state, pins in (("new", pinned.new), ("updated", pinned.updated), ("not in the run", pinned.gone)):
            rows += [(state, pin.name, str(len(pin.route)), ", ".join(pin.checks) or "any answer") for pin in pins]
        terminal.print_table(("", "name", "steps", "checks"), rows)
        counts = f"{len(pinned.new):,} new, {len(pinned.updated):,} updated, {len(pinned.gone):,} not in the run"
        folder = (store_dir / written[0].file).parent
        terminal.print_result(pinned, False, f"\nPinned {pinned.suite}: {counts}\nCommit {folder}")
    terminal.notes(_notes_with_names(written))
    terminal.notes(pinned.notes)
    if pinned.gone:
        command = f"forkmind {COMMANDS[pinned.kind]} remove NAME"
        terminal.notes([f"Tests that are not in the run are kept, and still run. `{command}` deletes one."])


def _notes_with_names(pins: "list[Pin]") -> list[str]:
    """Give each note once, after the tests that have it, so that a frequent one does not bury the others."""
    names_by_note: dict[str, list[str]] = defaultdict(list)
    for pin in pins:
        for note in pin.notes:
            names_by_note[note].append(pin.name)
    lines = []
    for note, names in names_by_note.items():
        listed = ", ".join(names[:_NAMES_SHOWN])
        if len(names) > _NAMES_SHOWN:
            listed += f" and {len(names) - _NAMES_SHOWN:,} more (see --json)"
        lines.append(f"{listed}: {note}")
    return lines
