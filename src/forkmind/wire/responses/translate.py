"""Responses requests to and from neutral form."""

from collections.abc import Iterator, Sequence
from typing import Any

from forkmind.wire.editing import note_unread_fields, set_only
from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import Media, Message, Options, Part, Text, ToolCall, ToolResult
from forkmind.wire.responses.read import ResponsesReader
from forkmind.wire.responses.render import render_call

_READ = (
    *("model", "input", "instructions", "stream", "stream_options", "store", "tools", "tool_choice"),
    *("parallel_tool_calls", "max_output_tokens", "temperature", "top_p"),
)
_FEWEST_OUTPUT_TOKENS = 16


class ResponsesTranslator:
    def options(self, request: Json, lost: list[str]) -> Options:
        text, reasoning = dict(as_object(request.get("text"))), dict(as_object(request.get("reasoning")))
        schema, effort = as_object(text.get("format")).get("schema"), reasoning.pop("effort", None)
        if schema or as_object(text.get("format")).get("type") == "text":
            del text["format"]
        note_unread_fields({**request, "text": text, "reasoning": reasoning}, _READ, lost)
        kinds = (tool.get("type") for tool in as_objects(request.get("tools")))
        lost += (f"a `{kind}` tool" for kind in kinds if kind != "function")
        head, choice = ResponsesReader().head(request), request.get("tool_choice")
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
        lost += ["stop sequences"] if options.stop else []
        request: Json = {
            "model": options.model,
            "input": [item for message in messages for item in _items(message, lost)],
            "max_output_tokens": options.max_tokens and max(options.max_tokens, _FEWEST_OUTPUT_TOKENS),
            "temperature": options.temperature,
            "top_p": options.top_p,
            "reasoning": options.effort and {"effort": options.effort},
            "stream": options.stream or None,
        }
        if options.tools:
            request["tools"] = [
                {"type": "function", "name": one.name, "description": one.description, "strict": False}
                | {"parameters": {"type": "object", **one.schema}}
                for one in options.tools
            ]
            forced = options.forced_tool and {"type": "function", "name": options.forced_tool}
            request |= {"tool_choice": forced or options.tool_choice, "parallel_tool_calls": options.parallel_calls}
        if options.output_schema:
            shape = {"type": "json_schema", "name": "output", "schema": options.output_schema, "strict": False}
            request["text"] = {"format": shape}
        return set_only(request)


def _items(message: Message, lost: list[str]) -> Iterator[Json]:
    said = [part for part in message.parts if isinstance(part, Text | Media)]
    if message.role == "assistant":
        lost += (f"an assistant message's {part.kind}" for part in said if isinstance(part, Media))
        said = [part for part in said if isinstance(part, Text)]
    if said:
        yield {"type": "message", "role": message.role, "content": _content(said, lost)}
    for part in message.parts:
        if isinstance(part, ToolCall):
            yield render_call(part)
        elif isinstance(part, ToolResult):
            output = _content([Text("Error:"), *part.parts] if part.is_error else part.parts, lost)
            yield {"type": "function_call_output", "call_id": part.call_id, "output": output}


def _content(parts: Sequence[Part], lost: list[str]) -> Any:
    if not any(isinstance(part, Media) for part in parts):
        return "\n\n".join(part.text for part in parts if isinstance(part, Text))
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
