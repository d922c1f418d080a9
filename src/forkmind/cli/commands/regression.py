"""`forkmind regression` and `forkmind trajectory`: list, remove, run and accept pinned tests.

The two groups differ only in the kind of test, so one function makes the commands of both. `pin` is in `pinning.py`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from forkmind.cli import check_flags, edit_flags
from forkmind.cli.commands import pinning
from forkmind.cli.edit_flags import EditFlags
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal, wording
from forkmind.errors import InputError
from forkmind.files import write_atomically

if TYPE_CHECKING:
    from forkmind.regression.model import Pin
    from forkmind.regression.results import FinishedTest

TestKind = Literal["case", "trajectory"]

_BASELINE_CHARACTERS = 60


def commands(kind: TestKind) -> dict[str, Callable[..., None]]:
    """Make the commands for one kind of test, by name."""
    return {
        "pin": pinning.pin_case if kind == "case" else pinning.pin_trajectory,
        "list": _list_command(kind),
        "remove": _remove_command(kind),
        "run": _run_command(kind),
        "accept": _accept_command(kind),
    }


def _list_command(kind: TestKind) -> Callable[..., None]:
    def list_(as_json: AsJson = False) -> None:
        """List what is pinned."""
        from forkmind.regression.case_files import COMMANDS, CaseFolder

        pins = CaseFolder(current_settings().store_dir, kind).summaries()
        if as_json:
            terminal.print_json(pins)
        elif pins.items:
            headings = ("name", "model", "route" if kind == "trajectory" else "baseline", "checks")
            rows = [(pin.name, pin.model, _baseline_cell(pin), ", ".join(pin.checks)) for pin in pins.items]
            terminal.print_table(headings, rows)
        elif not pins.problems:
            terminal.note(f"Nothing is pinned. Begin with `forkmind {COMMANDS[kind]} pin HEAD --name NAME`.")
        if pins.problems:
            raise InputError("\n".join(pins.problems))

    return list_


def _baseline_cell(pin: "Pin") -> str:
    """The start of a case's answer, or a trajectory's route, as in `search+fetch → answer`."""
    if pin.kind == "case":
        return pin.baseline[:_BASELINE_CHARACTERS]
    steps = ["+".join(tool_names) or "answer" for tool_names in pin.route]
    return " → ".join(steps)


def _remove_command(kind: TestKind) -> Callable[..., None]:
    def remove(
        name: Annotated[str, Argument(help="Its name or id, or an unreadable file's name.")],
        suite: Annotated[bool, Option("--suite", help="The name is a suite's. Delete all its tests.")] = False,
        as_json: AsJson = False,
    ) -> None:
        """Delete a pinned test's file, or a whole suite's."""
        from forkmind.regression.case_files import CaseFolder
        from forkmind.regression.run_pinning.suite_files import remove_suite

        if suite:
            pins = remove_suite(current_settings().store_dir, kind, name)
            terminal.print_result(pins, as_json, f"Removed {name} ({wording.count(len(pins.items), 'test')}).")
            terminal.notes(pins.problems)
            return
        pin = CaseFolder(current_settings().store_dir, kind).remove(name)
        terminal.print_result(pin, as_json, f"Removed {pin.name} ({pin.file}).")

    return remove


def _accept_command(kind: TestKind) -> Callable[..., None]:
    def accept(
        name: Annotated[str, Argument(help="The test's name or id.")],
        ref: Annotated[str, Argument(help="The last answer of the trial, as a failure prints it.")],
        as_json: AsJson = False,
    ) -> None:
        """Make the answers of a failed run the baseline. Sends nothing, and keeps the checks."""
        from forkmind.regression.accept import accept_trial

        settings = current_settings()
        with open_store(settings) as database:
            pin = accept_trial(settings, database, kind, name, ref)
        pinning.print_pin(pin, settings.store_dir, as_json)

    return accept


def _run_command(kind: TestKind) -> Callable[..., None]:
    trajectories_only = {"hidden": kind == "case", "rich_help_panel": "Route"}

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
        allow_code: check_flags.AllowCode = False,
        junit: Annotated[Path | None, Option(metavar="FILE", dir_okay=False, help="Also write JUnit XML.")] = None,
        system: edit_flags.System = None,
        system_file: edit_flags.SystemFile = None,
        replacements: edit_flags.Replacements = None,
        patches: edit_flags.Patches = None,
        tools_file: edit_flags.ToolsFile = None,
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
            bool, Option("--ignore-args", help="Tell calls apart by name alone.", **trajectories_only)
        ] = False,
        stub_missing: Annotated[
            bool, Option("--stub-missing", help="Answer unrecorded calls with an error.", **trajectories_only)
        ] = False,
        tool_results: Annotated[
            list[str] | None,
            Option("--tool-result", metavar="TOOL=TEXT", help="A fixed result for a new tool.", **trajectories_only),
        ] = None,
        keep_going: Annotated[
            bool, Option("--keep-going", help="Follow a changed route to its end.", **trajectories_only)
        ] = False,
        max_steps: Annotated[
            int | None, Option(min=1, help="Default: twice the baseline's, and five.", **trajectories_only)
        ] = None,
        as_json: AsJson = False,
    ) -> None:
        """Send the pinned requests again and check the answers. Exits 1 if a test fails."""
        from forkmind.cli.render.verdicts import print_report, progress_bar
        from forkmind.regression.junit import as_junit
        from forkmind.regression.options import RunOptions
        from forkmind.regression.running import report_of, run_tests
        from forkmind.timetravel.edit.dispatch import run_blocking

        flags = EditFlags(
            system=system,
            system_file=system_file,
            replacements=replacements,
            patches=patches,
            tools_file=tools_file,
            models=models,
            provider=provider,
            upstream=upstream,
            dialect=dialect,
            assignments=assignments,
            removals=removals,
        )
        options = RunOptions(
            only=only or [],
            edit=flags.single_edit("run"),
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
            keep_going=keep_going,
            results=edit_flags.parse_fixed_results(tool_results),
        )
        if junit:
            junit.parent.mkdir(parents=True, exist_ok=True)
        settings = current_settings().allowing_code(allow_code)
        finished: list[FinishedTest] = []
        work = partial(
            run_tests,
            kind=kind,
            options=options,
            judge_key=judge_key,
            on_finished=finished.append,
            on_warning=lambda warning: terminal.notes([warning]),
        )
        try:
            with open_store(settings) as database, progress_bar() as on_progress:
                report = run_blocking(settings, database, key, partial(work, on_progress=on_progress))
        except KeyboardInterrupt:
            if finished and not as_json:
                print_report(report_of(finished))
                terminal.note("Interrupted. The other tests have no verdict.")
            raise
        if as_json:
            terminal.print_json(report)
        else:
            print_report(report)
        if junit:
            write_atomically(junit, as_junit(report))
        if report.problems:
            raise InputError("\n".join(report.problems))
        if not report.ok:
            raise Exit(1)

    return run
