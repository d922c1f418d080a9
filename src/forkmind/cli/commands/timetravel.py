"""`forkmind fork`, `replay` and `diff`: send recorded calls again with a change, and compare the results."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.edit_flags import EditFlags, edit_in_editor
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.remedies import branch_remedies

if TYPE_CHECKING:
    from forkmind.store.database import Database


def _request_from_editor(database: "Database", ref: str) -> dict[str, Any]:
    from forkmind.timetravel.edit.prepare import editable_request

    return edit_in_editor(editable_request(database, ref))


def fork(
    ref: Annotated[str, Argument(help="The node whose request is sent again.")],
    samples: Annotated[int, Option("--samples", "-n", help="How many times to send each branch.")] = 1,
    system: edit_flags.System = None,
    system_file: edit_flags.SystemFile = None,
    replacements: edit_flags.Replacements = None,
    patches: edit_flags.Patches = None,
    tools_file: edit_flags.ToolsFile = None,
    message: edit_flags.LastMessage = None,
    at: edit_flags.At = None,
    results: edit_flags.Results = None,
    models: edit_flags.Models = None,
    provider: edit_flags.Provider = None,
    upstream: edit_flags.Upstream = None,
    dialect: edit_flags.Dialect = None,
    assignments: edit_flags.Assignments = None,
    removals: edit_flags.Removals = None,
    hints: edit_flags.Hints = None,
    in_editor: edit_flags.InEditor = False,
    key: edit_flags.Key = None,
    as_json: AsJson = False,
) -> None:
    """Send one call again with a change. Repeat `--hint` or `--model` to try several side by side."""
    from forkmind.cli.render.branches import print_fork
    from forkmind.timetravel.edit.dispatch import run_blocking
    from forkmind.timetravel.resend.fork import fork as fork_node

    flags = EditFlags(
        system=system,
        system_file=system_file,
        replacements=replacements,
        patches=patches,
        tools_file=tools_file,
        message=message,
        at=at,
        results=results,
        models=models,
        provider=provider,
        upstream=upstream,
        dialect=dialect,
        assignments=assignments,
        removals=removals,
        hints=hints,
    )
    settings = current_settings()
    with open_store(settings) as database:
        if in_editor:
            flags.edits()  # A mistyped flag must fail now, before it can cost the user an edit.
            flags.request = _request_from_editor(database, ref)
        work = partial(fork_node, ref=ref, edits=flags.edits(), samples=samples)
        result = run_blocking(settings, database, key, work)
    terminal.notes(result.notes)
    terminal.notes(branch_remedies(result.branches))
    if as_json:
        terminal.print_json(result)
    else:
        print_fork(result)
    if not result.ok:
        raise Exit(1)


def replay(
    start: Annotated[str, Argument(metavar="FROM", help="The first node to send again.")],
    to: Annotated[str | None, Option(metavar="LEAF", help="The last. Default: the newest that a program sent.")] = None,
    ignore_args: Annotated[bool, Option("--ignore-args", help="Pair tool calls by name alone.")] = False,
    system: edit_flags.System = None,
    system_file: edit_flags.SystemFile = None,
    replacements: edit_flags.Replacements = None,
    patches: edit_flags.Patches = None,
    tools_file: edit_flags.ToolsFile = None,
    message: edit_flags.LastMessage = None,
    at: edit_flags.At = None,
    results: edit_flags.Results = None,
    models: edit_flags.Models = None,
    provider: edit_flags.Provider = None,
    upstream: edit_flags.Upstream = None,
    dialect: edit_flags.Dialect = None,
    assignments: edit_flags.Assignments = None,
    removals: edit_flags.Removals = None,
    hints: edit_flags.Hints = None,
    in_editor: edit_flags.InEditor = False,
    key: edit_flags.Key = None,
    as_json: AsJson = False,
) -> None:
    """Send a whole path again after a change, with its recorded user turns and tool results. No tool runs."""
    from forkmind.cli.render.branches import print_replay, print_step
    from forkmind.timetravel.edit.dispatch import run_blocking
    from forkmind.timetravel.resend.replay import replay as replay_path

    flags = EditFlags(
        system=system,
        system_file=system_file,
        replacements=replacements,
        patches=patches,
        tools_file=tools_file,
        message=message,
        at=at,
        results=results,
        models=models,
        provider=provider,
        upstream=upstream,
        dialect=dialect,
        assignments=assignments,
        removals=removals,
        hints=hints,
    )
    flags.single_edit("replay")  # A mistyped flag must fail now, before it can cost the user an edit.
    settings = current_settings()
    with open_store(settings) as database:
        if in_editor:
            flags.request = _request_from_editor(database, start)
        work = partial(
            replay_path,
            start=start,
            leaf=to,
            edit=flags.single_edit("replay"),
            ignore_args=ignore_args,
            on_progress=partial(print_step, to_stderr=as_json),
        )
        result = run_blocking(settings, database, key, work)
    terminal.notes(result.notes)
    terminal.notes(branch_remedies(result.steps))
    if as_json:
        terminal.print_json(result)
    else:
        print_replay(result)
    if result.error:
        raise Exit(1)


def diff(
    a: Annotated[str, Argument(help="A ref, or a run. Write `run:NAME` for a run named like a tag.")],
    b: Annotated[str, Argument(help="Another of the same kind.")],
    full: Annotated[bool, Option("--full", help="Do not shorten unchanged text, lists and diffs of files.")] = False,
    exit_code: Annotated[
        bool, Option("--exit-code", help="Exit with 1 if a conversation changed its route, failed or is gone.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two nodes, two attempts or two runs."""
    from forkmind.cli.render.comparison import print_comparison
    from forkmind.timetravel.compare import compare
    from forkmind.timetravel.filediff.files import FileSelection

    with open_store() as database:
        comparison = compare(database, a, b, FileSelection(patches="full", limit=None) if full else None)
    if as_json:
        terminal.print_json(comparison)
    else:
        print_comparison(comparison, full)
    if exit_code and comparison.route_changed:
        raise Exit(1)
