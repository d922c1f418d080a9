"""Chat requests and responses, read into neutral form."""

from typing import Any

from forkmind.wire.jsontext import Json, as_count, as_object, as_objects, as_text
from forkmind.wire.neutral import (
    Head,
    Message,
    Part,
    Reasoning,
    Reference,
    Refusal,
    Reply,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
    read_arguments,
    read_error,
    read_id,
    read_role,
    text_of,
)
from forkmind.wire.openai_parts import read_content

# Servers disagree on the name, and some send the same text under two of them.
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")


class ChatReader:
    def head(self, request: Json) -> Head:
        return Head(as_text(request.get("model")) or None, request.get("stream") is True)

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return Message("user", tuple(read_content(item)))
        role = read_role(item.get("role"))
        if role == "assistant":
            heard = _audio_id(item)  # Spoken replies come back by their id alone.
            return Message(role, _assistant_parts(item) or ((Reference(heard),) if heard else ()))
        content = tuple(read_content(item.get("content")))
        if role == "tool":
            return Message(role, (ToolResult(read_id(item.get("tool_call_id")), content),))
        return Message(role, content)

    def system(self, value: Any) -> Message:
        return Message("system", tuple(read_content(value)))

    def tools(self, request: Json) -> list[Tool]:
        functions = [as_object(tool.get("function")) for tool in as_objects(request.get("tools"))]
        return [
            Tool(as_text(spec.get("name")), as_text(spec.get("description")), as_object(spec.get("parameters")))
            for spec in (*functions, *as_objects(request.get("functions")))
            if spec
        ]

    def reply(self, response: Json) -> Reply:
        choices = as_objects(response.get("choices"))
        first = choices[0] if choices else {}
        finish_reason = as_text(first.get("finish_reason")) or None
        error = read_error(response.get("error") or first.get("error"))
        if not error and response.get("object") == "error":  # vLLM
            error = read_error(response)
        if not error and finish_reason == "error":
            error = "The provider ended the reply with an error."
        return Reply(
            choices=tuple(_assistant_parts(as_object(choice.get("message"))) for choice in choices),
            usage=_usage(response.get("usage") or as_object(response.get("x_groq")).get("usage") or first.get("usage")),
            model=as_text(response.get("model")) or None,
            finish_reason=finish_reason,
            error=error,
            item_ids=tuple(filter(None, (_audio_id(as_object(choice.get("message"))) for choice in choices))),
        )


def _audio_id(message: Json) -> str | None:
    return read_id(as_object(message.get("audio")).get("id"))


def _assistant_parts(message: Json) -> tuple[Part, ...]:
    parts = read_content(message.get("content"))
    if not any(isinstance(part, Reasoning) for part in parts) and (reasoning := _reasoning(message)):
        parts.insert(0, Reasoning(reasoning))
    if not parts and (transcript := as_text(as_object(message.get("audio")).get("transcript"))):
        parts.append(Text(transcript))
    if refusal := as_text(message.get("refusal")):
        parts.append(Refusal(refusal))
    parts += map(_call, as_objects(message.get("tool_calls")))
    if as_object(message.get("function_call")).get("name"):
        parts.append(_call({"function": message["function_call"]}))
    return tuple(parts)


def _reasoning(message: Json) -> str:
    for name in REASONING_FIELDS:
        if name in message and (text := text_of(read_content(message[name]))):
            return text
    details = as_objects(message.get("reasoning_details"))
    return "".join(as_text(detail.get("text") or detail.get("summary")) for detail in details)


def _call(call: Json) -> ToolCall:
    call_id = read_id(call.get("id"))
    if custom := as_object(call.get("custom")):
        return ToolCall(call_id, as_text(custom.get("name")), {"_raw": as_text(custom.get("input"))})
    function = as_object(call.get("function"))
    return ToolCall(call_id, as_text(function.get("name")), read_arguments(function.get("arguments")))


def _usage(value: object) -> Usage:
    if not (usage := as_object(value)):
        return Usage()
    details = as_object(usage.get("prompt_tokens_details"))
    return Usage(
        input=as_count(usage.get("prompt_tokens", usage.get("input_tokens"))),
        output=as_count(usage.get("completion_tokens", usage.get("output_tokens"))),
        cached=as_count(details.get("cached_tokens", usage.get("prompt_cache_hit_tokens"))),
        cache_write=as_count(details.get("cache_write_tokens")),
        reasoning=as_count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens")),
    )
