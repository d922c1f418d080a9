"""Converse requests to and from neutral form."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal

from forkmind.wire.bedrock.media import render_media
from forkmind.wire.bedrock.read import BedrockReader, kind_of, listed_tools
from forkmind.wire.bedrock.render import render_call
from forkmind.wire.editing import note_unread_fields, without_nulls
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_text, dumps, loads_or_text
from forkmind.wire.neutral import (
    Media,
    Message,
    Options,
    Part,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    calls_in,
    paragraphs_of,
)

_READ_FIELDS = ("messages", "system", "toolConfig", "inferenceConfig", "outputConfig")
_CHOICES: dict[str, Literal["auto", "required"]] = {"auto": "auto", "any": "required"}


class BedrockTranslator:
    """The `Translator` of the bedrock dialect."""

    def options(self, request: Json, lost: list[str]) -> Options:
        output = as_object(request.get("outputConfig"))
        note_unread_fields(request, _READ_FIELDS, lost)
        note_unread_fields(output, ("textFormat",), lost)
        for tool in listed_tools(request):
            if kind_of(tool) not in ("toolSpec", "cachePoint"):
                lost.append(f"a `{kind_of(tool)}` tool")
        inference = as_object(request.get("inferenceConfig"))
        choice = as_object(as_object(request.get("toolConfig")).get("toolChoice"))
        return Options(
            tools=tuple(BedrockReader().tools(request)),
            tool_choice=_CHOICES.get(kind_of(choice)),
            forced_tool=as_text(as_object(choice.get("tool")).get("name")) or None,
            max_tokens=as_count(inference.get("maxTokens")),
            temperature=inference.get("temperature"),
            top_p=inference.get("topP"),
            stop=tuple(as_list(inference.get("stopSequences"))),
            output_schema=_read_schema(output),
        )

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        opening = list(takewhile(lambda message: message.role == "system", messages))
        system = paragraphs_of(part for message in opening for part in message.parts)
        if options.effort:
            lost.append("the reasoning effort")
        request = {
            "system": [{"text": system}] if system else None,
            "messages": _items(messages[len(opening) :], lost),
            "inferenceConfig": _inference_config(options, lost) or None,
            "toolConfig": _tool_config(messages, options, lost),
            "outputConfig": _output_config(options.output_schema),
        }
        return without_nulls(request)


def _read_schema(output_config: Json) -> Json | None:
    """Converse holds the output's schema as JSON text."""
    structure = as_object(as_object(output_config.get("textFormat")).get("structure"))
    text = as_text(as_object(structure.get("jsonSchema")).get("schema"))
    return as_object(loads_or_text(text.encode(errors="replace"))) or None


def _output_config(schema: Json | None) -> Json | None:
    if not schema:
        return None
    structure = {"jsonSchema": {"name": "output", "schema": dumps(schema).decode()}}
    return {"textFormat": {"type": "json_schema", "structure": structure}}


def _inference_config(options: Options, lost: list[str]) -> Json:
    temperature = options.temperature
    if isinstance(temperature, int | float) and temperature > 1:
        temperature = 1
        lost.append("a temperature above 1")
    config = {
        "maxTokens": options.max_tokens,
        "temperature": temperature,
        "topP": options.top_p,
        "stopSequences": list(options.stop) or None,
    }
    return without_nulls(config)


def _tool_config(messages: Sequence[Message], options: Options, lost: list[str]) -> Json | None:
    """Converse cannot forbid its tools, and refuses a history with calls unless the request offers some."""
    called_names = dict.fromkeys(call.name for message in messages for call in calls_in(message.parts))
    forbids_tools = options.tool_choice == "none" or not options.tools
    if forbids_tools and not called_names:
        return None
    if forbids_tools:
        lost.append("that no tool may be called")
    if options.parallel_calls is False:
        lost.append("the limit of one tool call at a time")
    tools = options.tools or [Tool(name, "", {}) for name in called_names]
    config: Json = {"tools": list(map(_render_tool, tools))}
    if options.forced_tool:
        config["toolChoice"] = {"tool": {"name": options.forced_tool}}
    elif options.tool_choice == "required":
        config["toolChoice"] = {"any": {}}
    elif options.tool_choice == "auto":
        config["toolChoice"] = {"auto": {}}
    return config


def _render_tool(tool: Tool) -> Json:
    spec = {
        "name": tool.name,
        "description": tool.description or None,  # An empty one is refused.
        "inputSchema": {"json": {"type": "object", **tool.schema}},
    }
    return {"toolSpec": without_nulls(spec)}


def _items(messages: Sequence[Message], lost: list[str]) -> list[Json]:
    """The history by Converse's rules: roles alternate, the user speaks first, and results lead their message."""
    items: list[Json] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system":
            lost.append("the system role of a later message")
        blocks = list(_blocks(message.parts, lost))
        if not blocks:
            continue
        if not items and role == "assistant":
            items.append({"role": "user", "content": [{"text": "(start)"}]})
        if not items or items[-1]["role"] != role:
            items.append({"role": role, "content": []})
        items[-1]["content"] += blocks
        items[-1]["content"].sort(key=lambda block: "toolResult" not in block)
    return items


def _blocks(parts: Sequence[Part], lost: list[str]) -> Iterator[Json]:
    for part in parts:
        match part:
            case Text(text):
                yield {"text": text}
            case ToolCall():
                yield render_call(part)
            case ToolResult(call_id, result_parts, is_error):
                result = {"toolUseId": call_id, "content": list(_blocks(result_parts, lost))}
                if is_error:
                    result["status"] = "error"
                yield {"toolResult": result}
            case Media() if block := render_media(part, lost):
                yield block
