"""A whole check: sends each sampled step twice without offloading and once with it, and reports."""

import asyncio
from collections.abc import Callable
from functools import partial

from forkmind.blame.offload_check.actions import StepAnswers, compare_answers, free_arguments
from forkmind.blame.offload_check.models import CALLS_PER_STEP, OffloadCheck
from forkmind.blame.offload_check.planning import CheckPlan
from forkmind.blame.offload_check.steps import AlteredStep, load_pair
from forkmind.blame.offload_check.verdict import change_rates, verdict_of
from forkmind.blame.options import BlameOptions
from forkmind.blame.probes import Prober
from forkmind.blame.search import BudgetSpent
from forkmind.blame.subject import Probe
from forkmind.history.models import Turn
from forkmind.regression.budget import Budget
from forkmind.regression.retry import NoAnswerError
from forkmind.timetravel.edit.dispatch import Dispatcher

_REFUSED_STATUSES = (400, 413, 422)


async def check_offloading(
    dispatcher: Dispatcher,
    plan: CheckPlan,
    *,
    on_progress: Callable[[int], None] = lambda steps_done: None,
    on_report: Callable[[OffloadCheck], None] = lambda report: None,
) -> OffloadCheck:
    """Run a planned check. `on_report` gets the report too, so a caller that cancels keeps what was answered."""
    sampler = _StepSampler(dispatcher, plan, on_progress)
    try:
        await sampler.run()
    except asyncio.CancelledError:
        on_report(sampler.report(interrupted=True))
        raise
    report = sampler.report(interrupted=False)
    on_report(report)
    return report


class _StepSampler:
    """Works through a plan's steps until enough are answered, or until something stops it."""

    def __init__(self, dispatcher: Dispatcher, plan: CheckPlan, on_progress: Callable[[int], None]) -> None:
        options = plan.options
        self._dispatcher = dispatcher
        self._plan = plan
        self._on_progress = on_progress
        self._budget = Budget(max_calls=options.max_calls, max_cost=options.max_cost, dearest_call=plan.dearest_call)
        # A step's calls go one after another, so that the second can be read from the provider's cache.
        self._sending = BlameOptions(jobs=1, retries=options.retries, timeout_s=options.timeout_s, fresh=options.fresh)
        self._waiting = plan.steps[::-1]
        self._answered: list[StepAnswers] = []
        self._skipped: dict[int, str] = {}  # The provider's error, by step.
        self._begun = 0  # Steps that are answered or under way.
        self._reused = 0
        self._notes: list[str] = []
        self._stopped_because: str | None = None

    async def run(self) -> None:
        # More workers than the budget has whole steps for would leave each with a part of one.
        worker_count = min(self._plan.options.jobs, max(self._plan.estimate.steps, 1))
        workers = [asyncio.create_task(self._work()) for _ in range(worker_count)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                if not worker.cancelling():
                    worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self) -> None:
        while self._waiting and self._begun < self._plan.estimate.steps and not self._stopped_because:
            self._begun += 1
            try:
                await self._sample(self._waiting.pop())
            except BudgetSpent as error:
                self._stopped_because = self._stopped_because or str(error)

    async def _sample(self, step: AlteredStep) -> None:
        pair = await asyncio.to_thread(load_pair, self._dispatcher, step)
        plain = await self._answers(partial(pair.subject.probe, pair.plain), CALLS_PER_STEP - 1)
        if isinstance(plain, str):
            self._skipped[step.number] = plain
            self._begun -= 1  # Another step takes its place.
            return
        offloaded = await self._answers(partial(pair.subject.probe, pair.offloaded), 1)
        answers = StepAnswers(
            step=step.number,
            ref=pair.subject.ref,
            plain=plain[0],
            plain_again=plain[1],
            offloaded=offloaded if isinstance(offloaded, str) else offloaded[0],
            capsules=step.capsules,
            tools=pair.tool_names,
        )
        self._answered.append(answers)
        self._on_progress(len(self._answered))

    async def _answers(self, make_probe: Callable[[], Probe], count: int) -> list[Turn] | str:
        """The answers to a request, or the error with which the provider refuses it."""
        prober = Prober(self._dispatcher, self._sending, self._budget)  # A refusal ends a prober, so each has its own.
        try:
            return await prober.take(make_probe, count)
        except BudgetSpent as error:
            cause = error.__cause__
            if isinstance(cause, NoAnswerError) and cause.status in _REFUSED_STATUSES:
                return str(cause)
            raise
        finally:
            self._reused += prober.reused
            self._notes += prober.notes
            await prober.close()

    def report(self, *, interrupted: bool) -> OffloadCheck:
        free = free_arguments(self._answered)
        steps = sorted((compare_answers(answers, free) for answers in self._answered), key=lambda step: step.step)
        rates = change_rates(steps)
        tolerance = self._plan.options.tolerance
        verdict, reason = verdict_of(rates, tolerance)
        if refused := [step for step in steps if step.outcome == "refused"]:
            verdict = "changes"
            reason = f"The provider takes step {refused[0].step} only without offloading: {refused[0].offloaded}"
        elif stopped_because := "It was interrupted." if interrupted else self._stopped_because:
            reason += f" {stopped_because}"

        notes = list(dict.fromkeys(self._plan.estimate.notes + self._notes))
        if free:
            names = ", ".join(f"{name} of {tool}" for tool, name in sorted(free))
            notes.append(f"These differ nearly every time without offloading, so they were not compared: {names}.")
        if self._skipped:
            first = min(self._skipped)
            notes.append(
                f"Steps that the provider refuses without offloading were left out: {len(self._skipped):,}. "
                f"Step {first} got: {self._skipped[first]}"
            )
        return OffloadCheck(
            run=self._plan.estimate.run,
            verdict=verdict,
            reason=reason,
            eligible=self._plan.estimate.eligible,
            changed=rates.changed,
            changed_anyway=rates.changed_anyway,
            restores=rates.restores,
            excess_interval=rates.excess_interval,
            tolerance=tolerance,
            steps=steps,
            skipped=sorted(self._skipped),
            calls=self._budget.calls,
            reused=self._reused,
            cost=self._budget.cost,
            unpriced=self._budget.unpriced,
            interrupted=interrupted,
            notes=notes,
        )
