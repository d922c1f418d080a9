"""`forkmind bisect`: find the step that spoiled a run."""

from typing import Annotated

from typer import Argument, Exit, Option

from forkmind.cli.budget_flags import DryRun, ask_to_go_on
from forkmind.cli.commands.rerun import ask_to_confirm_command, terminate_as_interrupt
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal

_GOOD = "What a good run is (default: it exits with 0)"
_RERUNS = "Reruns"
_BUDGET = "Budget"


def bisect(
    run: Annotated[str, Argument(help="A run's name, its id, or `last`.")],
    check: Annotated[
        str | None, Option(metavar="CMD", help="A shell command, run in each rerun's copy.", rich_help_panel=_GOOD)
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="RUBRIC", help="What a model checks each rerun for.", rich_help_panel=_GOOD)
    ] = None,
    judge_model: Annotated[
        str | None, Option(metavar="MODEL", help="Default: that of the run's last step.", rich_help_panel=_GOOD)
    ] = None,
    workspace: Annotated[
        str | None, Option(metavar="DIR", help="Copy this folder for each rerun.", rich_help_panel=_RERUNS)
    ] = None,
    restore_all: Annotated[
        bool, Option("--restore-all", help="Use the files as the run found them.", rich_help_panel=_RERUNS)
    ] = False,
    ignore: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Text that may differ.", rich_help_panel=_RERUNS)
    ] = None,
    ignore_field: Annotated[
        list[str] | None, Option(metavar="PATH", help="A field that may differ.", rich_help_panel=_RERUNS)
    ] = None,
    provider: Annotated[str | None, Option(help="Send live calls to this provider.", rich_help_panel=_RERUNS)] = None,
    upstream: Annotated[
        str | None, Option("--upstream", "-u", help="Send live calls to this base URL.", rich_help_panel=_RERUNS)
    ] = None,
    key: Annotated[
        str | None,
        Option("--key", "-k", help="Given to the program in place of its own keys.", rich_help_panel=_RERUNS),
    ] = None,
    jobs: Annotated[int, Option(metavar="N", help="How many reruns run at once.", rich_help_panel=_RERUNS)] = 1,
    max_reruns: Annotated[int, Option(metavar="N", help="Stop after this many reruns.", rich_help_panel=_BUDGET)] = 100,
    max_calls: Annotated[
        int | None, Option(metavar="N", help="Stop after this many live calls in all.", rich_help_panel=_BUDGET)
    ] = None,
    max_cost: Annotated[
        float | None,
        Option(metavar="DOLLARS", help="Stop once live calls have cost this much.", rich_help_panel=_BUDGET),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="For one rerun. Default: five times the run's, and at least 120.",
            rich_help_panel=_BUDGET,
        ),
    ] = None,
    blame: Annotated[bool, Option("--blame", help="Go on to the text that caused that step's answer.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before running.", rich_help_panel=_BUDGET)] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Find the step that spoiled a run, by rerunning its program. Its tools are real. Exits 1 if none is found."""
    from pathlib import Path

    from forkmind.blame.bisect import bisecting
    from forkmind.blame.bisect.models import BisectOptions
    from forkmind.blame.bisect.planning import estimate_bisect, plan_bisect
    from forkmind.cli.render.bisect import estimate_lines, note_probe, print_bisection, showing_blame_progress

    options = BisectOptions(
        check=check,
        judge=judge,
        judge_model=judge_model,
        workspace=workspace,
        restore_all=restore_all,
        provider=provider,
        upstream=upstream,
        ignore=ignore or [],
        ignore_fields=ignore_field or [],
        jobs=jobs,
        max_reruns=max_reruns,
        max_calls=max_calls,
        max_cost=max_cost,
        timeout_s=timeout,
        blame=blame,
    )
    settings = current_settings()
    with open_store(settings) as database:
        ask_to_confirm_command(settings, database, run, yes=yes)
        plan = plan_bisect(settings, database, run, Path.cwd(), options, key=key)
        estimate = estimate_bisect(plan)
        if dry_run:
            terminal.print_result(estimate, as_json, "\n".join(estimate_lines(estimate, options)))
            return
        terminal.notes(estimate_lines(estimate, options))
        if not yes:
            ask_to_go_on("Nothing was run")
        with terminate_as_interrupt(), showing_blame_progress() as on_blame:
            bisection = bisecting.bisect(plan, on_probe=note_probe, on_blame=on_blame)
    print_bisection(bisection, as_json, noted=plan.notes)
    if bisection.verdict != "found":
        raise Exit(1)
