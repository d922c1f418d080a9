"""Finding things in Google's JSON, which takes each name in camel or snake case, and one object for a list of one."""

import re
from functools import cache
from typing import Any

from forkmind.wire.jsontext import Json, as_list, as_object

# Gemini wants a signature on the first call of each reply, and takes this one for calls that it did not make.
# https://ai.google.dev/gemini-api/docs/thought-signatures
NO_SIGNATURE = "skip_thought_signature_validator"


@cache
def spellings(name: str) -> tuple[str, str]:
    """A name in camel case, and the same in snake case."""
    return name, re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def spelling_in(holder: Any, name: str) -> str:
    """The name as this object writes it."""
    camel, snake = spellings(name)
    return snake if snake in as_object(holder) else camel


def field(holder: Any, name: str) -> Any:
    return as_object(holder).get(spelling_in(holder, name))


def repeated(value: Any) -> list[Any]:
    """The elements of a field that holds a list."""
    return [value] if isinstance(value, dict) else as_list(value)


def parts_of(content: Any) -> list[Any]:
    return repeated(as_object(content).get("parts"))


def is_thought(part: Any) -> bool:
    return as_object(part).get("thought") is True


def is_plain_text(part: Any) -> bool:
    return isinstance(as_object(part).get("text"), str) and not is_thought(part)


def text_key(response: Json) -> str | None:
    """The one field of a function's response, if that only wraps a text. The API takes nothing but an object."""
    if len(response) != 1:
        return None
    [(name, value)] = response.items()
    is_wrapper = name in ("output", "result", "content", "return_value", "error")
    return name if is_wrapper and isinstance(value, str) else None


def with_first_call_signed(parts: list[Any]) -> list[Any]:
    """A reply's parts, with the placeholder on its first call if that has no signature."""
    for index, part in enumerate(parts):
        if field(part, "functionCall") is None:
            continue
        if field(part, "thoughtSignature"):
            break
        signed = {**part, spelling_in(part, "thoughtSignature"): NO_SIGNATURE}
        return [*parts[:index], signed, *parts[index + 1 :]]
    return parts
