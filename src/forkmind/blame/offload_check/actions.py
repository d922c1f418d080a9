"""Compares the answers to a step by what they do: the tools that they call, and the arguments that they give."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from forkmind.blame.offload_check.models import CheckedStep, OffloadOutcome
from forkmind.history.models import Turn
from forkmind.history.read.call_previews import arguments_line, start_of, written_call
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import ToolCall

_Argument = tuple[str, str]  # A tool's name, and that of one of its arguments.

_TEXT_REPLY = "(reply)"  # Stands as the tool's name for an answer that calls none.
_WRITTEN_CALL = "(written call)"
_FREE_SHARE = 0.8
_LEAST_SIGHTINGS = 3


@dataclass(frozen=True, kw_only=True)
class StepAnswers:
    """What one step got. `offloaded` is the provider's error if it refused that request."""

    step: int
    ref: str
    plain: Turn
    plain_again: Turn
    offloaded: Turn | str
    capsules: Collection[str]  # The ids in the offloaded request's handles.
    tools: Collection[str]  # Those that the request offers.


def free_arguments(answered: Sequence[StepAnswers]) -> set[_Argument]:
    """The arguments that the model words anew nearly every time, with no offloading. They can show no change."""
    sightings: Counter[_Argument] = Counter()
    differences: Counter[_Argument] = Counter()
    for answers in answered:
        for first, second in zip(_calls(answers.plain), _calls(answers.plain_again), strict=False):
            if first.name != second.name:
                continue
            for name, value in first.args.items():
                sightings[first.name, name] += 1
                differences[first.name, name] += value != second.args.get(name)
    return {
        argument
        for argument, count in sightings.items()
        if count >= _LEAST_SIGHTINGS and differences[argument] >= count * _FREE_SHARE
    }


def compare_answers(answers: StepAnswers, free: Collection[_Argument]) -> CheckedStep:
    offloaded = answers.offloaded
    return CheckedStep(
        step=answers.step,
        ref=answers.ref,
        outcome=_outcome(answers, free),
        changed_anyway=_action(answers.plain, free) != _action(answers.plain_again, free),
        plain=_line(answers.plain),
        plain_again=_line(answers.plain_again),
        offloaded=start_of(offloaded) if isinstance(offloaded, str) else _line(offloaded),
    )


def _outcome(answers: StepAnswers, free: Collection[_Argument]) -> OffloadOutcome:
    if isinstance(answers.offloaded, str):
        return "refused"
    if _asks_to_restore(answers.offloaded, answers) and not _asks_to_restore(answers.plain, answers):
        return "restores"
    return "same" if _action(answers.offloaded, free) == _action(answers.plain, free) else "changed"


def _asks_to_restore(turn: Turn, answers: StepAnswers) -> bool:
    """Whether the answer names a capsule in a call. A call of a tool that the agent lacks would restore nothing."""
    for call in _calls(turn):
        if call.name in answers.tools or call.name == _WRITTEN_CALL:
            arguments = dumps(call.args).decode()
            if any(capsule in arguments for capsule in answers.capsules):
                return True
    return False


def _calls(turn: Turn) -> list[ToolCall]:
    """An answer's calls, by name. The action in its text, or else the text itself, stands for a call."""
    if turn.tool_calls:
        return sorted(turn.tool_calls, key=lambda call: call.name)
    if written := written_call(turn.text):
        return [ToolCall(None, _WRITTEN_CALL, {"text": written})]
    return [ToolCall(None, _TEXT_REPLY, {"text": turn.text.strip() or turn.refusal})]


def _action(turn: Turn, free: Collection[_Argument]) -> list[tuple[str, str]]:
    """What an answer does, in a form that no order of calls or of keys changes."""
    action = []
    for call in _calls(turn):
        kept = {name: value for name, value in call.args.items() if (call.name, name) not in free}
        action.append((call.name, _canonical(kept)))
    return sorted(action)


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=repr)


def _line(turn: Turn) -> str:
    calls = ", ".join(f"{call.name}({arguments_line(call.args)})" for call in turn.tool_calls)
    return calls or written_call(turn.text) or start_of(turn.text or turn.refusal)
