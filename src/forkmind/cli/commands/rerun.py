"""`forkmind rerun`: run a program again against its recorded answers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.edit_flags import EditFlags
from forkmind.cli.options import current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.live import fan_out_exit_code, print_fan_out
from forkmind.errors import InputError


def rerun(
    run: Annotated[str, Argument(help="A run's name, its id, or `last`.")],
    command: Annotated[list[str] | None, Argument(help="After `--`. Default: the recorded command.")] = None,
    offline: Annotated[
        bool, Option("--offline", help="Call no provider. Exit with 1 if a request is refused, or none is served.")
    ] = False,
    live_from: Annotated[int | None, Option(metavar="STEP", help="Ask the provider from this step on.")] = None,
    ignore: Annotated[list[str] | None, Option(metavar="REGEX", help="Text that may differ.")] = None,
    ignore_field: Annotated[list[str] | None, Option(metavar="PATH", help="A field that may differ.")] = None,
    allow_drift: Annotated[
        bool, Option("--allow-drift", help="Also serve a request that differs only in what the tools returned.")
    ] = False,
    strict: Annotated[bool, Option("--strict", help="Also exit with 1 if recorded calls go unused.")] = False,
    name: Annotated[str | None, Option(help="A name for the new run.")] = None,
    system: edit_flags.System = None,
    system_file: edit_flags.SystemFile = None,
    at: edit_flags.At = None,
    results: edit_flags.Results = None,
    replies: edit_flags.Replies = None,
    calls: edit_flags.Calls = None,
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
    from forkmind.cli.render.reruns import rerun_summary
    from forkmind.timetravel.matching import Masks
    from forkmind.timetravel.rerun.options import RerunOptions
    from forkmind.timetravel.rerun.rerun import rerun as rerun_program

    flags = EditFlags(
        system=system,
        system_file=system_file,
        at=at,
        results=results,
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
        allow_drift=allow_drift,
        strict=strict,
        replies=edit_flags.parse_replies(replies),
        calls=edit_flags.parse_calls(calls),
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
