"""Responses events, merged into one response.

The terminal event normally repeats everything. Items are still built from their deltas, for streams
that are cut and for servers whose terminal event has an empty output.
"""

from typing import Any

from forkmind.wire.fragments import grow, overlay, settle
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text

_ENDINGS = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
    "response.cancelled": "cancelled",
}
# Event name, without its prefix and last word: (the item's type, its list of parts, the part's type, field).
_TEXTS = {
    "output_text": ("message", "content", "output_text", "text"),
    "refusal": ("message", "content", "refusal", "refusal"),
    "reasoning_text": ("reasoning", "content", "reasoning_text", "text"),
    "reasoning": ("reasoning", "content", "reasoning_text", "text"),
    "reasoning_summary_text": ("reasoning", "summary", "summary_text", "text"),
    "function_call_arguments": ("function_call", None, None, "arguments"),
    "custom_tool_call_input": ("custom_tool_call", None, None, "input"),
    "mcp_call_arguments": ("mcp_call", None, None, "arguments"),
    "code_interpreter_call_code": ("code_interpreter_call", None, None, "code"),
}
_PARTS = {"content_part": ("message", "content"), "reasoning_summary_part": ("reasoning", "summary")}


class ResponsesAssembler:
    def __init__(self) -> None:
        self.started = False
        self.answered = False
        self._response: Json = {}
        self._items: list[Json] = []
        self._item_at: dict[int, Json] = {}

    def is_terminal(self, name: str, payload: Any) -> bool:
        kind = _kind(name, payload)
        return kind in _ENDINGS or kind == "error"

    def add(self, name: str, payload: Any) -> None:
        kind, event = _kind(name, payload), as_object(payload)
        subject, _, action = kind.removeprefix("response.").rpartition(".")
        if kind == "error":
            self._response["error"] = event.get("error") or payload
        elif not subject:
            overlay(self._response, as_object(event.get("response")))
            if kind in _ENDINGS:
                self.answered = True
                self._response["status"] = as_object(event.get("response")).get("status") or _ENDINGS[kind]
        elif subject == "output_item":
            item = as_object(event.get("item"))
            self._item(event, item.get("id"), announced=action == "added").update(item)
            self.started = self.started or action == "done"
        elif subject in _PARTS:
            item_type, parts = _PARTS[subject]
            self._part(event, item_type, parts).update(as_object(event.get("part")))
        elif subject in _TEXTS:
            self._add_text(event, subject, action)
        elif subject == "output_text.annotation":
            part = self._part(event, "message", "content")
            part["annotations"] = [*as_objects(part.get("annotations")), event.get("annotation")]

    def _add_text(self, event: Json, subject: str, action: str) -> None:
        item_type, parts, part_type, field = _TEXTS[subject]
        target = self._part(event, item_type, parts) if parts else self._item(event, event.get("item_id"))
        target.setdefault("type", part_type or item_type)
        if action == "delta":
            grow(target, field, as_text(event.get("delta")))
        elif field in event:
            target[field] = event[field]
        self.started = True

    def _item(self, event: Json, item_id: object, announced: bool = False) -> Json:
        """The item that an event is about. llama.cpp sends no output_index; some gateways change ids."""
        index = as_count(event.get("output_index"))
        found = self._item_at.get(index) if index is not None else None
        if announced and found is not None and found.get("id") not in (None, item_id):
            found = None
        elif found is None and item_id:
            found = next((item for item in reversed(self._items) if item.get("id") == item_id), None)
        elif found is None and index is None and self._items and not announced:
            found = self._items[-1]
        if found is None:
            self._items.append(found := {"id": item_id} if item_id else {})
        if index is not None:
            self._item_at[index] = found
        return found

    def _part(self, event: Json, item_type: str, field: str) -> Json:
        item = self._item(event, event.get("item_id"))
        item.setdefault("type", item_type)
        parts = item[field] = as_objects(item.get(field))
        index = as_count(event.get(f"{field}_index")) or 0
        if index >= len(parts):
            parts.append({})
        return parts[min(index, len(parts) - 1)]

    def response(self) -> Json:
        response = dict(self._response)
        final = as_objects(response.get("output"))
        if self._items and not (self.answered and len(final) >= len(self._items)):
            response["output"] = settle(self._items)
        return response


def _kind(name: str, payload: Any) -> str:
    event = as_object(payload)
    kind = as_text(event.get("type")) or name
    return "error" if kind == "response.error" or (not kind and event.get("error")) else kind
