"""Editing a Converse request."""

from typing import Any

from forkmind.wire.bedrock import echo
from forkmind.wire.bedrock.read import kind_of
from forkmind.wire.dialect import ResultSlot
from forkmind.wire.editing import HintRole, without_cache_markers
from forkmind.wire.jsontext import Json, as_list, as_object, as_objects


def _is_text(block: Any) -> bool:
    if kind_of(block) == "guardContent":  # It may hold an image instead.
        return "text" in as_object(block["guardContent"])
    return kind_of(block) in ("text", "json", "citationsContent")


def _with_text(content: Any, text: str) -> list[Any]:
    """Blocks with one new text in place of all their texts, where the last of them was. The other blocks stay."""
    blocks = as_list(content)
    text_indexes = [index for index, block in enumerate(blocks) if _is_text(block)]
    if not text_indexes:
        return [*blocks, {"text": text}]
    last = text_indexes[-1]
    before = [block for block in blocks[:last] if not _is_text(block)]
    while before and kind_of(before[0]) == "cachePoint":  # One with nothing before it is refused.
        del before[0]
    is_guarded = kind_of(blocks[last]) == "guardContent"
    new_block = {"text": text}
    if is_guarded:  # The guardrail checks the new text, as it did the old.
        old_text = as_object(as_object(blocks[last]["guardContent"]).get("text"))
        return [*before, {"guardContent": {"text": old_text | new_block}}, *blocks[last + 1 :]]
    return [*before, new_block, *blocks[last + 1 :]]


class _ToolResultSlot(ResultSlot):
    """A result that lies inside a block, and whose content must be a list of blocks."""

    @property
    def result(self) -> Json:
        return as_object(self.holder[self.index]["toolResult"])

    def put(self, result: Json) -> None:
        self.holder[self.index] = {"toolResult": result}

    def set_text(self, text: str) -> None:
        self.result["content"] = _with_text(self.result.get("content"), text)


class BedrockEditor:
    """The `Editor` of the bedrock dialect."""

    def set_system(self, request: Json, text: str) -> None:
        if text:
            request["system"] = _with_text(request.get("system"), text)
        else:
            request.pop("system", None)

    def set_text(self, item: Json, text: str) -> bool:
        results = self.results([item])
        if results and not any(map(_is_text, item["content"])):
            if len(results) > 1:
                return False
            item = results[0].result
        item["content"] = _with_text(item.get("content"), text)
        return True

    def add_hint(self, request: Json, text: str, role: HintRole) -> None:
        """A hint is always the user's text here."""
        items = request["messages"]
        for index in reversed(range(len(items))):
            item = as_object(items[index])
            if item.get("role") == "user":
                items[index] = {**item, "content": [*as_list(item.get("content")), {"text": text}]}
                return
        items.append({"role": "user", "content": [{"text": text}]})

    def results(self, items: list[Any]) -> list[ResultSlot]:
        return [
            _ToolResultSlot(holder=item["content"], index=index, id_field="toolUseId", content_field="content")
            for item in as_objects(items)
            if item.get("role") != "assistant"  # A reply holds only the results of tools that Bedrock ran.
            for index, block in enumerate(as_list(item.get("content")))
            if as_object(as_object(block).get("toolResult"))
        ]

    def reply_items(self, response: Json) -> list[Json]:
        return echo.reply_items(response)

    def drop_bound_reasoning(self, items: list[Any], start: int) -> int:
        """Bedrock's signature covers all the messages before the reasoning."""
        dropped = 0
        kept_items = items[:start]
        for item in items[start:]:
            blocks = as_list(as_object(item).get("content"))
            other_blocks = [block for block in blocks if kind_of(block) != "reasoningContent"]
            dropped += len(blocks) - len(other_blocks)
            if len(other_blocks) == len(blocks):
                kept_items.append(item)
            elif without_cache_markers(other_blocks):  # An empty message is refused.
                kept_items.append({**item, "content": other_blocks})
        items[:] = kept_items
        return dropped

    def drop_signed_reasoning(self, items: list[Any]) -> int:
        return self.drop_bound_reasoning(items, 0)

    def fit(self, request: Json, *, foreign: bool) -> None:
        """Nothing in this dialect is left over from an edit."""

    def strip_volatile(self, item: Any) -> Any:
        return item
