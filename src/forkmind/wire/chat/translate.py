"""Chat requests to and from neutral form."""

from collections.abc import Iterator, Sequence
from typing import Any

from forkmind.wire.chat.read import ChatReader
from forkmind.wire.chat.render import render_call
from forkmind.wire.editing import note_unread_fields, without_nulls
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text
from forkmind.wire.neutral import Media, Message, Options, Part, Text, Tool, ToolResult, calls_in, paragraphs_of

_READ_FIELDS = (
    "model",
    "messages",
    "stream",
    "stream_options",
    "tools",
    "functions",
    "tool_choice",
    "parallel_tool_calls",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "stop",
    "reasoning_effort",
)


class ChatTranslator:
    """The `Translator` of the chat dialect."""

    def options(self, request: Json, lost: list[str]) -> Options:
        schema = as_object(as_object(request.get("response_format")).get("json_schema")).get("schema")
        read_fields = (*_READ_FIELDS, "response_format") if schema else _READ_FIELDS
        note_unread_fields(request, read_fields, lost)
        for tool in as_objects(request.get("tools")):
            if "function" not in tool:
                lost.append(f"a `{tool.get('type')}` tool")
        head = ChatReader().head(request)
        choice = request.get("tool_choice")
        stop = request.get("stop")
        return Options(
            model=head.model,
            stream=head.stream,
            tools=tuple(ChatReader().tools(request)),
            tool_choice=choice if choice in ("auto", "none", "required") else None,
            forced_tool=as_text(as_object(as_object(choice).get("function")).get("name")) or None,
            parallel_calls=request.get("parallel_tool_calls"),
            max_tokens=as_count(request.get("max_completion_tokens") or request.get("max_tokens")),
            temperature=request.get("temperature"),
            top_p=request.get("top_p"),
            stop=(stop,) if isinstance(stop, str) else tuple(as_list(stop)),
            effort=as_text(request.get("reasoning_effort")) or None,
            output_schema=schema,
        )

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        request: Json = {
            "model": options.model,
            "messages": [item for message in messages for item in _items(message, lost)],
            "max_tokens": options.max_tokens,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "stop": list(options.stop) or None,
            "reasoning_effort": options.effort,
        }
        if options.tools:
            request["tools"] = list(map(_render_tool, options.tools))
            request["tool_choice"] = options.tool_choice
            if options.forced_tool:
                request["tool_choice"] = {"type": "function", "function": {"name": options.forced_tool}}
            request["parallel_tool_calls"] = options.parallel_calls
        if options.output_schema:
            schema = {"name": "output", "schema": options.output_schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if options.stream:
            request["stream"] = True
            request["stream_options"] = {"include_usage": True}
        return without_nulls(request)


def _render_tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": {name: value for name, value in function.items() if value}}


def _items(message: Message, lost: list[str]) -> Iterator[Json]:
    """The chat messages that say one neutral message."""
    if message.role == "user":
        yield {"role": "user", "content": _content(message.parts, lost)}
    elif message.role == "tool":
        yield from _result_items(message.parts, lost)
    else:
        lost.extend(f"an {message.role} message's {part.kind}" for part in message.parts if isinstance(part, Media))
        item: Json = {"role": message.role, "content": paragraphs_of(message.parts) or None}
        if calls := calls_in(message.parts):
            item["tool_calls"] = list(map(render_call, calls))
        yield item


def _result_items(parts: Sequence[Part], lost: list[str]) -> Iterator[Json]:
    results = [part for part in parts if isinstance(part, ToolResult)]
    for result in results:
        text = paragraphs_of(result.parts)
        if result.is_error:
            text = f"Error: {text}"
        yield {"role": "tool", "tool_call_id": result.call_id, "content": text}
    # A tool message holds only text, so its images follow as the user's.
    media = [part for result in results for part in result.parts if isinstance(part, Media)]
    if media:
        yield {"role": "user", "content": _content(media, lost)}


def _content(parts: Sequence[Part], lost: list[str]) -> Any:
    if not any(isinstance(part, Media) for part in parts):
        return paragraphs_of(parts)
    content: list[Json] = []
    for part in parts:
        match part:
            case Text(text):
                content.append({"type": "text", "text": text})
            case Media("image", url):
                content.append({"type": "image_url", "image_url": {"url": url}})
            case Media("file", url) if url.startswith("data:"):
                content.append({"type": "file", "file": {"filename": "document.pdf", "file_data": url}})
            case Media(kind):
                lost.append(f"a linked {kind}")
    return content or ""
