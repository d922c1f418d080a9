"""The places in a Gemini request whose content can be left out."""

from collections.abc import Iterator
from typing import Any

from forkmind.wire.gemini.fields import NO_SIGNATURE, field, spelling_in
from forkmind.wire.gemini.read import read_part
from forkmind.wire.jsontext import Json, as_list, as_object
from forkmind.wire.neutral import Media, Text, ToolCall, ToolResult, describe
from forkmind.wire.slots import PLACEHOLDER, Path, Slot, SlotKind, argument_slot, description_slots, text_slot


class GeminiSlotFinder:
    """The `SlotFinder` of the gemini dialect."""

    def in_item(self, item: Any) -> Iterator[Slot]:
        return _content_slots(item, (), "message")

    def in_settings(self, request: Json) -> Iterator[Slot]:
        system_field = spelling_in(request, "systemInstruction")
        yield from _content_slots(request.get(system_field), (system_field,), "system")
        yield from description_slots(request, "tools", spelling_in(request, "generationConfig"))

    def required_word(self, request: Json) -> str | None:
        return None


def _content_slots(content: Any, path: Path, kind: SlotKind) -> Iterator[Slot]:
    parts = as_object(content).get("parts")
    if isinstance(parts, dict):
        yield from _part_slots(parts, (*path, "parts"), kind)
    for index, part in enumerate(as_list(parts)):
        yield from _part_slots(as_object(part), (*path, "parts", index), kind)


def _part_slots(part: Json, path: Path, kind: SlotKind) -> Iterator[Slot]:
    is_signed = field(part, "thoughtSignature") not in (None, NO_SIGNATURE)
    match read_part(part):
        case Text(text):  # Gemini checks no signature on a text.
            yield from text_slot(text, (*path, "text"), kind)
        case ToolCall(call_id, tool) if not is_signed:
            name = spelling_in(part, "functionCall")
            yield from argument_slot(part[name].get("args"), (*path, name, "args"), tool, call_id)
        case ToolResult(call_id):
            name = spelling_in(part, "functionResponse")
            yield from _result_slots(part[name].get("response"), (*path, name, "response"), call_id)
        case Media() as media if not is_signed:
            yield Slot(path=path, kind=kind, text=describe(media), stand_in={"text": PLACEHOLDER})


def _result_slots(value: Any, path: Path, call_id: str | None) -> Iterator[Slot]:
    """A result must stay an object, so each text in it is a slot."""
    yield from text_slot(value, path, "result", call_id)
    for name, inner in as_object(value).items():
        yield from _result_slots(inner, (*path, name), call_id)
    for index, element in enumerate(as_list(value)):
        yield from _result_slots(element, (*path, index), call_id)
