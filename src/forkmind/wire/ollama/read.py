"""Ollama's requests and responses, read into neutral form.

Tool calls are read without ids, so results answer them in order. Some servers do send an id, but Ollama's Python
client drops it and frameworks make up their own. A reply would then differ from its echo, and lose its children.
"""

from typing import Any

from msgspec.structs import asdict

from forkmind.wire.bills import Bill, ModelPass
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text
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
    read_role,
)
from forkmind.wire.openai_parts import read_function

# An image comes as bare base64, so only its first characters tell its type.
_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}


class OllamaReader:
    """The `Reader` of both of Ollama's dialects."""

    def head(self, request: Json) -> Head:
        return Head(model=as_text(request.get("model")) or None, stream=request.get("stream") is not False)

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return Message("user", tuple(_content(item)))
        role = read_role(item.get("role"))
        if role == "tool":
            return Message(role, (ToolResult(None, _parts(item)),))
        return Message(role, _parts(item))

    def system(self, value: Any) -> Message:
        return Message("system", tuple(_content(value)))

    def tools(self, request: Json) -> list[Tool]:
        functions = [as_object(tool.get("function")) for tool in as_objects(request.get("tools"))]
        return [read_function(function) for function in functions if function]

    def reply(self, response: Json) -> Reply:
        message = message_of(response)
        model = as_text(response.get("model")) or None
        usage = _usage(response)
        model_pass = ModelPass(model=model, tokens=asdict(usage), reported={})
        is_unfinished = response.get("done") is False
        return Reply(
            choices=(_parts(message),) if message else (),
            usage=usage,
            bill=Bill(shape="chat", reported={}, passes=(model_pass,), terms={}),
            model=model,
            finish_reason="unfinished" if is_unfinished else as_text(response.get("done_reason")) or None,
            error=read_error(response.get("error")),
            pending=is_unfinished,
        )


def message_of(response: Json) -> Json:
    """The reply as a message, from either endpoint. Empty if the response is no reply."""
    if isinstance(response.get("response"), str):
        return {
            "role": "assistant",
            "content": response["response"],
            "thinking": response.get("thinking"),
            "tool_calls": response.get("tool_calls"),
        }
    return as_object(response.get("message"))


def _usage(response: Json) -> Usage:
    output_tokens = 0 if "embeddings" in response else as_count(response.get("eval_count"))
    return Usage(input=as_count(response.get("prompt_eval_count")), output=output_tokens)


def _parts(message: Json) -> tuple[Part, ...]:
    parts: list[Part] = []
    if thinking := as_text(message.get("thinking")):
        parts.append(Reasoning(thinking))
    parts.extend(_content(message.get("content")))
    parts.extend(map(read_image, as_list(message.get("images"))))
    for call in as_objects(message.get("tool_calls")):
        function = as_object(call.get("function"))
        parts.append(ToolCall(None, as_text(function.get("name")), read_arguments(function.get("arguments"))))
    return tuple(parts)


def _content(content: Any) -> list[Part]:
    if not content:
        return []
    return [Text(content) if isinstance(content, str) else Opaque("content", content)]


def read_image(image: Any) -> Part:
    if not isinstance(image, str):
        return Opaque("image", image)
    image_type = _IMAGE_TYPES.get(image[:4], "png")
    return Media("image", f"data:image/{image_type};base64,{image}")
