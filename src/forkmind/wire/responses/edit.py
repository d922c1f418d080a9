"""Editing a Responses request."""

import re
from typing import Any

from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import HintRole, opening_system_messages, with_more_text, with_text, without_fields
from forkmind.wire.jsontext import Json, as_list, as_object, as_text
from forkmind.wire.responses import echo

_CLIENT_MADE_ID = re.compile(r"[a-z]+_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # Codex's
_WHOLE_WITHOUT_ID = ("message", "function_call", "custom_tool_call")


def _is_result(item: Any) -> bool:
    return as_text(as_object(item).get("type")).endswith("_call_output")


class ResponsesEditor:
    """The `Editor` of the responses dialect."""

    def set_system(self, request: Json, text: str) -> None:
        items = request["input"]
        count = opening_system_messages(items)
        prompts = [item for item in items[:count] if "content" in item]
        other_items = [item for item in items[:count] if "content" not in item]  # Codex also puts its tools here.
        items[:count] = other_items
        if text and prompts and not request.get("instructions"):  # The new prompt goes where the old one was.
            items.insert(len(other_items), {**prompts[0], "content": text})
        elif text:
            request["instructions"] = text
        else:
            request.pop("instructions", None)

    def set_text(self, item: Json, text: str) -> bool:
        if _is_result(item):
            item["output"] = with_text(item.get("output"), text, "input_text")
        elif item.get("type") == "agent_message":
            item["content"] = with_text(as_list(item.get("content")), text, "input_text")
        elif "content" in item and "role" in item:
            text_type = "output_text" if item["role"] == "assistant" else "input_text"
            item["content"] = with_text(item["content"], text, text_type)
        else:
            return False
        return True

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        items = request["input"]
        last = as_object(items[-1]) if items else {}
        if role == "user" and last.get("role") == "user":  # Some chat templates refuse two in a row.
            items[-1] = {**last, "content": with_more_text(last.get("content"), text, "input_text")}
        else:
            items.append({"type": "message", "role": role, "content": text})

    def results(self, items: list[Any]) -> list[ResultSlot]:
        return [
            ResultSlot(holder=items, index=index, id_field="call_id", content_field="output", text_type="input_text")
            for index, item in enumerate(items)
            if _is_result(item)
        ]

    def reply_items(self, response: Json) -> list[Json]:
        return echo.reply_items(response)

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        return 0

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        return _drop_reasoning(items, keep_whole=False)

    def fit(self, request: Json, *, foreign: bool) -> None:
        request.pop("background", None)  # ForkMind waits for its answers.
        if request.get("stream") is not True:
            request.pop("stream_options", None)
        if request.get("store") is False:  # Then a reasoning id alone names nothing.
            _drop_reasoning(request["input"], keep_whole=True)

    def strip_volatile(self, item: Any) -> Any:
        fields = as_object(item)
        if fields.get("type") != "item_reference" and _CLIENT_MADE_ID.fullmatch(as_text(fields.get("id"))):
            return without_fields(fields, "id")
        return item


def _drop_reasoning(items: list[Any], keep_whole: bool) -> int:
    """Remove reasoning items, and return how many. With `keep_whole`, those that carry their content stay."""

    def is_dropped(item: Json) -> bool:
        if item.get("type") != "reasoning":
            return False
        is_whole = item.get("encrypted_content") or item.get("content")
        return not (keep_whole and is_whole)

    count_before = len(items)
    items[:] = [item for item in items if not is_dropped(as_object(item))]
    dropped = count_before - len(items)
    if dropped:  # OpenAI refuses an item's id without the reasoning that came with it.
        for index, item in enumerate(items):
            if as_object(item).get("type") in _WHOLE_WITHOUT_ID and "id" in item:
                items[index] = without_fields(item, "id")
    return dropped
