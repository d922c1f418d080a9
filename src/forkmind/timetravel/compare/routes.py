"""Reads the route that a conversation took, and judges how two conversations differ."""

import json
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from forkmind.history.read.call_previews import arguments_line, start_of, whole_written_call
from forkmind.timetravel.compare.conversations import ComparedConversation
from forkmind.timetravel.compare.models import ConversationStatus
from forkmind.timetravel.compare.nodes import reply_text
from forkmind.timetravel.compare.run_steps import RunStep
from forkmind.timetravel.pairing import same_json, shared_start
from forkmind.wire.neutral import ToolCall

Calls = tuple[tuple[str, str], ...]  # The names and arguments of one step's calls, sorted.


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What the model did and said in one conversation. Each entry is filed under its step."""

    route: dict[RunStep, Calls]
    wording: dict[RunStep, str]
    last_step: RunStep

    @property
    def has_failed(self) -> bool:
        return self.last_step.turn.state != "complete"


class Verdict(NamedTuple):
    """How two conversations differ, and the step of each that shows it."""

    status: ConversationStatus
    difference: str | None
    a: RunStep
    b: RunStep


def outcome_of(
    conversation: ComparedConversation, before_branch: Container[RunStep], keep: Container[str] = ()
) -> Outcome:
    """`keep` holds the ids and times that are not new in this run, and so count as they are."""

    def steady(text: str) -> str:
        return conversation.given_values.by_place(conversation.masker.mask(text, False), keep)

    has_tool_calls = any(step.turn.tool_calls for step in conversation.steps)
    route = {}
    wording = {}
    for step in _steps_that_count(conversation):
        if step in before_branch:
            continue
        calls = [
            (call.name, json.dumps(_steady_json(call.args, steady), sort_keys=True)) for call in step.turn.tool_calls
        ]
        was_answered = conversation.exchanges[step].observation is not None
        if was_answered and not has_tool_calls and (written := whole_written_call(step.turn.text)):
            calls = [("", steady(written))]
        if calls:
            route[step] = tuple(sorted(calls))
        if text := reply_text(step.turn).strip():
            wording[step] = steady(text)
    return Outcome(route=route, wording=wording, last_step=conversation.steps[-1])


def _steps_that_count(conversation: ComparedConversation) -> list[RunStep]:
    """Its steps, without those that failed or were asked again, unless the program went on from them."""
    continued = {exchange.parent for exchange in conversation.exchanges.values()}
    last_of_node = {step.node.id: step for step in conversation.steps}
    counted = []
    for step, exchange in conversation.exchanges.items():
        is_final_answer = step.turn.state == "complete" and last_of_node[step.node.id] is step
        if exchange in continued or is_final_answer:
            counted.append(step)
    return counted


def _steady_json(value: Any, steady: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _steady_json(inner, steady) for name, inner in value.items()}
    if isinstance(value, list):
        return [_steady_json(inner, steady) for inner in value]
    if isinstance(value, str):
        return steady(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def judge(a: ComparedConversation, b: ComparedConversation, before_branch: Container[RunStep]) -> Verdict:
    """A route that ends early in a failed call has not changed, but neither is it known to be the same."""
    old = outcome_of(a, before_branch, keep=b.given_values)
    new = outcome_of(b, before_branch, keep=a.given_values)
    step_a, step_b = _first_unequal(old.route, new.route)
    a_went_elsewhere = step_a is not None and (step_b is not None or not new.has_failed)
    b_went_elsewhere = step_b is not None and (step_a is not None or not old.has_failed)
    if a_went_elsewhere or b_went_elsewhere:
        return Verdict("route", _route_change(step_a, step_b), step_a or old.last_step, step_b or new.last_step)
    for side, outcome in (("B", new), ("A", old)):
        if outcome.has_failed:
            error = start_of(outcome.last_step.turn.error or "the reply was cut short")
            return Verdict("failed", f"{side} failed: {error}", old.last_step, new.last_step)
    step_a, step_b = _first_unequal(old.wording, new.wording)
    status: ConversationStatus = "wording" if step_a or step_b else "same"
    return Verdict(status, None, step_a or old.last_step, step_b or new.last_step)


def _first_unequal(
    old: Mapping[RunStep, object], new: Mapping[RunStep, object]
) -> tuple[RunStep | None, RunStep | None]:
    """The step of each side at which the two part. It is None for a side that has ended by then."""
    shared = shared_start(list(old.values()), list(new.values()))
    pairs = list(zip_longest(old, new))
    return pairs[shared] if shared < len(pairs) else (None, None)


def _route_change(a: RunStep | None, b: RunStep | None) -> str:
    """As in `verify_identity → issue_refund`. Where the tools are the same, the arguments that differ are named."""
    old = _calls_by_name(a)
    new = _calls_by_name(b)
    if old and [call.name for call in old] == [call.name for call in new]:
        for before, after in zip(old, new, strict=True):
            if not same_json(before.args, after.args):
                return f"{_with_changed_arguments(before, after)} → {_with_changed_arguments(after, before)}"
    return f"{_action(a)} → {_action(b)}"


def _calls_by_name(step: RunStep | None) -> list[ToolCall]:
    calls = step.turn.tool_calls if step else []
    return sorted(calls, key=lambda call: (call.name, json.dumps(call.args, sort_keys=True)))


def _with_changed_arguments(call: ToolCall, other: ToolCall) -> str:
    changed = {
        name: value
        for name, value in call.args.items()
        if name not in other.args or not same_json(value, other.args[name])
    }
    return f"{call.name}({arguments_line(changed)})"


def _action(step: RunStep | None) -> str:
    if step is None:
        return "no further call"
    names = ", ".join(call.name for call in step.turn.tool_calls)
    return start_of(names or whole_written_call(step.turn.text) or "")
