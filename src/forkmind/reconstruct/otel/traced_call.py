"""What a span says of one call, in a form that is the same for both conventions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from forkmind.wire.jsontext import Json, as_object, as_text, dumps
from forkmind.wire.neutral import Message, Options, Part, Role, Text, Tool, ToolResult, Usage, read_id, read_role

_LANGCHAIN_ROLES = {"ai": "assistant", "human": "user"}


class TracedMessage(NamedTuple):
    """A message as the span has it. It has no parts if the library did not capture its content."""

    role: Role
    parts: list[Part]

    def as_neutral(self) -> Iterator[Message]:
        """In neutral messages, tool results stand apart from what else was said."""
        for are_results, group in groupby(self.parts, key=lambda part: isinstance(part, ToolResult)):
            if are_results:
                yield Message("tool", tuple(group))
            else:
                yield Message("user" if self.role == "tool" else self.role, tuple(group))


@dataclass(frozen=True, kw_only=True)
class TracedCall:
    """A request and its reply. Parts whose content was not captured are absent, or empty."""

    provider: str
    messages: list[TracedMessage]
    continues_held_history: bool  # The provider held the earlier messages, so the span does not have them.
    options: Options
    reply: list[Part] | None  # None if the span has no reply.
    reply_model: str
    response_id: str
    finish_reason: str
    usage: Usage


def role_named(name: Any) -> Role:
    lower_name = as_text(name).lower()
    return read_role(_LANGCHAIN_ROLES.get(lower_name, lower_name))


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
