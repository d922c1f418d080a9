"""`forkmind init`, `verify` and `doctor`: make a store, and check it and its surroundings."""

import os
from pathlib import Path

from typer import Exit

from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import plain
from forkmind.cli.render.wording import count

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


def verify(as_json: AsJson = False) -> None:
    """Read the whole store back and check it against its digests. Exits 1 on damage."""
    from forkmind.history.files.opening import require_history
    from forkmind.history.maintenance.verify import verify as verify_store

    with open_store() as database:
        if not database.folder.is_dir():
            require_history(database)
        verification = verify_store(database)
    lines = list(verification.problems)
    for note in verification.notes:
        lines.append(f"Note: {note}")
    checked = f"{count(verification.nodes, 'node')} and {count(verification.attempts, 'attempt')}"
    verdict = "no damage" if verification.ok else "DAMAGED. `forkmind export` saves what can still be read"
    lines.append(f"Checked {checked}: {verdict}.")
    terminal.print_result(verification, as_json, "\n".join(lines))
    if not verification.ok:
        raise Exit(1)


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
