"""`forkmind test`: run pinned cases and trajectories, on one variant or on several side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from forkmind.cli import budget_flags, check_flags, edit_flags, run_flags
from forkmind.cli.edit_flags import EditFlags
from forkmind.cli.options import AsJson, current_settings, open_store
from forkmind.cli.render import terminal
from forkmind.errors import InputError

if TYPE_CHECKING:
    from forkmind.regression.suites.models import MatrixOptions, MatrixReport
    from forkmind.settings import Settings

_Budget = partial(Option, rich_help_panel="Budget")


def test_(
    names: Annotated[
        list[str] | None, Argument(help="Suites, tests or globs such as `orders/refund-*`. Default: all.")
    ] = None,
    only: run_flags.Only = None,
    kind: Annotated[Literal["case", "trajectory"] | None, Option(help="Run only tests of this kind.")] = None,
    failed: Annotated[bool, Option("--failed", help="Run only the tests that did not pass last time.")] = False,
    repeat: run_flags.Repeat = 1,
    min_pass_rate: run_flags.MinPassRate = 1.0,
    jobs: run_flags.Jobs = 4,
    retries: run_flags.Retries = 2,
    timeout: run_flags.Timeout = 600,
    update: run_flags.Update = False,
    allow_code: check_flags.AllowCode = False,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Show every scenario's figures, and every failure.")
    ] = False,
    junit: run_flags.Junit = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", dir_okay=False, help="Also write a summary for a pull request.")
    ] = None,
    system: edit_flags.System = None,
    system_files: edit_flags.SystemFiles = None,
    replacements: edit_flags.Replacements = None,
    patches: edit_flags.Patches = None,
    tools_file: edit_flags.ToolsFile = None,
    hints: edit_flags.Hints = None,
    models: edit_flags.Models = None,
    provider: edit_flags.Provider = None,
    upstream: edit_flags.Upstream = None,
    dialect: edit_flags.Dialect = None,
    assignments: edit_flags.Assignments = None,
    removals: edit_flags.Removals = None,
    key: edit_flags.Key = None,
    dry_run: budget_flags.DryRun = False,
    max_calls: Annotated[int | None, _Budget(min=1, help=budget_flags.MAX_CALLS_HELP)] = None,
    max_cost: budget_flags.MaxCost = None,
    no_judge: run_flags.NoJudge = False,
    judge_key: run_flags.JudgeKey = None,
    judge_upstream: run_flags.JudgeUpstream = None,
    ignore_args: Annotated[bool, run_flags.ignore_args()] = False,
    stub_missing: Annotated[bool, run_flags.stub_missing()] = False,
    tool_results: Annotated[list[str] | None, run_flags.tool_results()] = None,
    keep_going: Annotated[bool, run_flags.keep_going()] = False,
    max_steps: Annotated[int | None, run_flags.max_steps()] = None,
    as_json: AsJson = False,
) -> None:
    """Run the pinned tests. Repeat --model, --system-file or --hint to compare. Exits 1 unless all pass."""
    from forkmind.regression.suites.models import MatrixOptions

    flags = EditFlags(
        system=system,
        system_files=system_files,
        replacements=replacements,
        patches=patches,
        tools_file=tools_file,
        hints=hints,
        models=models,
        provider=provider,
        upstream=upstream,
        dialect=dialect,
        assignments=assignments,
        removals=removals,
    )
    options = MatrixOptions(
        only=(names or []) + (only or []),
        kind=kind,
        failed=failed,
        variants=flags.variants(),
        repeat=repeat,
        min_pass_rate=min_pass_rate,
        jobs=jobs,
        retries=retries,
        timeout_s=timeout,
        update=update,
        max_calls=max_calls,
        max_cost=max_cost,
        no_judge=no_judge,
        judge_upstream=judge_upstream,
        ignore_args=ignore_args,
        stub_missing=stub_missing,
        keep_going=keep_going,
        results=edit_flags.parse_fixed_results(tool_results),
        max_steps=max_steps,
    )
    settings = current_settings().allowing_code(allow_code)
    if dry_run:
        _print_estimate(settings, options, key=key, judge_key=judge_key, as_json=as_json)
        return

    outputs = _Outputs(as_json=as_json, verbose=verbose, junit=junit, markdown=markdown)
    outputs.prepare()
    report = _run(settings, options, outputs, key=key, judge_key=judge_key)
    outputs.write(report)
    if report.problems:
        raise InputError("\n".join(report.problems))
    if not report.ok:
        raise Exit(1)


@dataclass(frozen=True, kw_only=True)
class _Outputs:
    """Where a report goes, and in which forms."""

    as_json: bool
    verbose: bool
    junit: Path | None
    markdown: Path | None

    def prepare(self) -> None:
        """Make the files' folders, so that a wrong path is found before any call is paid for."""
        if self.junit and self.markdown and self.junit.resolve() == self.markdown.resolve():
            raise InputError(f"--junit and --markdown both name {self.junit}. Give each a file of its own.")
        for path in (self.junit, self.markdown):
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, report: "MatrixReport") -> None:
        """Print the report and write its files. Those are written in place, since one may be a link or a pipe."""
        from forkmind.cli.render.matrix.junit import matrix_as_junit
        from forkmind.cli.render.matrix.markdown import matrix_as_markdown
        from forkmind.cli.render.matrix.report import print_matrix

        try:
            if self.as_json:
                terminal.print_json(report)
            else:
                print_matrix(report, verbose=self.verbose)
        finally:  # The files are wanted even if stdout is a pipe that has closed.
            if self.junit:
                self.junit.write_bytes(matrix_as_junit(report))
            if self.markdown:
                self.markdown.write_bytes(matrix_as_markdown(report).encode())


def _run(
    settings: "Settings", options: "MatrixOptions", outputs: _Outputs, *, key: str | None, judge_key: str | None
) -> "MatrixReport":
    """Run the tests, with the estimate and the progress on stderr. Ctrl-C reports what has finished."""
    from forkmind.cli.render.matrix.progress import note_estimate, showing_trials
    from forkmind.regression.suites.matrix import run_matrix
    from forkmind.timetravel.edit.dispatch import run_blocking

    partial_reports: list[MatrixReport] = []
    work = partial(
        run_matrix,
        options=options,
        judge_key=judge_key,
        on_estimate=note_estimate,
        on_interrupted=partial_reports.append,
    )
    try:
        with open_store(settings) as database, showing_trials() as on_progress:
            return run_blocking(settings, database, key, partial(work, on_progress=on_progress))
    except KeyboardInterrupt:
        for report in partial_reports:
            outputs.write(report)
        raise


def _print_estimate(
    settings: "Settings", options: "MatrixOptions", *, key: str | None, judge_key: str | None, as_json: bool
) -> None:
    from forkmind.cli.render.matrix.progress import estimate_sentence
    from forkmind.regression.suites.matrix import estimate_matrix
    from forkmind.timetravel.edit.dispatch import run_blocking

    work = partial(estimate_matrix, options=options, judge_key=judge_key)
    with open_store(settings) as database:
        estimate = run_blocking(settings, database, key, work)
    terminal.print_result(estimate, as_json, "\n".join([estimate_sentence(estimate), *estimate.notes]))
    if estimate.problems:
        raise InputError("\n".join(estimate.problems))


COMMANDS: list[Callable[..., None]] = [test_]
