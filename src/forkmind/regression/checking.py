"""A test's assertions, held against what a model did. The judge is apart, because it makes a call."""

from collections.abc import Sequence

from forkmind.regression.assertions import Assertions, RouteAssertions
from forkmind.regression.model import BaselineAnswer, Pinned
from forkmind.regression.results import Check
from forkmind.regression.textchecks import check_similarity, check_text
from forkmind.regression.toolchecks import check_called, check_not_called, check_order, check_well_formed, listed
from forkmind.timetravel.pairing import same_json
from forkmind.wire.neutral import ToolCall


def _check_arguments(test: Pinned, calls: Sequence[ToolCall]) -> list[Check]:
    """A tool that is no function takes free text, which also reads as `_raw`."""
    free_form = {
        call.name
        for step in test.steps
        for call in step.answer.calls
        if "_raw" in call.args and call.name not in (tool.name for tool in step.dialect.reader.tools(step.request))
    }
    return [] if test.from_npm else check_well_formed([call for call in calls if call.name not in free_form])


def check_answer(test: Pinned, wanted: Assertions, answer: BaselineAnswer) -> list[Check]:
    checks = check_text(wanted, answer.as_text(test.from_npm))
    texts = (one.as_text(test.from_npm) for one in (test.steps[0].answer, answer))
    checks += check_similarity(wanted.min_similarity, *texts)
    if wanted.tools:
        checks += check_called(answer.calls, wanted.tools.called, wanted.tools.exact)
        checks += check_not_called(answer.calls, wanted.tools.not_called)
    return checks + _check_arguments(test, answer.calls)


def check_route(test: Pinned, wanted: RouteAssertions, calls: Sequence[ToolCall]) -> list[Check]:
    return [
        *check_not_called(calls, wanted.not_called),
        *(check_order(calls, before, after) for before, after in wanted.before),
        *_check_arguments(test, calls),
    ]


def check_route_so_far(test: Pinned, wanted: RouteAssertions, calls: Sequence[ToolCall]) -> list[Check]:
    """For a run that stopped early. Only what no later call could have mended has failed, and nothing has passed."""
    made = {call.name for call in calls}
    undecided = [check_order(calls, before, after) for before, after in wanted.before if after not in made]
    return [
        check if check.status == "fail" and check not in undecided else Check(check.name, "skipped", "the run stopped")
        for check in check_route(test, wanted, calls)
    ]


def is_same_call(one: ToolCall, other: ToolCall, ignore_args: bool) -> bool:
    return one.name == other.name and (ignore_args or same_json(one.args, other.args))


def divergence(test: Pinned, index: int, expected: Sequence[ToolCall], got: Sequence[ToolCall]) -> Check:
    """Arguments are shown where the names alone would not explain it."""
    with_args = {call.name for call in expected} <= {call.name for call in got} and len(expected) == len(got)
    sides = (listed(calls, with_args=with_args) for calls in (expected, got))
    return Check("sequence", "fail", "step {}/{}: expected {}, got {}".format(index + 1, len(test.steps), *sides))


def check_subsequence(test: Pinned, calls: Sequence[ToolCall], ignore_args: bool) -> Check:
    """The baseline's steps in order, with anything between. Calls that it made at once may come in any order."""
    start = 0
    for index, step in enumerate(test.steps):
        taken: list[int] = []
        for call in step.answer.calls:
            later = (at for at in range(start, len(calls)) if at not in taken)
            found = next((at for at in later if is_same_call(call, calls[at], ignore_args)), None)
            if found is None:
                same_name = [one for one in calls[start:] if one.name == call.name]
                return divergence(test, index, [call], same_name[:1] or calls[start:])
            taken.append(found)
        start = max(taken, default=start - 1) + 1
    return Check("sequence", "pass", "")
