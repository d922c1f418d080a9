"""Pointing out a test whose pass says nothing, since it has nothing to hold an answer to."""

from forkmind.regression.assertions import Assertions
from forkmind.regression.model import Pinned, Step
from forkmind.regression.request_pool import NewMessages


def empty_test_notes(test: Pinned) -> list[str]:
    """Return a note if the test passes whatever the model says."""
    assertions = test.assertions
    if assertions.judge or assertions.code or assertions.limits:
        return []
    if isinstance(assertions, Assertions):
        texts = assertions.contains or assertions.not_contains or assertions.regex or assertions.min_similarity
        if texts or assertions.json_schema is not None or assertions.tools or assertions.never:
            return []
        return ["It has no check, so any answer passes. Pin it with a phrase, a tool or a judge."]
    if any(step.answer.calls for step in test.steps) or offered_tools(test.steps):
        return []
    return ["It has no tools, so any wording passes. To test the answer, pin it as a case or give it a judge."]


def offered_tools(steps: list[Step]) -> set[str]:
    new_messages = NewMessages()
    names: set[str] = set()
    for step in steps:
        tools = step.dialect.reader.tools(new_messages.only(step.dialect, step.request))
        names.update(tool.name for tool in tools)
    return names
