"""Editing a Gemini request."""

from typing import Any

from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import HintRole, without_fields
from forkmind.wire.gemini import echo
from forkmind.wire.gemini.fields import (
    NO_SIGNATURE,
    field,
    is_plain_text,
    is_thought,
    parts_of,
    spelling_in,
    spellings,
    text_key,
    with_first_call_signed,
)
from forkmind.wire.jsontext import Json, as_object, loads_or_text


class _FunctionResponseSlot(ResultSlot):
    """A result that lies inside a part, and whose content must be an object."""

    @property
    def result(self) -> Json:
        return as_object(field(self.holder[self.index], "functionResponse"))

    def put(self, result: Json) -> None:
        part = self.holder[self.index]
        self.holder[self.index] = {**part, spelling_in(part, "functionResponse"): result}

    def set_text(self, text: str) -> None:
        """The text goes where the old one was. If there was none, a JSON object becomes the whole response."""
        key = text_key(as_object(self.result.get("response")))
        value = loads_or_text(text.encode(errors="backslashreplace"))
        if key and key != "error":
            self.result["response"] = {key: text}
        elif isinstance(value, dict):
            self.result["response"] = value
        else:
            self.result["response"] = {"output": text}


class GeminiEditor:
    """The `Editor` of the gemini dialect."""

    def set_system(self, request: Json, text: str) -> None:
        name = spelling_in(request, "systemInstruction")
        if text:
            request[name] = {**as_object(request.get(name)), "parts": [{"text": text}]}
        else:
            request.pop(name, None)

    def set_text(self, item: Json, text: str) -> bool:
        parts = parts_of(item)
        text_indexes = [index for index, part in enumerate(parts) if is_plain_text(part)]
        results = self.results([item])
        if results and not text_indexes:
            if len(results) > 1:
                return False
            results[0].set_text(text)
            return True
        new_parts = []
        for index, part in enumerate(parts):
            if index not in text_indexes:
                new_parts.append(part)
            elif index == text_indexes[-1]:
                new_parts.append({**part, "text": text})
        item["parts"] = new_parts if text_indexes else [*new_parts, {"text": text}]
        return True

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        """A hint is the user's message of its own. Vertex refuses a text among the results of calls."""
        request["contents"].append({"role": "user", "parts": [{"text": text}]})

    def results(self, items: list[Any]) -> list[ResultSlot]:
        return [
            _FunctionResponseSlot(holder=parts, index=index, id_field="id", content_field="response")
            for parts in map(parts_of, items)
            for index, part in enumerate(parts)
            if isinstance(field(part, "functionResponse"), dict)
        ]

    def reply_items(self, response: Json) -> list[Json]:
        return echo.reply_items(response)

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        """Signatures stay after an edit, since Gemini refuses a call that has lost its own."""
        return 0

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        dropped = 0
        kept_items = []
        for item in items:
            parts = parts_of(item)
            signed_count = sum(1 for part in parts if is_thought(part) or _has_real_signature(part))
            dropped += signed_count
            if not signed_count:
                kept_items.append(_with_signed_call(item))
            elif unsigned := _without_reasoning(parts):  # An empty message is refused.
                kept_items.append(_with_signed_call({**item, "parts": unsigned}))
        items[:] = kept_items
        return dropped

    def fit(self, request: Json, *, foreign: bool) -> None:
        """Nothing in this dialect is left over from an edit."""

    def strip_volatile(self, item: Any) -> Any:
        return item


def _has_real_signature(part: Any) -> bool:
    return field(part, "thoughtSignature") not in (None, "", NO_SIGNATURE)


def _without_reasoning(parts: list[Any]) -> list[Json]:
    answers = [as_object(part) for part in parts if not is_thought(part)]
    unsigned = [without_fields(part, *spellings("thoughtSignature")) for part in answers]
    return [part for part in unsigned if part not in ({}, {"text": ""})]


def _with_signed_call(item: Any) -> Any:
    """The item as any Gemini model takes it. The model that made its calls may have signed none."""
    parts = parts_of(item)
    signed = with_first_call_signed(parts)
    return item if signed is parts else {**item, "parts": signed}
