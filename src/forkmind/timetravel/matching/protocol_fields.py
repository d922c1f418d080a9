"""Taking ids and cache markers out of a request, only where a wire format defines them.

A key of the same name in a tool's arguments, result or schema is the program's own data, and stays.
"""

from collections.abc import Mapping

from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import is_cache_point
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text

_LISTS_OF_BLOCKS = ("system", "tools", "content", "output", "tool_calls")
_WRAPPED_BLOCKS = ("function", "source", "toolConfig")
_MESSAGE_IDS = ("id", "call_id", "tool_call_id", "approval_request_id")


def remove_cache_markers(holder: Json) -> None:
    """Remove the markers from a request or a message, and from its blocks. Clients move them from call to call."""
    if as_object(holder.get("cache_control")).get("type") == "ephemeral":
        del holder["cache_control"]
    for name in _LISTS_OF_BLOCKS:
        if isinstance(holder.get(name), list):
            holder[name] = [block for block in holder[name] if not is_cache_point(block)]
        for block in as_objects(holder.get(name)):
            remove_cache_markers(block)
    for name in _WRAPPED_BLOCKS:
        if block := as_object(holder.get(name)):
            remove_cache_markers(block)


def remove_ids(dialect: Dialect, message: Json, call_numbers: Mapping[str, int]) -> None:
    """Remove the ids that a provider made up. A result gets its call's number, which says what it answers."""
    results = [(slot, call_numbers.get(as_text(slot.call_id), 0)) for slot in dialect.editor.results([message])]

    for name in _MESSAGE_IDS:
        message.pop(name, None)
    as_object(message.get("audio")).pop("id", None)
    for part in (*as_objects(message.get("tool_calls")), *as_objects(message.get("reasoning_details"))):
        part.pop("id", None)
    for block in as_objects(message.get("content")):
        as_object(block.get("toolUse")).pop("toolUseId", None)
        block_type = as_text(block.get("type"))
        if block_type.endswith("tool_use"):
            block.pop("id", None)
            as_object(block.get("caller")).pop("tool_id", None)
        elif block_type.endswith("tool_result"):
            block.pop("tool_use_id", None)
    for part in as_objects(message.get("parts")):
        as_object(part.get("functionCall")).pop("id", None)

    for slot, number in results:
        slot.result[slot.id_field] = f"call {number:09}"  # Padded, since results are sorted by this text.
