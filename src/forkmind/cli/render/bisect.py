"""Prints a bisect: what it will take, each rerun as it ends, and what it found."""

import shlex
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from forkmind.blame.bisect.models import BisectAnswer, BisectEstimate, Bisection, BisectOptions, BisectProbe
from forkmind.blame.limits import DEFAULT_MAX_CALLS
from forkmind.blame.models import BlameProgress
from forkmind.cli.render import terminal, wording
from forkmind.cli.render.blame import print_report, showing_progress
from forkmind.cli.render.wording import count
from forkmind.regression.judge import text_and_calls
from forkmind.regression.model import BaselineAnswer

_COMMAND_CHARACTERS = 200
_ANSWER_CHARACTERS = 1500
_OUTPUT_LINES = 10


def _cost(cost: float | None) -> str:
    return "an unknown cost" if cost is None else wording.dollars(cost)


def _fresh_from(step: int | None) -> str:
    return "unchanged" if step is None else f"fresh from step {step}"


def estimate_lines(estimate: BisectEstimate, options: BisectOptions) -> list[str]:
    command = " ".join(shlex.join(estimate.command).split())[:_COMMAND_CHARACTERS]
    spending = (
        f"{count(estimate.steps, 'step')} take about {count(estimate.reruns, 'rerun')}, "
        f"{count(estimate.calls, 'live call')} and {_cost(estimate.cost)}. "
        f"Luck takes more, up to {count(options.max_reruns, 'rerun')}."
    )
    if options.blame:
        spending += f" The blame adds up to {DEFAULT_MAX_CALLS} calls."
    tools = f"This runs `{command}` again, each time in a copy. Its tools are real, and can act outside it."
    return [tools, *estimate.notes, spending]


def note_probe(probe: BisectProbe) -> None:
    outcome = {True: "passed", False: "failed", None: "no evidence"}[probe.passed]
    terminal.notes([f"rerun {probe.run}, {_fresh_from(probe.step)}: {outcome}. {probe.reason or ''}".rstrip()])


@contextmanager
def showing_blame_progress() -> Iterator[Callable[[BlameProgress], None]]:
    """Show a blame's progress once one begins. Until then the reruns have the terminal."""
    with ExitStack() as shown:
        display = cache(lambda: shown.enter_context(showing_progress()))
        yield lambda progress: display()(progress)


def print_bisection(bisection: Bisection, as_json: bool, *, noted: Container[str] = ()) -> None:
    """Print the verdict with its evidence. The notes that are in `noted` were shown before."""
    is_worth_repeating = bisection.verdict == "always"  # Leftover files are then a suspect.
    terminal.notes(note for note in bisection.notes if is_worth_repeating or note not in noted)
    if bisection.blame:
        terminal.notes(bisection.blame.notes)
    if as_json:
        terminal.print_json(bisection)
        terminal.notes(_next_steps(bisection))
        return
    if bisection.output and bisection.output.strip():
        last_lines = bisection.output.splitlines()[-_OUTPUT_LINES:]
        terminal.note("\n  ".join(["forkmind: The last rerun that did not pass printed:", *last_lines]))
    print(terminal.printable(_headline(bisection)))
    if bisection.recorded and bisection.working:
        print()
        _print_answers(bisection.recorded, bisection.working)
    if bisection.tallies:
        print()
        rows = [(_fresh_from(tally.step), f"{tally.passed}/{tally.reruns}") for tally in bisection.tallies]
        terminal.print_table(("reruns", "passed"), rows, numeric=("passed",))
    if bisection.blame:
        print()
        print_report(bisection.blame)
    print()
    reruns = count(len(bisection.probes), "rerun")
    print(f"In all: {reruns}, {count(bisection.calls, 'live call')}, {_cost(bisection.cost)}")
    terminal.notes(_next_steps(bisection))


def _headline(bisection: Bisection) -> str:
    if bisection.verdict != "inconclusive":
        return bisection.reason
    headline = f"Inconclusive. {bisection.reason}"
    match bisection.suspects:
        case [first, last] if first == last:
            return f"{headline} So far it looks like step {first}, which is not confirmed."
        case [first, last]:
            return f"{headline} So far it looks like one of steps {first} to {last}."
    return headline


def _print_answers(recorded: BisectAnswer, working: BisectAnswer) -> None:
    table = terminal.table(f"recorded ({recorded.ref})", f"one that worked ({working.ref})")
    table.add_row(terminal.plain(_answer_text(recorded), "red"), terminal.plain(_answer_text(working), "green"))
    terminal.console().print(table)


def _answer_text(answer: BisectAnswer) -> str:
    text = answer.error or text_and_calls(BaselineAnswer(answer.text, answer.tool_calls))
    return text if len(text) <= _ANSWER_CHARACTERS else f"{text[:_ANSWER_CHARACTERS]}…"


def _next_steps(bisection: Bisection) -> list[str]:
    if bisection.verdict == "always":
        return [
            f"Find the bad action with `forkmind steps {bisection.run}`, "
            f"and its cause with `forkmind blame {bisection.run}:STEP`."
        ]
    advice = []
    if bisection.working:
        advice.append(f"Compare the runs with `forkmind diff {bisection.run} {bisection.working.run}`.")
    if bisection.recorded and not bisection.recorded.error and not bisection.blame:
        advice.append(f"Ask why with `forkmind blame {bisection.run}:{bisection.step}`.")
    return advice
