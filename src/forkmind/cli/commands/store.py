"""Commands that look after the store."""

import os
import sys
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from typer import Argument, Exit, Option

from forkmind.cli.options import AsJson, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import count, plain
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.history.models import Transfer


def init(as_json: AsJson = False) -> None:
    """Make a store in this folder. Recording makes one by itself; this keeps it apart from one above."""
    from forkmind.settings import STORE_NAME, load_settings

    here = None if os.environ.get("FORKMIND_DIR") else Path.cwd() / STORE_NAME
    with opened(load_settings(Path.cwd(), os.environ, store_dir=here)) as database:
        created = not database.exists
        with database.write():
            pass
    if as_json:
        terminal.print_json({"path": str(database.folder), "created": created})
    elif database.is_remote:
        print(terminal.printable(f"The history is in {database.engine.name}, which is ready."))
    else:
        print(terminal.printable(f"{'Made' if created else 'There is already'} a store in {database.folder}"))


def _report(verb: str, transfer: "Transfer", as_json: bool, to_stderr: bool = False) -> None:
    for problem in transfer.skipped:
        terminal.note(f"forkmind: Skipped {problem}")
    if as_json:
        terminal.print_json(transfer)
    else:
        counts = f"{count(transfer.nodes, 'node')}, {count(transfer.attempts, 'attempt')}"
        if transfer.spaces or transfer.sessions:
            counts += f", {count(transfer.spaces, 'space')}, {count(transfer.sessions, 'session')}"
        counts += f" and {count(transfer.runs, 'run')}"
        print(f"{verb} {counts}.", file=sys.stderr if to_stderr else sys.stdout)
    if transfer.skipped:
        raise Exit(1)


def export(
    target: Annotated[str, Argument(help="A folder, a `.jsonl` file, or `-` for JSONL on stdout.")] = "-",
    layout: Annotated[
        Literal["nodes", "jsonl"] | None, Option("--format", help="Default: by the target's name.")
    ] = None,
    redact: Annotated[bool, Option("--redact", help="Mask keys and tokens, for sharing. Leaves out spaces.")] = False,
    patterns: Annotated[list[str] | None, Option("--redact-pattern", metavar="REGEX", help="Mask this too.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the whole history as plain JSON: `nodes/ID.json` files in a folder, or JSONL."""
    from forkmind.history.files.exporting import export_lines, export_path
    from forkmind.history.files.opening import require_history
    from forkmind.history.files.redaction import Redactor

    target = "-" if target in ("/dev/stdout", "/dev/fd/1") else target
    if target == "-" and (as_json or layout == "nodes"):
        raise InputError("Without a target, stdout carries JSONL. Name a folder or a file to export to.")
    if target == "-" and sys.stdout.isatty():
        raise InputError("That would print the whole history. Name a folder or a .jsonl file, or pipe the output.")
    settings = current_settings()
    redactor = Redactor([*settings.redact, *(patterns or ())], settings.secrets) if redact or patterns else None
    with opened(settings) as database:
        if target == "-":
            require_history(database)
            transfer = export_lines(database, sys.stdout.buffer, redactor)
            sys.stdout.flush()
        else:
            transfer = export_path(database, Path(target), None if layout is None else layout == "jsonl", redactor)
    _report("Exported", transfer, as_json, to_stderr=target == "-")


def import_(
    source: Annotated[str, Argument(help="An export, a store of npm ForkMind, or `-` for stdin.")] = "-",
    as_json: AsJson = False,
) -> None:
    """Add an exported history to this one. What is already here is left as it is."""
    from forkmind.history.files.importing import import_path, import_stream

    if source == "-" and sys.stdin.isatty():
        raise InputError("There is nothing to import. Name a folder or a file, or pipe JSONL in.")
    with opened() as database:
        if source == "-":
            transfer = import_stream(database, cast(BufferedReader, sys.stdin.buffer), "standard input")
        else:
            transfer = import_path(database, Path(source))
    _report("Imported", transfer, as_json)


def verify(as_json: AsJson = False) -> None:
    """Read the whole store back and check it against its digests. Exits 1 on damage."""
    from forkmind.history.files.opening import require_history
    from forkmind.history.maintenance.verify import verify as check

    with opened() as database:
        if not database.folder.is_dir():
            require_history(database)
        found = check(database)
    if as_json:
        terminal.print_json(found)
    else:
        for line in (*found.problems, *(f"Note: {text}" for text in found.notes)):
            print(terminal.printable(line))
        verdict = "no damage" if found.ok else "DAMAGED. `forkmind export` saves what can still be read"
        print(f"Checked {count(found.nodes, 'node')} and {count(found.attempts, 'attempt')}: {verdict}.")
    if not found.ok:
        raise Exit(1)


def doctor(as_json: AsJson = False) -> None:
    """Check the settings, the store and the port. Contacts no provider. Exits 1 on a failure."""
    from forkmind.cli.commands.doctor_checks import examine

    findings = list(examine(current_settings))
    ok = all(finding.status != "fail" for finding in findings)
    if as_json:
        terminal.print_json({"ok": ok, "checks": findings})
    else:
        styles, out = {"ok": "green", "warn": "yellow", "fail": "bold red"}, terminal.console()
        for finding in findings:
            line = plain(f"{finding.status:<5}", styles[finding.status]) + plain(f"{finding.name:<10} {finding.detail}")
            out.print(line, soft_wrap=True)
    if not ok:
        raise Exit(1)
