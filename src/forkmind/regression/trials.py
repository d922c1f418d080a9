"""One trial: a test's steps are sent again through the replay engine, and the answers are checked."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from forkmind.capture.call import Call
from forkmind.capture.request_thread import RequestThread
from forkmind.history.read.refs import Located
from forkmind.history.records import NewAttempt
from forkmind.history.write.lineage import Parent
from forkmind.regression.assertions import Assertions, CodeCheck, RouteAssertions
from forkmind.regression.checking import (
    check_answer,
    check_exact_sequence,
    check_route,
    check_route_so_far,
    check_subsequence,
    divergence,
    is_same_call,
)
from forkmind.regression.code_running import run_code_check, trial_as_json
from forkmind.regression.fixed_results import FixedResults
from forkmind.regression.limits import check_limits
from forkmind.regression.model import BaselineAnswer, Pinned, Step, Target
from forkmind.regression.recorded_results import STUB, RecordedResults
from forkmind.regression.request_pool import RequestPool
from forkmind.regression.results import Check
from forkmind.regression.retry import NoAnswerError, RetryingSender
from forkmind.regression.toolchecks import listed
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.timetravel.pairing import pair_calls
from forkmind.timetravel.resend.cursor import ReplayCursor
from forkmind.timetravel.resend.reply_swap import StaleRequestError
from forkmind.wire.neutral import ToolCall


class _TrialStoppedError(Exception):
    """A trial cannot go on. `check` is the failed check that says why."""

    def __init__(self, check: Check) -> None:
        self.check = check


@dataclass(kw_only=True)
class TrialOutcome:
    """What happened in one trial."""

    checks: list[Check] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)  # The answer to each step.
    new_baseline: list[Step] = field(default_factory=list)  # Filled only when baselines are being updated.
    stubbed: list[ToolCall] = field(default_factory=list)
    fixed: list[ToolCall] = field(default_factory=list)  # Those that were answered with a fixed result.
    # The baseline and the answer of the first step that left the baseline's route, or else of the last step.
    to_compare: tuple[Located, Branch] | None = None
    finished: bool = False
    stopped_off_route: bool = False  # It was stopped for its calls, and not because something broke down.


class TrialRunner:
    """Runs one trial of a test. `baseline` has the node and attempt of each of the test's steps."""

    def __init__(
        self, sender: RetryingSender, test: Pinned, baseline: list[Located], cursor: ReplayCursor, thread: RequestThread
    ) -> None:
        self._sender = sender
        self._test = test
        self._baseline = baseline
        self._cursor = cursor
        self._thread = thread  # The cursor moves in it.
        self._parent = cursor.current.source.parent
        self._calls: list[ToolCall] = []  # All that the model has made so far.
        self._on_route = True
        self._outcome = TrialOutcome()
        self._pool = RequestPool()  # Of the new baseline's requests.

    async def run(self, assertions: Assertions | RouteAssertions) -> TrialOutcome:
        outcome = self._outcome
        try:
            if isinstance(assertions, Assertions):
                await self._run_case(assertions)
            elif assertions.sequence == "exact" and not self._sender.options.keep_going:
                await self._follow_exactly(assertions)
            else:
                await self._follow_freely(assertions)
                outcome.checks += self._check_sequence(assertions)
            outcome.finished = True
        except _TrialStoppedError as stop:
            outcome.checks.append(stop.check)
        if isinstance(assertions, RouteAssertions):
            if outcome.finished:
                outcome.checks += check_route(self._test, assertions, self._calls)
            else:
                outcome.checks += check_route_so_far(self._test, assertions, self._calls)
        if assertions.limits:
            outcome.checks += check_limits(assertions.limits, outcome.branches, outcome.finished)
        if assertions.code:
            outcome.checks += await self._run_code(assertions.code)
        return outcome

    async def _run_code(self, checks: list[CodeCheck]) -> list[Check]:
        """Run the user's own checks, one after the other."""
        if not self._outcome.finished:
            return [Check(check.in_words(), "skipped", "there is no final answer") for check in checks]
        trial = await asyncio.to_thread(trial_as_json, self._test, self._cursor.current.request, self._outcome.branches)
        return [await run_code_check(self._sender.dispatcher.settings, check, trial) for check in checks]

    def _check_sequence(self, assertions: RouteAssertions) -> list[Check]:
        """Check the route that the model chose freely."""
        if assertions.sequence == "subsequence":
            return [check_subsequence(self._test, self._calls, assertions.ignore_args)]
        if assertions.sequence == "exact":
            fixed = FixedResults(self._test.steps, assertions.results)
            steps = [branch.turn.tool_calls for branch in self._outcome.branches]
            route = [fixed.on_route(calls) for calls in steps if not fixed.is_aside(calls)]
            return [check_exact_sequence(self._test, route, assertions.ignore_args)]
        return []

    async def _run_case(self, assertions: Assertions) -> None:
        _, branch = await self._send(0)
        answer = BaselineAnswer.of(branch.turn)
        self._outcome.checks += await asyncio.to_thread(check_answer, self._test, assertions, answer)

    async def _follow_exactly(self, assertions: RouteAssertions) -> None:
        """Send the baseline's steps in order, and stop at the first whose calls differ."""
        steps = self._test.steps
        fixed = FixedResults(steps, assertions.results)
        for index, step in enumerate(steps):
            attempt, calls = await self._send_until_on_route(index, fixed)
            route_calls = fixed.on_route(calls)
            pairing = pair_calls(step.answer.calls, route_calls, assertions.ignore_args)
            if pairing is None:
                self._outcome.stopped_off_route = True
                raise _TrialStoppedError(divergence(self._test, index, step.answer.calls, route_calls))
            if index + 1 == len(steps):
                break
            if route_calls == calls:
                await self._advance(index, attempt, pairing)
            else:
                results = RecordedResults(steps, assertions.ignore_args)
                await self._detour(assertions, results, attempt, calls, range(index, index + 1), index)
        self._outcome.checks.append(Check("sequence", "pass", ""))

    async def _send_until_on_route(self, index: int, fixed: FixedResults) -> tuple[NewAttempt, list[ToolCall]]:
        """Send a step, and go on for as long as the model calls only new tools that have a fixed result."""
        while True:
            attempt, branch = await self._send(index)
            calls = branch.turn.tool_calls
            if not fixed.is_aside(calls):
                return attempt, calls
            if len(self._outcome.branches) >= self._step_budget:
                raise self._out_of_steps()
            self._outcome.fixed += calls
            answers = [answer for call in calls if (answer := fixed.answer_to(call))]
            await self._thread.run(partial(self._cursor.detour, index, attempt, answers))

    @property
    def _step_budget(self) -> int:
        return self._sender.options.max_steps or 2 * len(self._test.steps) + 5

    def _out_of_steps(self) -> _TrialStoppedError:
        detail = f"no final answer within {self._step_budget} steps; allow more steps if it needs them"
        return self._stopped("step budget", detail)

    async def _follow_freely(self, assertions: RouteAssertions) -> None:
        """Let the model choose its own route within each round, and answer its calls from the baseline's results.

        A round runs from one user message to the answer without calls.
        """
        steps = self._test.steps
        results = RecordedResults(steps, assertions.ignore_args)
        fixed = FixedResults(steps, assertions.results)
        round_start = 0
        position = 0  # The step that the baseline would be at.
        while len(self._outcome.branches) < self._step_budget:
            round_end = self._end_of_round(round_start)
            attempt, branch = await self._send(position)
            calls = branch.turn.tool_calls
            pairing = pair_calls(steps[position].answer.calls, fixed.on_route(calls), assertions.ignore_args)
            if pairing is None and not fixed.is_aside(calls):
                self._on_route = False
            if round_end == len(steps) - 1 and self._is_final_answer(calls, results, assertions.ignore_args):
                return
            if not calls:
                await self._advance(round_end, attempt, [])
                round_start = round_end + 1
                position = round_start
                continue
            steps_ahead_first = [*range(position, round_end), *range(round_start, position)]
            same_step = self._step_with_calls(calls, steps_ahead_first, results, assertions.ignore_args)
            if same_step:
                index, pairing = same_step
                results.use_step(index)
                await self._advance(index, attempt, pairing)
                position = index + 1
            else:
                round_steps = range(round_start, round_end)
                position = await self._detour(assertions, results, attempt, calls, round_steps, position)
        raise self._out_of_steps()

    def _end_of_round(self, round_start: int) -> int:
        """Return the baseline's next step without calls, or else its last step."""
        last = len(self._test.steps) - 1
        for index in range(round_start, last):
            if not self._test.steps[index].answer.calls:
                return index
        return last

    def _is_final_answer(self, calls: list[ToolCall], results: RecordedResults, ignore_args: bool) -> bool:
        """Return whether an answer in the last round ends the trial.

        A baseline can end in tool calls. It has no result for them, so the trial ends there too.
        """
        if not calls:
            return True
        final_calls = self._test.steps[-1].answer.calls
        for call in calls:
            is_final_call = any(is_same_call(call, final, ignore_args) for final in final_calls)
            if is_final_call and not results.has_unused(call):
                return True
        return False

    def _step_with_calls(
        self, calls: list[ToolCall], indexes: list[int], results: RecordedResults, ignore_args: bool
    ) -> tuple[int, list[int]] | None:
        """Find the first unused step that made just these calls. Return its index, and how the calls pair up."""
        for index in indexes:
            if results.is_untouched(index):
                pairing = pair_calls(self._test.steps[index].answer.calls, calls, ignore_args)
                if pairing is not None:
                    return index, pairing
        return None

    async def _detour(
        self,
        assertions: RouteAssertions,
        results: RecordedResults,
        attempt: NewAttempt,
        calls: list[ToolCall],
        round_steps: range,
        position: int,
    ) -> int:
        """Answer calls that match no whole step, one by one. Return the step that the baseline would then be at."""
        fixed = FixedResults(self._test.steps, assertions.results)
        answers = []
        missing = []
        used_steps = []
        open_steps = results.steps_with_unused()
        for call in calls:
            recorded = results.use_result(call, round_steps.start)
            if recorded:
                answers.append(recorded.result)
                if recorded.step in round_steps:
                    used_steps.append(recorded.step)
            elif answer := fixed.answer_to(call):
                answers.append(answer)
                self._outcome.fixed.append(call)
            else:
                answers.append(STUB)
                missing.append(call)
        if missing and not assertions.stub_missing:
            self._outcome.stopped_off_route = True
            remedy = "Pin a run that makes that call under this name, fix its result, or have missing results stubbed"
            raise self._stopped("unverifiable", f"the baseline has no result for {listed(missing)}. {remedy}")
        self._outcome.stubbed += missing
        reaches_step = False
        if used_steps:
            position = max(used_steps) + 1
            reaches_step = max(used_steps) in open_steps - results.steps_with_unused()
        await self._thread.run(partial(self._cursor.detour, position, attempt, answers, reaches_step=reaches_step))
        return position

    async def _send(self, index: int) -> tuple[NewAttempt, Branch]:
        """Send the cursor's current request, in place of the baseline's step `index`."""
        prepared = self._cursor.current
        outcome = self._outcome
        recorded = self._baseline[index]
        sent_before = len(self._sender.sent)
        try:
            attempt, branch = await self._sender.send(prepared.destination, lambda: self._make_call(recorded))
        except NoAnswerError as error:
            failed = self._sender.sent[sent_before:]
            if failed and self._on_route:
                outcome.to_compare = (recorded, failed[-1])
            raise self._stopped("answers", str(error), step_number=len(outcome.branches) + 1) from error
        outcome.branches.append(branch)
        if self._on_route:
            outcome.to_compare = (recorded, branch)
        if self._sender.options.update:
            step = Step(
                target=Target.of(attempt.meta, prepared.destination.dialect),
                request=self._pool.share_next(prepared.destination.dialect, prepared.request),
                answer=BaselineAnswer.of(branch.turn),
                node_id=attempt.node_id,
                attempt_id=attempt.meta.id,
            )
            outcome.new_baseline.append(step)
        self._calls += branch.turn.tool_calls
        self._parent = Parent(attempt.node_id, attempt.meta.id, "origin")
        return attempt, branch

    def _make_call(self, recorded: Located) -> Call:
        """Make the call for the current request, labelled with the baseline's node if it differs from that."""
        prepared = self._cursor.current
        call = prepared.call(self._parent, self._sender.options.edit.hint)
        origin = None if prepared.repeats_its_node(call) else recorded.node.id
        if self._test.kind == "case":
            call.labels.fork_of = origin
        else:
            call.labels.replay_of = origin
        return call

    async def _advance(self, index: int, attempt: NewAttempt, pairing: list[int]) -> None:
        """Go on with what the client added after the baseline's step `index`."""
        try:
            await self._thread.run(partial(self._cursor.advance, index, attempt, pairing))
        except StaleRequestError as stale:
            detail = f"the next request {stale}; test this with `forkmind rerun`"
            raise self._stopped("unverifiable", detail) from stale

    def _stopped(self, check_name: str, detail: str, step_number: int | None = None) -> _TrialStoppedError:
        """Make the error that stops the trial. A trajectory's names the step, by default the last one answered."""
        if self._test.kind == "trajectory":
            detail = f"step {step_number or len(self._outcome.branches)}: {detail}"
        return _TrialStoppedError(Check(check_name, "fail", detail))
