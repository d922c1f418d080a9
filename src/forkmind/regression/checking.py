"""Checking what a model did against a test's assertions. The judge is in `judge.py`, because it makes a call."""

from collections.abc import Sequence

from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.model import BaselineAnswer, Pinned
from forkmind.regression.results import Check
from forkmind.regression.textchecks import check_similarity, check_text
from forkmind.regression.toolchecks import check_called, check_not_called, check_order, check_well_formed, listed
from forkmind.timetravel.pairing import same_json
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
    checks += _check_arguments(test, answer.calls)
    return checks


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


def check_subsequence(test: Pinned, calls: Sequence[ToolCall], ignore_args: bool) -> Check:
    """Check that the baseline's steps come in order, with anything between. One step's calls may come in any order."""
    remaining = list(calls)
    for index, step in enumerate(test.steps):
        matched: list[int] = []  # Positions in `remaining`.
        for expected in step.answer.calls:
            positions = [
                position
                for position, call in enumerate(remaining)
                if position not in matched and is_same_call(expected, call, ignore_args)
            ]
            if not positions:
                same_name = [call for call in remaining if call.name == expected.name]
                return divergence(test, index, [expected], same_name[:1] or remaining)
            matched.append(positions[0])
        if matched:
            remaining = remaining[max(matched) + 1 :]
    return Check("sequence", "pass", "")
