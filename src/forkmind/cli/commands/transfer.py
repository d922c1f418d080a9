"""`forkmind export` and `import`: move a history out of a store and into one, packed or as plain JSON."""

import sys
from collections.abc import Sequence
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from forkmind.cli.inputs import stdin_bytes
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.passphrases import get_passphrase
from forkmind.cli.render.run_data import with_run_data
from forkmind.cli.render.wording import count
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.history.models import Transfer

_STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1")


def _report(
    verb: str,
    transfer: "Transfer",
    as_json: bool,
    *,
    to_stderr: bool = False,
    summary: str | None = None,
    advice: Sequence[str] = (),
) -> None:
    """Print what was moved, and exit with 1 if anything was skipped."""
    for problem in transfer.skipped:
        terminal.note(f"forkmind: Skipped {problem}")
    terminal.notes(transfer.notes)
    if as_json:
        terminal.print_json(transfer)
    elif summary:
        print(summary)
    else:
        counts = f"{count(transfer.nodes, 'node')}, {count(transfer.attempts, 'attempt')}"
        if transfer.spaces or transfer.sessions:
            counts += f", {count(transfer.spaces, 'space')}, {count(transfer.sessions, 'session')}"
        counts += f" and {count(transfer.runs, 'run')}"
        print(f"{verb} {counts}{with_run_data(transfer)}.", file=sys.stderr if to_stderr else sys.stdout)
    for line in advice:
        terminal.note(line)
    if transfer.skipped:
        raise Exit(1)


def export(
    target: Annotated[str, Argument(help="A `.forkmind` or `.jsonl` file, a folder, or `-` for stdout.")] = "-",
    layout: Annotated[
        Literal["nodes", "jsonl", "packed"] | None,
        Option("--format", help="Default: by the target's name, and JSONL on stdout."),
    ] = None,
    run: Annotated[str | None, Option("--run", help="Only this run. Needs the packed format.")] = None,
    redact: Annotated[
        bool,
        Option("--redact", help="Mask keys and tokens, for sharing. Leaves out spaces, files, input and other calls."),
    ] = False,
    patterns: Annotated[list[str] | None, Option("--redact-pattern", metavar="REGEX", help="Mask this too.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the history as one packed file, as JSONL, or as `nodes/ID.json` files in a folder."""
    from forkmind.history.files.exporting import export_lines, export_path
    from forkmind.history.files.opening import require_history
    from forkmind.history.files.packed_export import export_packed, has_packed_name, write_packed
    from forkmind.history.files.redaction import Redactor

    to_stdout = target in _STDOUT_NAMES
    if layout is None and has_packed_name(Path(target)):
        layout = "packed"
    if run is not None and layout != "packed":
        raise InputError("Only a packed export can hold a single run. Name a .forkmind file, or add --format packed.")
    if to_stdout and (as_json or layout == "nodes"):
        raise InputError("Without a target, stdout carries the export. Name a folder or a file to export to.")
    if to_stdout and sys.stdout.isatty():
        raise InputError("That would print the whole history. Name a folder or a file, or pipe the output.")
    settings = current_settings()
    redactor = None
    if redact or patterns:
        redactor = Redactor([*settings.redact, *(patterns or ())], settings.secrets)
    with open_store(settings) as database:
        if to_stdout:
            require_history(database)
            if layout == "packed":
                transfer = write_packed(database, sys.stdout.buffer, redactor, run)
            else:
                transfer = export_lines(database, sys.stdout.buffer, redactor)
            sys.stdout.flush()
        elif layout == "packed":
            transfer = export_packed(database, Path(target), redactor, run)
        else:
            as_jsonl = None if layout is None else layout == "jsonl"  # None leaves it to the target's name.
            transfer = export_path(database, Path(target), as_jsonl, redactor)
    _report("Exported", transfer, as_json, to_stderr=to_stdout)


def import_(
    source: Annotated[
        str | None, Argument(help="An export, a transcript, a trace, conversations, or a folder. Default: stdin.")
    ] = None,
    kind: Annotated[
        str | None,
        Option("--from", metavar="SOURCE", help="What it is, such as `claude-code`. Default: by its content."),
    ] = None,
    field: Annotated[str | None, Option(metavar="PATH", help="Where each record has its list of messages.")] = None,
    trust: Annotated[
        bool, Option("--trust", help="The packed file is your own: its commands need no confirming, and get your keys.")
    ] = False,
    passphrase: Annotated[
        str | None, Option("--passphrase", "-p", help="Of an encrypted share. Asked for when left out.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add an export, or history that was never proxied, to this one. What is already here is left as it is."""
    from forkmind.cli.render.importing import imported_in_words, progress_printer, received_lines
    from forkmind.history.files.receiving import ReceivedRuns
    from forkmind.reconstruct.importing import ImportedRuns, import_history
    from forkmind.reconstruct.sources import SOURCES
    from forkmind.sharing.sealed_import import import_sealed, needs_passphrase

    named = SOURCES.get(kind or "")
    finds_its_files = source is None and named is not None and named.find is not None
    origin: Path | BufferedReader | None = None
    if source not in (None, "-"):
        origin = Path(str(source))
    elif not finds_its_files:
        if sys.stdin.isatty():
            raise InputError("There is nothing to import. Name a folder or a file, or pipe an export in.")
        origin = stdin_bytes()
    settings = current_settings()
    with open_store(settings) as database:
        if origin and needs_passphrase(origin):
            if passphrase in (None, "-"):  # Standard input cannot bring both the file and the passphrase.
                passphrase = get_passphrase(None, ask_twice=False) if isinstance(origin, Path) else None
            transfer = import_sealed(database, origin, passphrase, trust=trust)
        else:
            transfer = import_history(
                settings,
                database,
                origin,
                kind=kind,
                field=field,
                cwd=Path.cwd(),
                trust=trust,
                on_progress=progress_printer(),
            )
    summary = imported_in_words(transfer) if isinstance(transfer, ImportedRuns) else None
    advice = received_lines(transfer) if isinstance(transfer, ReceivedRuns) else []
    _report("Imported", transfer, as_json, summary=summary, advice=advice)
