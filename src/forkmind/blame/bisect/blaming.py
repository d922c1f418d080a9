"""Going on from the step that spoiled a run to the text that made the model answer so."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from forkmind.blame.bisect.models import BisectAnswer, Bisection
from forkmind.blame.bisect.planning import BisectPlan
from forkmind.blame.investigation import blame
from forkmind.blame.limits import DEFAULT_MAX_CALLS
from forkmind.blame.models import BlameProgress, BlameReport
from forkmind.blame.options import BlameOptions
from forkmind.errors import ForkMindError
from forkmind.regression.judge import text_and_calls
from forkmind.regression.model import BaselineAnswer
from forkmind.timetravel.edit.dispatch import Dispatcher, run_blocking

_QUOTED_CHARACTERS = 2000


def with_blame(plan: BisectPlan, bisection: Bisection, on_progress: Callable[[BlameProgress], None]) -> Bisection:
    """Blame the recorded answer with what is left of the budget. Whatever goes wrong, the bisection is kept."""
    recorded = bisection.recorded
    if recorded is None or recorded.error or bisection.working is None:
        return _with_note(bisection, "The step is a call that failed, so it has no answer to blame.")
    options = _within_budget(plan, bisection, _behaviour(plan, recorded, bisection.working))
    reports: list[BlameReport] = []

    async def investigate(dispatcher: Dispatcher) -> BlameReport:
        return await blame(dispatcher, recorded.ref, options, on_progress=on_progress, on_report=reports.append)

    try:
        with suppress(KeyboardInterrupt):  # The blame has then reported how far it got.
            reports.append(run_blocking(plan.settings, plan.database, plan.rerun_options.key, investigate))
    except ForkMindError as error:
        return _with_note(bisection, f"The step could not be blamed. {error}")
    if not reports:
        return replace(bisection, interrupted=True)
    report = reports[-1]
    cost = None if bisection.cost is None or report.cost is None else bisection.cost + report.cost
    return replace(
        bisection, blame=report, calls=bisection.calls + report.calls, cost=cost, interrupted=report.interrupted
    )


def _with_note(bisection: Bisection, note: str) -> Bisection:
    return replace(bisection, notes=[*bisection.notes, note])


def _behaviour(plan: BisectPlan, recorded: BisectAnswer, working: BisectAnswer) -> BlameOptions:
    """What sets the recorded answer apart from the one that worked: a tool, its arguments, or else its sense."""
    recorded_names = [call.name for call in recorded.tool_calls]
    working_names = [call.name for call in working.tool_calls]
    bad_names = [name for name in recorded_names if name not in working_names]
    good_names = [name for name in working_names if name not in recorded_names]
    if bad_names:
        return BlameOptions(tool=bad_names[:1], instead_tool=good_names[:1])
    working_calls = [(call.name, call.args) for call in working.tool_calls]
    if any((call.name, call.args) not in working_calls for call in recorded.tool_calls):
        return BlameOptions()  # The answer's own calls, with their arguments.
    rubric = (
        f"The candidate says or does in substance what this answer does:\n{_quoted(recorded)}\n\n"
        f"It does not if it is more like this one:\n{_quoted(working)}"
    )
    return BlameOptions(judge=rubric, judge_model=plan.options.judge_model)


def _quoted(answer: BisectAnswer) -> str:
    return text_and_calls(BaselineAnswer(answer.text, answer.tool_calls))[:_QUOTED_CHARACTERS]


def _within_budget(plan: BisectPlan, bisection: Bisection, options: BlameOptions) -> BlameOptions:
    limits = plan.options
    options = replace(options, provider=limits.provider, upstream=limits.upstream)
    if limits.max_calls is not None:
        options = replace(options, max_calls=min(DEFAULT_MAX_CALLS, max(0, limits.max_calls - bisection.calls)))
    if limits.max_cost is not None:
        options = replace(options, max_cost=max(0.0, limits.max_cost - (bisection.cost or 0)))
    return options
