"""Editing a chat request."""

import copy
from typing import Any

from forkmind.wire.chat import echo
from forkmind.wire.chat.read import REASONING_FIELDS
from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import opening_system_messages, portable_id, with_text
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text
from forkmind.wire.portable import MAX_CALL_ID_LENGTH

# Gemini wants a signature on each tool call, and takes this one for calls that it did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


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

    def add_hint(self, request: Json, text: str) -> None:
        request["messages"].append({"role": "system", "content": text})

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
        for item in as_objects(items):
            if item.pop("reasoning_details", None):
                dropped += 1
        return dropped

    def fit(self, request: Json, host: str, foreign: bool) -> None:
        if request.get("stream") is not True:
            request.pop("stream_options", None)
        if host == "api.openai.com" and "max_tokens" in request:  # Its reasoning models take only the newer name.
            request.setdefault("max_completion_tokens", request.pop("max_tokens"))
        if foreign:
            for item in as_objects(request["messages"]):
                _fit_foreign_message(item, host)

    def strip_volatile(self, item: Any) -> Any:
        return item


def _fit_foreign_message(item: Json, host: str) -> None:
    """Take out what only the message's own provider understands, and put in what this host insists on."""
    calls = as_objects(item.get("tool_calls"))
    for name in REASONING_FIELDS:
        item.pop(name, None)
    if calls and host.endswith("deepseek.com"):  # Its thinking mode wants the field on tool turns.
        item["reasoning_content"] = ""
    _fit_call_id(item, "tool_call_id", host)
    for call in calls:
        call.pop("extra_content", None)
        if host.endswith("googleapis.com"):
            call["extra_content"] = copy.deepcopy(_NO_SIGNATURE)
        _fit_call_id(call, "id", host)


def _fit_call_id(holder: Json, field: str, host: str) -> None:
    """Replace an id that the host refuses. The new one follows from the old, so a call and its result still agree."""
    call_id = as_text(holder.get(field))
    if not call_id:
        return
    suits_mistral = len(call_id) == 9 and call_id.isalnum()
    if len(call_id) > MAX_CALL_ID_LENGTH or (host.endswith("mistral.ai") and not suits_mistral):
        holder[field] = portable_id(call_id)
