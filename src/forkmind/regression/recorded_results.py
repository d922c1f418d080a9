"""The tool results that a baseline holds, for a run that leaves its route. Each goes only to the same call."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from forkmind.regression.checking import is_same_call
from forkmind.regression.kept_messages import shared_length
from forkmind.regression.long_texts import with_texts
from forkmind.regression.model import Step
from forkmind.regression.toolchecks import listed
from forkmind.timetravel.pairing import find_echoes, same_json
from forkmind.timetravel.resend.cursor import ToolAnswer
from forkmind.wire.dialect import Dialect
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


_AnsweredCall = tuple[ToolCall, ToolAnswer]


@dataclass(frozen=True, kw_only=True)
class _ReadMessage:
    """The calls that one message answers, and those that are still unanswered after it."""

    answered: list[_AnsweredCall]
    unanswered: list[ToolCall]


class _CallReader:
    """Pairs the calls in a path's requests with their results. It skips the start that a request shares with the last.

    Ids can repeat, so a result answers the oldest unanswered call with its id.
    """

    def __init__(self) -> None:
        self._previous: Step | None = None
        self._read: list[_ReadMessage] = []  # One for each message of the previous request.

    def newly_answered(self, step: Step) -> list[_AnsweredCall]:
        """Return the calls that this request answers and the one before did not, in the order of the results."""
        dialect = step.dialect
        history = dialect.history(step.request)
        kept = 0
        if self._previous and self._previous.dialect is dialect:
            kept = shared_length(dialect.history(self._previous.request), history)
        earlier_calls = [call for message in self._read[kept:] for call, _ in message.answered]
        self._previous = step
        del self._read[kept:]

        new = []
        for item in history[kept:]:
            message = _read_message(dialect, with_texts(item), self._read[-1].unanswered if self._read else [])
            self._read.append(message)
            for call, result in message.answered:
                if call in earlier_calls:
                    earlier_calls.remove(call)
                else:
                    new.append((call, result))
        return new


def _read_message(dialect: Dialect, item: Any, unanswered_before: list[ToolCall]) -> _ReadMessage:
    unanswered = list(unanswered_before)
    answered = []
    for piece in split(dialect, item)[1]:
        for part in dialect.reader.message(piece).parts:
            if isinstance(part, ToolCall):
                unanswered.append(part)
            elif isinstance(part, ToolResult):
                same_id = [call for call in unanswered if call.id == part.call_id]
                if same_id:
                    unanswered.remove(same_id[0])
                    answered.append((same_id[0], ToolAnswer(result=part, dialect=dialect, piece=piece)))
    return _ReadMessage(answered=answered, unanswered=unanswered)


def stub_notes(steps: Sequence[Step]) -> list[str]:
    """Point out the calls that a baseline answers with a stub, since the steps after them follow from an error."""
    answered = _CallReader().newly_answered(steps[-1])
    stubbed = [call for call, answer in answered if _STUB_TEXT in text_of(answer.result.parts)]
    if not stubbed:
        return []
    return [
        f"The baseline answers {listed(stubbed, with_args=False)} with a tool error, since no result was recorded. "
        "For the real result, record your program and pin its path under this name, which keeps the checks."
    ]


def _results_of_step(index: int, step: Step, candidates: list[_AnsweredCall]) -> list[RecordedResult]:
    """Find the results of a step's calls, among those that are new in the following request."""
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
        reader = _CallReader()
        self._results = [
            RecordedResult(step=_BEFORE_THE_PATH, call=call, result=result, used=True)
            for call, result in reader.newly_answered(steps[0])
        ]
        for index, (step, following) in enumerate(pairwise(steps)):
            self._results += _results_of_step(index, step, reader.newly_answered(following))

    def is_untouched(self, step: int) -> bool:
        """Return whether none of a step's results has been used."""
        return not any(recorded.used for recorded in self._results if recorded.step == step)

    def steps_with_unused(self) -> set[int]:
        return {recorded.step for recorded in self._results if not recorded.used}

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
