"""`forkmind regression` and `forkmind trajectory`, which list, remove and run alike."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from forkmind.cli import edit_flags
from forkmind.cli.commands import pinning
from forkmind.cli.edit_flags import EditFlags
from forkmind.cli.options import AsJson, current_settings, opened
from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import inline
from forkmind.errors import InputError
from forkmind.files import write_atomically


def commands(kind: Literal["case", "trajectory"]) -> dict[str, Callable[..., None]]:
    for_paths = {"hidden": kind == "case", "rich_help_panel": "Route"}

    def list_(as_json: AsJson = False) -> None:
        """List what is pinned."""
        from forkmind.regression.case_files import COMMANDS, CaseFolder

        found = CaseFolder(current_settings().store_dir, kind).summaries()
        if as_json:
            terminal.print_json(found)
        elif found.items:
            table = terminal.table("name", "model", "route" if kind == "trajectory" else "baseline", "checks")
            for pin in found.items:
                route = " → ".join("+".join(names) or "answer" for names in pin.route)
                baseline = route if kind == "trajectory" else pin.baseline[:60]
                table.add_row(*map(inline, (pin.name, pin.model or "", baseline, ", ".join(pin.checks))))
            terminal.console().print(table)
        elif not found.problems:
            terminal.note(f"Nothing is pinned. Begin with `forkmind {COMMANDS[kind]} pin HEAD --name NAME`.")
        if found.problems:
            raise InputError("\n".join(found.problems))

    def remove(name: Annotated[str, Argument(help="Its name or id.")], as_json: AsJson = False) -> None:
        """Delete a pinned test's file."""
        from forkmind.regression.case_files import CaseFolder

        pin = CaseFolder(current_settings().store_dir, kind).remove(name)
        terminal.print_json(pin) if as_json else print(terminal.printable(f"Removed {pin.name} ({pin.file})."))

    def run(
        only: Annotated[list[str] | None, Option(metavar="NAME", help="Run only this test. Repeatable.")] = None,
        repeat: Annotated[int, Option(min=1, max=1000, help="How many times to run each test.")] = 1,
        min_pass_rate: Annotated[float, Option(min=0, max=1, help="The share of those that must pass.")] = 1.0,
        jobs: Annotated[int, Option(min=1, max=256, help="How many run at once.")] = 4,
        retries: Annotated[int, Option(min=0, max=20, help="For a call that is rate limited, cut or fails.")] = 2,
        timeout: Annotated[float, Option(metavar="SECONDS", help="For each call, the judge's too.")] = 600,
        update: Annotated[
            bool, Option("--update", help="Accept the new answers, and the edits, as baselines.")
        ] = False,
        junit: Annotated[Path | None, Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")] = None,
        system: edit_flags.System = None,
        system_file: edit_flags.SystemFile = None,
        models: edit_flags.Models = None,
        provider: edit_flags.Provider = None,
        upstream: Annotated[
            str | None, Option("--upstream", "-u", help="Another base URL.", rich_help_panel="Edits")
        ] = None,
        dialect: edit_flags.Dialect = None,
        assignments: edit_flags.Assignments = None,
        removals: edit_flags.Removals = None,
        key: edit_flags.Key = None,
        no_judge: Annotated[bool, Option("--no-judge", help="Skip judges.", rich_help_panel="Judge")] = False,
        judge_key: Annotated[
            str | None, Option(help="Default: FORKMIND_JUDGE_API_KEY.", rich_help_panel="Judge")
        ] = None,
        judge_upstream: Annotated[str | None, Option(help="The judge's base URL.", rich_help_panel="Judge")] = None,
        ignore_args: Annotated[
            bool, Option("--ignore-args", help="Tell calls apart by name alone.", **for_paths)
        ] = False,
        stub_missing: Annotated[
            bool, Option("--stub-missing", help="Answer unrecorded calls with an error.", **for_paths)
        ] = False,
        max_steps: Annotated[
            int | None, Option(min=1, help="Default: twice the baseline's, and five.", **for_paths)
        ] = None,
        as_json: AsJson = False,
    ) -> None:
        """Send the pinned requests again and check the answers. Exits 1 if a test fails."""
        from forkmind.cli.render.verdicts import print_report, progress_bar
        from forkmind.regression.junit import as_junit
        from forkmind.regression.options import RunOptions
        from forkmind.regression.running import run_tests
        from forkmind.timetravel.edit.dispatch import run_blocking

        flags = EditFlags(system, system_file, models, provider, upstream, assignments, removals, dialect=dialect)
        options = RunOptions(
            only=only or [],
            edit=flags.single("run"),
            repeat=repeat,
            min_pass_rate=min_pass_rate,
            jobs=jobs,
            retries=retries,
            timeout_s=timeout,
            no_judge=no_judge,
            judge_upstream=judge_upstream,
            update=update,
            max_steps=max_steps,
            ignore_args=ignore_args,
            stub_missing=stub_missing,
        )
        if junit:
            junit.parent.mkdir(parents=True, exist_ok=True)
        with opened(settings := current_settings()) as database, progress_bar() as on_progress:
            work = partial(run_tests, kind=kind, options=options, judge_key=judge_key, on_progress=on_progress)
            report = run_blocking(settings, database, key, work)
        terminal.print_json(report) if as_json else print_report(report)
        if junit:
            write_atomically(junit, as_junit(report))
        raise Exit(0 if report.ok else 1)

    pin = pinning.pin_case if kind == "case" else pinning.pin_trajectory
    return {"pin": pin, "list": list_, "remove": remove, "run": run}
