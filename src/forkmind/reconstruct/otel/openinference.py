"""Reads a span that follows the OpenInference conventions, which write a list as attributes with numbered names."""

from collections.abc import Iterator

from msgspec.structs import replace

from forkmind.reconstruct.otel.spans import OtlpSpan, numbered_items, structure_in
from forkmind.reconstruct.otel.traced_call import TracedCall, TracedMessage, number_in, result_of, role_named, tool_of
from forkmind.wire.chat import CHAT
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_text
from forkmind.wire.neutral import (
    Media,
    Options,
    Part,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    Usage,
    calls_in,
    paragraphs_of,
    read_arguments,
    read_id,
)

KIND = "openinference.span.kind"

_HIDDEN = "__REDACTED__"  # Stands for a value that the library was told to hide.


def is_model_call(span: OtlpSpan) -> bool:
    return span.text(KIND).upper() == "LLM"


def traced_call_of(span: OtlpSpan) -> TracedCall:
    attributes = {name: value for name, value in span.attributes.items() if value != _HIDDEN}
    inputs = numbered_items(attributes, "llm.input_messages")
    messages = [TracedMessage(role_named(message.get("message.role")), _parts(message)) for message in inputs]
    parameters = _parameters(attributes)
    outputs = numbered_items(attributes, "llm.output_messages")
    # OpenAI's Responses API gives a message for each item of one reply. Elsewhere each is a choice of its own.
    are_choices = parameters.get("n") not in (None, 1)
    reply = [part for message in (outputs[:1] if are_choices else outputs) for part in _parts(message)]
    return TracedCall(
        provider=span.text("llm.provider", "llm.system"),
        messages=messages,
        continues_held_history=bool(parameters.get("previous_response_id") or parameters.get("conversation")),
        options=_options(attributes),
        reply=reply if outputs else None,
        reply_model=span.text("llm.response.model_name", "llm.model_name"),
        response_id="",
        finish_reason=span.text("llm.finish_reason"),
        usage=Usage(
            input=as_count(attributes.get("llm.token_count.prompt")),
            output=as_count(attributes.get("llm.token_count.completion")),
            cached=as_count(attributes.get("llm.token_count.prompt_details.cache_read")),
            cache_write=as_count(attributes.get("llm.token_count.prompt_details.cache_write")),
            reasoning=as_count(attributes.get("llm.token_count.completion_details.reasoning")),
        ),
    )


def _parameters(attributes: Json) -> Json:
    name = "llm.invocation_parameters"
    return as_object(structure_in(attributes.get(name), name))


def _options(attributes: Json) -> Options:
    """The parameters have their provider's names, most of which are those of the chat dialect."""
    parameters = _parameters(attributes)
    options = CHAT.translator.options(parameters, [])
    definitions = numbered_items(attributes, "llm.tools")
    tools = [_tool(definition) for definition in definitions]
    stop = options.stop or as_list(parameters.get("stop_sequences"))
    return replace(
        options,
        model=options.model or as_text(attributes.get("llm.request.model_name")) or None,
        stream=False,
        tools=tuple(tool for tool in tools if tool.name) or options.tools,
        max_tokens=options.max_tokens or as_count(parameters.get("max_output_tokens")),
        temperature=number_in(options.temperature),
        top_p=number_in(options.top_p),
        stop=tuple(filter(None, map(as_text, stop))),
    )


def _tool(definition: Json) -> Tool:
    written = as_object(structure_in(definition.get("tool.json_schema"), "tool.json_schema"))
    tool = tool_of(written)
    is_bare_schema = not tool.name and "properties" in written
    return Tool(
        as_text(definition.get("tool.name")) or tool.name,
        as_text(definition.get("tool.description")) or tool.description,
        written if is_bare_schema else tool.schema,
    )


def _parts(message: Json) -> list[Part]:
    parts = list(_contents(message))
    call_id = message.get("message.tool_call_id")
    if call_id or role_named(message.get("message.role")) == "tool":
        return [result_of(call_id, paragraphs_of(parts) or None)]
    for call in map(_call, numbered_items(message, "message.tool_calls")):
        if call.id is None or call not in calls_in(parts):  # A call may be among the contents too.
            parts.append(call)
    if name := as_text(message.get("message.function_call_name")):
        parts.append(ToolCall(None, name, read_arguments(message.get("message.function_call_arguments_json"))))
    return parts


def _contents(message: Json) -> Iterator[Part]:
    if text := as_text(message.get("message.content")):
        yield Text(text)
    for content in numbered_items(message, "message.contents"):
        text = as_text(content.get("message_content.text"))
        if text and content.get("message_content.type") == "reasoning":
            yield Reasoning(text)
        elif text:
            yield Text(text)
        elif url := as_text(content.get("message_content.image.image.url")):
            yield Media("image", url)
        elif "tool_call.id" in content:
            yield _call(content)


def _call(call: Json) -> ToolCall:
    arguments = read_arguments(call.get("tool_call.function.arguments"))
    return ToolCall(read_id(call.get("tool_call.id")), as_text(call.get("tool_call.function.name")), arguments)
