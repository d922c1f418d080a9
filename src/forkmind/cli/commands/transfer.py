"""`forkmind export` and `import`: move a whole history out of a store and into one, as plain JSON."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from forkmind.cli.inputs import stdin_bytes
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.wording import count
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.history.models import Transfer

_STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1")


def _report(verb: str, transfer: "Transfer", as_json: bool, *, to_stderr: bool = False) -> None:
    """Print what was moved, and exit with 1 if anything was skipped."""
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

    to_stdout = target in _STDOUT_NAMES
    if to_stdout and (as_json or layout == "nodes"):
        raise InputError("Without a target, stdout carries JSONL. Name a folder or a file to export to.")
    if to_stdout and sys.stdout.isatty():
        raise InputError("That would print the whole history. Name a folder or a .jsonl file, or pipe the output.")
    settings = current_settings()
    redactor = None
    if redact or patterns:
        redactor = Redactor([*settings.redact, *(patterns or ())], settings.secrets)
    with open_store(settings) as database:
        if to_stdout:
            require_history(database)
            transfer = export_lines(database, sys.stdout.buffer, redactor)
            sys.stdout.flush()
        else:
            as_jsonl = None if layout is None else layout == "jsonl"  # None leaves it to the target's name.
            transfer = export_path(database, Path(target), as_jsonl, redactor)
    _report("Exported", transfer, as_json, to_stderr=to_stdout)


def import_(
    source: Annotated[str, Argument(help="An export, a store of npm ForkMind, or `-` for stdin.")] = "-",
    as_json: AsJson = False,
) -> None:
    """Add an exported history to this one. What is already here is left as it is."""
    from forkmind.history.files.importing import import_path, import_stream

    if source == "-" and sys.stdin.isatty():
        raise InputError("There is nothing to import. Name a folder or a file, or pipe JSONL in.")
    with open_store() as database:
        if source == "-":
            transfer = import_stream(database, stdin_bytes(), "standard input")
        else:
            transfer = import_path(database, Path(source))
    _report("Imported", transfer, as_json)
