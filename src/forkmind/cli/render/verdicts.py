"""Prints the progress and the report of a run of pinned tests."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from forkmind.cli.render import terminal, wording
from forkmind.cli.render.remedies import verdict_remedies
from forkmind.cli.render.terminal import inline, plain
from forkmind.regression.case_files import COMMANDS
from forkmind.regression.junit import rate_in_words
from forkmind.regression.results import Check, Report, Verdict
from forkmind.wire.neutral import describe

_LABELS_AND_STYLES = {"fail": ("failed", "red"), "skipped": ("skipped", "yellow")}
_SHOWN_CHECKS = 12
_SHOWN_CHARACTERS = 300


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Show a bar on stderr, if that is a terminal. Yields the function to call with the trials done and their total."""
    console = terminal.console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


def print_report(report: Report) -> None:
    """Print each test's verdict, and then the totals."""
    console = terminal.console()
    for verdict in report.results:
        console.print(*_verdict_lines(verdict), sep="\n", soft_wrap=True)
    totals = wording.joined(
        f"{report.passed} passed, {report.failed} failed", f"cost {wording.total_cost(report)}", f"run {report.run}"
    )
    console.print(plain(f"\n{totals}"))


def _verdict_lines(verdict: Verdict) -> Iterator[Text]:
    yield _heading(verdict)
    yield from _checks_not_passed(verdict)
    yield from _stubbed_calls(verdict)
    yield from _first_failed_trial(verdict)
    for note in verdict.notes:
        yield _label("note", "dim") + inline(note, "dim")
    for remedy in verdict_remedies(verdict):
        yield _label("flags", "dim") + plain(remedy, "dim")


def _heading(verdict: Verdict) -> Text:
    line = plain("PASS  ", "bold green") if verdict.ok else plain("FAIL  ", "bold red")
    line += inline(verdict.name)
    remarks = wording.joined(
        rate_in_words(verdict) if len(verdict.trials) > 1 else None,
        "baseline updated" if verdict.updated else None,
    )
    if remarks:
        line += plain(f"  {remarks}", "dim")
    return line


def _checks_not_passed(verdict: Verdict) -> Iterator[Text]:
    """The checks that failed or were skipped, the most frequent first."""
    counts: Counter[Check] = Counter()
    for trial in verdict.trials:
        counts.update(check for check in trial.checks if check.status != "pass")
    for check, times in counts.most_common(_SHOWN_CHECKS):
        label, style = _LABELS_AND_STYLES[check.status]
        text = f"{check.name}: {check.detail}"
        if times > 1:
            text += f" ({times} times)"
        yield _label(label, style) + inline(text)


def _stubbed_calls(verdict: Verdict) -> Iterator[Text]:
    """The tool calls that had no recorded result, each once."""
    calls = [describe(call) for trial in verdict.trials for call in trial.stubbed]
    for call in dict.fromkeys(calls):
        yield _label("stubbed", "yellow") + inline(f"{call[:_SHOWN_CHARACTERS]} was answered with a tool error")


def _first_failed_trial(verdict: Verdict) -> Iterator[Text]:
    """That trial's answer, and the commands that compare it with the baseline and accept it."""
    failed_trials = [trial for trial in verdict.trials if not trial.ok]
    if not failed_trials:
        return
    trial = failed_trials[0]
    if trial.turn and trial.turn.text:
        answer = trial.turn.text
        if len(answer) > _SHOWN_CHARACTERS:
            answer = answer[:_SHOWN_CHARACTERS] + "…"
        yield _label("answer") + inline(answer)
    if trial.candidate:
        yield plain(f"      compare forkmind diff {trial.baseline} {trial.candidate}", "dim")
    if trial.accept_ref and only_differs_from_baseline(trial.checks):
        command = shlex.join(["forkmind", COMMANDS[verdict.kind], "accept", verdict.name, trial.accept_ref])
        if trial.finished:
            yield _label("accept", "dim") + inline(command, "dim")
        else:
            yield _label("accept", "dim") + inline(f"{command}  # ends the route at step {len(trial.route)}", "dim")
            yield _label("or", "dim") + plain("run with --update --stub-missing to accept a whole new route", "dim")


def only_differs_from_baseline(checks: list[Check]) -> bool:
    """Whether a trial breaks no assertion that would outlast its becoming the baseline."""
    failed = {check.name for check in checks if check.status == "fail"}
    return failed <= {"similarity", "sequence", "unverifiable"}


def _label(name: str, style: str = "") -> Text:
    return plain(f"      {name:<8}", style)
