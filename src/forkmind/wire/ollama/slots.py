"""The places in a request to Ollama whose content can be left out. Nothing can stand in for an image, so it is none."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from forkmind.wire.chat.slots import ChatSlotFinder
from forkmind.wire.jsontext import Json
from forkmind.wire.slots import Slot, description_slots, text_slot


class OllamaSlotFinder:
    """The `SlotFinder` of both of Ollama's dialects."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        """A message has its texts and calls where one of the chat dialect has them."""
        for slot in ChatSlotFinder().in_item(item):
            yield replace(slot, call_id=None)

    def in_settings(self, request: Json) -> Iterator[Slot]:
        if "prompt" in request:
            yield from text_slot(request.get("system"), ("system",), "system")
        yield from description_slots(request, "tools", "format")

    def required_word(self, request: Json) -> str | None:
        return None
