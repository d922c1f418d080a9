"""The places in a Gemini request whose content can be left out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from forkmind.wire.editing import without_nulls
from forkmind.wire.gemini.fields import NO_SIGNATURE, field, spelling_in, text_key
from forkmind.wire.gemini.read import read_part
from forkmind.wire.jsontext import Json, as_list, as_object, dumps
from forkmind.wire.neutral import Media, Text, ToolCall, ToolResult, describe
from forkmind.wire.slots import (
    BLANK_IMAGE,
    PLACEHOLDER,
    Path,
    Slot,
    SlotKind,
    argument_slot,
    description_slots,
    text_slot,
)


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
    results_by_id: Counter[str | None] = Counter()
    for part_path, part in _placed_parts(content, path):
        read = read_part(part)
        if not isinstance(read, ToolResult):
            yield from _part_slots(part, part_path, kind)
            continue
        name = spelling_in(part, "functionResponse")
        for slot in _result_slots(part[name], (*part_path, name)):
            yield replace(slot, call_id=read.call_id, earlier_results=results_by_id[read.call_id])
        results_by_id[read.call_id] += 1


def _placed_parts(content: Any, path: Path) -> Iterator[tuple[Path, Json]]:
    parts = as_object(content).get("parts")
    if isinstance(parts, dict):
        yield (*path, "parts"), parts
    for index, part in enumerate(as_list(parts)):
        yield (*path, "parts", index), as_object(part)


def _part_slots(part: Json, path: Path, kind: SlotKind) -> Iterator[Slot]:
    is_signed = field(part, "thoughtSignature") not in (None, NO_SIGNATURE)
    match read_part(part):
        case Text(text):  # Gemini checks no signature on a text.
            yield from text_slot(text, (*path, "text"), kind)
        case ToolCall(call_id, tool) if not is_signed:
            name = spelling_in(part, "functionCall")
            yield from argument_slot(part[name].get("args"), (*path, name, "args"), tool, call_id)
        case Media() as media if not is_signed:
            yield Slot(path=path, kind=kind, text=describe(media), stand_in={"text": PLACEHOLDER})


def _result_slots(result: Json, path: Path) -> Iterator[Slot]:
    """A response must stay an object. One that only wraps a text keeps its wrapping."""
    response = as_object(result.get("response"))
    if key := text_key(response):
        yield from text_slot(response[key], (*path, "response", key), "result")
    elif response:
        yield Slot(path=(*path, "response"), kind="result", text=dumps(response).decode(), is_object=True)
    for part_path, part in _placed_parts(result, path):
        if isinstance(media := read_part(part), Media):
            yield Slot(path=part_path, kind="result", text=describe(media), stand_in=_blank(part), carrier=_user_text)


def _blank(part: Json) -> Json:
    """A blank image, since a result's own parts hold no text. The response may refer to the part by its name."""
    media = field(part, "inlineData") or field(part, "fileData")
    _, _, data = BLANK_IMAGE.url.partition(",")
    return {
        "inlineData": without_nulls({"mimeType": "image/png", "data": data, "displayName": field(media, "displayName")})
    }


def _user_text(text: str) -> Json:
    return {"role": "user", "parts": [{"text": text}]}
