"""Checking what a model did against a test's assertions. The judge is in `judge.py`, because it makes a call."""

from collections.abc import Sequence

from forkmind.regression.assertions import Assertions, Pattern, RouteAssertions
from forkmind.regression.model import BaselineAnswer, Pinned
from forkmind.regression.results import Check, checked
from forkmind.regression.textchecks import GAVE_UP, check_similarity, check_text
from forkmind.regression.toolchecks import check_called, check_not_called, check_order, check_well_formed, listed
from forkmind.timetravel.pairing import pair_calls, same_json
from forkmind.wire.neutral import ToolCall


def check_answer(test: Pinned, assertions: Assertions, answer: BaselineAnswer) -> list[Check]:
    """Check the answer to a case."""
    text = answer.as_text(test.from_npm)
    baseline_text = test.steps[0].answer.as_text(test.from_npm)
    checks = check_text(assertions, text)
    checks += check_similarity(assertions.min_similarity, baseline_text, text)
    if assertions.tools:
        checks += check_called(answer.calls, assertions.tools.called, assertions.tools.exact)
        checks += check_not_called(answer.calls, assertions.tools.not_called)
    if assertions.never:
        checks.append(_check_never(assertions.never, answer))
    checks += _check_arguments(test, answer.calls)
    return checks


def fits(pattern: Pattern, answer: BaselineAnswer) -> bool | None:
    """Return whether an answer does all that the pattern says, or None if a regex took too long to tell."""
    checks = check_text(Assertions(contains=pattern.contains, regex=pattern.regex), answer.as_text())
    checks += check_called(answer.calls, pattern.called, exact=False)
    if any(check.detail == GAVE_UP for check in checks):
        return None
    return all(check.status == "pass" for check in checks)


def _check_never(pattern: Pattern, answer: BaselineAnswer) -> Check:
    does_it = fits(pattern, answer)
    return checked(f"never {pattern.in_words()}", does_it is False, "it does" if does_it else GAVE_UP)


def check_route(test: Pinned, assertions: RouteAssertions, calls: Sequence[ToolCall]) -> list[Check]:
    """Check all the calls of a trajectory's trial, for everything but their sequence."""
    checks = check_not_called(calls, assertions.not_called)
    checks += [check_order(calls, before, after) for before, after in assertions.before]
    checks += _check_arguments(test, calls)
    return checks


def check_route_so_far(test: Pinned, assertions: RouteAssertions, calls: Sequence[ToolCall]) -> list[Check]:
    """Check a trial that stopped early. Only what no later call could have mended fails, and the rest is skipped."""
    called = {call.name for call in calls}
    undecided = [check_order(calls, before, after) for before, after in assertions.before if after not in called]
    checks = []
    for check in check_route(test, assertions, calls):
        if check.status == "fail" and check not in undecided:
            checks.append(check)
        else:
            checks.append(Check(check.name, "skipped", "the run stopped"))
    return checks


def _check_arguments(test: Pinned, calls: Sequence[ToolCall]) -> list[Check]:
    if test.from_npm:
        return []
    free_text_tools = _free_text_tools(test)
    return check_well_formed([call for call in calls if call.name not in free_text_tools])


def _free_text_tools(test: Pinned) -> set[str]:
    """Name the baseline's tools that are no functions. They take free text, which reads as `_raw`, like broken JSON."""
    names = set()
    for step in test.steps:
        with_raw_input = {call.name for call in step.answer.calls if "_raw" in call.args}
        if with_raw_input:
            functions = {tool.name for tool in step.dialect.reader.tools(step.request)}
            names |= with_raw_input - functions
    return names


def is_same_call(a: ToolCall, b: ToolCall, ignore_args: bool) -> bool:
    return a.name == b.name and (ignore_args or same_json(a.args, b.args))


def divergence(test: Pinned, index: int, expected: Sequence[ToolCall], got: Sequence[ToolCall]) -> Check:
    """Make the failed check for a step with the wrong calls. Arguments are shown where names would not explain it."""
    same_names = len(expected) == len(got) and {call.name for call in expected} <= {call.name for call in got}
    expected_text = listed(expected, with_args=same_names)
    got_text = listed(got, with_args=same_names)
    return Check("sequence", "fail", f"step {index + 1}/{len(test.steps)}: expected {expected_text}, got {got_text}")


def check_exact_sequence(test: Pinned, route: Sequence[Sequence[ToolCall]], ignore_args: bool) -> Check:
    """Check that every step made the baseline's calls. `route` has the calls of each step of a finished trial."""
    for index, step in enumerate(test.steps):
        calls = route[index] if index < len(route) else []
        if pair_calls(step.answer.calls, calls, ignore_args) is None:
            return divergence(test, index, step.answer.calls, calls)
    return Check("sequence", "pass", "")


def check_subsequence(test: Pinned, calls: Sequence[ToolCall], ignore_args: bool) -> Check:
    """Check that the baseline's steps come in order, with anything between. One step's calls may come in any order."""
    unmatched = dict(enumerate(calls))  # By position.
    start = 0  # The position after the last call of the steps so far.
    for index, step in enumerate(test.steps):
        matched = []
        for expected in step.answer.calls:
            positions = [position for position, call in unmatched.items() if is_same_call(expected, call, ignore_args)]
            in_order = [position for position in positions if position >= start]
            if in_order:
                matched.append(in_order[0])
                del unmatched[in_order[0]]
            elif positions:
                return _out_of_order(test, index, expected, calls[start - 1], calls)
            else:
                return _missing_call(test, index, expected, list(unmatched.values()), calls)
        if matched:
            start = max(matched) + 1
    return Check("sequence", "pass", "")


def _out_of_order(test: Pinned, index: int, early: ToolCall, late: ToolCall, calls: Sequence[ToolCall]) -> Check:
    """Make the failed check for a call that came before one that it should follow."""
    with_args = early.name == late.name
    expected = f"{listed([early], with_args=with_args)} after {listed([late], with_args=with_args)}"
    detail = f"expected {expected}, but the order is swapped: got {listed(calls, with_args=with_args)}"
    return Check("sequence", "fail", f"step {index + 1}/{len(test.steps)}: {detail}")


def _missing_call(
    test: Pinned, index: int, expected: ToolCall, unmatched: Sequence[ToolCall], calls: Sequence[ToolCall]
) -> Check:
    """Make the failed check for a call that was not made, or only with other arguments."""
    same_name = [call for call in unmatched if call.name == expected.name]
    if same_name:
        return divergence(test, index, [expected], same_name[:1])
    was_made = any(call.name == expected.name for call in calls)
    fault = "it was not called again" if was_made else "it was never called"
    detail = f"expected [{expected.name}], but {fault}: got {listed(calls, with_args=False)}"
    return Check("sequence", "fail", f"step {index + 1}/{len(test.steps)}: {detail}")
