"""Printing a check of offloading: its estimate, its progress and its report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forkmind.blame.models import Rate
from forkmind.blame.offload_check.models import OffloadCheck, OffloadCheckEstimate
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.terminal import inline, plain

_STYLES = {"safe": "bold green", "changes": "bold red", "inconclusive": "bold yellow"}
_SHOWN_STEPS = 5
_STEPS_PER_NOTE = 10


def estimate_in_words(estimate: OffloadCheckEstimate) -> str:
    cost = "at an unknown price" if estimate.cost is None else f"for up to about {wording.dollars(estimate.cost)}"
    return (
        f"Offloading alters {wording.count(estimate.eligible, 'step')}. Checking {estimate.steps:,} of them takes "
        f"{wording.count(estimate.calls, 'call')} and about {estimate.input_tokens:,} input tokens, {cost}. "
        "No tool runs."
    )


@contextmanager
def showing_progress(total: int) -> Iterator[Callable[[int], None]]:
    """Show progress on stderr: one changing line on a terminal, and elsewhere a line for every ten steps."""
    console = terminal.console(stderr=True)
    if console.is_terminal:
        with console.status("Sending the first steps") as status:
            yield lambda done: status.update(f"{done:,} of {total:,} steps checked")
        return

    def note_progress(done: int) -> None:
        if done % _STEPS_PER_NOTE == 0:
            terminal.notes([f"{done:,} of {total:,} steps checked"])

    yield note_progress


def print_check(report: OffloadCheck, as_json: bool) -> None:
    """Print the verdict, the rates, the first steps that changed, and what the check took."""
    if as_json:
        terminal.print_json(report)
        return
    console = terminal.console()
    console.print(plain(f"{report.verdict.capitalize()}. ", _STYLES[report.verdict]) + inline(report.reason))
    console.print()
    rows = [
        _rate_row("changed with offloading", report.changed),
        _rate_row("changed anyway", report.changed_anyway),
        _rate_row("asked to restore a capsule", report.restores),
    ]
    terminal.print_table(("The action", "Steps", "Share", "95% interval"), rows, numeric=("Steps", "Share"))

    changed = [step for step in report.steps if step.outcome in ("changed", "refused") and not step.changed_anyway]
    for step in changed[:_SHOWN_STEPS]:
        console.print()
        console.print(plain(f"step {step.step}  {step.ref}", "yellow"))
        console.print(terminal.fact("without", step.plain))
        console.print(terminal.fact("with", step.offloaded))
    if len(changed) > _SHOWN_STEPS:
        console.print(plain(f"… and {len(changed) - _SHOWN_STEPS:,} more; --json has all", "dim"))

    figures = wording.joined(
        f"{len(report.steps):,} of {wording.count(report.eligible, 'step')} that offloading alters",
        wording.count(report.calls, "call"),
        f"{report.reused:,} reused" if report.reused else None,
        f"cost {wording.total_cost(report)}" if report.calls else None,
    )
    console.print()
    console.print(plain(figures, "dim"))


def _rate_row(name: str, rate: Rate) -> tuple[str, str, str, str]:
    if not rate.samples:
        return name, "0 of 0", "", ""
    low, high = rate.interval
    return name, f"{rate.count:,} of {rate.samples:,}", f"{rate.rate:.0%}", f"{low:.0%} to {high:.0%}"
