"""Sending a Responses reply back as history."""

import copy

from forkmind.wire.editing import portable_id
from forkmind.wire.jsontext import Json, as_objects, as_text


def reply_items(response: Json) -> list[Json]:
    """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""
    items = copy.deepcopy(as_objects(response.get("output")))
    for number, item in enumerate(items):
        if item.get("type") == "function_call" and not as_text(item.get("call_id")).strip():
            item["call_id"] = portable_id(response.get("id"), number, item)
    return items
