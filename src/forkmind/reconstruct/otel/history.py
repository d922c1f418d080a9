"""Makes a span's messages into a history that a provider would take, and tells whether part of it is missing."""

from itertools import groupby

from msgspec import structs

from forkmind.reconstruct.otel.traced_call import TracedCall
from forkmind.wire.neutral import Message, Part, ToolCall, ToolResult, calls_in


def history_of(traced: TracedCall) -> list[Message]:
    neutral = [message for traced_message in traced.messages for message in traced_message.as_neutral()]
    return _with_results_matched(_with_whole_replies(neutral))


def has_gaps(traced: TracedCall, history: list[Message]) -> bool:
    """Whether the model saw messages that the span does not hold."""
    parts = [part for message in history for part in message.parts]
    call_ids = {call.id for call in calls_in(parts)}
    result_ids = {part.call_id for part in parts if isinstance(part, ToolResult) and part.call_id}
    has_empty_question = any(message.role == "user" and not message.parts for message in traced.messages)
    return traced.continues_held_history or has_empty_question or not result_ids <= call_ids


def _with_whole_replies(messages: list[Message]) -> list[Message]:
    """Join the items of each reply, which the Responses API lists apart. Chat wants results right after their calls."""
    joined: list[Message] = []
    for role, group in groupby(messages, key=lambda message: message.role):
        if role == "assistant":
            joined.append(Message(role, tuple(part for message in group for part in message.parts)))
        else:
            joined += group
    return joined


def _with_results_matched(messages: list[Message]) -> list[Message]:
    """OpenLLMetry names a call of the Responses API by its item's id, `fc_...`, and the result by the call's id.

    Such results are paired with their calls in order.
    """
    unanswered: list[ToolCall] = []

    def matched(part: Part) -> Part:
        if isinstance(part, ToolResult) and unanswered:
            return structs.replace(part, call_id=unanswered.pop(0).id)
        return part

    parts = [part for message in messages for part in message.parts]
    result_ids = {part.call_id for part in parts if isinstance(part, ToolResult)}
    history = []
    for message in messages:
        if message.role == "assistant":
            calls = calls_in(message.parts)
            are_misnamed = all(call.id and call.id.startswith("fc_") and call.id not in result_ids for call in calls)
            unanswered = list(calls) if are_misnamed else []
        history.append(Message(message.role, tuple(map(matched, message.parts))))
    return history
