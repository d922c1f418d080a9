"""Anthropic requests and responses, read into neutral form."""

from typing import Any

from forkmind.wire.jsontext import Json, as_object, as_objects, as_text
from forkmind.wire.messages.usage import read_bill, read_usage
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
    read_arguments,
    read_error,
    read_id,
    read_role,
)

# Claude Code opens its system prompt with a block that changes on every request and is no instruction.
BILLING_PREFIX = "x-anthropic-billing-header"


class MessagesReader:
    """The `Reader` of the messages dialect."""

    def head(self, request: Json) -> Head:
        thread = as_object(request.get("thread"))
        return Head(
            model=as_text(request.get("model")) or None,
            stream=request.get("stream") is True,
            previous_response_id=read_id(thread.get("previous_message_id")),
            reply_is_held=bool(thread),
        )

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return Message("user", _blocks(item))
        return Message(read_role(item.get("role")), _blocks(item.get("content")))

    def system(self, value: Any) -> Message:
        return Message("system", tuple(part for part in _blocks(value) if not is_billing(part)))

    def tools(self, request: Json) -> list[Tool]:
        return [
            Tool(
                name=as_text(tool.get("name")),
                description=as_text(tool.get("description")),
                schema=as_object(tool["input_schema"]),
            )
            for tool in as_objects(request.get("tools"))
            if "input_schema" in tool
        ]

    def reply(self, response: Json) -> Reply:
        is_reply = response.get("type") == "message" or "content" in response
        return Reply(
            choices=(_blocks(response.get("content")),) if is_reply else (),
            usage=read_usage(response),
            bill=read_bill(response),
            model=as_text(response.get("model")) or None,
            finish_reason=as_text(response.get("stop_reason")) or None,
            error=read_error(response.get("error")),
            response_id=read_id(response.get("id")),
        )


def is_billing(part: Part) -> bool:
    return isinstance(part, Text) and part.text.startswith(BILLING_PREFIX) and "\n" not in part.text.strip()


def _blocks(content: Any) -> tuple[Part, ...]:
    if content is None or content == "":
        return ()
    if isinstance(content, list):
        return tuple(map(_block, content))
    return (_block(content),)


def _block(block: Any) -> Part:
    if isinstance(block, str):
        return Text(block)
    fields = as_object(block)
    wire_type = as_text(fields.get("type"))
    match wire_type:
        case "text":
            return Text(as_text(fields.get("text")))
        case "thinking" | "redacted_thinking":
            return Reasoning(as_text(fields.get("thinking")))
        case "tool_use":
            arguments = read_arguments(fields.get("input"))
            return ToolCall(read_id(fields.get("id")), as_text(fields.get("name")), arguments)
        case "tool_result":
            content = _blocks(fields.get("content"))
            return ToolResult(read_id(fields.get("tool_use_id")), content, is_error=fields.get("is_error") is True)
        case "image" | "document":
            return _media_block(wire_type, fields)
        case _:
            return Opaque(wire_type or "unknown", block)


def _media_block(wire_type: str, block: Json) -> Part:
    source = as_object(block.get("source"))
    if source.get("type") == "text":
        return Text(as_text(source.get("data")))
    if source.get("type") == "content":
        return Opaque(wire_type, block)
    url = as_text(source.get("url") or source.get("file_id"))
    if not url:
        url = f"data:{source.get('media_type')};base64,{source.get('data')}"
    return Media("image" if wire_type == "image" else "file", url)
