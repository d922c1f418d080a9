"""Anthropic requests to and from neutral form."""

from collections.abc import Iterator, Sequence
from typing import Any

from forkmind.wire.editing import note_unread_fields, set_only
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text
from forkmind.wire.messages.read import MessagesReader
from forkmind.wire.messages.render import render_call
from forkmind.wire.neutral import Media, Message, Options, Part, Text, ToolCall, ToolResult

_READ = ("model", "messages", "system", "stream", "tools", "tool_choice", "max_tokens", "temperature", "top_p")
_DEFAULT_MAX_TOKENS = 4096  # The field is required here and optional elsewhere.


class MessagesTranslator:
    def options(self, request: Json, lost: list[str]) -> Options:
        output = dict(as_object(request.get("output_config")))
        schema = as_object(output.pop("format", None)).get("schema")
        note_unread_fields({**request, "output_config": output}, (*_READ, "stop_sequences"), lost)
        lost += (
            f"a `{tool.get('type')}` tool" for tool in as_objects(request.get("tools")) if "input_schema" not in tool
        )
        head, choice = MessagesReader().head(request), as_object(request.get("tool_choice"))
        kind: Any = "required" if choice.get("type") == "any" else choice.get("type")
        return Options(
            model=head.model,
            stream=head.stream,
            tools=tuple(MessagesReader().tools(request)),
            tool_choice=kind if kind in ("auto", "none", "required") else None,
            forced_tool=as_text(choice.get("name")) or None,
            parallel_calls=False if choice.get("disable_parallel_tool_use") else None,
            max_tokens=as_count(request.get("max_tokens")),
            temperature=request.get("temperature"),
            top_p=request.get("top_p"),
            stop=tuple(as_list(request.get("stop_sequences"))),
            output_schema=schema,
        )

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        opening = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
        system = [part.text for message in messages[:opening] for part in message.parts if isinstance(part, Text)]
        temperature, top_p = options.temperature, options.top_p
        if isinstance(temperature, int | float) and temperature > 1:
            temperature = 1
            lost.append("a temperature above 1")
        if temperature is not None and top_p is not None:  # Claude takes one or the other.
            top_p = None
            lost.append("`top_p` beside `temperature`")
        lost += ["the reasoning effort"] if options.effort else []
        request: Json = {
            "model": options.model,
            "max_tokens": options.max_tokens or _DEFAULT_MAX_TOKENS,
            "system": "\n\n".join(system) or None,
            "messages": _items(messages[opening:], lost),
            "temperature": temperature,
            "top_p": top_p,
            "stop_sequences": list(options.stop) or None,
            "output_config": options.output_schema
            and {"format": {"type": "json_schema", "schema": options.output_schema}},
            "stream": options.stream or None,
        }
        if options.tools:
            request["tools"] = [
                {"name": one.name, "description": one.description, "input_schema": {"type": "object", **one.schema}}
                for one in options.tools
            ]
            request["tool_choice"] = _tool_choice(options)
        return set_only(request)


def _tool_choice(options: Options) -> Json | None:
    if options.tool_choice == "none":
        return {"type": "none"}
    choice: Json = {"disable_parallel_tool_use": True} if options.parallel_calls is False else {}
    if options.forced_tool:
        return {"type": "tool", "name": options.forced_tool, **choice}
    kind = "any" if options.tool_choice == "required" else "auto"
    return {"type": kind, **choice} if choice or options.tool_choice else None


def _items(messages: Sequence[Message], lost: list[str]) -> list[Json]:
    """Roles alternate, the user speaks first, and results lead their message."""
    items: list[Json] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        lost += ["the system role of a later message"] if message.role == "system" else []
        if not (blocks := list(_blocks(message.parts, lost))):
            continue
        if not items and role == "assistant":
            items.append({"role": "user", "content": [{"type": "text", "text": "(start)"}]})
        if not items or items[-1]["role"] != role:
            items.append({"role": role, "content": []})
        items[-1]["content"] = sorted(
            [*items[-1]["content"], *blocks], key=lambda block: block["type"] != "tool_result"
        )
    return items


def _blocks(parts: Sequence[Part], lost: list[str]) -> Iterator[Json]:
    for part in parts:
        match part:
            case Text(text):
                yield {"type": "text", "text": text}
            case ToolCall():
                yield render_call(part)
            case ToolResult(call_id, inner, is_error):
                fields = {"content": list(_blocks(inner, lost)) or None, "is_error": is_error or None}
                yield set_only({"type": "tool_result", "tool_use_id": call_id, **fields})
            case Media("audio"):
                lost.append("audio")
            case Media(kind, url):
                media_type, _, data = url.removeprefix("data:").partition(";base64,")
                inline = {"type": "base64", "media_type": media_type, "data": data}
                source = inline if url.startswith("data:") else {"type": "url", "url": url}
                yield {"type": "image" if kind == "image" else "document", "source": source}
