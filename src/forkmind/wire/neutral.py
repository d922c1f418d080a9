"""Messages and replies in no dialect. What we do not recognise is kept as `Opaque`."""

from collections.abc import Iterable
from typing import Any, Literal, assert_never

from msgspec import Struct

from forkmind.wire.bills import Bill
from forkmind.wire.jsontext import Json, NotJsonError, as_object, as_text, dumps, loads

Role = Literal["system", "user", "assistant", "tool"]
State = Literal["complete", "error", "incomplete"]

TOOL_SEARCH = "tool_search"  # The name of the call by which a model has the client search for tools.


class Text(Struct, frozen=True):
    """Plain text, from anyone."""

    text: str


class Reasoning(Struct, frozen=True):
    """Thinking. The text is empty when the provider only gave it encrypted."""

    text: str


class Refusal(Struct, frozen=True):
    """A model's refusal, where the provider marks it as one."""

    text: str


class Media(Struct, frozen=True):
    """An image, file or sound. Inline content is a `data:` URL; a provider's file id has no scheme."""

    kind: Literal["image", "file", "audio"]
    url: str


class ToolCall(Struct, frozen=True):
    """A call for the client to run. Arguments that are not a JSON object read as `{"_raw": text}`."""

    id: str | None
    name: str
    args: dict[str, Any]


class ToolResult(Struct, frozen=True):
    """What the client got when it ran a tool call."""

    call_id: str | None
    parts: "tuple[Part, ...]"
    is_error: bool = False


class Reference(Struct, frozen=True):
    """Stands for an earlier output item that the provider holds."""

    item_id: str


class Opaque(Struct, frozen=True):
    """A part of a kind that ForkMind does not know, as the provider sent it."""

    wire_type: str
    value: Any


Part = Text | Reasoning | Refusal | Media | ToolCall | ToolResult | Reference | Opaque


class Message(Struct, frozen=True):
    """One item of a history."""

    role: Role
    parts: tuple[Part, ...]


class Usage(Struct, frozen=True, kw_only=True):
    """Token counts, None where unreported. Input includes what was read from or written to a cache."""

    input: int | None = None
    output: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    reasoning: int | None = None


class Reply(Struct, frozen=True, kw_only=True):
    """What a response says. `choices` is empty when the body is not a reply at all."""

    choices: tuple[tuple[Part, ...], ...] = ()
    usage: Usage = Usage()
    bill: Bill | None = None
    model: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    pending: bool = False  # The provider says that it has not finished.
    response_id: str | None = None  # Set in dialects whose requests can name it.
    item_ids: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.choices[0] if self.choices else ()


class Head(Struct, frozen=True, kw_only=True):
    """What a request says apart from its messages."""

    model: str | None = None
    stream: bool = False
    previous_response_id: str | None = None
    conversation_id: str | None = None
    reply_is_held: bool = False  # A later request may name the reply by its `response_id`.


class Tool(Struct, frozen=True):
    """A function that a request offers to the model."""

    name: str
    description: str
    schema: Json


class Options(Struct, frozen=True, kw_only=True):
    """What a request asks for, apart from its messages. None is unset.

    A dialect that names the model or streaming in its path leaves them out of the body. `translate` carries them.
    """

    model: str | None = None
    stream: bool = False
    tools: tuple[Tool, ...] = ()
    tool_choice: Literal["auto", "none", "required"] | None = None
    forced_tool: str | None = None
    parallel_calls: bool | None = None
    max_tokens: int | None = None
    temperature: Any = None
    top_p: Any = None
    stop: tuple[str, ...] = ()
    effort: str | None = None
    output_schema: Json | None = None


def text_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def paragraphs_of(parts: Iterable[Part]) -> str:
    """The texts, with a blank line between them."""
    return "\n\n".join(part.text for part in parts if isinstance(part, Text))


def calls_in(parts: Iterable[Part]) -> list[ToolCall]:
    return [part for part in parts if isinstance(part, ToolCall)]


def describe(part: Part) -> str:
    """A part as plain text for people."""
    match part:
        case Text(text) | Reasoning(text) | Refusal(text):
            return text
        case Media(kind, url):
            if url.startswith("data:"):
                media_type = url[len("data:") : 80].partition(";")[0]
                size = len(url) * 3 // 4  # Base64 takes four characters for three bytes.
                return f"[{kind}: {media_type}, {size:,} bytes]"
            return f"[{kind}: {url}]"
        case ToolCall(_, name, args):
            arguments = dumps(args).decode() if args else ""
            return f"{name}({arguments})"
        case ToolResult(_, parts):
            return "\n".join(map(describe, parts))
        case Reference(item_id):
            return f"[item {item_id}, held by the provider]"
        case Opaque(wire_type):
            return f"[{wire_type}]"
        case _:
            assert_never(part)


def read_arguments(value: object) -> Json:
    """A tool call's arguments, which come as an object or as its JSON text. Anything else is kept under `_raw`."""
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    text = value if isinstance(value, str) else dumps(value).decode()
    if not text.strip():
        return {}
    try:
        parsed = loads(text.encode(errors="backslashreplace"))
    except NotJsonError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"_raw": text}


def read_role(value: object) -> Role:
    match value:
        case "system" | "developer":
            return "system"
        case "assistant" | "model":
            return "assistant"
        case "tool" | "function":
            return "tool"
        case _:
            return "user"


def read_error(value: object) -> str | None:
    """The message of an `error` field, which providers send as an object or a string."""
    if not value:
        return None
    return as_text(value) or as_text(as_object(value).get("message")) or dumps(value).decode()


def read_id(value: object) -> str | None:
    """An id. Some servers send a blank one, which is none."""
    return as_text(value).strip() or None
