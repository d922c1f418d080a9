"""`forkmind rm`, `prune` and `backup`: remove history for good, or copy it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from forkmind.cli.options import AsJson, Yes, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.run_data import with_run_data
from forkmind.cli.render.wording import count
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.history.models import Removal

DryRun = Annotated[bool, Option("--dry-run", help="Only say what would go.")]


def _describe_removal(removal: "Removal") -> str:
    counts = f"{count(removal.nodes, 'node')}, {count(removal.attempts, 'attempt')} and {count(removal.runs, 'run')}"
    verb = "Would remove" if removal.dry_run else "Removed"
    return f"{verb} {counts}{with_run_data(removal)}."


def _print_removal(removal: "Removal", as_json: bool) -> None:
    terminal.print_result(removal, as_json, _describe_removal(removal))
    terminal.notes(removal.notes)


def rm(
    ref: Annotated[str, Argument(help="A node, or with `@N` or as `RUN:STEP` one attempt. Or an other call's id.")],
    recursive: Annotated[bool, Option("--recursive", "-r", help="With every call that continues it.")] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove a node for good. Messages that other nodes share stay. `prune --run` removes a run."""
    from forkmind.history.maintenance.retention import remove_ref

    # Without --yes it is a dry run, so that the refusal can say what would go.
    with open_store() as database:
        removal = remove_ref(database, ref, recursive=recursive, dry_run=dry_run or not yes)
    if not yes and not dry_run:
        raise InputError(f"{_describe_removal(removal)} That cannot be undone. Confirm it with --yes.")
    _print_removal(removal, as_json)


def prune(
    older_than: Annotated[str | None, Option(metavar="AGE", help="Calls before this age (30d) or date.")] = None,
    run: Annotated[str | None, Option(help="One run's calls, files and input.")] = None,
    max_size: Annotated[str | None, Option(metavar="SIZE", help="The oldest calls, until it fits (2GB).")] = None,
    dry_run: DryRun = False,
    yes: Annotated[bool, Option("--yes", "-y", hidden=True)] = False,  # Harmless, for those who expect to need it.
    as_json: AsJson = False,
) -> None:
    """Remove old history for good. Tagged nodes, chats, and the ancestors of what is left all stay."""
    from forkmind.history.files.opening import require_history
    from forkmind.history.maintenance import retention

    with open_store() as database:
        require_history(database)
        removal = retention.prune(database, older_than, run, max_size, dry_run)
    _print_removal(removal, as_json)


def backup(target: Annotated[Path, Argument(help="A new folder.")], as_json: AsJson = False) -> None:
    """Copy the store, consistently, while it is in use. Capsules' keys are not in it."""
    from forkmind.history.maintenance.backup import back_up

    with open_store() as database:
        copy = back_up(database, target)
    condition = ", once FORKMIND_DATABASE_URL is unset" if database.is_remote else ""
    text = f"Backed up {count(copy.nodes, 'node')} to {copy.path}. FORKMIND_DIR opens it as a store{condition}."
    terminal.print_result(copy, as_json, text)
