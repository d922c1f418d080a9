"""The places in a request to Ollama whose content can be left out. A blank image stands in for an image."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from forkmind.wire.chat.slots import ChatSlotFinder
from forkmind.wire.jsontext import Json, as_list, as_object
from forkmind.wire.neutral import describe
from forkmind.wire.ollama.read import read_image
from forkmind.wire.slots import BLANK_IMAGE, Slot, description_slots, text_slot

_BLANK_BASE64 = BLANK_IMAGE.url.partition(",")[2]


class OllamaSlotFinder:
    """The `SlotFinder` of both of Ollama's dialects."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        """A message has its texts and calls where one of the chat dialect has them. A prompt is a bare text."""
        yield from text_slot(item, (), "message")
        for slot in ChatSlotFinder().in_item(item):
            yield replace(slot, call_id=None)
        yield from _image_slots(as_object(item))

    def in_settings(self, request: Json) -> Iterator[Slot]:
        if "prompt" in request:
            yield from text_slot(request.get("system"), ("system",), "system")
            yield from _image_slots(request)
        yield from description_slots(request, "tools", "format")

    def required_word(self, request: Json) -> str | None:
        return None


def _image_slots(holder: Json) -> Iterator[Slot]:
    """The images of a message, or of a request to /api/generate."""
    is_result = holder.get("role") == "tool"
    for index, image in enumerate(as_list(holder.get("images"))):
        if isinstance(image, str):
            description = describe(read_image(image))
            yield Slot(
                path=("images", index),
                kind="result" if is_result else "message",
                text=description,
                stand_in=_BLANK_BASE64,
            )
