"""One trial: a test's steps sent again through the replay engine, and what came back held against it."""

import asyncio
import copy
from dataclasses import dataclass, field

from forkmind.capture.call import Call
from forkmind.history.read.refs import Located
from forkmind.history.records import NewAttempt
from forkmind.history.write.lineage import Parent
from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.checking import (
    check_answer,
    check_route,
    check_route_so_far,
    check_subsequence,
    divergence,
    is_same_call,
)
from forkmind.regression.model import BaselineAnswer, Pinned, Step, Target
from forkmind.regression.recorded_results import RecordedResults
from forkmind.regression.results import Check
from forkmind.regression.retry import NoAnswerError, RetryingSender
from forkmind.regression.toolchecks import listed
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.timetravel.pairing import pair_calls
from forkmind.timetravel.resend.cursor import ReplayCursor
from forkmind.wire.neutral import Text, ToolCall, ToolResult

_STUB = "Error: this tool call was not run, because the test has no recorded result for it."


class _StopError(Exception):
    def __init__(self, check: Check) -> None:
        self.check = check


@dataclass
class TrialOutcome:
    """`parting` is the first step that left the baseline's route, or else the last: its baseline and its answer."""

    checks: list[Check] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    new_baseline: list[Step] = field(default_factory=list)
    stubbed: list[ToolCall] = field(default_factory=list)
    parting: tuple[Located, Branch] | None = None
    finished: bool = False


class TrialRunner:
    def __init__(self, asker: RetryingSender, test: Pinned, path: list[Located], walk: ReplayCursor) -> None:
        self._asker, self._test, self._path, self._walk = asker, test, path, walk
        self._parent = walk.current.source.parent
        self._calls: list[ToolCall] = []
        self._on_route = True
        self._walked = TrialOutcome()

    async def run(self, wanted: Assertions | RouteAssertions) -> TrialOutcome:
        walked = self._walked
        try:
            if isinstance(wanted, Assertions):
                answer = BaselineAnswer.of((await self._send(0))[1].turn)
                walked.checks += await asyncio.to_thread(check_answer, self._test, wanted, answer)
            elif wanted.sequence == "exact":
                await self._follow_exactly(wanted)
                walked.checks.append(Check("sequence", "pass", ""))
            else:
                await self._follow_freely(wanted)
                if wanted.sequence == "subsequence":
                    walked.checks.append(check_subsequence(self._test, self._calls, wanted.ignore_args))
            walked.finished = True
        except _StopError as stop:
            walked.checks.append(stop.check)
        if isinstance(wanted, RouteAssertions):
            check = check_route if walked.finished else check_route_so_far
            walked.checks += check(self._test, wanted, self._calls)
        return walked

    def _stop(self, name: str, detail: str) -> _StopError:
        number = f"step {len(self._walked.branches)}: " if self._test.kind == "trajectory" else ""
        return _StopError(Check(name, "fail", number + detail))

    async def _send(self, index: int) -> tuple[NewAttempt, Branch]:
        """`index` is the baseline's step that this one stands in for."""
        draft, walked, recorded = self._walk.current, self._walked, self._path[index]

        def call() -> Call:
            made = draft.call(self._parent, self._asker.options.edit.hint)
            origin = None if draft.repeats_its_node(made) else recorded.node.id
            if self._test.kind == "case":
                made.labels.fork_of = origin
            else:
                made.labels.replay_of = origin
            return made

        sent_before = len(self._asker.sent)
        try:
            made, branch = await self._asker.ask(draft.destination, call)
        except NoAnswerError as error:
            if failed := self._asker.sent[sent_before:]:
                walked.parting = (recorded, failed[-1]) if self._on_route else walked.parting
            number = f"step {len(walked.branches) + 1}: " if self._test.kind == "trajectory" else ""
            raise _StopError(Check("answers", "fail", f"{number}{error}")) from error
        walked.branches.append(branch)
        if self._on_route:
            walked.parting = (recorded, branch)
        if self._asker.options.update:
            target, answer = Target.of(made.meta, draft.destination.dialect), BaselineAnswer.of(branch.turn)
            walked.new_baseline.append(Step(target, copy.deepcopy(draft.request), answer, made.node_id, made.meta.id))
        self._calls += branch.turn.tool_calls
        self._parent = Parent(made.node_id, made.meta.id, "origin")
        return made, branch

    async def _advance(self, index: int, made: NewAttempt, twins: list[int]) -> None:
        """Go on with what the client added after the baseline's step `index`."""
        if not await asyncio.to_thread(self._walk.advance, index, made, twins):
            raise self._stop("unverifiable", "the next request quotes the old answer; test this with `forkmind rerun`")

    async def _follow_exactly(self, wanted: RouteAssertions) -> None:
        steps = self._test.steps
        for index, step in enumerate(steps):
            made, branch = await self._send(index)
            twins = pair_calls(step.answer.calls, branch.turn.tool_calls, wanted.ignore_args)
            if twins is None:
                raise _StopError(divergence(self._test, index, step.answer.calls, branch.turn.tool_calls))
            if index + 1 < len(steps):
                await self._advance(index, made, twins)

    async def _follow_freely(self, wanted: RouteAssertions) -> None:
        """A turn runs from one user message to the answer without calls. The model chooses its route within each."""
        steps, results = self._test.steps, RecordedResults(self._test.steps, wanted.ignore_args)
        budget, last = self._asker.options.max_steps or 2 * len(steps) + 5, len(steps) - 1
        first = at = 0  # The turn's first step, and the step that the baseline would be at.
        while len(self._walked.branches) < budget:
            end = next((index for index in range(first, last) if not steps[index].answer.calls), last)
            made, branch = await self._send(at)
            calls = branch.turn.tool_calls
            self._on_route &= pair_calls(steps[at].answer.calls, calls, wanted.ignore_args) is not None
            if end == last and (not calls or self._makes_last_calls(results, wanted.ignore_args, calls)):
                return
            if not calls:
                await self._advance(end, made, [])
                first = at = end + 1
                continue
            for index in filter(results.is_untouched, [*range(at, end), *range(first, at)]):
                if (twins := pair_calls(steps[index].answer.calls, calls, wanted.ignore_args)) is not None:
                    results.use_step(index)
                    await self._advance(index, made, twins)
                    at = index + 1
                    break
            else:
                at = await self._detour(wanted, results, made, calls, range(first, end), at)
        raise self._stop("step budget", f"no final answer within {budget} steps; raise --max-steps if it needs more")

    def _makes_last_calls(self, results: RecordedResults, ignore_args: bool, calls: list[ToolCall]) -> bool:
        """A baseline can end in tool calls. It has no result for them, so the run ends there too."""
        final = self._test.steps[-1].answer.calls
        return any(is_same_call(c, one, ignore_args) and not results.has_unused(c) for c in calls for one in final)

    async def _detour(
        self,
        wanted: RouteAssertions,
        results: RecordedResults,
        made: NewAttempt,
        calls: list[ToolCall],
        turn: range,
        at: int,
    ) -> int:
        found = [results.take(call, turn.start) for call in calls]
        if missing := [call for call, one in zip(calls, found, strict=True) if one is None]:
            if not wanted.stub_missing:
                remedy = "Pin a run that makes that call, or give --stub-missing"
                raise self._stop("unverifiable", f"the baseline has no result for {listed(missing)}. {remedy}")
            self._walked.stubbed += missing
        at = max((one.step + 1 for one in found if one and one.step in turn), default=at)
        answers = [one.result if one else ToolResult(None, (Text(_STUB),), is_error=True) for one in found]
        await asyncio.to_thread(self._walk.detour, at, made, answers)
        return at
