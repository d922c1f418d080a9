"""`forkmind push` and `pull`: move one run between this store and a team's server."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli.budget_flags import ask_to_go_on
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.run_data import with_run_data
from forkmind.cli.render.share import listing_lines, size
from forkmind.cli.render.wording import count

if TYPE_CHECKING:
    from forkmind.sync.transfers import SyncedRun

Server = Annotated[str | None, Option(metavar="URL", help="The team's server. Default: FORKMIND_PROXY.")]
NoFiles = Annotated[bool, Option("--no-files", help="Leave the workspace out.")]
_TO_MASK = "A push masks nothing. To hand the run over without them, use `forkmind share --redact`."


def push(
    run: Annotated[str, Argument(help="A run's name, its id, or `last`.")],
    server: Server = None,
    no_files: NoFiles = False,
    force: Annotated[bool, Option("--force", help="Bring back what the server removed. Needs an admin.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go in.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before sending.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send one run to a team's server, and print its link."""
    from forkmind.sharing.models import ShareOptions
    from forkmind.sharing.plan import plan_share
    from forkmind.sync import transfers
    from forkmind.sync.client import TeamServer

    settings = current_settings()
    team_server = TeamServer(settings, server)
    transfers.check_may_push(team_server)
    with open_store(settings) as database:
        plan = plan_share(settings, database, run, ShareOptions(files=not no_files))
        listing = "\n".join(listing_lines(plan.listing, remedy=_TO_MASK))
        if dry_run:
            terminal.print_result(plan.listing, as_json, listing)
            return
        terminal.note(listing)
        terminal.note(f"Everyone who can read {team_server.url} will see it.")
        if not yes:
            ask_to_go_on("Nothing was sent")
        pushed = transfers.push(settings, database, team_server, plan.selection, files=not no_files, force=force)

    terminal.note(_summary(pushed, "Pushed", pushed.bytes_sent) or "There is nothing new for the server.")
    for arrived in pushed.added.received:
        if arrived.sent_as:
            terminal.note(f"It is named {arrived.name} there, since {arrived.sent_as} is taken.")
    _report(pushed, as_json, pushed.url, removed_from="the server")


def pull(
    run: Annotated[str, Argument(help="A run's name or id on the server, or its link.")],
    server: Server = None,
    no_files: NoFiles = False,
    force: Annotated[bool, Option("--force", help="Bring back what was removed here.")] = False,
    as_json: AsJson = False,
) -> None:
    """Fetch one run from a team's server."""
    from forkmind.cli.render.importing import received_lines
    from forkmind.sync import transfers
    from forkmind.sync.client import TeamServer

    settings = current_settings()
    team_server = TeamServer(settings, server)
    with open_store(settings) as database:
        pulled = transfers.pull(database, team_server, run, files=not no_files, force=force)
    summary = _summary(pulled, "Pulled", pulled.bytes_received) or f"There is nothing new of run {pulled.run}."
    lines = [summary, *(received_lines(pulled.added, is_file=False) if pulled.added.runs else ())]
    _report(pulled, as_json, "\n".join(lines), removed_from="this store")


def _summary(synced: "SyncedRun", verb: str, size_bytes: int) -> str | None:
    """What was added, or None if nothing was."""
    added = synced.added
    if not added.received:
        return None
    counts = f"{count(added.nodes, 'node')}, {count(added.attempts, 'attempt')} and {count(added.runs, 'run')}"
    return f"{verb} {counts}{with_run_data(added)} ({size(size_bytes)})."


def _report(synced: "SyncedRun", as_json: bool, text: str, *, removed_from: str) -> None:
    terminal.notes([*synced.notes, *synced.added.notes])
    if synced.removed:
        terminal.note(f"Left out, as removed from {removed_from} or made from what was: {synced.removed}. See --force.")
    terminal.notes(f"Skipped {problem}" for problem in synced.added.skipped)
    terminal.print_result(synced, as_json, text)
    if synced.added.skipped:
        raise Exit(1)
