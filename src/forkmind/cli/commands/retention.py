"""Commands that remove history, and that back it up."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, Yes, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import count
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.history.models import Removal

DryRun = Annotated[bool, Option("--dry-run", help="Only say what would go.")]


def described(removal: "Removal") -> str:
    counts = f"{count(removal.nodes, 'node')}, {count(removal.attempts, 'attempt')} and {count(removal.runs, 'run')}"
    return f"{'Would remove' if removal.dry_run else 'Removed'} {counts}."


def _report(removal: "Removal", as_json: bool) -> None:
    terminal.print_json(removal) if as_json else print(described(removal))
    terminal.notes(removal.notes)


def rm(
    ref: Annotated[str, Argument(help="A node, or with `@N` one of its attempts.")],
    recursive: Annotated[bool, Option("--recursive", "-r", help="With every call that continues it.")] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove a node for good. Messages that other nodes share stay."""
    from forkmind.history.maintenance.retention import remove_ref

    with opened() as database:
        removal = remove_ref(database, ref, recursive=recursive, dry_run=dry_run or not yes)
    if not (yes or dry_run):
        raise InputError(f"{described(removal)} That cannot be undone. Confirm it with --yes.")
    _report(removal, as_json)


def prune(
    older_than: Annotated[str | None, Option(metavar="AGE", help="Calls before this age (30d) or date.")] = None,
    run: Annotated[str | None, Option(help="One run's calls.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="The oldest calls, until it fits (2GB).")] = None,
    dry_run: DryRun = False,
    yes: Annotated[bool, Option("--yes", "-y", hidden=True)] = False,  # Harmless, for those who expect to need it.
    as_json: AsJson = False,
) -> None:
    """Remove old history for good. Tagged nodes, chats, and the ancestors of what is left all stay."""
    from forkmind.history.files.opening import require_history
    from forkmind.history.maintenance import retention

    with opened() as database:
        require_history(database)
        _report(retention.prune(database, older_than, run, max_size, dry_run), as_json)


def backup(target: Annotated[Path, Argument(help="A new folder.")], as_json: AsJson = False) -> None:
    """Copy the store, consistently, while it is in use. Capsules' keys are not in it."""
    from forkmind.history.maintenance.backup import back_up

    with opened() as database:
        made = back_up(database, target)
    unset = ", once FORKMIND_DATABASE_URL is unset" * database.is_remote
    said = f"Backed up {count(made.nodes, 'node')} to {made.path}. FORKMIND_DIR opens it as a store{unset}."
    terminal.print_json(made) if as_json else print(terminal.printable(said))
