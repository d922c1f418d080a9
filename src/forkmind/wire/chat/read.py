"""Chat requests and responses, read into neutral form."""

from typing import Any

from forkmind.wire.chat.usage import read_bill, read_usage
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text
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
    read_arguments,
    read_error,
    read_id,
    read_role,
    text_of,
)
from forkmind.wire.openai_parts import read_content, read_function

# Servers disagree on the name, and some send the same text under two of them.
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")


class ChatReader:
    """The `Reader` of the chat dialect."""

    def head(self, request: Json) -> Head:
        return Head(model=as_text(request.get("model")) or None, stream=request.get("stream") is True)

    def message(self, item: Any) -> Message:
        if not isinstance(item, dict):
            return Message("user", tuple(read_content(item)))
        role = read_role(item.get("role"))
        if role == "assistant":
            parts = _assistant_parts(item)
            audio_id = _audio_id(item)
            if audio_id and not parts:  # Spoken replies come back by their id alone.
                parts = (Reference(audio_id),)
            return Message(role, parts)
        content = tuple(read_content(item.get("content")))
        if role == "tool":
            return Message(role, (ToolResult(read_id(item.get("tool_call_id")), content),))
        return Message(role, content)

    def system(self, value: Any) -> Message:
        return Message("system", tuple(read_content(value)))

    def tools(self, request: Json) -> list[Tool]:
        functions = [as_object(tool.get("function")) for tool in as_objects(request.get("tools"))]
        legacy_functions = as_objects(request.get("functions"))
        return [read_function(function) for function in (*functions, *legacy_functions) if function]

    def reply(self, response: Json) -> Reply:
        choices = as_objects(response.get("choices"))
        messages = [as_object(choice.get("message")) for choice in choices]
        first_choice = choices[0] if choices else {}
        return Reply(
            choices=tuple(map(_assistant_parts, messages)),
            usage=read_usage(response),
            bill=read_bill(response),
            model=as_text(response.get("model")) or None,
            finish_reason=as_text(first_choice.get("finish_reason")) or None,
            error=_error(response, first_choice),
            item_ids=tuple(audio_id for audio_id in map(_audio_id, messages) if audio_id),
        )


def _error(response: Json, choice: Json) -> str | None:
    if error := read_error(response.get("error") or choice.get("error")):
        return error
    if response.get("object") == "error":  # vLLM
        return read_error(response)
    if choice.get("finish_reason") == "error":
        return "The provider ended the reply with an error."
    return None


def _audio_id(message: Json) -> str | None:
    return read_id(as_object(message.get("audio")).get("id"))


def _assistant_parts(message: Json) -> tuple[Part, ...]:
    parts = read_content(message.get("content"))
    content_has_reasoning = any(isinstance(part, Reasoning) for part in parts)
    reasoning = "" if content_has_reasoning else _reasoning(message)
    if reasoning:
        parts.insert(0, Reasoning(reasoning))
    if not parts:
        transcript = as_text(as_object(message.get("audio")).get("transcript"))
        if transcript:
            parts.append(Text(transcript))
    if refusal := as_text(message.get("refusal")):
        parts.append(Refusal(refusal))
    parts.extend(map(_call, as_objects(message.get("tool_calls"))))
    if as_object(message.get("function_call")).get("name"):
        parts.append(_call({"function": message["function_call"]}))
    return tuple(parts)


def _reasoning(message: Json) -> str:
    for name in REASONING_FIELDS:
        if name not in message:
            continue
        if text := text_of(read_content(message[name])):
            return text
    details = as_objects(message.get("reasoning_details"))
    return "".join(as_text(detail.get("text") or detail.get("summary")) for detail in details)


def called_tool(call: Json) -> Json:
    """A call's `function` or `custom` object. Some servers send both, with every field of the unused one blank."""
    custom = as_object(call.get("custom"))
    function = as_object(call.get("function"))
    if any(custom.values()) and (call.get("type") == "custom" or not any(function.values())):
        return custom
    return function


def _call(call: Json) -> ToolCall:
    call_id = read_id(call.get("id"))
    tool = called_tool(call)
    name = as_text(tool.get("name"))
    if tool is call.get("custom"):
        return ToolCall(call_id, name, {"_raw": as_text(tool.get("input"))})
    return ToolCall(call_id, name, read_arguments(tool.get("arguments")))
