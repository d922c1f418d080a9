"""JSON as text: compact it and slice it without changing a token, and decode whatever is legal.

msgspec does the work where it can. It refuses lone surrogates and huge exponents, which JSON allows
and JavaScript clients send, so each function falls back on the standard library.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn

import msgspec

Json = dict[str, Any]

MAX_DEPTH = 200

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_STRING_OR_SPACE = re.compile(rb"(%s)|[ \t\r\n]+" % _STRING)
_ALL_BUT_BRACKETS = re.compile(rb'%s|[^\[\]{}"]+|".*' % _STRING, re.DOTALL)
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])


class NotJsonError(ValueError):
    """The text is not JSON, or is nested too deep to read."""


class Member(NamedTuple):
    """Where a member's value lies in its object's compact text."""

    name: str
    start: int
    end: int


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_STANDARD = json.JSONDecoder(parse_constant=_refuse_constant)


def _too_deep(text: bytes, limit: int) -> bool:
    if text.count(b"[") + text.count(b"{") <= limit:
        return False
    brackets = _ALL_BUT_BRACKETS.sub(b"", text)
    depth_changes = (1 if bracket in b"[{" else -1 for bracket in brackets)
    return any(depth > limit for depth in accumulate(depth_changes))


def has_more_values(text: bytes, limit: int) -> bool:
    """Whether the text holds over `limit` values at any depth, going by its commas and opening brackets.

    Nothing is decoded, and the count stops at the limit.
    """
    if len(text) <= 2 * limit or sum(map(text.count, (b",", b"[", b"{"))) <= limit:
        return False
    up_to_next_value = rb'(?:[^",\[{]++|%s)*+[,\[{]' % _STRING
    return re.match(rb"(?:%s){%d}+" % (up_to_next_value, limit + 1), text, re.DOTALL) is not None


def loads(text: bytes, max_depth: int = MAX_DEPTH) -> Any:
    """The decoded value. Raises NotJsonError."""
    if len(text) > max_depth and _too_deep(text, max_depth):
        raise NotJsonError(f"JSON nested over {max_depth} deep")
    try:
        return msgspec.json.decode(text)
    except ValueError:
        return _standard_loads(text)


def _standard_loads(text: bytes) -> Any:
    try:
        return _STANDARD.decode(text.decode())
    except (ValueError, RecursionError) as error:
        raise NotJsonError(str(error)) from error


def loads_or_text(text: bytes) -> Any:
    """The decoded value, or the text itself when it is not JSON."""
    try:
        return loads(text)
    except NotJsonError:
        return text.decode(errors="replace")


def loads_leniently(text: bytes) -> Any:
    """Reads a reply as Python clients do: broken UTF-8 is replaced, and NaN and the infinities are null."""
    value = loads_or_text(text)
    is_refused_object = isinstance(value, str) and value.lstrip().startswith("{")
    if is_refused_object and not _too_deep(value.encode(errors="replace"), MAX_DEPTH):
        with suppress(ValueError):
            return json.loads(value, parse_constant=lambda name: None, strict=False)
    return value


def dumps(value: object) -> bytes:
    """The value as compact JSON in UTF-8. It accepts msgspec structs."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        plain = json.dumps(msgspec.to_builtins(value), separators=(",", ":"), ensure_ascii=False)
        return plain.encode(errors="backslashreplace")  # A lone surrogate becomes its JSON escape.


def same_text(left: object, right: object) -> bool:
    """Whether two values are written alike. Unlike with `==`, the order of fields counts, and 1 is not 1.0."""
    return dumps(left) == dumps(right)


def indent(text: bytes) -> bytes:
    """The same tokens, laid out for reading where that is possible."""
    try:
        return msgspec.json.format(text, indent=2)
    except (ValueError, RecursionError):
        return text


def compact(text: bytes) -> bytes:
    """The same tokens with no whitespace between them."""
    try:
        compacted = msgspec.json.format(text, indent=-1)
    except RecursionError as error:
        raise NotJsonError(f"JSON nested over {MAX_DEPTH} deep") from error
    except ValueError:
        _standard_loads(text)
        compacted = _STRING_OR_SPACE.sub(rb"\1", text)
    return text if len(compacted) == len(text) else compacted  # So that a large text is not held twice.


def members(text: bytes) -> list[Member]:
    """The members of a compact object, in order, repeated names included."""
    if not text.startswith(b"{"):
        raise NotJsonError("expected a JSON object")
    quickly_found = _members_by_msgspec(text)
    if quickly_found is not None:
        return quickly_found
    spans = list(_spans(text))  # A name, its value, the next name, and so on.
    return [
        Member(loads(text[name_start:name_end]), value_start, value_end)
        for (name_start, name_end), (value_start, value_end) in zip(spans[::2], spans[1::2], strict=True)
    ]


def _members_by_msgspec(text: bytes) -> list[Member] | None:
    """The fast way to find members. None if a name is repeated or escaped, or if msgspec refuses a value."""
    try:
        raw_values = _OBJECT.decode(text)
    except (ValueError, RecursionError):
        return None
    found = []
    end = 0  # Where the brace or comma before the next member is.
    for name, value in raw_values.items():
        label = b'"%s":' % name.encode()
        if not text.startswith(label, end + 1):
            return None
        start = end + 1 + len(label)
        end = start + len(value)
        found.append(Member(name, start, end))
    return found if end == len(text) - 1 else None


def elements(text: bytes | memoryview) -> list[bytes]:
    """The elements of a compact array."""
    try:
        return list(map(bytes, _ARRAY.decode(text)))
    except (ValueError, RecursionError):
        whole = bytes(text)
        return [whole[start:end] for start, end in _spans(whole)]


def _spans(text: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each name and value directly inside a compact object or array."""
    characters = text.decode("latin-1")  # Latin-1 makes character offsets byte offsets.
    start = 1
    while start < len(text) - 1:
        try:
            _, end = _STANDARD.raw_decode(characters, start)
        except (ValueError, RecursionError) as error:
            raise NotJsonError(str(error)) from error
        yield start, end
        start = end + 1


# The `as_` functions read a field that a provider may send in any shape. What does not fit reads as empty.


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_objects(value: object) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def first_object(value: object) -> Json:
    objects = as_objects(value)
    return objects[0] if objects else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 2**40:
        return None
    return int(value)


def object_in(answer: str) -> Json | None:
    """The one object in a model's answer, perhaps in a code fence, after some thinking or among other words."""
    if answer.lstrip().startswith("<think>"):
        answer = answer.rpartition("</think>")[2]
    start = max(0, answer.find("{"))
    end = answer.rfind("}") + 1
    value = loads_or_text(answer[start:end].encode(errors="replace"))
    return value if isinstance(value, dict) else None
