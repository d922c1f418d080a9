"""Sending a Converse reply back as history, and taking a message apart into its blocks."""

import copy

from forkmind.wire.bedrock.read import reply_message
from forkmind.wire.editing import portable_id, without_fields
from forkmind.wire.jsontext import Json, as_list, as_object, as_objects, as_text


def _is_blank_text(block: Json) -> bool:
    return "text" in block and not as_text(block["text"]).strip()


def reply_items(response: Json) -> list[Json]:
    """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""
    content = as_objects(reply_message(response).get("content"))
    blocks = [copy.deepcopy(block) for block in content if not _is_blank_text(block)]
    for number, block in enumerate(blocks):
        call = as_object(block.get("toolUse"))
        if call and not as_text(call.get("toolUseId")).strip():
            call["toolUseId"] = portable_id(number, call)
    return [{"role": "assistant", "content": blocks}] if blocks else []


def split(item: Json) -> tuple[Json, list[Json]]:
    """A message's own fields, and one message for each of its blocks. A cache point stays with the block before it."""
    pieces: list[Json] = []
    for block in as_list(item.get("content")):
        if pieces and "cachePoint" in as_object(block):
            pieces[-1]["content"].append(block)
        else:
            pieces.append({"role": item.get("role"), "content": [block]})
    return without_fields(item, "content"), pieces or [item]
