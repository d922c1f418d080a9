"""Running probes: reruns in copies of their own, each within a time limit, and all within one budget."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from forkmind.blame.bisect.evidence import has_crashed, why_no_evidence
from forkmind.blame.bisect.judging import judge_rerun
from forkmind.blame.bisect.models import BisectProbe
from forkmind.blame.bisect.planning import BisectPlan
from forkmind.regression.retry import NoAnswerError
from forkmind.timetravel.rerun.control import RerunControl
from forkmind.timetravel.rerun.rerun import rerun
from forkmind.timetravel.rerun.result import Rerun

_POLL_S = 0.05


@dataclass(frozen=True, kw_only=True)
class FinishedProbe:
    """A probe, with the rerun that it was. `step` is one past the last for the run unchanged."""

    step: int
    probe: BisectProbe
    rerun: Rerun


class _ProbeControl(RerunControl):
    """Ends one probe, and spends from the budget of all."""

    def __init__(self, shared: RerunControl) -> None:
        super().__init__()
        self.timed_out = False
        self._shared = shared

    def admit_call(self) -> str | None:
        return self.stopped_because or self._shared.admit_call()

    def add_cost(self, cost: float) -> None:
        self._shared.add_cost(cost)


def run_probes(plan: BisectPlan, steps: Sequence[int], control: RerunControl) -> Generator[FinishedProbe, None, None]:
    """Rerun from each of the steps at once, and yield each probe as it ends. None outlives this."""
    deadline = time.monotonic() + plan.timeout_s
    with ThreadPoolExecutor(len(steps), thread_name_prefix="forkmind-bisect") as pool:
        running = {}
        try:
            for step in steps:
                own_control = _ProbeControl(control)
                running[pool.submit(_probe, plan, step, own_control)] = own_control
            while running:
                for future in wait(running, _POLL_S, FIRST_COMPLETED).done:
                    del running[future]
                    yield future.result()
                is_overdue = time.monotonic() > deadline
                if is_overdue or control.interrupted.is_set():
                    for own_control in running.values():
                        own_control.timed_out = is_overdue
                        own_control.interrupt()
        finally:
            for own_control in running.values():
                own_control.interrupt()


def _probe(plan: BisectPlan, step: int, control: _ProbeControl) -> FinishedProbe:
    options = replace(plan.rerun_options, live_from=step)
    result = rerun(plan.settings, plan.database, plan.recorded.id, (), plan.cwd, options, control=control)
    passed, reason = _outcome(plan, step, result, control)
    shown_step = step if step <= len(plan.steps) else None
    probe = BisectProbe(run=result.run, step=shown_step, passed=passed, reason=reason)
    return FinishedProbe(step=step, probe=probe, rerun=result)


def _outcome(plan: BisectPlan, step: int, result: Rerun, control: _ProbeControl) -> tuple[bool | None, str | None]:
    """Whether a rerun passed, or None if it is no evidence. Unless it passed, also why."""
    if result.cut_short and control.timed_out:
        return None, f"It did not end within {plan.timeout_s:g} s."
    if reason := why_no_evidence(plan, step, result):
        return None, reason
    if result.check:
        return (True, None) if result.check.passed else (False, f"The check exited with {result.check.exit_code}.")
    if plan.options.judge and not has_crashed(plan, result):
        try:
            judged = judge_rerun(plan, result, control)
        except NoAnswerError as error:
            return None, f"The judge failed: {error}"
        return (True, None) if judged.status == "pass" else (False, f"The judge gave {judged.detail}")
    return (False, f"The program exited with {result.exit_code}.") if result.exit_code else (True, None)
