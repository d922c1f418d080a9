"""The places in a Converse request whose content can be left out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from forkmind.wire.bedrock.media import MEDIA_KINDS, read_media
from forkmind.wire.bedrock.read import kind_of
from forkmind.wire.jsontext import Json, as_list, as_object, dumps
from forkmind.wire.neutral import describe, read_id
from forkmind.wire.slots import PLACEHOLDER, Path, Slot, SlotKind, argument_slot, description_slots, text_slot


class BedrockSlotFinder:
    """The `SlotFinder` of the bedrock dialect."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        content = as_object(item).get("content")
        has_calls = "toolUse" in map(kind_of, as_list(content))
        for slot in _content_slots(content, ("content",), "message", None):
            match slot.path:
                case ("content", int(index), "text") if has_calls:
                    yield replace(slot, removable=("content", index))
                case _:
                    yield slot

    def in_settings(self, request: Json) -> Iterator[Slot]:
        yield from _content_slots(request.get("system"), ("system",), "system", None)
        yield from description_slots(request, "toolConfig", "outputConfig")

    def required_word(self, request: Json) -> str | None:
        return None


def _content_slots(content: Any, path: Path, kind: SlotKind, call_id: str | None) -> Iterator[Slot]:
    for index, block in enumerate(as_list(content)):
        yield from _block_slots(as_object(block), (*path, index), kind, call_id)


def _block_slots(block: Json, path: Path, kind: SlotKind, call_id: str | None) -> Iterator[Slot]:
    name = kind_of(block)
    fields = as_object(block.get(name))
    match name:
        case "text":
            yield from text_slot(block[name], (*path, name), kind, call_id)
        case "json" if fields:
            yield Slot(path=(*path, name), kind=kind, text=dumps(fields).decode(), call_id=call_id, is_object=True)
        case "guardContent":
            yield from text_slot(
                as_object(fields.get("text")).get("text"), (*path, name, "text", "text"), kind, call_id
            )
        case "toolUse":
            use_id = read_id(fields.get("toolUseId"))
            yield from argument_slot(fields.get("input"), (*path, name, "input"), fields.get("name"), use_id)
        case "toolResult":
            use_id = read_id(fields.get("toolUseId"))
            yield from _content_slots(fields.get("content"), (*path, name, "content"), "result", use_id)
        case "citationsContent" | "searchResult":
            yield from _content_slots(fields.get("content"), (*path, name, "content"), kind, call_id)
        case _ if name in MEDIA_KINDS:
            source = as_object(fields.get("source"))
            is_cited = as_object(fields.get("citations")).get("enabled")  # Citations name a document by its number.
            if "text" in source:
                yield from text_slot(source["text"], (*path, name, "source", "text"), kind, call_id)
            elif not is_cited:
                description = describe(read_media(name, fields))
                yield Slot(path=path, kind=kind, text=description, call_id=call_id, stand_in={"text": PLACEHOLDER})
