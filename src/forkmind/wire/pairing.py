"""Finds the call that each tool result answers. Gemini and Ollama may give no ids, and some servers repeat one."""

from collections.abc import Iterable, Sequence

from forkmind.wire.neutral import Part, ToolCall, ToolResult
from forkmind.wire.slots import Slot


class CallPairing:
    """Takes a conversation's calls and results in order. Where ids do not pair them, their order does."""

    def __init__(self) -> None:
        self._latest_by_id: dict[str | None, ToolCall] = {}
        self._unanswered: list[ToolCall] = []  # Of the latest reply.
        self._results_have_begun = False

    def add_call(self, call: ToolCall) -> None:
        if self._results_have_begun:  # This is a new reply.
            self._unanswered.clear()
            self._results_have_begun = False
        self._unanswered.append(call)
        self._latest_by_id[call.id] = call

    def answer(self, call_id: str | None) -> ToolCall:
        """The call that the next result answers, given that result's id. It has no name if it was never made."""
        self._results_have_begun = True
        for index, call in enumerate(self._unanswered):
            if call_id in (None, call.id):  # Google's client leaves out a result's id, even if its call has one.
                return self._unanswered.pop(index)
        return self._latest_by_id.get(call_id) or ToolCall(call_id, "", {})

    def read(self, parts: Iterable[Part]) -> list[tuple[ToolResult, ToolCall]]:
        """Take the next message's parts, and return each of its results with its call."""
        pairs = []
        for part in parts:
            if isinstance(part, ToolCall):
                self.add_call(part)
            elif isinstance(part, ToolResult):
                pairs.append((part, self.answer(part.call_id)))
        return pairs


def result_index(slot: Slot, results: Sequence[ToolResult]) -> int | None:
    """Which of a message's results holds this slot of that message. None if the slot is in no result."""
    if slot.kind != "result":
        return None
    with_same_id = [index for index, result in enumerate(results) if result.call_id == slot.call_id]
    return with_same_id[slot.earlier_results] if slot.earlier_results < len(with_same_id) else None
