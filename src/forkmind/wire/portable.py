"""Reducing a conversation to what any dialect can say, before it is translated."""

from collections.abc import Iterable

from msgspec.structs import replace

from forkmind.wire.editing import portable_id
from forkmind.wire.neutral import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Reference,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
)

MAX_CALL_ID_LENGTH = 40  # OpenAI refuses longer ones.


def portable(messages: Iterable[Message], lost: list[str]) -> list[Message]:
    """Messages that any dialect can say: one per reply, results apart from text, and ids that all accept.

    What is left out is named in `lost`.
    """
    conversation: list[Message] = []
    call_ids = _CallIds()
    for message in messages:
        other_parts: list[Part] = []
        for part in _portable_parts(message.parts, lost):
            if isinstance(part, ToolResult):
                result = replace(part, call_id=call_ids.for_result(part.call_id))
                _append(conversation, Message("tool", (result,)))
            elif isinstance(part, ToolCall):
                other_parts.append(replace(part, id=call_ids.for_call(part.id)))
            else:
                other_parts.append(part)
        _append(conversation, Message(message.role, tuple(other_parts)))
    return conversation


class _CallIds:
    """Gives each tool call an id that is unique and that every provider accepts, and its result the same one."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._unanswered: dict[str | None, list[str]] = {}  # The new ids of calls with no result yet, by their old id.

    def for_call(self, old_id: str | None) -> str:
        new_id = old_id or ""
        if not _is_accepted_everywhere(new_id) or new_id in self._used:
            new_id = portable_id(new_id, len(self._used))
        self._used.add(new_id)
        self._unanswered.setdefault(old_id, []).append(new_id)
        return new_id

    def for_result(self, old_id: str | None) -> str | None:
        new_ids = self._unanswered.get(old_id)
        if old_id is None and not new_ids:  # Google's client leaves out a result's id, even if its call has one.
            new_ids = next(filter(None, self._unanswered.values()), None)
        return new_ids.pop(0) if new_ids else old_id


def _is_accepted_everywhere(call_id: str) -> bool:
    without_separators = call_id.replace("_", "").replace("-", "")
    return len(call_id) <= MAX_CALL_ID_LENGTH and call_id.isascii() and without_separators.isalnum()


def _append(conversation: list[Message], message: Message) -> None:
    """Add a message, unless it is empty. Neighbouring replies are joined, and so are neighbouring results."""
    continues_last = conversation and conversation[-1].role == message.role
    if continues_last and message.role in ("assistant", "tool"):
        conversation[-1] = Message(message.role, conversation[-1].parts + message.parts)
    elif message.parts:
        conversation.append(message)


def _portable_parts(parts: Iterable[Part], lost: list[str]) -> list[Part]:
    kept: list[Part] = []
    for part in parts:
        match part:
            case Text(text) | Refusal(text):
                if text.strip():
                    kept.append(Text(text))
            case Reasoning():
                lost.append("reasoning")
            case Media(kind, url) if not url.startswith(("data:", "http://", "https://")):
                lost.append(f"an uploaded {kind}")
            case Opaque(wire_type):
                lost.append(f"a `{wire_type}` block")
            case Reference():
                lost.append("an item that the provider holds")
            case ToolResult():
                kept.append(replace(part, parts=tuple(_portable_parts(part.parts, lost))))
            case _:
                kept.append(part)
    return kept
