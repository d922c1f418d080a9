"""The places in a chat request whose content can be left out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from forkmind.wire.chat.read import REASONING_FIELDS, called_tool
from forkmind.wire.jsontext import Json, as_list, as_object
from forkmind.wire.neutral import Role, read_id, read_role
from forkmind.wire.slots import Slot, SlotKind, argument_slot, description_slots, openai_content_slots, text_slot

_KIND_BY_ROLE: dict[Role, SlotKind] = {"system": "system", "tool": "result"}


class ChatSlotFinder:
    """The `SlotFinder` of the chat dialect."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        fields = as_object(item)
        if not fields.get("reasoning_details"):  # Those are signed, and the plain fields repeat them.
            for name in REASONING_FIELDS:
                yield from text_slot(fields.get(name), (name,), "reasoning")
        kind = _KIND_BY_ROLE.get(read_role(fields.get("role")), "message")
        call_id = read_id(fields.get("tool_call_id"))
        for slot in openai_content_slots(fields.get("content"), ("content",), kind, "text", call_id):
            is_beside_calls = slot.path == ("content",) and fields.get("tool_calls")
            yield replace(slot, removable=slot.path) if is_beside_calls else slot
        yield from text_slot(fields.get("refusal"), ("refusal",), "message")
        for index, call in enumerate(as_list(fields.get("tool_calls"))):
            for slot in _call_slots(as_object(call)):
                yield slot.under("tool_calls", index)
        legacy_call = as_object(fields.get("function_call"))
        yield from argument_slot(
            legacy_call.get("arguments"), ("function_call", "arguments"), legacy_call.get("name"), None
        )

    def in_settings(self, request: Json) -> Iterator[Slot]:
        return description_slots(request, "tools", "functions", "response_format")

    def required_word(self, request: Json) -> str | None:
        return "json" if as_object(request.get("response_format")).get("type") == "json_object" else None


def _call_slots(call: Json) -> Iterator[Slot]:
    tool = called_tool(call)
    path = ("custom", "input") if tool is call.get("custom") else ("function", "arguments")
    return argument_slot(tool.get(path[1]), path, tool.get("name"), read_id(call.get("id")))
