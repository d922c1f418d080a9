"""Telling a task from a cause when the user named no right answer.

Agents wrap their task in instructions, so it can be anywhere in the first user message. Without it the model does
something else, as it does without a cause. But without a cause it still does the task, so the two answers differ.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from forkmind.blame.search import Findings, verdicts
from forkmind.blame.spans import Span
from forkmind.history.models import Turn
from forkmind.wire.jsontext import dumps


def with_task_as_prerequisite(
    findings: Findings[Span], opening: Collection[Span], answers_without: Mapping[Span, list[Turn]]
) -> Findings[Span]:
    """Acquit each cause in the opening message without which the model never does as without a cause elsewhere."""
    elsewhere = [cause.span for cause in findings.causes if cause.role == "together" and cause.span not in opening]
    right_actions = {_action(turn) for span in elsewhere for turn in answers_without.get(span, [])}
    if not right_actions:
        return findings

    causes = []
    tasks = []
    for cause in findings.causes:
        if right_actions.isdisjoint(map(_action, answers_without.get(cause.span, []))) and cause.span in opening:
            tasks.append(cause.span)
        else:
            causes.append(cause)
    if len(causes) == 1:
        causes = [replace(causes[0], role="alone")]
    _, reason = verdicts.found(len(causes), causes[0].role, is_complete=findings.complete)
    return replace(findings, reason=reason, causes=causes, prerequisites=tasks + findings.prerequisites)


def _action(turn: Turn) -> bytes:
    """What an answer does: its calls, or else its text."""
    return dumps([[call.name, call.args] for call in turn.tool_calls] or turn.text)
