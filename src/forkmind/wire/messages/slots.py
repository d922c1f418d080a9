"""The places in an Anthropic request whose content can be left out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from forkmind.wire.jsontext import Json, as_list, as_object, as_objects, as_text
from forkmind.wire.messages.read import MessagesReader, is_billing
from forkmind.wire.neutral import Text, describe, read_id
from forkmind.wire.slots import PLACEHOLDER, Path, Slot, SlotKind, argument_slot, description_slots, text_slot


class MessagesSlotFinder:
    """The `SlotFinder` of the messages dialect."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        fields = as_object(item)
        content = fields.get("content")
        has_calls = any(block.get("type") == "tool_use" for block in as_objects(content))
        kind: SlotKind = "system" if fields.get("role") == "system" else "message"
        for slot in _content_slots(content, ("content",), kind, None):
            match slot.path:
                case ("content", int(index), "text") if has_calls and "cache_control" not in as_list(content)[index]:
                    yield replace(slot, removable=("content", index))
                case _:
                    yield slot

    def in_settings(self, request: Json) -> Iterator[Slot]:
        for slot in _content_slots(request.get("system"), ("system",), "system", None):
            if not is_billing(Text(slot.text)):
                yield slot
        yield from description_slots(request, "tools", "output_config", "output_format")

    def required_word(self, request: Json) -> str | None:
        return None


def _content_slots(content: Any, path: Path, kind: SlotKind, call_id: str | None) -> Iterator[Slot]:
    yield from text_slot(content, path, kind, call_id)
    if isinstance(content, dict):
        yield from _block_slots(content, path, kind, call_id)
    for index, block in enumerate(as_list(content)):
        yield from _block_slots(as_object(block), (*path, index), kind, call_id)


def _block_slots(block: Json, path: Path, kind: SlotKind, call_id: str | None) -> Iterator[Slot]:
    content_path = (*path, "content")
    match as_text(block.get("type")):
        case "text":
            yield from text_slot(block.get("text"), (*path, "text"), kind, call_id)
        case "tool_use" | "mcp_tool_use":
            yield from argument_slot(block.get("input"), (*path, "input"), block.get("name"), read_id(block.get("id")))
        case wire_type if wire_type.endswith("tool_result"):
            yield from _content_slots(block.get("content"), content_path, "result", read_id(block.get("tool_use_id")))
        case "search_result" | "web_fetch_result":
            yield from _content_slots(block.get("content"), content_path, kind, call_id)
        case "code_execution_result" | "bash_code_execution_result":
            for name in ("stdout", "stderr"):
                yield from text_slot(block.get(name), (*path, name), kind, call_id)
        case "image" | "document":
            yield from _media_slots(block, path, kind, call_id)


def _media_slots(block: Json, path: Path, kind: SlotKind, call_id: str | None) -> Iterator[Slot]:
    source = as_object(block.get("source"))
    is_cited = as_object(block.get("citations")).get("enabled")  # Citations name a document by its number.
    is_in_list = isinstance(path[-1], int)  # Elsewhere a text block cannot take its place.
    if source.get("type") == "text":
        yield from text_slot(source.get("data"), (*path, "source", "data"), kind, call_id)
    elif source.get("type") == "content":
        yield from _content_slots(source.get("content"), (*path, "source", "content"), kind, call_id)
    elif is_in_list and not is_cited:
        stand_in = {"type": "text", "text": PLACEHOLDER}
        if "cache_control" in block:
            stand_in["cache_control"] = block["cache_control"]
        [media] = MessagesReader().message([block]).parts
        yield Slot(path=path, kind=kind, text=describe(media), call_id=call_id, stand_in=stand_in)
