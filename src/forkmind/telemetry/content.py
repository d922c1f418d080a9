"""Messages in the JSON shapes of the OpenTelemetry GenAI conventions."""

from collections.abc import Iterable
from typing import assert_never

from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps
from forkmind.wire.limits import FILTER_REASONS
from forkmind.wire.neutral import (
    Media,
    Opaque,
    Part,
    Reasoning,
    Reference,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    calls_in,
    describe,
)
from forkmind.wire.replies import ReplyOutcome

# The conventions' name for each provider's finish reason. Any other is passed on as it is.
_FINISH_REASONS = {
    "end_turn": "stop",
    "STOP": "stop",
    "MAX_TOKENS": "length",
    **dict.fromkeys(FILTER_REASONS, "content_filter"),
    "stop_sequence": "stop",
    "completed": "stop",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "tool_calls": "tool_call",
    "tool_use": "tool_call",
    "function_call": "tool_call",
}


def content_attributes(dialect: Dialect, request: Json, outcome: ReplyOutcome) -> dict[str, str]:
    """Return the span attributes that hold what was said, each as JSON text. Empty ones are left out."""
    values = {
        "gen_ai.system_instructions": _system_instructions(dialect, request),
        "gen_ai.input.messages": _input_messages(dialect, request),
        "gen_ai.output.messages": _output_messages(outcome),
        "gen_ai.tool.definitions": _tool_definitions(dialect, request),
    }
    return {name: dumps(value).decode() for name, value in values.items() if value}


def _system_instructions(dialect: Dialect, request: Json) -> list[Json]:
    """Only a system prompt that the dialect keeps apart. Any other is among the input messages."""
    system = dialect.system(request)
    if not system:
        return []
    return _parts(dialect.reader.system(system).parts)


def _input_messages(dialect: Dialect, request: Json) -> list[Json]:
    messages = [dialect.reader.message(item) for item in dialect.history(request)]
    return [{"role": message.role, "parts": _parts(message.parts)} for message in messages]


def _output_messages(outcome: ReplyOutcome) -> list[Json]:
    reason = _finish_reason(outcome)
    return [{"role": "assistant", "parts": _parts(parts), "finish_reason": reason} for parts in outcome.reply.choices]


def _finish_reason(outcome: ReplyOutcome) -> str:
    if outcome.state != "complete":
        return "error"
    reason = outcome.reply.finish_reason or "stop"
    reason = _FINISH_REASONS.get(reason, reason)
    if reason == "stop" and calls_in(outcome.reply.parts):  # Gemini and Ollama have no reason of its own for that.
        return "tool_call"
    return reason


def _tool_definitions(dialect: Dialect, request: Json) -> list[Json]:
    return [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema}
        for tool in dialect.reader.tools(request)
    ]


def _parts(parts: Iterable[Part]) -> list[Json]:
    return [_part(part) for part in parts]


def _part(part: Part) -> Json:
    match part:
        case Text(text) | Refusal(text):
            return {"type": "text", "content": text}
        case Reasoning(text):
            return {"type": "reasoning", "content": text}
        case ToolCall(call_id, name, args):
            return {"type": "tool_call", "id": call_id, "name": name, "arguments": args}
        case ToolResult(call_id):
            return {"type": "tool_call_response", "id": call_id, "response": describe(part)}
        case Media() | Reference() | Opaque():  # Named, without their bytes.
            return {"type": "text", "content": describe(part)}
        case _:
            assert_never(part)
