"""Chat requests to and from neutral form."""

from collections.abc import Iterator, Sequence
from typing import Any

from forkmind.wire.chat.read import ChatReader
from forkmind.wire.chat.render import render_call
from forkmind.wire.editing import note_unread_fields, set_only
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text
from forkmind.wire.neutral import Media, Message, Options, Part, Text, ToolResult, calls_in

_READ = (
    *("model", "messages", "stream", "stream_options", "tools", "functions", "tool_choice", "parallel_tool_calls"),
    *("max_tokens", "max_completion_tokens", "temperature", "top_p", "stop", "reasoning_effort"),
)


class ChatTranslator:
    def options(self, request: Json, lost: list[str]) -> Options:
        schema = as_object(as_object(request.get("response_format")).get("json_schema")).get("schema")
        note_unread_fields(request, (*_READ, "response_format") if schema else _READ, lost)
        lost += (f"a `{tool.get('type')}` tool" for tool in as_objects(request.get("tools")) if "function" not in tool)
        head, choice, stop = ChatReader().head(request), request.get("tool_choice"), request.get("stop")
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
            specs = (
                {"name": one.name, "description": one.description, "parameters": one.schema} for one in options.tools
            )
            forced = options.forced_tool and {"type": "function", "function": {"name": options.forced_tool}}
            request["tools"] = [
                {"type": "function", "function": {k: v for k, v in spec.items() if v}} for spec in specs
            ]
            request |= {"tool_choice": forced or options.tool_choice, "parallel_tool_calls": options.parallel_calls}
        if options.output_schema:
            schema = {"name": "output", "schema": options.output_schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if options.stream:
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        return set_only(request)


def _text(parts: Sequence[Part]) -> str:
    return "\n\n".join(part.text for part in parts if isinstance(part, Text))


def _items(message: Message, lost: list[str]) -> Iterator[Json]:
    if message.role == "user":
        yield {"role": "user", "content": _content(message.parts, lost)}
    elif message.role == "tool":
        results = [part for part in message.parts if isinstance(part, ToolResult)]
        for result in results:
            text = ("Error: " if result.is_error else "") + _text(result.parts)
            yield {"role": "tool", "tool_call_id": result.call_id, "content": text}
        # A tool message holds only text, so its images follow as the user's.
        if media := [part for result in results for part in result.parts if isinstance(part, Media)]:
            yield {"role": "user", "content": _content(media, lost)}
    else:
        lost += (f"an {message.role} message's {part.kind}" for part in message.parts if isinstance(part, Media))
        calls = list(map(render_call, calls_in(message.parts)))
        yield {
            "role": message.role,
            "content": _text(message.parts) or None,
            **({"tool_calls": calls} if calls else {}),
        }


def _content(parts: Sequence[Part], lost: list[str]) -> Any:
    if not any(isinstance(part, Media) for part in parts):
        return _text(parts)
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
