"""The tool results that a baseline holds, for a run that leaves its route. Each goes only to the same call."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from forkmind.regression.checking import is_same_call
from forkmind.regression.model import Step
from forkmind.regression.toolchecks import listed
from forkmind.timetravel.pairing import find_echoes, same_json
from forkmind.timetravel.resend.cursor import ToolAnswer
from forkmind.wire.neutral import Text, ToolCall, ToolResult, text_of
from forkmind.wire.pieces import split

_BEFORE_THE_PATH = -1  # The step of the results that the first request already holds.
_STUB_TEXT = "Error: this tool call was not run, because the test has no recorded result for it."
STUB = ToolAnswer(result=ToolResult(None, (Text(_STUB_TEXT),), is_error=True))


@dataclass(kw_only=True, eq=False)
class RecordedResult:
    """A tool call of the baseline, with the result that the client gave it."""

    step: int
    call: ToolCall
    result: ToolAnswer
    used: bool


def _answered_calls(step: Step) -> list[tuple[ToolCall, ToolAnswer]]:
    """Pair the calls in a request with their results, in the order of the results.

    Ids can repeat, so a result answers the oldest unanswered call with its id.
    """
    dialect = step.dialect
    pieces = [piece for item in dialect.history(step.request) for piece in split(dialect, item)[1]]
    parts = [(part, piece) for piece in pieces for part in dialect.reader.message(piece).parts]
    unanswered: list[ToolCall] = []
    pairs = []
    for part, piece in parts:
        if isinstance(part, ToolCall):
            unanswered.append(part)
        elif isinstance(part, ToolResult):
            same_id = [call for call in unanswered if call.id == part.call_id]
            if same_id:
                unanswered.remove(same_id[0])
                pairs.append((same_id[0], ToolAnswer(result=part, dialect=dialect, piece=piece)))
    return pairs


def stub_notes(steps: Sequence[Step]) -> list[str]:
    """Point out the calls that a baseline answers with a stub, since the steps after them follow from an error."""
    stubbed = [call for call, answer in _answered_calls(steps[-1]) if _STUB_TEXT in text_of(answer.result.parts)]
    if not stubbed:
        return []
    return [
        f"The baseline answers {listed(stubbed, with_args=False)} with a tool error, since no result was recorded. "
        "For the real result, record your program and pin its path under this name, which keeps the checks."
    ]


def _results_of_step(index: int, step: Step, following: Step) -> list[RecordedResult]:
    """Find the results of a step's calls, among those that are new in the following request."""
    earlier_calls = [call for call, _ in _answered_calls(step)]
    candidates = []
    for call, result in _answered_calls(following):
        if call in earlier_calls:
            earlier_calls.remove(call)
        else:
            candidates.append((call, result))
    calls = step.answer.calls
    echoes = find_echoes(calls, [call for call, _ in candidates])
    return [
        RecordedResult(step=index, call=calls[made], result=candidates[sent][1], used=False)
        for made, sent in sorted(echoes.items())
    ]


class RecordedResults:
    """All the tool results of a baseline, and which of them one trial has used."""

    def __init__(self, steps: Sequence[Step], ignore_args: bool) -> None:
        self._ignore_args = ignore_args
        self._results = [
            RecordedResult(step=_BEFORE_THE_PATH, call=call, result=result, used=True)
            for call, result in _answered_calls(steps[0])
        ]
        for index, (step, following) in enumerate(pairwise(steps)):
            self._results += _results_of_step(index, step, following)

    def is_untouched(self, step: int) -> bool:
        """Return whether none of a step's results has been used."""
        return not any(recorded.used for recorded in self._results if recorded.step == step)

    def use_step(self, step: int) -> None:
        """Mark all of a step's results as used."""
        for recorded in self._results:
            if recorded.step == step:
                recorded.used = True

    def has_unused(self, call: ToolCall) -> bool:
        return any(not recorded.used for recorded in self._results_for(call))

    def use_result(self, call: ToolCall, first_step: int) -> RecordedResult | None:
        """Return the result for a call and mark it as used, or return None if the baseline has none.

        A call that was made several times gets its results in order, from `first_step` on, and then the last again.
        """
        candidates = self._results_for(call)
        same_arguments = [recorded for recorded in candidates if same_json(recorded.call.args, call.args)]
        if same_arguments:
            candidates = same_arguments
        if not candidates:
            return None
        unused = [recorded for recorded in candidates if not recorded.used and recorded.step >= first_step]
        chosen = unused[0] if unused else candidates[-1]
        chosen.used = True
        return chosen

    def _results_for(self, call: ToolCall) -> list[RecordedResult]:
        return [recorded for recorded in self._results if is_same_call(recorded.call, call, self._ignore_args)]
