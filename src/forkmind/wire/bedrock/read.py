"""Converse requests and responses, read into neutral form. A block is an object whose one field names its kind."""

from typing import Any

from forkmind.wire.bedrock.media import MEDIA_KINDS, read_media
from forkmind.wire.bedrock.usage import read_bill, read_usage, routed_model
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text, dumps
from forkmind.wire.neutral import (
    Head,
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
    text_of,
)


def kind_of(block: Any) -> str:
    return next((name for name, value in as_object(block).items() if value is not None), "unknown")


def reply_message(response: Json) -> Json:
    return as_object(as_object(response.get("output")).get("message"))


def listed_tools(request: Json) -> list[Json]:
    """The request's functions and built-in tools, with any cache points between them."""
    return as_objects(as_object(request.get("toolConfig")).get("tools"))


class BedrockReader:
    """The `Reader` of the bedrock dialect."""

    def head(self, request: Json) -> Head:
        return Head()

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return Message("user", _parts(item))
        role = read_role(item.get("role"))
        return Message(role, _parts(item.get("content"), from_model=role == "assistant"))

    def system(self, value: Any) -> Message:
        return Message("system", _parts(value))

    def tools(self, request: Json) -> list[Tool]:
        specs = [as_object(tool["toolSpec"]) for tool in listed_tools(request) if "toolSpec" in tool]
        return [
            Tool(
                name=as_text(spec.get("name")),
                description=as_text(spec.get("description")),
                schema=as_object(as_object(spec.get("inputSchema")).get("json")),
            )
            for spec in specs
        ]

    def reply(self, response: Json) -> Reply:
        message = reply_message(response)
        return Reply(
            choices=(_parts(message.get("content"), from_model=True),) if message else (),
            usage=read_usage(response),
            bill=read_bill(response),
            model=routed_model(response),
            finish_reason=as_text(response.get("stopReason")) or None,
            error=read_error(response.get("error")),
        )


def _parts(content: Any, *, from_model: bool = False) -> tuple[Part, ...]:
    """Cache points say nothing, and clients move them from call to call, so they are left out."""
    if content is None or content == "":
        return ()
    blocks = content if isinstance(content, list) else [content]
    return tuple(_part(block, from_model) for block in blocks if kind_of(block) != "cachePoint")


def _part(block: Any, from_model: bool) -> Part:
    if isinstance(block, str):
        return Text(block)
    kind = kind_of(block)
    value = as_object(block).get(kind)
    fields = as_object(value)
    match kind:
        case "text":
            return Text(as_text(value))
        case "json":
            return Text(dumps(value).decode())
        case "guardContent" if "text" in fields:
            return Text(as_text(as_object(fields["text"]).get("text")))
        case "citationsContent":
            return Text(text_of(_parts(fields.get("content"))))
        case "reasoningContent":
            return Reasoning(as_text(as_object(fields.get("reasoningText")).get("text")))
        case "toolUse" if fields.get("type") != "server_tool_use":
            arguments = read_arguments(fields.get("input"))
            return ToolCall(read_id(fields.get("toolUseId")), as_text(fields.get("name")), arguments)
        case "toolResult" if not from_model:  # In a reply, it is the result of a tool that Bedrock ran.
            content = _parts(fields.get("content"))
            return ToolResult(read_id(fields.get("toolUseId")), content, is_error=fields.get("status") == "error")
        case _ if kind in MEDIA_KINDS:
            return read_media(kind, fields)
        case _:
            return Opaque(kind, block)
