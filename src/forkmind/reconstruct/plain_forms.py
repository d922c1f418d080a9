"""The forms in which people save messages: how each is known, and what a request and a response are in its dialect."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from forkmind.wire.bedrock import BEDROCK
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.gemini import GEMINI
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text
from forkmind.wire.messages import MESSAGES
from forkmind.wire.ollama import OLLAMA
from forkmind.wire.responses import RESPONSES

_CONTENT_FIELDS = ("content", "tool_calls", "function_call", "refusal", "parts")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document")
_BEDROCK_BLOCKS = ("text", "toolUse", "toolResult", "reasoningContent", "image", "document")
_RESPONSES_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_RESPONSES_ITEM_ENDINGS = ("_call", "_call_output", "reasoning")
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_ROLE_SYNONYMS = {"human": "user", "ai": "assistant", "gpt": "assistant"}  # LangChain's and ShareGPT's.
_COMMON_SETTINGS = ("temperature", "top_p", "tool_choice")


@dataclass(frozen=True, kw_only=True)
class PlainForm:
    """How conversations in one dialect are written down."""

    dialect: Dialect
    settings: tuple[str, ...]  # The fields beside the messages that go into each request.
    response: Callable[[list[Json]], Json]  # Holds a reply's items as they are written, and claims no usage.
    has_system_role: bool = True  # Its API takes a system prompt among the messages.
    joins_replies: bool = False  # One reply is several items in a row.


def _anthropic_response(items: list[Json]) -> Json:
    content = items[0].get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {"type": "message", "role": "assistant", "content": blocks}


_CHAT_FORM = PlainForm(
    dialect=CHAT,
    settings=(*_COMMON_SETTINGS, "max_tokens", "max_completion_tokens", "parallel_tool_calls", "response_format"),
    response=lambda items: {"object": "chat.completion", "choices": [{"index": 0, "message": items[0]}]},
)
_RESPONSES_FORM = PlainForm(
    dialect=RESPONSES,
    settings=(*_COMMON_SETTINGS, "max_output_tokens", "parallel_tool_calls"),
    response=lambda items: {"object": "response", "output": items},
    joins_replies=True,
)
_ANTHROPIC_FORM = PlainForm(
    dialect=MESSAGES,
    settings=(*_COMMON_SETTINGS, "max_tokens", "thinking"),
    response=_anthropic_response,
    has_system_role=False,
)
_GEMINI_FORM = PlainForm(
    dialect=GEMINI,
    settings=("generationConfig", "generation_config", "toolConfig", "tool_config"),
    response=lambda items: {"candidates": [{"content": items[0]}]},
    has_system_role=False,
)
_BEDROCK_FORM = PlainForm(
    dialect=BEDROCK,
    settings=("inferenceConfig",),
    response=lambda items: {"output": {"message": items[0]}},
    has_system_role=False,
)
_OLLAMA_FORM = PlainForm(
    dialect=OLLAMA, settings=("options", "format", "think"), response=lambda items: {"message": items[0], "done": True}
)


def is_message(value: Any) -> bool:
    """Whether this is a message in any of the forms, or an item of the Responses API."""
    if not isinstance(value, dict):
        return False
    if "role" not in value:
        return as_text(value.get("type")).endswith(_RESPONSES_ITEM_ENDINGS)
    return isinstance(value["role"], str) and any(name in value for name in _CONTENT_FIELDS)


def known_role(written: str) -> str | None:
    """The role as an API spells it. None for an unknown one, which must not pass for the user's."""
    role = written.strip().lower()
    return role if role in _ROLES else _ROLE_SYNONYMS.get(role)


def form_of(messages: list[Json], tools: list[Json]) -> PlainForm:
    """The form that these are written in. Plain texts, which several forms allow, are taken as OpenAI's chat."""
    if calls := [call for message in messages for call in as_objects(message.get("tool_calls"))]:
        return _OLLAMA_FORM if all(map(_is_ollamas_call, calls)) else _CHAT_FORM
    if any("parts" in message and "content" not in message for message in messages):
        return _GEMINI_FORM
    blocks = [block for message in messages for block in as_objects(message.get("content"))]
    block_types = [block.get("type") for block in blocks]
    if any("role" not in message for message in messages) or any(kind in _RESPONSES_BLOCKS for kind in block_types):
        return _RESPONSES_FORM
    if any(kind in _ANTHROPIC_BLOCKS for kind in block_types) or any("input_schema" in tool for tool in tools):
        return _ANTHROPIC_FORM
    if not any(block_types) and any(name in block for block in blocks for name in _BEDROCK_BLOCKS):
        return _BEDROCK_FORM
    return _CHAT_FORM


def _is_ollamas_call(call: Json) -> bool:
    """It has no id, and its arguments are an object. The chat templates of open models write calls so too."""
    return not call.get("id") and isinstance(as_object(call.get("function")).get("arguments"), dict)
