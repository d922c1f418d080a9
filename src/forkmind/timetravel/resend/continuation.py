"""What a client added between one recorded request and the next, ready to follow another reply."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forkmind.history.lineage_keys import message_keys
from forkmind.wire.dialect import Dialect, Slot
from forkmind.wire.neutral import Message, Part, ToolCall, calls_in


class Added(NamedTuple):
    items: list[Any]
    echoed: list[ToolCall] | None  # The reply's calls as the client sent them back; None if it dropped the reply.
    rewrote: bool = False  # The client also changed earlier history.


def added_after(dialect: Dialect, before: list[Any], reply: Sequence[Part], after: list[Any]) -> Added | None:
    """None when the next request does not go on from this one at all."""
    messages = [dialect.reader.message(item) for item in after]
    traces = [message_keys(message) for message in messages]
    asked = [atom for item in before for atom in message_keys(dialect.reader.message(item)).part_keys]
    covered: list[int] = []
    start = 0
    while start < len(after) and len(covered) < len(asked):
        covered += traces[start].part_keys
        start += 1
    rewrote = covered != asked
    if rewrote:
        own = {atom for parts in (reply, *([part] for part in reply)) for atom in _atoms(parts)}
        start = next((at for at in range(len(after))[::-1] if own.intersection(traces[at].part_keys)), -1)
        if start < 0:
            return None
        while start and messages[start - 1].role == "assistant":
            start -= 1
    first = next((at for at in range(start, len(after)) if messages[at].role != "system"), len(after))
    if first == len(after) or messages[first].role != "assistant":
        return Added(after[start:], None)
    end = next((at for at in range(first, len(after)) if messages[at].role != "assistant"), len(after))
    # Some clients put each parallel call just ahead of its own result.
    ids = {call.id for call in calls_in(reply)}
    echo = [at for at in range(first, len(after)) if at < end or any(c.id in ids for c in calls_in(messages[at].parts))]
    echoed = [call for at in echo for call in calls_in(messages[at].parts)]
    return Added([after[at] for at in range(end, len(after)) if at not in echo], echoed, rewrote)


def _atoms(parts: Sequence[Part]) -> tuple[int, ...]:
    return message_keys(Message("assistant", tuple(parts))).part_keys


def answer_new_calls(
    dialect: Dialect, added: Added, recorded: Sequence[ToolCall], new: Sequence[ToolCall], twins: Sequence[int]
) -> None:
    """Give the results in `added` the new calls' ids, and put them in the new calls' order."""
    echoed_ids = [call.id for call in added.echoed or ()]
    if {call.id for call in recorded} <= set(echoed_ids):
        echoed_ids = [call.id for call in recorded]  # Otherwise the ids were made up, in the reply's order.
    free = dialect.editor.results(added.items)
    slots = {}
    for index, call_id in enumerate(echoed_ids):
        slot = next((slot for slot in free if slot.holder[slot.at].get(slot.id_field) == call_id), None)
        if slot:
            slots[index] = slot
            free = [other for other in free if other is not slot]
    answers = [
        {**slots[twin].holder[slots[twin].at], slots[twin].id_field: call.id}
        for call, twin in zip(new, twins, strict=True)
        if twin in slots
    ]
    places = [slot for slot in dialect.editor.results(added.items) if any(_is(slot, one) for one in slots.values())]
    for place, answer in zip(places, answers, strict=False):
        place.holder[place.at] = answer


def _is(one: Slot, other: Slot) -> bool:
    return one.holder is other.holder and one.at == other.at
