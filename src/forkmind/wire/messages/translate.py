"""Anthropic requests to and from neutral form."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from forkmind.wire.editing import note_unread_fields, without_nulls
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text
from forkmind.wire.messages.read import MessagesReader
from forkmind.wire.messages.render import render_call
from forkmind.wire.neutral import Media, Message, Options, Part, Text, Tool, ToolCall, ToolResult, paragraphs_of

_READ_FIELDS = (
    "model",
    "messages",
    "system",
    "stream",
    "tools",
    "tool_choice",
    "max_tokens",
    "temperature",
    "top_p",
    "stop_sequences",
)
_DEFAULT_MAX_TOKENS = 4096  # The field is required here and optional elsewhere.


class MessagesTranslator:
    """The `Translator` of the messages dialect."""

    def options(self, request: Json, lost: list[str]) -> Options:
        unread_output = dict(as_object(request.get("output_config")))
        schema = as_object(unread_output.pop("format", None)).get("schema")
        note_unread_fields({**request, "output_config": unread_output}, _READ_FIELDS, lost)
        for tool in as_objects(request.get("tools")):
            if "input_schema" not in tool:
                lost.append(f"a `{tool.get('type')}` tool")
        head = MessagesReader().head(request)
        choice = as_object(request.get("tool_choice"))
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
        opening = list(takewhile(lambda message: message.role == "system", messages))
        temperature, top_p = _sampling(options, lost)
        if options.effort:
            lost.append("the reasoning effort")
        output_config = options.output_schema  # If there is none, or it is empty, that is what is sent.
        if options.output_schema:
            output_config = {"format": {"type": "json_schema", "schema": options.output_schema}}
        request: Json = {
            "model": options.model,
            "max_tokens": options.max_tokens or _DEFAULT_MAX_TOKENS,
            "system": paragraphs_of(part for message in opening for part in message.parts) or None,
            "messages": _items(messages[len(opening) :], lost),
            "temperature": temperature,
            "top_p": top_p,
            "stop_sequences": list(options.stop) or None,
            "output_config": output_config,
            "stream": options.stream or None,
        }
        if options.tools:
            request["tools"] = list(map(_render_tool, options.tools))
            request["tool_choice"] = _tool_choice(options)
        return without_nulls(request)


def _sampling(options: Options, lost: list[str]) -> tuple[Any, Any]:
    """The temperature and `top_p`, as far as Claude takes them."""
    temperature = options.temperature
    top_p = options.top_p
    if isinstance(temperature, int | float) and temperature > 1:
        temperature = 1
        lost.append("a temperature above 1")
    if temperature is not None and top_p is not None:  # Claude takes one or the other.
        top_p = None
        lost.append("`top_p` beside `temperature`")
    return temperature, top_p


def _render_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": {"type": "object", **tool.schema}}


def _tool_choice(options: Options) -> Json | None:
    if options.tool_choice == "none":
        return {"type": "none"}
    one_at_a_time = options.parallel_calls is False
    choice: Json
    if options.forced_tool:
        choice = {"type": "tool", "name": options.forced_tool}
    elif options.tool_choice == "required":
        choice = {"type": "any"}
    elif options.tool_choice or one_at_a_time:
        choice = {"type": "auto"}
    else:
        return None
    if one_at_a_time:
        choice["disable_parallel_tool_use"] = True
    return choice


def _items(messages: Sequence[Message], lost: list[str]) -> list[Json]:
    """The history by Anthropic's rules: roles alternate, the user speaks first, and results lead their message."""
    items: list[Json] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system":
            lost.append("the system role of a later message")
        blocks = list(_blocks(message.parts, lost))
        if not blocks:
            continue
        if not items and role == "assistant":
            items.append({"role": "user", "content": [{"type": "text", "text": "(start)"}]})
        if not items or items[-1]["role"] != role:
            items.append({"role": role, "content": []})
        content = items[-1]["content"]
        content.extend(blocks)
        content.sort(key=lambda block: block["type"] != "tool_result")
    return items


def _blocks(parts: Sequence[Part], lost: list[str]) -> Iterator[Json]:
    for part in parts:
        match part:
            case Text(text):
                yield {"type": "text", "text": text}
            case ToolCall():
                yield render_call(part)
            case ToolResult(call_id, result_parts, is_error):
                block = {
                    "type": "tool_result",
                    "tool_use_id": call_id,
                    "content": list(_blocks(result_parts, lost)) or None,
                    "is_error": is_error or None,
                }
                yield without_nulls(block)
            case Media("audio"):
                lost.append("audio")
            case Media(kind, url):
                yield {"type": "image" if kind == "image" else "document", "source": _media_source(url)}


def _media_source(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": media_type, "data": data}
