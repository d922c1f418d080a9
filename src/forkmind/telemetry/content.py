"""Messages in the JSON shapes of the OpenTelemetry GenAI conventions."""

from typing import assert_never

from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps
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
    describe,
)
from forkmind.wire.replies import ReplyOutcome

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), "tool_call"),
}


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


def content_attributes(dialect: Dialect, request: Json, outcome: ReplyOutcome) -> dict[str, str]:
    system = request.get(dialect.system_field) if dialect.system_field else None
    given = outcome.reply.finish_reason or "stop"
    finish = _FINISH_REASONS.get(given, given) if outcome.state == "complete" else "error"
    values = {
        "gen_ai.system_instructions": list(map(_part, dialect.reader.system(system).parts)) if system else [],
        "gen_ai.input.messages": [
            {"role": message.role, "parts": list(map(_part, message.parts))}
            for message in map(dialect.reader.message, dialect.history(request))
        ],
        "gen_ai.output.messages": [
            {"role": "assistant", "parts": list(map(_part, parts)), "finish_reason": finish}
            for parts in outcome.reply.choices
        ],
        "gen_ai.tool.definitions": [
            {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in dialect.reader.tools(request)
        ],
    }
    return {name: dumps(value).decode() for name, value in values.items() if value}
