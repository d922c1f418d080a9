"""`forkmind offload check`: measure whether offloading changes what a run's model does."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from forkmind.blame.limits import DEFAULT_MAX_CALLS
from forkmind.cli import budget_flags, edit_flags
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal

if TYPE_CHECKING:
    from forkmind.blame.offload_check.models import OffloadCheck

_Policy = partial(Option, rich_help_panel="The offloading (default: as recorded, else as with --offload)")


def check(
    run: Annotated[str, Argument(help="A run, recorded with offloading or without.")] = "last",
    steps: Annotated[int, Option(min=1, max=10_000, help="How many steps to sample. Each takes three calls.")] = 40,
    tolerance: Annotated[float, Option(metavar="SHARE", help="How many more actions may change, as 0.1.")] = 0.1,
    offload_at: Annotated[int | None, _Policy(min=1, metavar="TOKENS", help="Check this threshold.")] = None,
    offload_keep: Annotated[
        list[str] | None, _Policy(metavar="TOOL", help="Never offload this tool's results.")
    ] = None,
    yes: budget_flags.Yes = False,
    dry_run: budget_flags.DryRun = False,
    max_calls: budget_flags.MaxCalls = DEFAULT_MAX_CALLS,
    max_cost: budget_flags.MaxCost = None,
    jobs: budget_flags.Jobs = 4,
    retries: budget_flags.Retries = 2,
    timeout: budget_flags.Timeout = 600,
    fresh: budget_flags.Fresh = False,
    key: edit_flags.Key = None,
    as_json: AsJson = False,
) -> None:
    """Send a sample of a run's steps with and without offloading, and compare the actions. Exits 1 unless safe."""
    from forkmind.blame.offload_check.checking import check_offloading
    from forkmind.blame.offload_check.models import OffloadCheckOptions
    from forkmind.blame.offload_check.planning import plan_check
    from forkmind.cli.render.offload_check import estimate_in_words, print_check, showing_progress
    from forkmind.timetravel.edit.dispatch import run_blocking

    options = OffloadCheckOptions(
        offload_at=offload_at,
        offload_keep=offload_keep or [],
        steps=steps,
        tolerance=tolerance,
        max_calls=max_calls,
        max_cost=max_cost,
        jobs=jobs,
        retries=retries,
        timeout_s=timeout,
        fresh=fresh,
    )
    settings = current_settings()
    reports: list[OffloadCheck] = []
    with open_store(settings) as database:
        plan = plan_check(settings, database, run, options)
        estimate_lines = [estimate_in_words(plan.estimate), *plan.estimate.notes]
        if dry_run:
            terminal.print_result(plan.estimate, as_json, "\n".join(estimate_lines))
            return
        terminal.notes(estimate_lines)
        if not yes:
            budget_flags.ask_to_go_on()
        try:
            with showing_progress(plan.estimate.steps) as on_progress:
                work = partial(check_offloading, plan=plan, on_progress=on_progress, on_report=reports.append)
                run_blocking(settings, database, key, work)
        finally:  # After Ctrl-C there is a report too.
            for report in reports:
                terminal.notes(note for note in report.notes if note not in plan.estimate.notes)
                print_check(report, as_json)
    if reports[0].verdict != "safe":
        raise Exit(1)


COMMANDS = [check]
