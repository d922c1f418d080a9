"""Responses events, merged into one response.

The terminal event normally repeats everything. Items are still built from their deltas, for streams
that are cut and for servers whose terminal event has an empty output.
"""

from typing import Any, NamedTuple

from forkmind.wire.fragments import grow, overlay, settle
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text

# The events that end a stream, and the status that each implies.
_ENDINGS = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
    "response.cancelled": "cancelled",
}


class _PartList(NamedTuple):
    """A list of parts inside an output item."""

    item_type: str
    field: str


class _TextTarget(NamedTuple):
    """The object that an event's text goes into: a part in a list, or else the item itself."""

    type: str
    field: str
    part_list: _PartList | None = None


_MESSAGE_CONTENT = _PartList("message", "content")
_REASONING_CONTENT = _PartList("reasoning", "content")
_REASONING_SUMMARY = _PartList("reasoning", "summary")

# An event is named `response.SUBJECT.ACTION`. These tables go by its subject.
_PART_LISTS = {"content_part": _MESSAGE_CONTENT, "reasoning_summary_part": _REASONING_SUMMARY}
_TEXT_TARGETS = {
    "output_text": _TextTarget("output_text", "text", _MESSAGE_CONTENT),
    "refusal": _TextTarget("refusal", "refusal", _MESSAGE_CONTENT),
    "reasoning_text": _TextTarget("reasoning_text", "text", _REASONING_CONTENT),
    "reasoning": _TextTarget("reasoning_text", "text", _REASONING_CONTENT),
    "reasoning_summary_text": _TextTarget("summary_text", "text", _REASONING_SUMMARY),
    "function_call_arguments": _TextTarget("function_call", "arguments"),
    "custom_tool_call_input": _TextTarget("custom_tool_call", "input"),
    "mcp_call_arguments": _TextTarget("mcp_call", "arguments"),
    "code_interpreter_call_code": _TextTarget("code_interpreter_call", "code"),
}


class ResponsesAssembler:
    """The `Assembler` of the responses dialect."""

    def __init__(self) -> None:
        self.started = False
        self.answered = False
        self._response: Json = {}
        self._items: list[Json] = []
        self._item_by_index: dict[int, Json] = {}

    def is_terminal(self, name: str, payload: Any) -> bool:
        kind = _kind(name, payload)
        return kind in _ENDINGS or kind == "error"

    def add(self, name: str, payload: Any) -> None:
        kind = _kind(name, payload)
        event = as_object(payload)
        subject, _, action = kind.removeprefix("response.").rpartition(".")
        if kind == "error":
            self._response["error"] = event.get("error") or payload
        elif not subject:  # The event is about the response as a whole.
            response = as_object(event.get("response"))
            overlay(self._response, response)
            if kind in _ENDINGS:
                self.answered = True
                self._response["status"] = response.get("status") or _ENDINGS[kind]
        elif subject == "output_item":
            item = as_object(event.get("item"))
            self._item(event, item.get("id"), announced=action == "added").update(item)
            if action == "done":
                self.started = True
        elif subject in _PART_LISTS:
            self._part(event, _PART_LISTS[subject]).update(as_object(event.get("part")))
        elif subject in _TEXT_TARGETS:
            self._add_text(event, _TEXT_TARGETS[subject], action)
        elif subject == "output_text.annotation":
            part = self._part(event, _MESSAGE_CONTENT)
            part["annotations"] = [*as_objects(part.get("annotations")), event.get("annotation")]

    def _add_text(self, event: Json, target: _TextTarget, action: str) -> None:
        holder = self._part(event, target.part_list) if target.part_list else self._item(event, event.get("item_id"))
        holder.setdefault("type", target.type)
        if action == "delta":
            grow(holder, target.field, as_text(event.get("delta")))
        elif target.field in event:
            holder[target.field] = event[target.field]
        self.started = True

    def _item(self, event: Json, item_id: object, announced: bool = False) -> Json:
        """The item that an event is about, which is made if it is new. `announced` says that the event adds it."""
        index = as_count(event.get("output_index"))
        item = self._known_item(index, item_id, announced)
        if item is None:
            item = {"id": item_id} if item_id else {}
            self._items.append(item)
        if index is not None:
            self._item_by_index[index] = item
        return item

    def _known_item(self, index: int | None, item_id: object, announced: bool) -> Json | None:
        """Finds it by index, else by id, else as the latest. llama.cpp sends no index, and some gateways change ids."""
        if index is not None and index in self._item_by_index:
            item = self._item_by_index[index]
            reuses_index = announced and item.get("id") not in (None, item_id)
            return None if reuses_index else item
        if item_id:
            for item in reversed(self._items):
                if item.get("id") == item_id:
                    return item
            return None
        if index is None and self._items and not announced:
            return self._items[-1]
        return None

    def _part(self, event: Json, part_list: _PartList) -> Json:
        """The part that an event is about, which is made if it is new."""
        item = self._item(event, event.get("item_id"))
        item.setdefault("type", part_list.item_type)
        parts = as_objects(item.get(part_list.field))
        item[part_list.field] = parts
        index = as_count(event.get(f"{part_list.field}_index")) or 0
        if index < len(parts):
            return parts[index]
        parts.append({})
        return parts[-1]

    def response(self) -> Json:
        response = dict(self._response)
        ending_has_every_item = self.answered and len(as_objects(response.get("output"))) >= len(self._items)
        if self._items and not ending_has_every_item:
            response["output"] = settle(self._items)
        return response


def _kind(name: str, payload: Any) -> str:
    """The kind of an event: its payload's `type`, or else its name."""
    event = as_object(payload)
    kind = as_text(event.get("type")) or name
    is_bare_error = not kind and event.get("error")
    if kind == "response.error" or is_bare_error:
        return "error"
    return kind
