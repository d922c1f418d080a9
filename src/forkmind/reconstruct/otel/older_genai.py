"""Reads the messages of a GenAI span in the forms that came before `gen_ai.input.messages`.

OpenLLMetry wrote numbered attributes such as `gen_ai.prompt.0.content`. Strands Agents writes an event for each
message. Both keep a message's content as its provider has it: a text, or the JSON of a list of blocks.
"""

from collections.abc import Iterator
from typing import Any

from forkmind.reconstruct.otel.spans import OtlpSpan, numbered_items, structure_in
from forkmind.reconstruct.otel.traced_call import TracedMessage, result_of, role_named, tool_of
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import Json, as_list, as_object, as_objects, as_text, loads_or_text
from forkmind.wire.neutral import Part, Text, Tool, ToolCall, read_arguments, read_id

_ROLES_OF_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_REPLY_EVENT = "gen_ai.choice"

_CHAT_BLOCKS = {"text", "image_url", "input_audio", "file"}
_MESSAGES_BLOCKS = {"text", "image", "document", "tool_use", "tool_result", "thinking", "redacted_thinking"}
_BEDROCK_BLOCKS = {"text", "image", "document", "toolUse", "toolResult", "reasoningContent", "cachePoint"}


def input_messages(span: OtlpSpan) -> list[TracedMessage]:
    messages = _numbered_messages(span, "gen_ai.prompt")
    if not messages:
        events = [event for event in span.events if event.name in _ROLES_OF_EVENTS]
        messages = [{"role": _ROLES_OF_EVENTS[event.name], **_fields(event.attributes)} for event in events]
    return [TracedMessage(role_named(message.get("role")), list(parts_of(message))) for message in messages]


def output_message(span: OtlpSpan) -> Json:
    """The first choice, with its `finish_reason`. It is empty if the span has none."""
    if messages := _numbered_messages(span, "gen_ai.completion"):
        return messages[0]
    for event in span.events:
        if event.name == _REPLY_EVENT:
            choice = _fields(event.attributes)
            message = as_object(choice.get("message")) or {"content": choice.get("message")}
            return {**message, "finish_reason": choice.get("finish_reason")}
    return {}


def tools(span: OtlpSpan) -> Iterator[Tool]:
    for function in numbered_items(span.attributes, "llm.request.functions"):
        schema = structure_in(function.get("parameters") or function.get("input_schema"), "llm.request.functions")
        yield tool_of({**function, "parameters": schema})


def parts_of(message: Json) -> Iterator[Part]:
    content = message.get("content")
    call_id = message.get("tool_call_id") or message.get("id")
    if message.get("role") == "tool" and call_id:  # A tool's own JSON may look like blocks.
        yield result_of(call_id, content)
        return
    yield from _content_parts(content)
    for call in as_objects(_decoded(message.get("tool_calls"))):
        function = as_object(call.get("function")) or call
        yield ToolCall(
            read_id(call.get("id")), as_text(function.get("name")), read_arguments(function.get("arguments"))
        )


def _numbered_messages(span: OtlpSpan, name: str) -> list[Json]:
    messages = numbered_items(span.attributes, name)
    return [{**message, "tool_calls": numbered_items(message, "tool_calls")} for message in messages]


def _fields(attributes: Json) -> Json:
    """An event has its fields as attributes, or all in one as JSON."""
    return as_object(_decoded(attributes.get("gen_ai.event.content"))) or attributes


def _decoded(value: Any) -> Any:
    return loads_or_text(value.encode(errors="backslashreplace")) if isinstance(value, str) else value


def _content_parts(content: Any) -> tuple[Part, ...]:
    blocks = as_list(_decoded(content))
    if dialect := _dialect_of(blocks):
        return dialect.reader.message({"role": "user", "content": blocks}).parts
    return (Text(content),) if as_text(content) else ()


def _dialect_of(blocks: list[Any]) -> Dialect | None:
    """None unless these are a provider's blocks. A text that only happens to be a JSON list stays a text."""
    if not blocks or not all(as_object(block) for block in blocks):
        return None
    types = {as_text(block.get("type")) for block in blocks}
    if types <= _CHAT_BLOCKS and all(block["type"] in block for block in blocks):
        return CHAT
    if types <= _MESSAGES_BLOCKS and types != {"text"}:
        return dialect_named("messages")
    if all(block.keys() <= _BEDROCK_BLOCKS for block in blocks):
        return dialect_named("bedrock")
    return None
