"""Finding where a trial first went wrong, and grouping the failures that went wrong alike."""

import re
from collections import defaultdict
from collections.abc import Sequence

from forkmind.regression.assertions import RouteAssertions
from forkmind.regression.fixed_results import FixedResults
from forkmind.regression.preparing import PreparedTest
from forkmind.regression.results import Check, is_breakdown
from forkmind.regression.suites.models import Divergence, FailedCell, FailureGroup, Scenario
from forkmind.regression.trials import TrialOutcome
from forkmind.timetravel.edit.dispatch import Branch
from forkmind.timetravel.pairing import pair_calls

_ROUTE_CHECKS = ("sequence", "unverifiable", "step budget")


def first_divergence(
    prepared: PreparedTest, outcome: TrialOutcome, failures: Sequence[Check]
) -> tuple[Divergence, Branch | None]:
    """Say where a trial with these failed checks went wrong, and which answer is to blame, if one is."""
    faults = [check for check in failures if not is_breakdown(check)]
    if not faults:
        return Divergence(kind="error", summary=_error_summary(failures[0])), None
    changed_step = _changed_step(prepared, outcome, faults)
    if changed_step and outcome.to_compare:
        return changed_step, outcome.to_compare[1]
    banned = set(prepared.test.banned)
    culprits = [branch for branch in outcome.branches if banned.intersection(_tool_names(branch))]
    culprits += outcome.branches[-1:]
    return Divergence(kind="check", summary=f"check: {faults[0].name}"), next(iter(culprits), None)


def _changed_step(prepared: PreparedTest, outcome: TrialOutcome, faults: Sequence[Check]) -> Divergence | None:
    """Describe the first step that made other calls than the baseline's, if the trial failed for its route."""
    test = prepared.test
    is_case = test.kind == "case"
    failed_for_route = any(check.name in _ROUTE_CHECKS for check in faults)
    if not (is_case or failed_for_route) or outcome.to_compare is None:
        return None
    recorded, branch = outcome.to_compare
    if branch not in outcome.branches:
        return None
    index = prepared.baseline.index(recorded)
    expected = sorted(call.name for call in test.steps[index].answer.calls)
    calls = branch.turn.tool_calls
    if isinstance(prepared.assertions, RouteAssertions):
        calls = FixedResults(test.steps, prepared.assertions.results).on_route(calls) or calls
    got = sorted(call.name for call in calls)
    place = "" if is_case else f"step {index + 1}: "
    if expected != got:
        summary = f"{place}{_in_words(got)} in place of {_in_words(expected)}"
        return Divergence(kind="route", summary=summary, step=index + 1, expected=expected, got=got)
    if is_case or pair_calls(test.steps[index].answer.calls, calls, _ignores_args(prepared)) is not None:
        return None
    summary = f"{place}{_in_words(got)} with other arguments"
    return Divergence(kind="arguments", summary=summary, step=index + 1, expected=expected, got=got)


def _ignores_args(prepared: PreparedTest) -> bool:
    return isinstance(prepared.assertions, RouteAssertions) and prepared.assertions.ignore_args


def _tool_names(branch: Branch) -> list[str]:
    """The calls of one step may come in any order."""
    return sorted(call.name for call in branch.turn.tool_calls)


def _in_words(tool_names: list[str]) -> str:
    return "+".join(tool_names) or "an answer"


def _error_summary(check: Check) -> str:
    """Leave out the provider's own words, which often differ for each call."""
    if check.name != "answers":
        return f"could not be checked: {check.name}"
    status = re.match(r"(?:step \d+: )?(HTTP \d+)", check.detail)
    return f"no answer: {status[1]}" if status else "no answer"


def group_failures(scenarios: Sequence[Scenario]) -> list[FailureGroup]:
    """Group the cells that did not pass. The largest group is first, and errors are last."""
    divergences: dict[str, Divergence] = {}
    cells = defaultdict(list)
    for scenario in scenarios:
        for cell in scenario.cells:
            if cell.divergence and cell.status in ("fail", "error"):
                summary = cell.divergence.summary
                divergences[summary] = cell.divergence
                cells[summary].append(FailedCell(name=scenario.name, kind=scenario.kind, variant=cell.variant))
    groups = [FailureGroup(divergence=divergences[summary], cells=cells[summary]) for summary in cells]
    return sorted(groups, key=lambda group: (group.divergence.kind == "error", -len(group.cells)))
