"""What a span says of one call, in a form that is the same for both conventions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from forkmind.wire.jsontext import Json, as_object, as_text, dumps
from forkmind.wire.neutral import Message, Options, Part, Role, Text, Tool, ToolResult, Usage, read_id, read_role

_LANGCHAIN_ROLES = {"ai": "assistant", "human": "user"}


@dataclass(frozen=True, kw_only=True)
class TracedCall:
    """A request and its reply. Parts whose content was not captured are absent, or empty."""

    provider: str
    messages: list[Message]
    options: Options
    reply: list[Part] | None  # None if the span has no reply.
    reply_model: str
    response_id: str
    finish_reason: str
    usage: Usage


def role_named(name: Any) -> Role:
    lower_name = as_text(name).lower()
    return read_role(_LANGCHAIN_ROLES.get(lower_name, lower_name))


def messages_of(role: Role, parts: Iterable[Part]) -> Iterator[Message]:
    """One message of a span as neutral messages, in which tool results stand apart from what else was said."""
    for are_results, group in groupby(parts, key=lambda part: isinstance(part, ToolResult)):
        if are_results:
            yield Message("tool", tuple(group))
        else:
            yield Message("user" if role == "tool" else role, tuple(group))


def result_of(call_id: Any, value: Any) -> ToolResult:
    """A tool's result, which may be any JSON value."""
    if value is None:
        return ToolResult(read_id(call_id), ())
    text = value if isinstance(value, str) else dumps(value).decode()
    return ToolResult(read_id(call_id), (Text(text),))


def tool_of(definition: Json) -> Tool:
    """A tool from its definition in OpenAI's, Anthropic's or the GenAI conventions' form. Its name may be empty."""
    function = as_object(definition.get("function")) or definition
    schema = as_object(function.get("parameters") or function.get("input_schema"))
    return Tool(as_text(function.get("name")), as_text(function.get("description")), schema)


def number_in(value: Any) -> float | None:
    return value if type(value) in (int, float) else None
