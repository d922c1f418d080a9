"""Responses requests to and from neutral form."""

from collections.abc import Iterator, Sequence
from typing import Any

from forkmind.wire.editing import note_unread_fields, without_nulls
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import Media, Message, Options, Part, Text, Tool, ToolCall, ToolResult, paragraphs_of
from forkmind.wire.responses.read import ResponsesReader
from forkmind.wire.responses.render import render_call

_READ_FIELDS = (
    "model",
    "input",
    "instructions",
    "stream",
    "stream_options",
    "store",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "max_output_tokens",
    "temperature",
    "top_p",
)
_FEWEST_OUTPUT_TOKENS = 16  # OpenAI refuses a lower limit.


class ResponsesTranslator:
    """The `Translator` of the responses dialect."""

    def options(self, request: Json, lost: list[str]) -> Options:
        unread_reasoning = dict(as_object(request.get("reasoning")))
        effort = unread_reasoning.pop("effort", None)
        unread_text = dict(as_object(request.get("text")))
        text_format = as_object(unread_text.get("format"))
        schema = text_format.get("schema")
        if schema or text_format.get("type") == "text":
            del unread_text["format"]
        note_unread_fields({**request, "text": unread_text, "reasoning": unread_reasoning}, _READ_FIELDS, lost)
        for tool in as_objects(request.get("tools")):
            if tool.get("type") != "function":
                lost.append(f"a `{tool.get('type')}` tool")
        head = ResponsesReader().head(request)
        choice = request.get("tool_choice")
        return Options(
            model=head.model,
            stream=head.stream,
            tools=tuple(ResponsesReader().tools(request)),
            tool_choice=choice if choice in ("auto", "none", "required") else None,
            forced_tool=as_text(as_object(choice).get("name")) or None,
            parallel_calls=request.get("parallel_tool_calls"),
            max_tokens=as_count(request.get("max_output_tokens")),
            temperature=request.get("temperature"),
            top_p=request.get("top_p"),
            effort=as_text(effort) or None,
            output_schema=schema,
        )

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        if options.stop:
            lost.append("stop sequences")
        max_tokens = options.max_tokens
        if max_tokens:
            max_tokens = max(max_tokens, _FEWEST_OUTPUT_TOKENS)
        request: Json = {
            "model": options.model,
            "input": [item for message in messages for item in _items(message, lost)],
            "max_output_tokens": max_tokens,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "reasoning": {"effort": options.effort} if options.effort else None,
            "stream": options.stream or None,
        }
        if options.tools:
            request["tools"] = list(map(_render_tool, options.tools))
            request["tool_choice"] = options.tool_choice
            if options.forced_tool:
                request["tool_choice"] = {"type": "function", "name": options.forced_tool}
            request["parallel_tool_calls"] = options.parallel_calls
        if options.output_schema:
            text_format = {"type": "json_schema", "name": "output", "schema": options.output_schema, "strict": False}
            request["text"] = {"format": text_format}
        return without_nulls(request)


def _render_tool(tool: Tool) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "strict": False,
        "parameters": {"type": "object", **tool.schema},
    }


def _items(message: Message, lost: list[str]) -> Iterator[Json]:
    """The input items that say one neutral message: its content, and then each call or result."""
    content_parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, Media) and message.role == "assistant":
            lost.append(f"an assistant message's {part.kind}")
        elif isinstance(part, Text | Media):
            content_parts.append(part)
    if content_parts:
        yield {"type": "message", "role": message.role, "content": _content(content_parts, lost)}
    for part in message.parts:
        if isinstance(part, ToolCall):
            yield render_call(part)
        elif isinstance(part, ToolResult):
            result_parts = [Text("Error:"), *part.parts] if part.is_error else part.parts
            yield {"type": "function_call_output", "call_id": part.call_id, "output": _content(result_parts, lost)}


def _content(parts: Sequence[Part], lost: list[str]) -> Any:
    if not any(isinstance(part, Media) for part in parts):
        return paragraphs_of(parts)
    content: list[Json] = []
    for part in parts:
        match part:
            case Text(text):
                content.append({"type": "input_text", "text": text})
            case Media("image", url):
                content.append({"type": "input_image", "image_url": url, "detail": "auto"})
            case Media("file", url) if url.startswith("data:"):
                content.append({"type": "input_file", "filename": "document.pdf", "file_data": url})
            case Media("file", url):
                content.append({"type": "input_file", "file_url": url})
            case Media(kind):
                lost.append(kind)
    return content or ""
