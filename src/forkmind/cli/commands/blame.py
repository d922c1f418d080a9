"""`forkmind blame`: find the text that made a model do something."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from forkmind.blame.limits import DEFAULT_MAX_CALLS
from forkmind.cli import budget_flags, edit_flags, run_flags
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal

if TYPE_CHECKING:
    from forkmind.blame.models import BlameReport
    from forkmind.blame.options import BlameOptions
    from forkmind.regression.model import Pin
    from forkmind.settings import Settings
    from forkmind.store.database import Database

_Behaviour = partial(Option, rich_help_panel="The behaviour (default: the answer's own tool calls)")
_NEXT_PANEL = "A test and a fix"
_Next = partial(Option, rich_help_panel=_NEXT_PANEL)
_NextPair = partial(edit_flags.pair_option, panel=_NEXT_PANEL)
_Target = partial(Option, rich_help_panel="Where probes go")
_Gaps = partial(Option, rich_help_panel="What an imported call lacks")
_Judge = partial(Option, rich_help_panel="Judge")
_Texts = list[str] | None


def blame(
    ref: Annotated[str, Argument(help="The call that went wrong, such as `last:40`.")] = "HEAD",
    tool: Annotated[_Texts, _Behaviour(metavar="NAME[:JSON]", help="It calls this, with these arguments.")] = None,
    contains: Annotated[_Texts, _Behaviour(help="It says this, in any case.")] = None,
    regex: Annotated[_Texts, _Behaviour(help="This pattern is found in it.")] = None,
    judge: Annotated[str | None, _Behaviour(metavar="RUBRIC", help="A model finds that it fits this.")] = None,
    instead_tool: Annotated[_Texts, _Behaviour(metavar="NAME[:JSON]", help="What it should have called.")] = None,
    instead_contains: Annotated[_Texts, _Behaviour(help="What it should have said.")] = None,
    pin: Annotated[str | None, _Next(metavar="NAME", help="Pin a case that fails while the behaviour lasts.")] = None,
    try_hint: Annotated[str | None, _Next(help="Measure this instruction, added at the end, as a fix.")] = None,
    try_system_file: Annotated[Path | None, _Next(help="Measure this system prompt as a fix.")] = None,
    try_replace: Annotated[list[Any] | None, _NextPair("--try-replace", "OLD NEW", "Measure this replacement.")] = None,
    try_patch: Annotated[
        list[Any] | None, _NextPair("--try-patch", "OLD_FILE NEW_FILE", "Measure this template's change.")
    ] = None,
    try_tools_file: Annotated[Path | None, _Next(help="Measure these tools as a fix.")] = None,
    system_file: Annotated[Path | None, _Gaps(help="The system prompt that it had.")] = None,
    tools_file: Annotated[Path | None, _Gaps(help="The tools that it had, as a JSON list.")] = None,
    yes: budget_flags.Yes = False,
    dry_run: budget_flags.DryRun = False,
    max_calls: budget_flags.MaxCalls = DEFAULT_MAX_CALLS,
    max_cost: budget_flags.MaxCost = None,
    jobs: budget_flags.Jobs = 4,
    retries: budget_flags.Retries = 2,
    timeout: budget_flags.Timeout = 600,
    fresh: budget_flags.Fresh = False,
    model: Annotated[str | None, _Target(help="Another model.")] = None,
    provider: Annotated[str | None, _Target(help="Another provider.")] = None,
    upstream: Annotated[str | None, _Target("--upstream", "-u", help="Another base URL.")] = None,
    key: edit_flags.Key = None,
    judge_threshold: Annotated[float, _Judge(min=0, max=1, help="The score that counts as the behaviour.")] = 0.7,
    judge_model: Annotated[str | None, _Judge(help="Default: the recorded model.")] = None,
    judge_provider: Annotated[str | None, _Judge(help="Default: the recorded provider.")] = None,
    judge_upstream: run_flags.JudgeUpstream = None,
    judge_key: run_flags.JudgeKey = None,
    as_json: AsJson = False,
) -> None:
    """Find the sentence that made the model do this, and where it came from. Exits 1 if none is found."""
    from msgspec.structs import replace

    from forkmind.blame.options import BlameOptions
    from forkmind.blame.pinning import pin_blame
    from forkmind.regression.pin import check_name
    from forkmind.timetravel.edit.prompt_file import read_prompt
    from forkmind.timetravel.edit.tools import read_tools

    options = BlameOptions(
        tool=tool or [],
        contains=contains or [],
        regex=regex or [],
        judge=judge,
        judge_threshold=judge_threshold,
        judge_model=judge_model,
        judge_provider=judge_provider,
        judge_upstream=judge_upstream,
        instead_tool=instead_tool or [],
        instead_contains=instead_contains or [],
        model=model,
        provider=provider,
        upstream=upstream,
        max_calls=max_calls,
        max_cost=max_cost,
        jobs=jobs,
        retries=retries,
        timeout_s=timeout,
        fresh=fresh,
        try_hint=try_hint,
        try_system=read_prompt(try_system_file) if try_system_file else None,
        try_replace=edit_flags.parse_replacements(try_replace),
        try_patch=edit_flags.read_patches(try_patch),
        try_tools=read_tools(try_tools_file) if try_tools_file else None,
        system=read_prompt(system_file) if system_file else None,
        tools=read_tools(tools_file) if tools_file else None,
    )
    if pin is not None:
        check_name("case", pin)
    settings = current_settings()
    pinned = None
    with open_store(settings) as database:
        if dry_run:
            _print_estimate(settings, database, ref, options, key=key, as_json=as_json)
            return
        report = run_blame(settings, database, ref, options, key=key, judge_key=judge_key, yes=yes, as_json=as_json)
        try:
            if pin is not None:
                pinned = pin_blame(settings, database, report, pin)
                report = replace(report, pinned=str(settings.store_dir / pinned.file))
        finally:  # The report was paid for, even if the case cannot be written.
            print_blame(report, as_json)
    if pinned:
        _print_pinned(pinned, report, as_json)
    if report.verdict != "found":
        raise Exit(1)


def _print_estimate(
    settings: "Settings", database: "Database", ref: str, options: "BlameOptions", *, key: str | None, as_json: bool
) -> None:
    from forkmind.blame.estimate import estimate_blocking
    from forkmind.cli.render.blame import estimate_in_words

    estimate = estimate_blocking(settings, database, key, ref, options)
    terminal.print_result(estimate, as_json, "\n".join([estimate_in_words(estimate), *estimate.notes]))


def run_blame(
    settings: "Settings",
    database: "Database",
    ref: str,
    options: "BlameOptions",
    *,
    key: str | None,
    judge_key: str | None = None,
    yes: bool,
    as_json: bool,
) -> "BlameReport":
    """Give the estimate, ask unless `yes`, and blame with progress on stderr. Ctrl-C prints what there is."""
    from forkmind.blame import investigation
    from forkmind.blame.estimate import estimate_blocking
    from forkmind.cli.render.blame import estimate_in_words, showing_progress
    from forkmind.timetravel.edit.dispatch import run_blocking

    estimate = estimate_blocking(settings, database, key, ref, options)
    terminal.notes([estimate_in_words(estimate)])
    if not yes:
        terminal.notes(estimate.notes)  # The report has them too, but only after the calls are paid for.
        budget_flags.ask_to_go_on()
    reports: list[BlameReport] = []
    # The estimate's ref names the attempt, so a call that is recorded meanwhile does not move HEAD under it.
    work = partial(
        investigation.blame, ref=estimate.ref, options=options, judge_key=judge_key, on_report=reports.append
    )
    try:
        with showing_progress() as on_progress:
            return run_blocking(settings, database, key, partial(work, on_progress=on_progress))
    except KeyboardInterrupt:
        if reports:
            print_blame(reports[0], as_json)
        raise


def print_blame(report: "BlameReport", as_json: bool) -> None:
    """Print a report, with its notes on stderr."""
    from forkmind.cli.render.blame import print_report

    terminal.notes(report.notes)
    if as_json:
        terminal.print_json(report)
    else:
        print_report(report)


def _print_pinned(pin: "Pin", report: "BlameReport", as_json: bool) -> None:
    terminal.notes(pin.notes)
    if not as_json:
        print(terminal.printable(f"\nPinned {pin.name}: {', '.join(pin.checks)}"))
        print(terminal.printable(f"`forkmind test` fails while the behaviour lasts. Commit {report.pinned}"))
