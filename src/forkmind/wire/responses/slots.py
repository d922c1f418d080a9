"""The places in a Responses request whose content can be left out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from forkmind.wire.jsontext import Json, as_list, as_object, as_text
from forkmind.wire.neutral import read_id, read_role
from forkmind.wire.slots import (
    BLANK_IMAGE,
    Slot,
    SlotKind,
    argument_slot,
    description_slots,
    openai_content_slots,
    text_slot,
)

# A computer call's result must be a screenshot. So a blank one stands in for it.
_BLANK_SCREENSHOT = {"type": "computer_screenshot", "image_url": BLANK_IMAGE.url}


class ResponsesSlotFinder:
    """The `SlotFinder` of the responses dialect."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        yield from text_slot(item, (), "message")
        fields = as_object(item)
        call_id = read_id(fields.get("call_id"))
        match as_text(fields.get("type")) or "message":
            case "message" | "agent_message":
                kind: SlotKind = "system" if read_role(fields.get("role")) == "system" else "message"
                yield from openai_content_slots(fields.get("content"), ("content",), kind, "input_text")
            case "reasoning" if not fields.get("encrypted_content"):
                yield from openai_content_slots(fields.get("content"), ("content",), "reasoning", "reasoning_text")
            case "function_call":
                yield from argument_slot(fields.get("arguments"), ("arguments",), fields.get("name"), call_id)
            case "custom_tool_call":
                yield from argument_slot(fields.get("input"), ("input",), fields.get("name"), call_id)
            case "local_shell_call" | "shell_call" | "apply_patch_call":
                for slot in _action_slots(fields):
                    yield replace(slot, tool=fields["type"].removesuffix("_call"), call_id=call_id)
            case "computer_call_output":
                yield Slot(
                    path=("output",),
                    kind="result",
                    text="[screenshot]",
                    call_id=call_id,
                    stand_in=_BLANK_SCREENSHOT,
                    carrier=_user_text,
                )
            case "shell_call_output":
                for index, output in enumerate(as_list(fields.get("output"))):
                    for name in ("stdout", "stderr"):
                        yield from text_slot(as_object(output).get(name), ("output", index, name), "result", call_id)
            case wire_type if wire_type.endswith("_call_output") or wire_type == "mcp_call":
                yield from openai_content_slots(fields.get("output"), ("output",), "result", "input_text", call_id)
            case _:  # Such as a list of tools that was found, or added.
                yield from description_slots(fields, "tools")

    def in_settings(self, request: Json) -> Iterator[Slot]:
        yield from text_slot(request.get("instructions"), ("instructions",), "system")
        yield from description_slots(request, "tools", "text")

    def required_word(self, request: Json) -> str | None:
        output_format = as_object(as_object(request.get("text")).get("format"))
        return "json" if output_format.get("type") == "json_object" else None


def _action_slots(call: Json) -> Iterator[Slot]:
    """The texts in a call of a built-in tool. The provider checks its fields, so all of them stay."""
    yield from text_slot(as_object(call.get("operation")).get("diff"), ("operation", "diff"), "arguments")
    for name in ("command", "commands"):
        for index, command in enumerate(as_list(as_object(call.get("action")).get(name))):
            yield from text_slot(command, ("action", name, index), "arguments")


def _user_text(text: str) -> Json:
    return {"type": "message", "role": "user", "content": text}
