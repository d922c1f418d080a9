"""Editing a request to Ollama. Its thinking is plain text, which any model accepts after any history."""

from typing import Any

from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import HintRole, opening_system_messages
from forkmind.wire.jsontext import Json, as_object
from forkmind.wire.ollama import echo


class OllamaEditor:
    """The `Editor` of /api/chat."""

    def set_system(self, request: Json, text: str) -> None:
        items = request["messages"]
        items[: opening_system_messages(items)] = [{"role": "system", "content": text}] if text else []

    def set_text(self, item: Json, text: str) -> bool:
        item["content"] = text
        return True

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        """Ollama joins neighbouring messages of one role itself. It has no developer role."""
        request["messages"].append({"role": "user" if role == "user" else "system", "content": text})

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
        return 0

    def fit(self, request: Json, *, foreign: bool) -> None:
        """No field of Ollama's rules out another."""

    def strip_volatile(self, item: Any) -> Any:
        return item


class GenerateEditor(OllamaEditor):
    """The `Editor` of /api/generate. While a request is edited, its prompt is a list of messages."""

    def set_system(self, request: Json, text: str) -> None:
        if text:
            request["system"] = text
        else:
            request.pop("system", None)

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        request["prompt"].append({"role": "user", "content": text})
