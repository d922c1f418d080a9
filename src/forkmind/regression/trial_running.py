"""Running one trial of a prepared test from start to end: its steps, and then its judge."""

import time
from dataclasses import dataclass
from functools import partial

from forkmind.capture.request_thread import RequestThread
from forkmind.regression.assertions import Judge
from forkmind.regression.judge import ask_judge
from forkmind.regression.model import BaselineAnswer
from forkmind.regression.preparing import PreparedTest
from forkmind.regression.results import Check
from forkmind.regression.retry import RetryingSender
from forkmind.regression.trials import TrialOutcome, TrialRunner
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.timetravel.resend.cursor import ReplayCursor


@dataclass(kw_only=True)
class FinishedTrial:
    """A trial's outcome, with every call that it sent."""

    outcome: TrialOutcome
    sent: list[Branch]
    duration_ms: float

    @property
    def ok(self) -> bool:
        return all(check.status != "fail" for check in self.outcome.checks)


async def run_trial(sender: RetryingSender, thread: RequestThread, prepared: PreparedTest) -> FinishedTrial:
    started = time.perf_counter()
    cursor = await thread.run(partial(ReplayCursor, sender.dispatcher, prepared.baseline, prepared.edit))
    outcome = await TrialRunner(sender, prepared.test, prepared.baseline, cursor, thread).run(prepared.assertions)
    if judge := prepared.assertions.judge:
        outcome.checks.append(await _judge_check(sender, prepared, judge, outcome))
    duration_ms = round((time.perf_counter() - started) * 1000, 1)
    return FinishedTrial(outcome=outcome, sent=sender.sent, duration_ms=duration_ms)


async def _judge_check(sender: RetryingSender, prepared: PreparedTest, judge: Judge, outcome: TrialOutcome) -> Check:
    if prepared.judge_destination is None:
        return Check("judge", "skipped", "judges are turned off")
    if not outcome.finished:
        return Check("judge", "skipped", "there is no final answer")
    answer = BaselineAnswer.of(outcome.branches[-1].turn)
    return await ask_judge(sender, prepared.judge_destination, prepared.test, judge, answer)
