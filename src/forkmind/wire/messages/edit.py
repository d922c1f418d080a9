"""Editing an Anthropic request."""

from typing import Any

from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import HintRole, with_more_text, with_text
from forkmind.wire.jsontext import Json, as_list, as_object, as_objects, as_text
from forkmind.wire.messages import echo
from forkmind.wire.messages.read import is_billing
from forkmind.wire.neutral import Text

_THINKING = ("thinking", "redacted_thinking")


def _is_billing_block(block: Any) -> bool:
    return is_billing(Text(as_text(as_object(block).get("text"))))


def _type_of(block: Any) -> str:
    return as_text(as_object(block).get("type"))


class MessagesEditor:
    """The `Editor` of the messages dialect."""

    def set_system(self, request: Json, text: str) -> None:
        billing_blocks = [block for block in as_list(request.get("system")) if _is_billing_block(block)]
        if billing_blocks:  # They are no instruction, so they stay.
            request["system"] = billing_blocks
            if text:
                request["system"].append({"type": "text", "text": text})
        elif text:
            request["system"] = with_text(request.get("system"), text)
        else:
            request.pop("system", None)

    def set_text(self, item: Json, text: str) -> bool:
        blocks = as_objects(item.get("content"))
        results = [block for block in blocks if _type_of(block) == "tool_result"]
        if results and not any(_type_of(block) == "text" for block in blocks):
            if len(results) > 1:
                return False
            item = results[0]
        item["content"] = with_text(item.get("content"), text)
        return True

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        """A hint is always the user's text here."""
        items = request["messages"]
        for index in reversed(range(len(items))):
            item = as_object(items[index])
            if item.get("role") == "user":
                items[index] = {**item, "content": with_more_text(item.get("content"), text)}
                return
        items.append({"role": "user", "content": text})

    def results(self, items: list[Any]) -> list[ResultSlot]:
        return [
            ResultSlot(holder=item["content"], index=index, id_field="tool_use_id", content_field="content")
            for item in as_objects(items)
            for index, block in enumerate(as_list(item.get("content")))
            if _type_of(block) == "tool_result"
        ]

    def reply_items(self, response: Json) -> list[Json]:
        return echo.reply_items(response)

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        dropped = 0
        kept_items = items[:start]
        for item in items[start:]:
            blocks = as_list(as_object(item).get("content"))
            other_blocks = [block for block in blocks if _type_of(block) not in _THINKING]
            dropped += len(blocks) - len(other_blocks)
            if len(other_blocks) == len(blocks):
                kept_items.append(item)
            elif other_blocks:  # An empty message is refused.
                kept_items.append({**item, "content": other_blocks})
        items[:] = kept_items
        return dropped

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        return self.drop_bound_reasoning(items, 0)

    def fit(self, request: Json, *, foreign: bool) -> None:
        """Nothing in this dialect is left over from an edit."""

    def strip_volatile(self, item: Any) -> Any:
        if isinstance(item, list):  # The system field.
            return [block for block in item if not _is_billing_block(block)]
        slots = self.results([item])
        if len(slots) < 2:
            return item
        # Claude Code lists parallel results as they finish, so they are put in the order of their ids.
        sorted_slots = sorted(slots, key=lambda slot: as_text(slot.call_id))
        blocks = list(item["content"])
        for slot, sorted_slot in zip(slots, sorted_slots, strict=True):
            blocks[slot.index] = sorted_slot.result
        return {**item, "content": blocks}
