"""The tool results that a baseline holds, for a run that leaves its route. Each goes only to the same call."""

from collections.abc import Sequence
from dataclasses import dataclass

from forkmind.regression.checking import is_same_call
from forkmind.regression.model import Step
from forkmind.timetravel.pairing import same_json
from forkmind.wire.neutral import ToolCall, ToolResult

_BEFORE_THE_PATH = -1


@dataclass(eq=False)
class RecordedResult:
    step: int
    call: ToolCall
    result: ToolResult
    used: bool


def _answered_calls(step: Step) -> list[tuple[ToolCall, ToolResult]]:
    """In the order of the results. Ids can repeat, so a result answers the oldest open call with its id."""
    waiting: list[ToolCall] = []
    pairs = []
    for part in (part for message in step.dialect.messages(step.request) for part in message.parts):
        if isinstance(part, ToolCall):
            waiting.append(part)
        elif isinstance(part, ToolResult) and (call := next((c for c in waiting if c.id == part.call_id), None)):
            waiting.remove(call)
            pairs.append((call, part))
    return pairs


class RecordedResults:
    def __init__(self, steps: Sequence[Step], ignore_args: bool) -> None:
        self._ignore_args = ignore_args
        self._all = [RecordedResult(_BEFORE_THE_PATH, *pair, True) for pair in _answered_calls(steps[0])]
        for index, (step, following) in enumerate(zip(steps, steps[1:], strict=False)):  # noqa: RUF007
            calls = step.answer.calls
            latest = _answered_calls(following)[-len(calls) :]
            for call in calls:
                named = [pair for pair in latest if pair[0].name == call.name]
                # A client makes up ids for calls that had none.
                if pair := next((pair for pair in named if call.id in (None, pair[0].id)), None):
                    latest.remove(pair)
                    self._all.append(RecordedResult(index, call, pair[1], False))

    def is_untouched(self, step: int) -> bool:
        return not any(one.used for one in self._all if one.step == step)

    def use_step(self, step: int) -> None:
        for one in self._all:
            one.used |= one.step == step

    def has_unused(self, call: ToolCall) -> bool:
        return any(not one.used and is_same_call(one.call, call, self._ignore_args) for one in self._all)

    def take(self, call: ToolCall, first_step: int) -> RecordedResult | None:
        """A call that was made several times gets its results in order, from `first_step` on, and then the last."""
        fitting = [one for one in self._all if is_same_call(one.call, call, self._ignore_args)]
        fitting = [one for one in fitting if same_json(one.call.args, call.args)] or fitting
        found = next((one for one in fitting if not one.used and one.step >= first_step), None)
        found = found or next(reversed(fitting), None)
        if found:
            found.used = True
        return found
