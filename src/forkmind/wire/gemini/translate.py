"""Gemini requests to and from neutral form."""

import mimetypes
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from forkmind.wire.editing import note_unread_fields, without_nulls
from forkmind.wire.gemini.fields import field, repeated, spellings, with_first_call_signed
from forkmind.wire.gemini.read import GeminiReader, read_schema
from forkmind.wire.gemini.render import render_call
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_text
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

_READ_FIELDS = ("contents", "systemInstruction", "tools", "toolConfig", "generationConfig")
_READ_SETTINGS = ("maxOutputTokens", "temperature", "topP", "stopSequences", "responseJsonSchema", "responseSchema")
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_CHOICES: dict[str, Any] = {mode: choice for choice, mode in _MODES.items()}


class GeminiTranslator:
    """The `Translator` of the gemini dialect."""

    def options(self, request: Json, lost: list[str]) -> Options:
        settings = as_object(field(request, "generationConfig"))
        schema = read_schema(settings, "responseJsonSchema", "responseSchema")
        _note_unread(request, _READ_FIELDS, lost)
        _note_unread(settings, (*_READ_SETTINGS, "responseMimeType") if schema else _READ_SETTINGS, lost)
        for tool in repeated(request.get("tools")):
            lost += [f"a `{kind}` tool" for kind in as_object(tool) if kind not in spellings("functionDeclarations")]

        tools = tuple(GeminiReader().tools(request))
        calling = field(field(request, "toolConfig"), "functionCallingConfig")
        choice = _CHOICES.get(as_text(field(calling, "mode")).upper())
        allowed = [as_text(name) for name in as_list(field(calling, "allowedFunctionNames"))]
        forced_tool = allowed[0] if choice == "required" and len(allowed) == 1 else None
        if allowed and not forced_tool and any(tool.name not in allowed for tool in tools):
            lost.append("the list of allowed functions")
        return Options(
            tools=tools,
            tool_choice=None if forced_tool else choice,
            forced_tool=forced_tool,
            max_tokens=as_count(field(settings, "maxOutputTokens")),
            temperature=settings.get("temperature"),
            top_p=field(settings, "topP"),
            stop=tuple(as_list(field(settings, "stopSequences"))),
            output_schema=schema,
        )

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        opening = list(takewhile(lambda message: message.role == "system", messages))
        request: Json = {"contents": _contents(messages[len(opening) :], lost)}
        if system := paragraphs_of(part for message in opening for part in message.parts):
            request["systemInstruction"] = {"parts": [{"text": system}]}
        if options.tools:
            request["tools"] = [{"functionDeclarations": list(map(_declaration, options.tools))}]
            if calling := _calling_config(options):
                request["toolConfig"] = {"functionCallingConfig": calling}
        if settings := _settings(options):
            request["generationConfig"] = settings
        if options.effort:
            lost.append("the reasoning effort")
        if options.parallel_calls is False:
            lost.append("the limit of one tool call at a time")
        return request


def _note_unread(fields: Json, read_names: Sequence[str], lost: list[str]) -> None:
    note_unread_fields(fields, [spelling for name in read_names for spelling in spellings(name)], lost)


def _declaration(tool: Tool) -> Json:
    schema = {"type": "object", **tool.schema}
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": schema}


def _calling_config(options: Options) -> Json | None:
    if options.forced_tool:
        return {"mode": "ANY", "allowedFunctionNames": [options.forced_tool]}
    return {"mode": _MODES[options.tool_choice]} if options.tool_choice else None


def _settings(options: Options) -> Json:
    settings = {
        "maxOutputTokens": options.max_tokens,
        "temperature": options.temperature,
        "topP": options.top_p,
        "stopSequences": list(options.stop) or None,
        "responseMimeType": None if options.output_schema is None else "application/json",
        "responseJsonSchema": options.output_schema or None,
    }
    return without_nulls(settings)


def _contents(messages: Sequence[Message], lost: list[str]) -> list[Json]:
    """The history by Gemini's rules: the user speaks first, a result names its function, and calls are signed."""
    tool_names = {call.id: call.name for message in messages for call in calls_in(message.parts)}
    contents: list[Json] = []
    for message in messages:
        role = "model" if message.role == "assistant" else "user"
        if message.role == "system":
            lost.append("the system role of a later message")
        parts = list(_parts(message.parts, tool_names))
        if not parts:
            continue
        if not contents and role == "model":
            contents.append({"role": "user", "parts": [{"text": "(start)"}]})
        contents.append({"role": role, "parts": with_first_call_signed(parts)})
        if media := [part for part in _inside_results(message.parts) if isinstance(part, Media)]:
            contents.append({"role": "user", "parts": list(map(_media, media))})  # Older models take none in a result.
    return contents


def _inside_results(parts: Sequence[Part]) -> list[Part]:
    return [inner for part in parts if isinstance(part, ToolResult) for inner in part.parts]


def _parts(parts: Sequence[Part], tool_names: dict[str | None, str]) -> Iterator[Json]:
    for part in parts:
        match part:
            case Text(text):
                yield {"text": text}
            case ToolCall():
                yield render_call(part)
            case ToolResult(call_id, result_parts, is_error):
                response = {"error" if is_error else "output": paragraphs_of(result_parts)}
                result = {"id": call_id, "name": tool_names.get(call_id, "unknown"), "response": response}
                yield {"functionResponse": without_nulls(result)}
            case Media():
                yield _media(part)


def _media(media: Media) -> Json:
    if media.url.startswith("data:"):
        media_type, _, data = media.url.removeprefix("data:").partition(";base64,")
        return {"inlineData": {"mimeType": media_type, "data": data}}
    usual_types = {"image": "image/jpeg", "audio": "audio/mpeg", "file": "application/pdf"}
    guessed_type, _ = mimetypes.guess_type(media.url.partition("?")[0])
    return {"fileData": {"mimeType": guessed_type or usual_types[media.kind], "fileUri": media.url}}
