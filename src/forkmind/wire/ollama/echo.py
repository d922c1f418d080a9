"""Sending one of Ollama's replies back as history, and putting a message together from its texts and calls."""

import copy

from forkmind.wire.chat import echo as chat_echo
from forkmind.wire.editing import without_nulls
from forkmind.wire.jsontext import Json, as_objects, as_text
from forkmind.wire.neutral import calls_in
from forkmind.wire.ollama.read import OllamaReader, message_of
from forkmind.wire.ollama.render import render_call


def reply_items(response: Json) -> list[Json]:
    """The reply as Ollama's Python client sends it back: without empty fields, and without the ids of calls."""
    message = message_of(response)
    calls = calls_in(OllamaReader().reply(response).parts)
    item = {
        "role": "assistant",
        "content": as_text(message.get("content")),
        "thinking": as_text(message.get("thinking")),
        "tool_calls": copy.deepcopy(list(map(render_call, calls))),
    }
    return [{name: value for name, value in item.items() if value}]


def join(fields: Json, pieces: list[Json]) -> list[Json]:
    """The reverse of the chat dialect's `split`, which fits these messages too. Here, content is always one text."""
    items = chat_echo.join(fields, pieces)
    if items is pieces:  # They are no reply.
        return items
    [item] = items
    if isinstance(item["content"], list):
        item["content"] = "\n\n".join(as_text(part.get("text")) for part in as_objects(item["content"]))
    return [without_nulls(item)]
