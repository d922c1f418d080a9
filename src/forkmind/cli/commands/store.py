"""`forkmind init`, `verify`, `repair` and `doctor`: make a store, check it and its surroundings, and rebuild it."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import plain
from forkmind.cli.render.wording import count

if TYPE_CHECKING:
    from forkmind.store.database import Database

_MAX_LOSSES_SHOWN = 20
_FINDING_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def init(as_json: AsJson = False) -> None:
    """Make a store in this folder. Recording makes one by itself; this keeps it apart from one above."""
    from forkmind.settings import STORE_NAME, load_settings

    store_dir = None if os.environ.get("FORKMIND_DIR") else Path.cwd() / STORE_NAME
    settings = load_settings(Path.cwd(), os.environ, store_dir=store_dir)
    with open_store(settings) as database:
        created = not database.exists
        with database.write():  # The first write makes the store.
            pass
    if database.is_remote:
        text = f"The history is in {database.engine.name}, which is ready."
    elif created:
        text = f"Made a store in {database.folder}"
    else:
        text = f"There is already a store in {database.folder}"
    terminal.print_result({"path": str(database.folder), "created": created}, as_json, text)


@contextmanager
def _store_as_it_is() -> Iterator["Database"]:
    """Open the database without adding the spool and the node files to it, since it may be damaged."""
    from forkmind.store.database import Database

    settings = current_settings()
    with closing(Database(settings.store_dir, settings.database_url)) as database:
        terminal.notes([warning for warning in (*settings.warnings, database.passed_over) if warning])
        yield database


def verify(as_json: AsJson = False) -> None:
    """Read the whole store back and check it against its digests. Exits 1 on damage."""
    from forkmind.history.files.opening import require_history
    from forkmind.history.maintenance.verify import verify as verify_store

    with _store_as_it_is() as database:
        if not database.folder.is_dir():
            require_history(database)
        verification = verify_store(database)
    lines = list(verification.problems)
    for note in verification.notes:
        lines.append(f"Note: {note}")
    checked = f"{count(verification.nodes, 'node')} and {count(verification.attempts, 'attempt')}"
    verdict = "no damage"
    if not verification.ok:
        verdict = "DAMAGED. `forkmind export` saves what can still be read"
        if not database.is_remote:
            verdict += ", and `forkmind repair` rebuilds the store from that"
    lines.append(f"Checked {checked}: {verdict}.")
    terminal.print_result(verification, as_json, "\n".join(lines))
    if not verification.ok:
        raise Exit(1)


def repair(as_json: AsJson = False) -> None:
    """Rebuild a damaged store from what can be read, and say what was lost. Keeps the old file."""
    from forkmind.history.maintenance.repair import repair as repair_store

    with _store_as_it_is() as database:
        report = repair_store(database)
    lines = [f"Lost {loss}." for loss in report.lost[:_MAX_LOSSES_SHOWN]]
    if len(report.lost) > _MAX_LOSSES_SHOWN:
        lines.append(
            f"And {len(report.lost) - _MAX_LOSSES_SHOWN:,} more, which lost.txt lists beside the old database."
        )
    lines.append(f"Rebuilt the store with {count(report.nodes, 'node')} and {count(report.attempts, 'attempt')}.")
    if not report.lost:
        lines.append("Nothing was found to be lost.")
    lines.append(f"The old database is in {report.kept}. Delete that folder when you no longer need it.")
    terminal.print_result(report, as_json, "\n".join(lines))


def doctor(as_json: AsJson = False) -> None:
    """Check the settings, the store and the port. Contacts no provider. Exits 1 on a failure."""
    from forkmind.cli.commands.doctor_checks import run_checks

    findings = list(run_checks(current_settings))
    ok = all(finding.status != "fail" for finding in findings)
    if as_json:
        terminal.print_json({"ok": ok, "checks": findings})
    else:
        console = terminal.console()
        for finding in findings:
            status = plain(f"{finding.status:<5}", _FINDING_STYLES[finding.status])
            console.print(status + plain(f"{finding.name:<10} {finding.detail}"), soft_wrap=True)
    if not ok:
        raise Exit(1)
