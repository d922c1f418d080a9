"""Anthropic requests and responses, read into neutral form."""

from typing import Any

from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import (
    Head,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Reply,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
    read_arguments,
    read_error,
    read_id,
    read_role,
)

# Claude Code opens its system prompt with a block that changes on every request and is no instruction.
BILLING_PREFIX = "x-anthropic-billing-header"


class MessagesReader:
    def head(self, request: Json) -> Head:
        return Head(as_text(request.get("model")) or None, request.get("stream") is True)

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return Message("user", _blocks(item))
        return Message(read_role(item.get("role")), _blocks(item.get("content")))

    def system(self, value: Any) -> Message:
        return Message("system", tuple(part for part in _blocks(value) if not is_billing(part)))

    def tools(self, request: Json) -> list[Tool]:
        return [
            Tool(as_text(tool.get("name")), as_text(tool.get("description")), as_object(tool["input_schema"]))
            for tool in as_objects(request.get("tools"))
            if "input_schema" in tool
        ]

    def reply(self, response: Json) -> Reply:
        is_reply = response.get("type") == "message" or "content" in response
        return Reply(
            choices=(_blocks(response.get("content")),) if is_reply else (),
            usage=_usage(as_object(response.get("usage"))),
            model=as_text(response.get("model")) or None,
            finish_reason=as_text(response.get("stop_reason")) or None,
            error=read_error(response.get("error")),
        )


def is_billing(part: Part) -> bool:
    return isinstance(part, Text) and part.text.startswith(BILLING_PREFIX) and "\n" not in part.text.strip()


def _blocks(content: Any) -> tuple[Part, ...]:
    if content is None or content == "":
        return ()
    return tuple(map(_block, content if isinstance(content, list) else [content]))


def _block(block: Any) -> Part:
    if isinstance(block, str):
        return Text(block)
    fields = as_object(block)
    match wire_type := as_text(fields.get("type")):
        case "text":
            return Text(as_text(fields.get("text")))
        case "thinking" | "redacted_thinking":
            return Reasoning(as_text(fields.get("thinking")))
        case "tool_use":
            call_id, name = read_id(fields.get("id")), as_text(fields.get("name"))
            return ToolCall(call_id, name, read_arguments(fields.get("input")))
        case "tool_result":
            content = _blocks(fields.get("content"))
            return ToolResult(read_id(fields.get("tool_use_id")), content, fields.get("is_error") is True)
        case "image" | "document":
            source = as_object(fields.get("source"))
            if source.get("type") == "text":
                return Text(as_text(source.get("data")))
            if source.get("type") == "content":
                return Opaque(wire_type, block)
            inline = f"data:{source.get('media_type')};base64,{source.get('data')}"
            url = as_text(source.get("url") or source.get("file_id")) or inline
            return Media("image" if wire_type == "image" else "file", url)
        case _:
            return Opaque(wire_type or "unknown", block)


def _usage(usage: Json) -> Usage:
    uncached = as_count(usage.get("input_tokens"))
    cached = as_count(usage.get("cache_read_input_tokens"))
    written = as_count(usage.get("cache_creation_input_tokens"))
    return Usage(
        input=None if uncached is None else uncached + (cached or 0) + (written or 0),
        output=as_count(usage.get("output_tokens")),
        cached=cached,
        cache_write=written,
        cache_write_1h=as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")),
    )
