"""Turns one list of messages into calls: each reply is the answer to all that came before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from forkmind.reconstruct.source import Lack, SourceCall
from forkmind.wire.chat import CHAT
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_objects, as_text, loads_or_text
from forkmind.wire.messages import MESSAGES
from forkmind.wire.responses import RESPONSES

_SETTINGS = ("temperature", "top_p", "max_tokens", "tool_choice", "parallel_tool_calls", "response_format")
_CONTENT_FIELDS = ("content", "tool_calls", "function_call", "refusal")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document")
_RESPONSES_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_RESPONSES_ITEM_ENDINGS = ("_call", "_call_output", "reasoning")


def is_message(value: Any) -> bool:
    """Whether this is a message in OpenAI's or Anthropic's form, or an item of the Responses API."""
    if not isinstance(value, dict):
        return False
    if "role" not in value:
        return as_text(value.get("type")).endswith(_RESPONSES_ITEM_ENDINGS)
    return isinstance(value["role"], str) and any(name in value for name in _CONTENT_FIELDS)


@dataclass(frozen=True, kw_only=True)
class PlainConversation:
    """A list of messages, in the dialect that it is written in."""

    dialect: Dialect
    fields: Json  # Those of a request, but for its messages.
    messages: list[Json]
    replies: list[range]  # Where each is in the messages.

    @staticmethod
    def of(wrapper: Json) -> "PlainConversation":
        """Read an object whose `messages` are all messages. Its fields that no request has are left out."""
        # `weight` is for fine-tuning, and providers refuse it in a request.
        messages = [
            {name: value for name, value in message.items() if name != "weight"} for message in wrapper["messages"]
        ]
        tools = wrapper.get("tools")
        if isinstance(tools, str):  # Data sets often hold them as JSON text.
            tools = loads_or_text(tools.encode(errors="replace"))
        dialect = _dialect_of(messages, as_objects(tools))
        fields = {
            "model": as_text(wrapper.get("model")) or None,
            **{name: wrapper.get(name) for name in _SETTINGS},
            "tools": as_objects(tools) or None,
            "functions": as_objects(wrapper.get("functions")) or None,
        }
        system = wrapper.get("system") or wrapper.get("instructions")
        if system and dialect.system_field:
            fields[dialect.system_field] = system
        elif system:
            messages.insert(0, {"role": "system", "content": system})
        given_fields = {name: value for name, value in fields.items() if value is not None}
        replies = _replies_in(dialect, messages)
        return PlainConversation(dialect=dialect, fields=given_fields, messages=messages, replies=replies)

    @property
    def unanswered(self) -> int:
        """How many messages follow the last reply. No call holds them."""
        return len(self.messages) - self.replies[-1].stop

    def calls(self) -> Iterator[SourceCall]:
        lacks = self._lacks()
        parent = None
        for reply in self.replies:
            call_id = str(reply.start)
            yield SourceCall(
                id=call_id,
                parent=parent,
                dialect=self.dialect,
                request={**self.fields, self.dialect.history_field: self.messages[: reply.start]},
                response=self._response(self.messages[reply.start : reply.stop]),
                lacks=lacks,
            )
            parent = call_id

    def _lacks(self) -> tuple[Lack, ...]:
        request = {**self.fields, self.dialect.history_field: self.messages}
        is_given: dict[Lack, bool] = {
            "system": any(message.role == "system" for message in self.dialect.messages(request)),
            "tools": "tools" in request or "functions" in request,
            "model": "model" in request,
            "settings": any(name in request for name in _SETTINGS),
            "usage": False,
            "times": False,
        }
        return tuple(lack for lack, given in is_given.items() if not given)

    def _response(self, items: list[Json]) -> Json:
        """A response that holds the reply as it is written. It claims no usage and no finish reason."""
        if self.dialect is RESPONSES:
            return {"object": "response", "output": items}
        [message] = items
        if self.dialect is CHAT:
            return {"object": "chat.completion", "choices": [{"index": 0, "message": message}]}
        content = message.get("content") or []
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return {"type": "message", "role": "assistant", "content": blocks}


def _dialect_of(messages: list[Json], tools: list[Json]) -> Dialect:
    if any(message.get("tool_calls") for message in messages):
        return CHAT
    block_types = [block.get("type") for message in messages for block in as_objects(message.get("content"))]
    if any("role" not in message for message in messages) or any(kind in _RESPONSES_BLOCKS for kind in block_types):
        return RESPONSES
    if any(kind in _ANTHROPIC_BLOCKS for kind in block_types) or any("input_schema" in tool for tool in tools):
        return MESSAGES
    return CHAT


def _replies_in(dialect: Dialect, messages: list[Json]) -> list[range]:
    """A greeting that opens the list answers nothing, and is no reply. In Responses, one reply has several items."""
    replies: list[range] = []
    has_input = False
    for index, message in enumerate(messages):
        if dialect.reader.message(message).role != "assistant":
            has_input = True
        elif dialect is RESPONSES and replies and replies[-1].stop == index:
            replies[-1] = range(replies[-1].start, index + 1)
        elif has_input:
            replies.append(range(index, index + 1))
    return replies
