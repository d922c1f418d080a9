"""`loop`: the same call with the same result, again and again, with nothing new in between.

A call that is repeated after other work, such as the tests after each edit, is no loop, unless it keeps getting
the same error. Calls that take turns are one loop.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from forkmind.explain.breakdown import known_sum
from forkmind.explain.context import ContextPiece
from forkmind.explain.findings.reporting import call_of, evidence
from forkmind.explain.models import Finding
from forkmind.explain.steps import ExplainedStep, RunContext
from forkmind.wire.jsontext import dumps

_FEWEST_REPEATS = 2  # After the first time.

_Outcome = tuple[str | None, bytes, str]  # A tool, its arguments and its result.


@dataclass(frozen=True, kw_only=True)
class Repeat:
    """A call that got a result which the conversation had got before."""

    step: ExplainedStep  # That made the call.
    result: ContextPiece
    earlier: ExplainedStep  # That made it the time before.


_Streak = dict[_Outcome, list[Repeat]]


class _LoopWatch:
    """The repeats in one line of steps, since its user last spoke."""

    def __init__(self) -> None:
        self.streaks: list[_Streak] = []  # A new outcome ends a streak.
        self.failures: _Streak = defaultdict(list)
        self._latest_callers: dict[_Outcome, ExplainedStep] = {}
        self._is_in_streak = False

    def add(self, caller: ExplainedStep, results: list[ContextPiece]) -> None:
        by_outcome = {_outcome_of(result): result for result in results}
        has_nothing_new = all(outcome in self._latest_callers for outcome in by_outcome)
        if has_nothing_new and not self._is_in_streak:
            self.streaks.append(defaultdict(list))
        self._is_in_streak = has_nothing_new
        for outcome, result in by_outcome.items():
            if earlier := self._latest_callers.get(outcome):
                repeat = Repeat(step=caller, result=result, earlier=earlier)
                if has_nothing_new:
                    self.streaks[-1][outcome].append(repeat)
                if _is_failure(result):
                    self.failures[outcome].append(repeat)
            self._latest_callers[outcome] = caller


def find_loops(run: RunContext) -> Iterator[Finding]:
    """One finding for each tool, or set of tools, that is called in a loop."""
    by_tools: dict[frozenset[str | None], list[list[Repeat]]] = defaultdict(list)
    for loop in loops_in(run):
        tools = frozenset(repeats[0].result.tool for repeats in loop)
        by_tools[tools] += loop
    for calls in by_tools.values():
        longest = max(calls, key=len)
        result = longest[0].result
        wasted = list(dict.fromkeys(repeat.step for repeats in calls for repeat in repeats))
        numbers = {step.number for step in wasted} | {repeats[0].earlier.number for repeats in calls}
        yield Finding(
            kind="loop",
            title=f"The same call got the same result {len(longest) + 1} times",
            steps=sorted(numbers),
            evidence=[evidence("call", call_of(result)), evidence("result", result.text or "(empty)")],
            tokens=sum(step.tokens + (step.reply.usage.output or 0) for step in wasted),
            cost=known_sum(step.cost for step in wasted),
            advice="Have the result say what to try instead, and cap repeats. If the agent waits, let the tool wait.",
        )


def loops_in(run: RunContext) -> list[list[list[Repeat]]]:
    """For each loop, the repeats of each call in it."""
    loops = []
    for watch in _watch_steps(run):
        cycles = [streak for streak in watch.streaks if max(map(len, streak.values())) >= _FEWEST_REPEATS]
        for streak in cycles:  # A failure's repeats include those from outside the streak.
            loops.append([watch.failures.get(outcome, repeats) for outcome, repeats in streak.items()])
        in_cycles = {outcome for streak in cycles for outcome in streak}
        for outcome, repeats in watch.failures.items():
            if len(repeats) >= _FEWEST_REPEATS and outcome not in in_cycles:
                loops.append([repeats])
    return loops


def _watch_steps(run: RunContext) -> list[_LoopWatch]:
    """Follow each line of steps. A step without results, and a second branch from one step, start afresh."""
    watches: dict[ExplainedStep, _LoopWatch] = {}  # By the last step that each has followed.
    for step in run.steps:
        if step.same_request:
            watches[step] = watches.pop(step.same_request, _LoopWatch())
            continue
        results = [piece for piece in step.added if piece.kind == "result" and piece.call]
        if step.previous and results:
            watches[step] = watches.pop(step.previous, _LoopWatch())
            watches[step].add(step.previous, results)
    return list(watches.values())


def _is_failure(result: ContextPiece) -> bool:
    return result.is_error or result.text[:5].lower() == "error"  # Only Anthropic's dialect has a flag for it.


def _outcome_of(result: ContextPiece) -> _Outcome:
    arguments = result.call.args if result.call else {}
    return result.tool, dumps(sorted(arguments.items())), result.text
