"""Small changes to JSON that the dialects' editors and translators share."""

import hashlib
from collections.abc import Container, Sequence
from typing import Any, Literal

from forkmind.wire.jsontext import Json, as_list, as_object, dumps

HintRole = Literal["user", "system", "developer"]

_TEXT_TYPES = ("text", "input_text", "output_text")


def with_text(content: Any, text: str, text_type: str = "text") -> Any:
    """Content with one new text in place of all its texts, where the last of them was. Images and the like stay."""
    if not isinstance(content, list):
        return text
    text_indexes = [index for index, part in enumerate(content) if as_object(part).get("type") in _TEXT_TYPES]
    if not text_indexes:
        return [*content, {"type": text_type, "text": text}]
    new_content = []
    for index, part in enumerate(content):
        if index == text_indexes[-1]:
            new_content.append({**without_fields(part, "citations"), "text": text})
        elif index not in text_indexes:
            new_content.append(part)
    return new_content


def with_more_text(content: Any, text: str, text_type: str = "text") -> list[Any]:
    """Content as a list of parts, with this text as the last of them."""
    parts = as_list(content)
    if content and isinstance(content, str):
        parts = [{"type": text_type, "text": content}]
    return [*parts, {"type": text_type, "text": text}]


def opening_system_messages(items: Sequence[Any]) -> int:
    """How many system messages the history starts with."""
    for index, item in enumerate(items):
        if as_object(item).get("role") not in ("system", "developer"):
            return index
    return len(items)


def portable_id(*seed: object) -> str:
    """A tool call id of nine alphanumerics, which is all that Mistral takes and what every other provider takes too."""
    return hashlib.sha256(dumps(seed)).hexdigest()[:9]


def is_cache_point(block: Any) -> bool:
    """Whether this is Bedrock's cache marker, which is a block of its own."""
    return as_object(as_object(block).get("cachePoint")).get("type") == "default"


def without_cache_markers(value: Any) -> Any:
    """A copy without Anthropic's `cache_control` and Bedrock's cache points, which clients move from call to call."""
    if isinstance(value, list):
        return [without_cache_markers(element) for element in value if not is_cache_point(element)]
    if not isinstance(value, dict):
        return value
    if as_object(value.get("cache_control")).get("type") == "ephemeral":  # Not a user's field of that name.
        value = without_fields(value, "cache_control")
    return {name: without_cache_markers(inner) for name, inner in value.items()}


def note_unread_fields(request: Json, read_fields: Container[str], lost: list[str]) -> None:
    """Name in `lost` each field that has a value and that a translator does not read."""
    for name, value in request.items():
        if name not in read_fields and value not in (None, [], {}):
            lost.append(f"the field `{name}`")


def without_fields(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
