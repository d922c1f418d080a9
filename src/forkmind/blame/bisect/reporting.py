"""Turning a search and its probes into a bisect's report."""

from collections.abc import Sequence

from forkmind.blame.bisect.models import BisectAnswer, Bisection, BisectTally, BisectVerdict
from forkmind.blame.bisect.planning import BisectPlan
from forkmind.blame.bisect.probing import FinishedProbe
from forkmind.blame.bisect.step_search import StepSearch
from forkmind.history.read.nodes import read_attempt, turn_of
from forkmind.history.read.refs import attempt_ref
from forkmind.history.read.runs import steps_of
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.timetravel.rerun.control import RerunControl


def report_bisection(
    plan: BisectPlan, search: StepSearch, finished: Sequence[FinishedProbe], control: RerunControl
) -> Bisection:
    tallies = _tallies(finished)
    verdict, reason = _verdict(plan, search, finished, tallies)
    if verdict == "inconclusive" and control.stopped_because:
        reason = control.stopped_because
    step = search.conclusion if isinstance(search.conclusion, int) else None
    suspects = search.suspects if verdict == "inconclusive" else None
    outputs = [probe.rerun.output for probe in finished if not probe.probe.passed]
    rerun_notes = [note for probe in finished for note in probe.rerun.notes]
    return Bisection(
        run=plan.recorded.id,
        verdict=verdict,
        step=step,
        reason=reason,
        steps=len(plan.steps),
        suspects=list(suspects) if suspects else None,
        recorded=_answer(plan, *plan.steps[step - 1]) if step else None,
        working=_working_answer(plan, step, finished) if step else None,
        tallies=tallies,
        probes=[probe.probe for probe in finished],
        calls=control.calls,
        cost=control.cost if control.cost or not control.calls else None,
        interrupted=control.interrupted.is_set(),
        output=outputs[-1] if outputs and not step else None,
        notes=[*plan.notes, *dict.fromkeys(rerun_notes)],
    )


def _tallies(finished: Sequence[FinishedProbe]) -> list[BisectTally]:
    outcomes: dict[int | None, list[bool]] = {}
    for probe in sorted(finished, key=lambda probe: probe.step):
        if probe.probe.passed is not None:
            outcomes.setdefault(probe.probe.step, []).append(probe.probe.passed)
    return [BisectTally(step=step, passed=sum(passes), reruns=len(passes)) for step, passes in outcomes.items()]


def _share(tallies: Sequence[BisectTally]) -> str:
    return f"{sum(tally.passed for tally in tallies)} of {sum(tally.reruns for tally in tallies)}"


def _verdict(
    plan: BisectPlan, search: StepSearch, finished: Sequence[FinishedProbe], tallies: Sequence[BisectTally]
) -> tuple[BisectVerdict, str]:
    match search.conclusion:
        case int(step):
            saving = [tally for tally in tallies if tally.step and tally.step <= step]
            later = [tally for tally in tallies if tally not in saving]
            return "found", (
                f"Step {step} of {len(plan.steps)} spoiled the run. {_share(saving)} reruns passed with a fresh "
                f"answer there, and {_share(later)} with the recorded one."
            )
        case "always":
            return "always", (
                f"The failure always happens: {_share(tallies)} reruns passed, whichever answers were fresh. "
                "Its cause is in the prompt, the tools, the files or the check, and in no single answer."
            )
        case "not-reproduced":
            unchanged = [tally for tally in tallies if tally.step is None]
            return "not-reproduced", (
                f"The failure does not reproduce: with every recorded answer, {_share(unchanged)} reruns passed. "
                "It depends on something else, such as the files, the clock, a service or a flaky check."
            )
    if search.is_stuck:
        return "inconclusive", f"The reruns give no evidence. {finished[-1].probe.reason}"
    return "inconclusive", f"The limit of {plan.options.max_reruns} reruns was reached."


def _answer(plan: BisectPlan, node: NodeRow, attempt: AttemptRow) -> BisectAnswer:
    turn = turn_of(read_attempt(node, attempt)[1])
    with plan.database.read() as connection:
        ref = attempt_ref(connection, node.id, attempt.id)
    return BisectAnswer(
        run=attempt.run_id or "", ref=ref, text=turn.text or turn.refusal, tool_calls=turn.tool_calls, error=turn.error
    )


def _working_answer(plan: BisectPlan, step: int, finished: Sequence[FinishedProbe]) -> BisectAnswer | None:
    """The answer to the step's request in a rerun that passed. If that request drifted, its first fresh answer."""
    passing = next(probe for probe in finished if probe.step == step and probe.probe.passed)
    with plan.database.read() as connection:
        steps = steps_of(connection, passing.rerun.run)
    fresh = [
        (node, attempt)
        for node, attempt in steps
        if attempt.state == "complete" and not decode_record(attempt.sending, AttemptMeta).served_from
    ]
    recorded_node = plan.steps[step - 1][0]
    same_request = [(node, attempt) for node, attempt in fresh if node.key == recorded_node.key]
    candidates = same_request or fresh
    return _answer(plan, *candidates[0]) if candidates else None
