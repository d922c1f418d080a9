"""What a client added between one recorded request and the next, ready to follow another reply."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forkmind.history.lineage_keys import message_keys
from forkmind.wire.dialect import Dialect, ResultSlot
from forkmind.wire.neutral import Message, Part, Role, ToolCall, calls_in


class Continuation(NamedTuple):
    """What a client added to its history after a reply."""

    items: list[Any]  # Tool results and user messages. The reply itself is not among them.
    echoed: list[ToolCall] | None  # The reply's calls as the client sent them back; None if it dropped the reply.
    rewrote: bool = False  # The client also changed earlier history.


def added_after(dialect: Dialect, before: list[Any], reply: Sequence[Part], after: list[Any]) -> Continuation | None:
    """What the history `after` has beyond `before` and its reply. None if it does not go on from them at all."""
    messages = [dialect.reader.message(item) for item in after]
    start = _end_of_repeated_history(messages, [dialect.reader.message(item) for item in before])
    rewrote = start is None
    if start is None:
        start = _start_of_reply(messages, reply)
    if start is None:
        return None

    reply_start = _end_of_role(messages, start, "system")
    reply_end = _end_of_role(messages, reply_start, "assistant")
    if reply_end == reply_start:
        return Continuation(after[start:], echoed=None)

    # Some clients put each parallel call just ahead of its own result, so the reply may go on after `reply_end`.
    call_ids = {call.id for call in calls_in(reply)}
    added_items = []
    echoed: list[ToolCall] = []
    for index in range(reply_start, len(after)):
        calls = calls_in(messages[index].parts)
        if index < reply_end or any(call.id in call_ids for call in calls):
            echoed.extend(calls)
        else:
            added_items.append(after[index])
    return Continuation(added_items, echoed, rewrote)


def _end_of_repeated_history(messages: list[Message], earlier: list[Message]) -> int | None:
    """How many of the messages repeat the earlier ones, however they are split. None if they do not repeat them."""
    earlier_keys = [key for message in earlier for key in message_keys(message).part_keys]
    repeated_keys: list[int] = []
    end = 0
    while end < len(messages) and len(repeated_keys) < len(earlier_keys):
        repeated_keys.extend(message_keys(messages[end]).part_keys)
        end += 1
    return end if repeated_keys == earlier_keys else None


def _start_of_reply(messages: list[Message], reply: Sequence[Part]) -> int | None:
    """Where the reply last appears in a history that the client rewrote. Any one part of it is enough."""
    reply_keys = set(_reply_keys(reply))
    for part in reply:
        reply_keys.update(_reply_keys([part]))
    for index in reversed(range(len(messages))):
        if reply_keys.intersection(message_keys(messages[index]).part_keys):
            start = index
            while start and messages[start - 1].role == "assistant":
                start -= 1
            return start
    return None


def _reply_keys(parts: Sequence[Part]) -> tuple[int, ...]:
    return message_keys(Message("assistant", tuple(parts))).part_keys


def _end_of_role(messages: list[Message], start: int, role: Role) -> int:
    """The index of the first message, from `start` on, that has another role."""
    end = start
    while end < len(messages) and messages[end].role == role:
        end += 1
    return end


def answer_new_calls(
    dialect: Dialect, added: Continuation, recorded: Sequence[ToolCall], new: Sequence[ToolCall], twins: Sequence[int]
) -> None:
    """Give the results in `added` the new calls' ids, and put them in the new calls' order.

    `twins` has, for each new call, the index of the same call in `recorded`.
    """
    slots = dialect.editor.results(added.items)
    slot_index_of = _slots_by_call(slots, _ids_in_history(added, recorded))
    new_results = []
    for call, twin in zip(new, twins, strict=True):
        if twin in slot_index_of:
            slot = slots[slot_index_of[twin]]
            new_results.append({**slot.result, slot.id_field: call.id})
    for slot_index, result in zip(sorted(slot_index_of.values()), new_results, strict=False):
        slots[slot_index].put(result)


def _ids_in_history(added: Continuation, recorded: Sequence[ToolCall]) -> list[str | None]:
    """The id under which the client answered each recorded call."""
    recorded_ids = [call.id for call in recorded]
    echoed_ids = [call.id for call in added.echoed or ()]
    if set(recorded_ids) <= set(echoed_ids):
        return recorded_ids
    return echoed_ids  # The client made up ids of its own, in the reply's order.


def _slots_by_call(slots: list[ResultSlot], call_ids: list[str | None]) -> dict[int, int]:
    """Maps the index of each call to that of its result. Ids can repeat, so each result is given once."""
    slot_index_of: dict[int, int] = {}
    for call_index, call_id in enumerate(call_ids):
        for slot_index, slot in enumerate(slots):
            if slot.call_id == call_id and slot_index not in slot_index_of.values():
                slot_index_of[call_index] = slot_index
                break
    return slot_index_of
