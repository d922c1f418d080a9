"""What the dialects' editors and translators share."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from forkmind.wire.jsontext import Json, as_object, dumps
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

_TEXT_TYPES = ("text", "input_text", "output_text")


def with_text(content: Any, text: str, text_type: str = "text") -> Any:
    """Content with one new text in place of all its texts. Images and the like stay."""
    if not isinstance(content, list):
        return text
    texts = [at for at, part in enumerate(content) if as_object(part).get("type") in _TEXT_TYPES]
    if not texts:
        return [*content, {"type": text_type, "text": text}]
    kept = {name: value for name, value in content[texts[-1]].items() if name != "citations"}
    return [
        {**kept, "text": text} if at == texts[-1] else part for at, part in enumerate(content) if at not in texts[:-1]
    ]


def opening_system_messages(items: Sequence[Any]) -> int:
    roles = (as_object(item).get("role") for item in items)
    return next((at for at, role in enumerate(roles) if role not in ("system", "developer")), len(items))


def portable_id(*seed: object) -> str:
    """Nine alphanumerics, which is all that Mistral takes and what every other provider takes too."""
    return hashlib.sha256(dumps(seed)).hexdigest()[:9]


def without_cache_markers(value: Any) -> Any:
    if isinstance(value, list):
        return [without_cache_markers(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    marked = as_object(value.get("cache_control")).get("type") == "ephemeral"  # Not a user's field of that name.
    return {k: without_cache_markers(v) for k, v in value.items() if not (marked and k == "cache_control")}


def note_unread_fields(request: Json, read: Iterable[str], lost: list[str]) -> None:
    known = set(read)
    lost += (
        f"the field `{name}`" for name, value in request.items() if name not in known and value not in (None, [], {})
    )


def set_only(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _portable_parts(parts: Iterable[Part], lost: list[str]) -> list[Part]:
    kept: list[Part] = []
    for part in parts:
        match part:
            case Text(text) | Refusal(text):
                kept += [Text(text)] if text.strip() else []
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


def portable(messages: Iterable[Message], lost: list[str]) -> list[Message]:
    """Messages that any dialect can say: one per reply, results apart from text, and ids that all accept."""
    result: list[Message] = []
    renamed: dict[str | None, list[str]] = {}  # Calls not yet answered, by their old id.
    used: set[str] = set()

    def add(message: Message) -> None:
        if result and message.role == result[-1].role and message.role in ("assistant", "tool"):
            result[-1] = Message(message.role, result[-1].parts + message.parts)
        elif message.parts:
            result.append(message)

    for message in messages:
        own: list[Part] = []
        for part in _portable_parts(message.parts, lost):
            if isinstance(part, ToolResult):
                waiting = renamed.get(part.call_id)
                add(Message("tool", (replace(part, call_id=waiting.pop(0) if waiting else part.call_id),)))
            elif isinstance(part, ToolCall):
                old = part.id or ""
                fits = 0 < len(old) <= 40 and old.isascii() and old.replace("_", "").replace("-", "").isalnum()
                new = old if fits and old not in used else portable_id(old, len(used))
                used.add(new)
                renamed.setdefault(part.id, []).append(new)
                own.append(replace(part, id=new))
            else:
                own.append(part)
        add(Message(message.role, tuple(own)))
    return result
