"""Commands that fork, replay, compare and rerun."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.edit_flags import EditFlags, edit_in_editor
from forkmind.cli.options import AsJson, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.store.database import Database


def _with_editor(flags: EditFlags, database: "Database", ref: str, wanted: bool) -> EditFlags:
    from forkmind.timetravel.edit.prepare import editable_request

    if wanted:
        flags.fanned_out()  # A mistyped flag must not cost the user an edit.
        flags.request = edit_in_editor(editable_request(database, ref))
    return flags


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
    from forkmind.timetravel.resend.fork import fork as make

    flags = EditFlags(
        system, system_file, models, provider, upstream, assignments, removals, hints, message, at, results, dialect
    )
    with opened(settings := current_settings()) as database:
        wanted = _with_editor(flags, database, ref, in_editor).fanned_out()
        made = run_blocking(settings, database, key, partial(make, ref=ref, edits=wanted, samples=samples))
    for text in made.notes:
        terminal.note(f"forkmind: {text}")
    terminal.print_json(made) if as_json else print_fork(made)
    raise Exit(0 if made.ok else 1)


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
    from forkmind.timetravel.resend.replay import replay as make

    flags = EditFlags(
        system, system_file, models, provider, upstream, assignments, removals, hints, message, at, results, dialect
    )
    flags.single("replay")
    with opened(settings := current_settings()) as database:
        edit = _with_editor(flags, database, start, in_editor).single("replay")
        on_step = partial(print_step, to_stderr=as_json)
        made = run_blocking(
            settings,
            database,
            key,
            partial(make, start=start, leaf=to, edit=edit, ignore_args=ignore_args, on_step=on_step),
        )
    for text in made.notes:
        terminal.note(f"forkmind: {text}")
    terminal.print_json(made) if as_json else print_replay(made)
    raise Exit(1 if made.error else 0)


def diff(
    a: Annotated[str, Argument(help="A ref, or a run. Write `run:NAME` for a run named like a tag.")],
    b: Annotated[str, Argument(help="Another of the same kind.")],
    full: Annotated[bool, Option("--full", help="Do not shorten unchanged text.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two nodes, two attempts or two runs."""
    from forkmind.cli.render.comparison import print_comparison
    from forkmind.timetravel.compare import compare

    with opened() as database:
        found = compare(database, a, b)
    terminal.print_json(found) if as_json else print_comparison(found, full)


def rerun(
    run: Annotated[str, Argument(help="A run's name, its id, or `last`.")],
    command: Annotated[list[str] | None, Argument(help="After `--`. Default: the recorded command.")] = None,
    offline: Annotated[
        bool, Option("--offline", help="Call no provider. A miss fails, and the exit code is 1.")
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
    from forkmind.timetravel.rerun.rerun import rerun as make

    each = EditFlags(system, system_file, models, provider, upstream, assignments, removals, hints).fanned_out()
    options = RerunOptions(offline, live_from, each[0], Masks(ignore or (), ignore_field or ()), name, key, as_json)
    with opened(settings := current_settings()) as database:
        if workspace or each[1:]:
            from forkmind.cli.commands.live import print_fan_out
            from forkmind.livebranch.reruns import fan_out

            if offline or name:
                raise InputError("A fan-out is live, and its runs take their hints' names. Drop --offline and --name.")
            terminal.notes([] if workspace else ["These reruns share their files. --workspace DIR gives each a copy."])
            print_fan_out(
                fan_out(settings, database, run, command or (), Path.cwd(), options, each, workspace), as_json
            )
        made = make(settings, database, run, command or (), Path.cwd(), options)
    terminal.print_json(made) if as_json else terminal.note(rerun_summary(made))
    raise Exit(1 if made.refused else made.exit_code)
