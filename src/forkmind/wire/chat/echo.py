"""Sending a chat reply back as history."""

import copy

from forkmind.wire.editing import portable_id
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text, first_object

# The fields of a reply that a provider wants back. Others, such as `annotations`, are refused by strict servers.
_ECHOED_FIELDS = ("role", "content", "tool_calls", "function_call", "reasoning_content", "reasoning_details")


def reply_items(response: Json) -> list[Json]:
    """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""
    message = as_object(first_object(response.get("choices")).get("message"))
    item: Json = {"role": "assistant", "content": None}
    for name in _ECHOED_FIELDS:
        if message.get(name):
            item[name] = copy.deepcopy(message[name])
    for number, call in enumerate(as_objects(item.get("tool_calls"))):
        call.pop("index", None)
        call["id"] = as_text(call.get("id")).strip() or portable_id(response.get("id"), number, call)
        call.setdefault("type", "function")
        function = as_object(call.get("function"))
        if "function" in call and not function.get("arguments"):
            call["function"] = {**function, "arguments": "{}"}
    if item["content"] is None and "tool_calls" not in item:
        item["content"] = as_text(message.get("refusal"))
    return [item]
