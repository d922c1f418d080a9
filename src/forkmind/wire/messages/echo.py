"""Sending an Anthropic reply back as history, and taking a message apart into its blocks."""

import copy

from forkmind.wire.editing import portable_id, without_fields
from forkmind.wire.jsontext import Json, as_list, as_objects, as_text


def _is_blank_text(block: Json) -> bool:
    return block.get("type") == "text" and not as_text(block.get("text")).strip()


def reply_items(response: Json) -> list[Json]:
    """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""
    blocks = [copy.deepcopy(block) for block in as_objects(response.get("content")) if not _is_blank_text(block)]
    for number, block in enumerate(blocks):
        if block.get("type") == "tool_use" and not as_text(block.get("id")).strip():
            block["id"] = portable_id(response.get("id"), number, block)
    return [{"role": "assistant", "content": blocks}] if blocks else []


def split(item: Json) -> tuple[Json, list[Json]]:
    """A message's own fields, and one message for each of its blocks."""
    content = item.get("content")
    blocks = [{"type": "text", "text": content}] if as_text(content) else as_list(content)
    pieces = [{"role": item.get("role"), "content": [block]} for block in blocks]
    return without_fields(item, "content"), pieces or [item]


def join(fields: Json, pieces: list[Json]) -> list[Json]:
    """The reverse of `split`. An empty message is refused, so none is made."""
    blocks = [block for piece in pieces for block in as_list(piece.get("content"))]
    return [{**fields, "content": blocks}] if blocks else []
