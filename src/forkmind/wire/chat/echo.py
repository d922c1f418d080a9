"""Sending a chat reply back as history, and taking a message apart into its texts and calls."""

import copy
from typing import Any

from forkmind.wire.editing import portable_id, without_fields
from forkmind.wire.jsontext import Json, as_list, as_object, as_objects, as_text, first_object

# Fields that only describe a reply. Strict servers refuse them in a request.
_REPORT_FIELDS = ("annotations", "refusal", "executed_tools", "index", "audio")
_PIECE_FIELDS = ("content", "tool_calls", "function_call")


def reply_items(response: Json) -> list[Json]:
    """The reply as history, the way a faithful client sends it back. Blank call ids are filled in."""
    message = as_object(first_object(response.get("choices")).get("message"))
    item: Json = {"role": "assistant", "content": None}
    for name, value in without_fields(message, *_REPORT_FIELDS).items():
        if value:
            item[name] = copy.deepcopy(value)
    for number, call in enumerate(as_objects(item.get("tool_calls"))):
        call.pop("index", None)
        call["id"] = as_text(call.get("id")).strip() or portable_id(response.get("id"), number, call)
        call.setdefault("type", "function")
        function = as_object(call.get("function"))
        if "function" in call and not function.get("arguments"):
            call["function"] = {**function, "arguments": "{}"}
    if item["content"] is None and "tool_calls" not in item:
        item["content"] = as_text(message.get("refusal"))
    return [item]


def split(item: Json) -> tuple[Json, list[Json]]:
    """A message's own fields, and one message for each of its texts and calls."""
    if item.get("role") != "assistant":
        return {}, [item]
    content = item.get("content")
    contents = [[part] for part in content] if isinstance(content, list) else [content]
    pieces: list[Json] = [{"content": content} for content in contents if content]
    pieces += [{"tool_calls": [call]} for call in as_list(item.get("tool_calls"))]
    if item.get("function_call"):
        pieces.append({"function_call": item["function_call"]})
    return without_fields(item, *_PIECE_FIELDS), [{"role": "assistant", **piece} for piece in pieces or [{}]]


def join(fields: Json, pieces: list[Json]) -> list[Json]:
    """The reverse of `split`."""
    if any(piece.get("role") != "assistant" for piece in pieces):
        return pieces
    item = {"role": "assistant", **fields, "content": None}
    if contents := [piece["content"] for piece in pieces if piece.get("content")]:
        item["content"] = _joined_content(contents)
    if calls := [call for piece in pieces for call in piece.get("tool_calls", ())]:
        item["tool_calls"] = calls
    for piece in pieces:
        if "function_call" in piece:
            item["function_call"] = piece["function_call"]
    if not any(item.get(name) for name in _PIECE_FIELDS):
        item["content"] = ""
    return [item]


def _joined_content(contents: list[Any]) -> Any:
    if len(contents) == 1:
        return contents[0]
    parts: list[Any] = []
    for content in contents:
        parts += content if isinstance(content, list) else [{"type": "text", "text": content}]
    return parts
