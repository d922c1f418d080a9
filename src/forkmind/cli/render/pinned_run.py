"""Prints what pinning a run did to a suite."""

from pathlib import Path
from typing import TYPE_CHECKING

from forkmind.cli.render import terminal

if TYPE_CHECKING:
    from forkmind.regression.run_pinning.pinning import PinnedRun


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
    terminal.notes(f"{pin.name}: {note}" for pin in written for note in pin.notes)
    terminal.notes(pinned.notes)
    if pinned.gone:
        command = f"forkmind {COMMANDS[pinned.kind]} remove NAME"
        terminal.notes([f"Tests that are not in the run are kept, and still run. `{command}` deletes one."])
