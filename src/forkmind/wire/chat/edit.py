"""Editing a chat request."""

import copy
from typing import Any

from forkmind.wire.chat import echo
from forkmind.wire.chat.read import REASONING_FIELDS
from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import (
    HintRole,
    opening_system_messages,
    portable_id,
    with_more_text,
    with_text,
    without_fields,
)
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text
from forkmind.wire.portable import MAX_CALL_ID_LENGTH


class ChatEditor:
    """The `Editor` of the chat dialect."""

    def set_system(self, request: Json, text: str) -> None:
        items = request["messages"]
        count = opening_system_messages(items)
        role = items[0]["role"] if count else "system"  # It may be `developer`.
        del items[:count]
        if text:
            items.insert(0, {"role": role, "content": text})

    def set_text(self, item: Json, text: str) -> bool:
        item["content"] = with_text(item.get("content"), text)
        return True

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        items = request["messages"]
        last = as_object(items[-1]) if items else {}
        if role == "user" and last.get("role") == "user":  # Some chat templates refuse two in a row.
            items[-1] = {**last, "content": with_more_text(last.get("content"), text)}
        else:
            items.append({"role": role, "content": text})

    def results(self, items: list[Any]) -> list[ResultSlot]:
        return [
            ResultSlot(holder=items, index=index, id_field="tool_call_id", content_field="content")
            for index, item in enumerate(items)
            if as_object(item).get("role") == "tool"
        ]

    def reply_items(self, response: Json) -> list[Json]:
        return echo.reply_items(response)

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        return 0

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        dropped = 0
        for index, item in enumerate(items):
            if isinstance(item, dict) and "reasoning_details" in item:
                items[index] = without_fields(item, "reasoning_details")
                dropped += bool(item["reasoning_details"])
        return dropped

    def fit(self, request: Json, *, foreign: bool) -> None:
        if request.get("stream") is not True:
            request.pop("stream_options", None)
        if foreign:
            items = request["messages"]
            for index, item in enumerate(items):
                if isinstance(item, dict) and _is_providers_own(item):
                    items[index] = _portable_message(item)

    def strip_volatile(self, item: Any) -> Any:
        return item


def _is_providers_own(item: Json) -> bool:
    """Whether a message holds something that only its own provider understands."""
    if not item.keys().isdisjoint(REASONING_FIELDS):
        return True
    if "tool_call_id" in item and _has_long_id(item, "tool_call_id"):
        return True
    if "tool_calls" not in item:
        return False
    return any("extra_content" in call or _has_long_id(call, "id") for call in as_objects(item["tool_calls"]))


def _portable_message(original: Json) -> Json:
    """A copy without what only the message's own provider understands."""
    item = copy.deepcopy(without_fields(original, *REASONING_FIELDS))
    _shorten_call_id(item, "tool_call_id")
    for call in as_objects(item.get("tool_calls")):
        call.pop("extra_content", None)
        _shorten_call_id(call, "id")
    return item


def _has_long_id(holder: Json, field: str) -> bool:
    return len(as_text(holder.get(field))) > MAX_CALL_ID_LENGTH


def _shorten_call_id(holder: Json, field: str) -> None:
    """Replace an id that is too long. The new one follows from the old, so a call and its result still agree."""
    if _has_long_id(holder, field):
        holder[field] = portable_id(holder[field])
