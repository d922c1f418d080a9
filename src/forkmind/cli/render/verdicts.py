"""A test run's progress and report, for the terminal."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from forkmind.cli.render import terminal
from forkmind.cli.render.terminal import inline, plain
from forkmind.regression.junit import rate_in_words
from forkmind.regression.results import Report, Verdict
from forkmind.wire.neutral import describe

_STYLES = {"fail": "red", "skipped": "yellow"}
_SHOWN_CHECKS = 12
_SHOWN_CHARACTERS = 300


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    out = terminal.console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as progress:
        task = progress.add_task("", total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


def _lines(verdict: Verdict) -> Iterator[Text]:
    repeated = len(verdict.trials) > 1
    head = plain("PASS  ", "bold green") if verdict.ok else plain("FAIL  ", "bold red")
    about = terminal.joined(rate_in_words(verdict) if repeated else None, "baseline updated" * verdict.updated)
    yield head + inline(verdict.name) + plain(f"  {about}" if about else "", "dim")
    checks = Counter(check for trial in verdict.trials for check in trial.checks if check.status != "pass")
    for check, times in checks.most_common(_SHOWN_CHECKS):
        label = "failed " if check.status == "fail" else "skipped"
        said = inline(f"{check.name}: {check.detail}{f' ({times} times)' * (times > 1)}")
        yield plain(f"      {label} ", _STYLES[check.status]) + said
    for call in dict.fromkeys(describe(call) for trial in verdict.trials for call in trial.stubbed):
        yield plain("      stubbed ", "yellow") + inline(f"{call[:_SHOWN_CHARACTERS]} was answered with a tool error")
    if failed := next((trial for trial in verdict.trials if not trial.ok), None):
        if failed.turn and (text := failed.turn.text):
            yield plain("      answer  ") + inline(text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS))
        if failed.candidate:
            yield plain(f"      compare forkmind diff {failed.baseline} {failed.candidate}", "dim")
    yield from (plain("      note    ", "dim") + inline(note, "dim") for note in verdict.notes)


def print_report(report: Report) -> None:
    out = terminal.console()
    for verdict in report.results:
        out.print(*_lines(verdict), sep="\n", soft_wrap=True)
    cost = f"cost {terminal.total_cost(report)}"
    out.print(plain(terminal.joined(f"\n{report.passed} passed, {report.failed} failed", cost, f"run {report.run}")))
