"""Anthropic events, merged into one message."""

from typing import Any

from forkmind.wire.editing import without_fields
from forkmind.wire.fragments import grow, overlay, settle
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text
from forkmind.wire.neutral import read_arguments


class MessagesAssembler:
    """The `Assembler` of the messages dialect."""

    def __init__(self) -> None:
        self.started = False
        self._message: Json = {}
        self._blocks: list[Json] = []
        self._block_by_index: dict[int, Json] = {}
        self._stopped = False

    @property
    def answered(self) -> bool:
        return self._stopped or bool(self._message.get("stop_reason"))

    def is_terminal(self, name: str, payload: Any) -> bool:
        return _kind(name, payload) in ("message_stop", "error")

    def add(self, name: str, payload: Any) -> None:
        event = as_object(payload)
        index = as_count(event.get("index")) or 0
        match _kind(name, payload):
            case "message_start":
                overlay(self._message, as_object(event.get("message")))
                for position, block in enumerate(as_objects(self._message.get("content"))):
                    self._open(position, block)
            case "content_block_start":
                self._open(index, as_object(event.get("content_block")))
            case "content_block_delta":
                self._add_delta(index, as_object(event.get("delta")))
            case "message_delta":  # Its counts are totals so far, so they replace earlier ones.
                overlay(self._message, as_object(event.get("delta")))
                overlay(self._message, without_fields(event, "type", "delta"))
            case "message_stop":
                self._stopped = True
                overlay(self._message, without_fields(event, "type"))
            case "error":
                self._message["error"] = event.get("error") or payload

    def _open(self, index: int, block: Json) -> None:
        self._blocks.append(block)
        self._block_by_index[index] = block

    def _add_delta(self, index: int, delta: Json) -> None:
        self.started = True
        if index not in self._block_by_index:
            self._open(index, {"type": as_text(delta.get("type")).removesuffix("_delta")})
        block = self._block_by_index[index]
        for name, value in delta.items():
            if name == "type":
                continue
            if name == "citation":
                block["citations"] = [*as_list(block.get("citations")), value]
            elif isinstance(value, str):
                grow(block, name, value)
            else:
                overlay(block, {name: value})

    def response(self) -> Json:
        blocks = settle(self._blocks)
        for block in blocks:
            if arguments := block.pop("partial_json", None):
                block["input"] = read_arguments(arguments)
        if not blocks and self._message.keys() == {"error"}:
            return {"type": "error", **self._message}
        return {**self._message, "content": blocks}


def _kind(name: str, payload: Any) -> str:
    """The kind of an event: its payload's `type`, or else its name."""
    event = as_object(payload)
    if name == "error" or event.get("error"):
        return "error"
    return as_text(event.get("type")) or name
