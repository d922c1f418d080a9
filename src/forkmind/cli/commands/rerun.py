"""`forkmind rerun`: run a program again against its recorded answers."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.budget_flags import ask_to_go_on
from forkmind.cli.edit_flags import EditFlags
from forkmind.cli.options import current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.cli.render.live import fan_out_exit_code, print_fan_out
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.settings import Settings
    from forkmind.store.database import Database
    from forkmind.timetravel.edit.edits import Edit
    from forkmind.timetravel.rerun.options import RerunOptions

_FILES = "Files"
_JUDGING = "Checks and repeats"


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
    replacements: edit_flags.Replacements = None,
    patches: edit_flags.Patches = None,
    tools_file: edit_flags.ToolsFile = None,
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
    restore: Annotated[
        bool,
        Option(
            "--restore",
            help="Run in a copy of today's files, with the run's own changes undone.",
            rich_help_panel=_FILES,
        ),
    ] = False,
    restore_all: Annotated[
        bool, Option("--restore-all", help="Run in a copy of the files as the run found them.", rich_help_panel=_FILES)
    ] = False,
    keep_workspace: Annotated[
        bool, Option("--keep-workspace", help="Leave the copy for a look afterwards.", rich_help_panel=_FILES)
    ] = False,
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="Give each rerun its own copy of this.", rich_help_panel=_FILES)
    ] = None,
    check: Annotated[
        str | None,
        Option(
            metavar="CMD", help="A shell command to run afterwards. If it fails, exit with 1.", rich_help_panel=_JUDGING
        ),
    ] = None,
    repeat: Annotated[
        int | None,
        Option(
            metavar="N", help="Rerun N times with each model and hint, and print a table.", rich_help_panel=_JUDGING
        ),
    ] = None,
    jobs: Annotated[int, Option(metavar="N", help="How many reruns run at once.", rich_help_panel=_JUDGING)] = 4,
    max_calls: Annotated[
        int | None, Option(metavar="N", help="Stop after this many live calls in all.", rich_help_panel=_JUDGING)
    ] = None,
    max_cost: Annotated[
        float | None, Option(help="Stop once live calls have cost this much.", rich_help_panel=_JUDGING)
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before running someone else's command.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON, and send the program's output to stderr.")] = False,
) -> None:
    """Run a program again against its recorded answers. Its tools are real: their side effects happen again."""
    from forkmind.timetravel.matching import Masks
    from forkmind.timetravel.rerun.options import RerunOptions, chosen_restore

    flags = EditFlags(
        system=system,
        system_file=system_file,
        replacements=replacements,
        patches=patches,
        tools_file=tools_file,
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
        restore=chosen_restore(restore=restore, restore_all=restore_all),
        workspace=workspace,
        keep_workspace=keep_workspace,
        check=check,
        max_calls=max_calls,
        max_cost=max_cost,
        name=name,
        key=key,
        stdout_to_stderr=as_json,
    )
    is_judged = check is not None or max_calls is not None or max_cost is not None
    only_branches = repeat is None and not (options.restore or keep_workspace or is_judged)
    settings = current_settings()
    with open_store(settings) as database:
        if not command:
            ask_to_confirm_command(settings, database, run, yes=yes)
        request = _RerunRequest(settings=settings, database=database, run=run, command=command or (), options=options)
        if only_branches and (workspace or len(edits) > 1):
            exit_code = _fan_out(request, edits, as_json)
        elif repeat is not None or len(edits) > 1:
            exit_code = _side_by_side(
                request, edits, repeat=1 if repeat is None else repeat, jobs=jobs, as_json=as_json
            )
        else:
            exit_code = _rerun_once(request, as_json)
    if exit_code:
        raise Exit(exit_code)


@dataclass(frozen=True, kw_only=True)
class _RerunRequest:
    """What each kind of rerun is given."""

    settings: "Settings"
    database: "Database"
    run: str
    command: Sequence[str]
    options: "RerunOptions"

    @property
    def arguments(self) -> tuple["Settings", "Database", str, Sequence[str], Path, "RerunOptions"]:
        return self.settings, self.database, self.run, self.command, Path.cwd(), self.options


def ask_to_confirm_command(settings: "Settings", database: "Database", run: str, *, yes: bool) -> None:
    """Show the recorded command of someone else's run before it first runs, and return once the user has agreed."""
    from forkmind.timetravel.rerun.confirmation import confirm_command, unconfirmed_command

    unconfirmed = unconfirmed_command(settings, database, run)
    if unconfirmed is None:
        return
    terminal.note(unconfirmed.warning)
    if not yes:
        ask_to_go_on("Nothing was run")
    confirm_command(settings, database, unconfirmed.run_id)


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Have SIGTERM act as Ctrl-C, so that programs are ended and copies removed."""
    old_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, old_handler)


def _rerun_once(request: _RerunRequest, as_json: bool) -> int:
    from forkmind.cli.render.misses import remedy_line
    from forkmind.cli.render.reruns import rerun_summary
    from forkmind.timetravel.rerun.rerun import rerun as rerun_program

    with terminate_as_interrupt():
        result = rerun_program(*request.arguments)
    if as_json:
        terminal.print_json(result)
        for remedy in result.remedies:
            terminal.note(remedy_line(remedy))
    else:
        terminal.note(rerun_summary(result))
    if result.ok:
        return 0
    failed_check = result.check is not None and not result.check.passed
    return 1 if result.refused or failed_check or not result.exit_code else result.exit_code


def _side_by_side(request: _RerunRequest, edits: Sequence["Edit"], *, repeat: int, jobs: int, as_json: bool) -> int:
    from forkmind.cli.render.reruns import note_progress, print_rerun_table
    from forkmind.timetravel.rerun.side_by_side import rerun_side_by_side

    with terminate_as_interrupt():
        table = rerun_side_by_side(*request.arguments, edits, repeat=repeat, jobs=jobs, on_result=note_progress)
    print_rerun_table(table, as_json)
    return 0 if table.ok else 1


def _fan_out(request: _RerunRequest, edits: Sequence["Edit"], as_json: bool) -> int:
    """Reruns whose results are a live branch's, so that the `live` commands can compare and keep their files."""
    from forkmind.cli.render.misses import note_fan_out_rerun
    from forkmind.livebranch.reruns import fan_out

    options = request.options
    if options.offline or options.name:
        raise InputError("A fan-out is live, and its runs take their hints' names. Drop --offline and --name.")
    if not options.workspace:
        terminal.note("forkmind: These reruns share their files. --workspace DIR or --repeat 1 gives each a copy.")
    reruns = fan_out(*request.arguments, edits, options.workspace, on_result=note_fan_out_rerun)
    print_fan_out(reruns, as_json)
    return fan_out_exit_code(reruns)
