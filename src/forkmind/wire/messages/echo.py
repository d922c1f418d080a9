"""Sending an Anthropic reply back as history."""

import copy

from forkmind.wire.editing import portable_id
from forkmind.wire.jsontext import Json, as_objects, as_text


def _is_blank_text(block: Json) -> bool:
    return block.get("type") == "text" and not as_text(block.get("text")).strip()


def reply_items(response: Json) -> list[Json]:
    """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""
    blocks = [copy.deepcopy(block) for block in as_objects(response.get("content")) if not _is_blank_text(block)]
    for number, block in enumerate(blocks):
        if block.get("type") == "tool_use" and not as_text(block.get("id")).strip():
            block["id"] = portable_id(response.get("id"), number, block)
    return [{"role": "assistant", "content": blocks}] if blocks else []
