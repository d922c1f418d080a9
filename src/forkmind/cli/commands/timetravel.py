"""`forkmind fork`, `replay`, `diff` and `rerun`: send recorded calls again with a change, and compare the results."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.edit_flags import EditFlags, edit_in_editor
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.live import fan_out_exit_code, print_fan_out
from forkmind.cli.render.remedies import branch_remedies
from forkmind.errors import InputError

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
    full: Annotated[bool, Option("--full", help="Do not shorten unchanged text.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two nodes, two attempts or two runs."""
    from forkmind.cli.render.comparison import print_comparison
    from forkmind.timetravel.compare import compare

    with open_store() as database:
        comparison = compare(database, a, b)
    if as_json:
        terminal.print_json(comparison)
    else:
        print_comparison(comparison, full)


def rerun(
    run: Annotated[str, Argument(help="A run's name, its id, or `last`.")],
    command: Annotated[list[str] | None, Argument(help="After `--`. Default: the recorded command.")] = None,
    offline: Annotated[
        bool, Option("--offline", help="Call no provider. Exit with 1 if a request is refused, or none is served.")
    ] = False,
    live_from: Annotated[int | None, Option(metavar="STEP", help="Ask the provider from this step on.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="REGEX", help="Text that may differ.")] = None,
    ignore_field: Annotated[list[str] | None, Option(metavar="PATH", help="A field that may differ.")] = None,
    name: Annotated[str | None, Option(help="A name for the new run.")] = None,
    system: edit_flags.System = None,
    system_file: edit_flags.SystemFile = None,
    models: edit_flags.Models = None,
    provider: edit_flags.Provider = None,
    upstream: edit_flags.Upstream = None,
    assignments: edit_flags.Assignments = None,
    removals: edit_flags.Removals = None,
    hints: edit_flags.Hints = None,
    key: Annotated[str | None, Option("--key", "-k", help="Given to the program in place of its own keys.")] = None,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="Give each hint's rerun its own copy of this.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, and send the program's output to stderr.")] = False,
) -> None:
    """Run a program again against its recorded answers. Its tools are real: their side effects happen again."""
    from forkmind.cli.render.branches import rerun_summary
    from forkmind.timetravel.matching import Masks
    from forkmind.timetravel.rerun.rerun import RerunOptions
    from forkmind.timetravel.rerun.rerun import rerun as rerun_program

    flags = EditFlags(
        system=system,
        system_file=system_file,
        models=models,
        provider=provider,
        upstream=upstream,
        assignments=assignments,
        removals=removals,
        hints=hints,
    )
    edits = flags.edits()
    options = RerunOptions(
        offline=offline,
        live_from=live_from,
        edit=edits[0],
        masks=Masks(text=ignore or (), fields=ignore_field or ()),
        name=name,
        key=key,
        stdout_to_stderr=as_json,
    )
    is_fan_out = workspace is not None or len(edits) > 1
    settings = current_settings()
    with open_store(settings) as database:
        if is_fan_out:
            from forkmind.livebranch.reruns import fan_out

            if offline or name:
                raise InputError("A fan-out is live, and its runs take their hints' names. Drop --offline and --name.")
            if not workspace:
                terminal.note("forkmind: These reruns share their files. --workspace DIR gives each a copy.")
            reruns = fan_out(settings, database, run, command or (), Path.cwd(), options, edits, workspace)
            print_fan_out(reruns, as_json)
            raise Exit(fan_out_exit_code(reruns))
        result = rerun_program(settings, database, run, command or (), Path.cwd(), options)
    if as_json:
        terminal.print_json(result)
    else:
        terminal.note(rerun_summary(result))
    if result.ok:
        return
    raise Exit(1 if result.refused or not result.exit_code else result.exit_code)
