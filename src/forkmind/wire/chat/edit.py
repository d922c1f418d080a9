"""Editing a chat request."""

import copy
from typing import Any

from forkmind.wire.chat.read import REASONING_FIELDS
from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import opening_system_messages, portable_id, with_text
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text

# What a provider wants back. Others, such as `annotations`, are refused by strict servers.
_ECHOED = ("role", "content", "tool_calls", "function_call", "reasoning_content", "reasoning_details")
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatEditor:
    def set_system(self, request: Json, text: str) -> None:
        items = request["messages"]
        count = opening_system_messages(items)
        items[:count] = [{"role": items[0]["role"] if count else "system", "content": text}] if text else []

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
        message = as_object(next(iter(as_objects(response.get("choices"))), {}).get("message"))
        item = {
            "role": "assistant",
            "content": None,
            **{k: copy.deepcopy(message[k]) for k in _ECHOED if message.get(k)},
        }
        for number, call in enumerate(as_objects(item.get("tool_calls"))):
            call.pop("index", None)
            call["id"] = as_text(call.get("id")).strip() or portable_id(response.get("id"), number, call)
            call.setdefault("type", "function")
            if "function" in call and not as_object(call["function"]).get("arguments"):
                call["function"] = {**as_object(call["function"]), "arguments": "{}"}
        if item["content"] is None and "tool_calls" not in item:
            item["content"] = as_text(message.get("refusal"))
        return [item]

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        return 0

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        return sum(bool(item.pop("reasoning_details", None)) for item in as_objects(items))

    def fit(self, request: Json, host: str, foreign: bool) -> None:
        if request.get("stream") is not True:
            request.pop("stream_options", None)
        if host == "api.openai.com" and "max_tokens" in request:  # Its reasoning models take only the newer name.
            request.setdefault("max_completion_tokens", request.pop("max_tokens"))
        if not foreign:
            return
        for item in as_objects(request["messages"]):
            calls = as_objects(item.get("tool_calls"))
            for name in REASONING_FIELDS:
                item.pop(name, None)
            if calls and host.endswith("deepseek.com"):  # Its thinking mode wants the field on tool turns.
                item["reasoning_content"] = ""
            for call in calls:
                call.pop("extra_content", None)
                if host.endswith("googleapis.com"):
                    call["extra_content"] = copy.deepcopy(_NO_SIGNATURE)
            for holder, name in ((item, "tool_call_id"), *((call, "id") for call in calls)):
                old = as_text(holder.get(name))
                if len(old) > 40 or (old and host.endswith("mistral.ai") and not (len(old) == 9 and old.isalnum())):
                    holder[name] = portable_id(old)

    def strip_volatile(self, item: Any) -> Any:
        return item
