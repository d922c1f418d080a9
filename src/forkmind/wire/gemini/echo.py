"""Sending a Gemini reply back as history, and taking a message apart into its parts."""

import copy
from itertools import groupby
from typing import Any

from forkmind.wire.editing import without_fields
from forkmind.wire.gemini.fields import parts_of
from forkmind.wire.gemini.stream import GeminiAssembler
from forkmind.wire.jsontext import Json, as_object, first_object


def reply_items(response: Json) -> list[Json]:
    """The reply as history. A call with no id keeps none, since Gemini pairs calls and results by name and order."""
    content = first_object(response.get("candidates")).get("content")
    parts = [copy.deepcopy(part) for part in parts_of(content) if part != {"text": ""}]
    return [{"role": "model", "parts": parts}] if parts else []


def with_whole_replies(items: list[Any]) -> list[Any]:
    """The items with one message for each reply. Google's client keeps a message for each event of a stream."""
    whole_items: list[Any] = []
    for role, series in groupby(items, key=lambda item: as_object(item).get("role")):
        messages = list(series)
        if role != "model" or len(messages) == 1:
            whole_items += messages
            continue
        assembler = GeminiAssembler()
        for message in messages:
            assembler.add("", {"candidates": [{"content": message}]})
        whole_items += reply_items(assembler.response())
    return whole_items


def split(item: Json) -> tuple[Json, list[Json]]:
    """A message's own fields, and one message for each of its parts."""
    pieces = [{"role": item.get("role"), "parts": [part]} for part in parts_of(item)]
    return without_fields(item, "parts"), pieces or [item]


def join(fields: Json, pieces: list[Any]) -> list[Json]:
    """The reverse of `split`. An empty message is refused, so none is made."""
    parts = [part for piece in pieces for part in parts_of(piece)]
    return [{**fields, "parts": parts}] if parts else []
