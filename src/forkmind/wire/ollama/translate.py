"""Ollama's requests to and from neutral form."""

from collections.abc import Iterator, Sequence

from forkmind.wire.editing import note_unread_fields, without_nulls
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_text
from forkmind.wire.neutral import Media, Message, Options, Part, Tool, ToolCall, ToolResult, calls_in, paragraphs_of
from forkmind.wire.ollama.read import OllamaReader
from forkmind.wire.ollama.render import render_call

_READ_FIELDS = ("model", "stream", "options", "keep_alive")  # The last changes no answer.
_READ_OPTIONS = ("num_predict", "temperature", "top_p", "stop")
_THINKING_LEVELS = ("low", "medium", "high")


class OllamaTranslator:
    """The `Translator` of /api/chat."""

    def options(self, request: Json, lost: list[str]) -> Options:
        return _read_options(request, ("messages", "tools"), lost)

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        if options.tools and (options.forced_tool or options.tool_choice in ("none", "required")):
            lost.append("the choice of a tool")
        if options.tools and options.parallel_calls is False:
            lost.append("the limit of one tool call a reply")
        conversation = {"messages": list(_items(messages, lost)), "tools": list(map(_tool, options.tools)) or None}
        return _request(conversation, options, lost)


class GenerateTranslator:
    """The `Translator` of /api/generate, which takes one prompt and no tools."""

    def options(self, request: Json, lost: list[str]) -> Options:
        return _read_options(request, ("prompt", "system"), lost)

    def request(self, messages: Sequence[Message], options: Options, lost: list[str]) -> Json:
        """The prompt is a list of one message, until `Dialect.sendable_body` writes it as a text."""
        system_parts = [part for message in messages if message.role == "system" for part in message.parts]
        turns = [message for message in messages if message.role != "system"]
        parts = [part for message in turns for part in message.parts]
        if any(message.role != "user" for message in turns):
            lost.append("who said what")
        if options.tools or calls_in(parts):
            lost.append("tools, their calls and their results")
        conversation = {
            "system": paragraphs_of(system_parts) or None,
            "prompt": [{"role": "user", "content": paragraphs_of(parts)}],
            "images": _images(parts, lost),
        }
        return _request(conversation, options, lost)


def _read_options(request: Json, conversation_fields: tuple[str, ...], lost: list[str]) -> Options:
    schema = as_object(request.get("format"))
    effort = as_text(request.get("think"))
    read_fields = [*_READ_FIELDS, *conversation_fields]
    if schema or not request.get("format"):  # The other value is "json", which has no neutral form.
        read_fields.append("format")
    if effort:
        read_fields.append("think")
    note_unread_fields(request, read_fields, lost)
    sampling = as_object(request.get("options"))
    lost.extend(f"the option `{name}`" for name in without_nulls(sampling) if name not in _READ_OPTIONS)
    head = OllamaReader().head(request)
    return Options(
        model=head.model,
        stream=head.stream,
        tools=tuple(OllamaReader().tools(request)),
        max_tokens=as_count(sampling.get("num_predict")) or None,  # A negative number is no limit.
        temperature=sampling.get("temperature"),
        top_p=sampling.get("top_p"),
        stop=tuple(as_list(sampling.get("stop"))),
        effort=effort or None,
        output_schema=schema or None,
    )


def _request(conversation: Json, options: Options, lost: list[str]) -> Json:
    sampling = {
        "num_predict": options.max_tokens,
        "temperature": options.temperature,
        "top_p": options.top_p,
        "stop": list(options.stop) or None,
    }
    request = {
        "model": options.model,
        **conversation,
        "stream": options.stream,
        "think": _think(options.effort, lost),
        "format": options.output_schema,
        "options": without_nulls(sampling) or None,
    }
    return without_nulls(request)


def _think(effort: str | None, lost: list[str]) -> str | bool | None:
    if effort is None or effort in _THINKING_LEVELS:
        return effort
    if effort == "none":
        return False
    lost.append(f"the effort `{effort}`")
    return None


def _tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description or None, "parameters": tool.schema or None}
    return {"type": "function", "function": without_nulls(function)}


def _items(messages: Sequence[Message], lost: list[str]) -> Iterator[Json]:
    calls: list[ToolCall] = []
    for message in messages:
        if message.role == "tool":
            yield from _result_items(message.parts, calls, lost)
            continue
        own_calls = calls_in(message.parts)
        calls = own_calls or calls
        item = {
            "role": message.role,
            "content": paragraphs_of(message.parts),
            "images": _images(message.parts, lost),
            "tool_calls": list(map(render_call, own_calls)) or None,
        }
        yield without_nulls(item)


def _result_items(parts: Sequence[Part], calls: list[ToolCall], lost: list[str]) -> Iterator[Json]:
    """The results in the order of their calls, since no id ties the two together."""
    positions = {call.id: position for position, call in enumerate(calls)}
    names = {call.id: call.name for call in calls}
    results = [part for part in parts if isinstance(part, ToolResult)]
    for result in sorted(results, key=lambda result: positions.get(result.call_id, len(calls))):
        text = paragraphs_of(result.parts)
        item = {
            "role": "tool",
            "content": f"Error: {text}" if result.is_error else text,
            "images": _images(result.parts, lost),
            "tool_name": names.get(result.call_id),
        }
        yield without_nulls(item)


def _images(parts: Sequence[Part], lost: list[str]) -> list[str] | None:
    """The inline images, as bare base64. Ollama takes no other media, and fetches nothing."""
    images = []
    for part in parts:
        if not isinstance(part, Media):
            continue
        if not part.url.startswith("data:"):
            lost.append(f"a linked {part.kind}")
        elif part.kind == "image":
            images.append(part.url.partition(",")[2])
        else:
            lost.append(f"an inline {part.kind}")
    return images or None
