"""A conversation as one list of items, with no request around it."""

from typing import Any

from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.editing import opening_system_messages
from forkmind.wire.jsontext import Json, as_list, dumps
from forkmind.wire.messages import MESSAGES
from forkmind.wire.neutral import Opaque, Part, ToolResult, describe
from forkmind.wire.translation import translate

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def items_of(dialect: Dialect, request: Json) -> list[Any]:
    """A system prompt that has a field of its own becomes the first item."""
    system = request.get(dialect.system_field) if dialect.system_field else None
    return [*([{"role": "system", "content": system}] if system else []), *dialect.history(request)]


def _understood(parts: tuple[Part, ...]) -> int:
    return sum(
        1 + _understood(part.parts) if isinstance(part, ToolResult) else not isinstance(part, Opaque) for part in parts
    )


def dialect_of(items: list[Json]) -> Dialect:
    """The dialect that makes the most sense of them. Plain text is chat."""
    return max(DIALECTS.values(), key=lambda one: sum(_understood(one.reader.message(item).parts) for item in items))


def role_of(item: Json) -> str:
    return str(item.get("role") or item.get("type"))


def readable(dialect: Dialect, item: Json) -> str:
    """An item in no dialect's shape reads as its JSON."""
    parts = dialect.reader.message(item).parts
    if _understood(parts) or item.get("content") == "":
        return "\n".join(map(describe, parts))
    return dumps(without_labels(item)).decode()


def without_labels(item: Json) -> Json:
    """Without the segment ids that restoring a capsule adds."""
    return {name: value for name, value in item.items() if name not in ("segmentId", "segmentIds")}


def unknown_roles(items: list[Json]) -> list[str]:
    return sorted({role_of(item) for item in items if item.get("role", "user") not in _ROLES})


def _with_system_apart(items: list[Json]) -> tuple[Any, list[Json]]:
    count = opening_system_messages(items)
    contents = [item.get("content") for item in items[:count]]
    if count < 2:
        return next(iter(contents), None), items[count:]
    blocks = ([{"type": "text", "text": one}] if isinstance(one, str) else as_list(one) for one in contents)
    return [block for some in blocks for block in some], items[count:]


def sendable(items: list[Json], source: Dialect, target: Dialect | None) -> tuple[Any, list[Json], list[str]]:
    """The system prompt if it must go apart, the history, and what could not be carried into `target`."""
    items = [item if item.get("role", "user") in _ROLES else {**item, "role": "user"} for item in items]
    if target not in (None, source):
        assert target is not None
        request, lost = translate({source.history_field: items}, source, target)
        return request.get(target.system_field or ""), target.history(request), lost
    return (*_with_system_apart(items), []) if target is MESSAGES else (None, items, [])
