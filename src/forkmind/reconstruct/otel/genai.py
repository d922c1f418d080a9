"""Reads a span that follows the OpenTelemetry GenAI conventions."""

from collections.abc import Iterator
from typing import Any, Literal

from forkmind.reconstruct.otel import older_genai
from forkmind.reconstruct.otel.spans import OtlpSpan
from forkmind.reconstruct.otel.traced_call import TracedCall, TracedMessage, number_in, result_of, role_named, tool_of
from forkmind.wire.jsontext import Json, as_count, as_list, as_object, as_objects, as_text, first_object
from forkmind.wire.neutral import Media, Options, Part, Reasoning, Text, ToolCall, Usage, read_arguments, read_id

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion", "completion")
_AGENT_OPERATIONS = ("invoke_agent", "invoke_workflow")  # They repeat the messages of the calls inside them.
_PREVIOUS_RESPONSE = ("gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id")


def is_model_call(span: OtlpSpan) -> bool:
    if operation := _operation(span):
        return operation in _MODEL_OPERATIONS
    return "gen_ai.request.model" in span.attributes


def unknown_operation(span: OtlpSpan) -> str | None:
    """The operation of a span that names a model and has messages, but is of no kind that the conventions know."""
    operation = _operation(span)
    if operation in ("", *_MODEL_OPERATIONS, *_AGENT_OPERATIONS):
        return None
    return operation if {"gen_ai.request.model", "gen_ai.output.messages"} <= span.attributes.keys() else None


def _operation(span: OtlpSpan) -> str:
    return span.text("gen_ai.operation.name", "llm.request.type").lower()  # The second is OpenLLMetry's.


def traced_call_of(span: OtlpSpan) -> TracedCall:
    reply: list[Part] | None
    if output := first_object(span.structure("gen_ai.output.messages")):
        reply = list(_parts(output.get("parts")))
    else:
        output = older_genai.output_message(span)
        reply = list(older_genai.parts_of(output)) or None
    finish_reasons = [output.get("finish_reason"), *as_list(span.attributes.get("gen_ai.response.finish_reasons"))]
    return TracedCall(
        provider=span.text("gen_ai.provider.name", "gen_ai.system"),
        messages=_messages(span),
        continues_held_history=bool(span.text(*_PREVIOUS_RESPONSE)),
        options=_options(span),
        reply=reply,
        reply_model=span.text("gen_ai.response.model"),
        response_id=span.text("gen_ai.response.id"),
        finish_reason=next(filter(None, map(as_text, finish_reasons)), ""),
        usage=_usage(span),
    )


def _messages(span: OtlpSpan) -> list[TracedMessage]:
    messages = [
        TracedMessage(role_named(message.get("role")), list(_parts(message.get("parts"))))
        for message in as_objects(span.structure("gen_ai.input.messages"))
    ]
    messages = messages or older_genai.input_messages(span)
    if system := _system_parts(span):
        messages.insert(0, TracedMessage("system", system))
    return messages


def _system_parts(span: OtlpSpan) -> list[Part]:
    """The conventions ask for a list of parts, but some libraries write the bare text."""
    text = span.text("gen_ai.system_instructions")
    if text and "".join(text[:40].split())[:2] not in ("[{", "[]"):
        return [Text(text)]
    return list(_parts(span.structure("gen_ai.system_instructions")))


def _options(span: OtlpSpan) -> Options:
    attributes = span.attributes
    definitions = as_objects(span.structure("gen_ai.tool.definitions"))
    tools = map(tool_of, definitions) if definitions else older_genai.tools(span)
    return Options(
        model=span.text("gen_ai.request.model") or None,
        tools=tuple(tool for tool in tools if tool.name),
        max_tokens=as_count(attributes.get("gen_ai.request.max_tokens")),
        temperature=number_in(attributes.get("gen_ai.request.temperature")),
        top_p=number_in(attributes.get("gen_ai.request.top_p")),
        stop=tuple(filter(None, map(as_text, as_list(attributes.get("gen_ai.request.stop_sequences"))))),
    )


def _usage(span: OtlpSpan) -> Usage:
    def count(*names: str) -> int | None:
        counts = (as_count(span.attributes.get(f"gen_ai.usage.{name}")) for name in names)
        return next((number for number in counts if number is not None), None)

    return Usage(  # The later names are those of earlier conventions, or of one library.
        input=count("input_tokens", "prompt_tokens"),
        output=count("output_tokens", "completion_tokens"),
        cached=count("cache_read.input_tokens", "cache_read_input_tokens"),
        cache_write=count("cache_write.input_tokens", "cache_creation.input_tokens", "cache_creation_input_tokens"),
        reasoning=count("reasoning.output_tokens", "reasoning_tokens"),
    )


def _parts(parts: Any) -> Iterator[Part]:
    for part in map(as_object, as_list(parts)):
        content = as_text(part.get("content"))
        kind = as_text(part.get("type"))
        if part.get("builtin"):  # pydantic-ai's mark on a tool that the provider ran.
            continue
        if kind == "text" and content:
            yield Text(content)
        elif kind in ("reasoning", "thinking") and content:
            yield Reasoning(content)
        elif kind == "tool_call":
            yield ToolCall(read_id(part.get("id")), as_text(part.get("name")), read_arguments(part.get("arguments")))
        elif kind == "tool_call_response":
            yield result_of(part.get("id"), part.get("response", part.get("result")))
        elif media := _media(part):
            yield media


def _media(part: Json) -> Media | None:
    media_type = as_text(part.get("mime_type") or part.get("media_type"))
    content = as_text(part.get("content"))
    url = as_text(part.get("uri") or part.get("url") or part.get("file_id"))
    if part.get("type") in ("blob", "binary") and content:
        url = f"data:{media_type or 'application/octet-stream'};base64,{content}"
    modality = as_text(part.get("modality")) or media_type or as_text(part.get("type"))
    return Media(_kind_of(modality), url) if url else None


def _kind_of(modality: str) -> Literal["image", "audio", "file"]:
    if modality.startswith("image"):
        return "image"
    return "audio" if modality.startswith("audio") else "file"
