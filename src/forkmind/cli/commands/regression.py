"""`forkmind regression` and `forkmind trajectory`: list, remove, run and accept pinned tests.

The two groups differ only in the kind of test, so one function makes the commands of both. `pin` is in `pinning.py`.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from forkmind.cli import check_flags, edit_flags, run_flags
from forkmind.cli.commands import pinning
from forkmind.cli.edit_flags import EditFlags
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal, wording
from forkmind.errors import InputError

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
    def run(
        only: run_flags.Only = None,
        repeat: run_flags.Repeat = 1,
        min_pass_rate: run_flags.MinPassRate = 1.0,
        jobs: run_flags.Jobs = 4,
        retries: run_flags.Retries = 2,
        timeout: run_flags.Timeout = 600,
        update: run_flags.Update = False,
        allow_code: check_flags.AllowCode = False,
        junit: run_flags.Junit = None,
        system: edit_flags.System = None,
        system_file: edit_flags.SystemFile = None,
        replacements: edit_flags.Replacements = None,
        patches: edit_flags.Patches = None,
        tools_file: edit_flags.ToolsFile = None,
        models: edit_flags.Models = None,
        provider: edit_flags.Provider = None,
        upstream: edit_flags.Upstream = None,
        dialect: edit_flags.Dialect = None,
        assignments: edit_flags.Assignments = None,
        removals: edit_flags.Removals = None,
        key: edit_flags.Key = None,
        no_judge: run_flags.NoJudge = False,
        judge_key: run_flags.JudgeKey = None,
        judge_upstream: run_flags.JudgeUpstream = None,
        ignore_args: Annotated[bool, run_flags.ignore_args(hidden=kind == "case")] = False,
        stub_missing: Annotated[bool, run_flags.stub_missing(hidden=kind == "case")] = False,
        tool_results: Annotated[list[str] | None, run_flags.tool_results(hidden=kind == "case")] = None,
        keep_going: Annotated[bool, run_flags.keep_going(hidden=kind == "case")] = False,
        max_steps: Annotated[int | None, run_flags.max_steps(hidden=kind == "case")] = None,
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
            junit.write_bytes(as_junit(report))  # In place, since it may be a link or a pipe.
        if report.problems:
            raise InputError("\n".join(report.problems))
        if not report.ok:
            raise Exit(1)

    return run
