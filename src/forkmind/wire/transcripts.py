"""A conversation as one list of items, with no request around it."""

from typing import Any

from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.editing import opening_system_messages, without_fields
from forkmind.wire.jsontext import Json, as_list, dumps
from forkmind.wire.neutral import Opaque, Part, ToolResult, describe
from forkmind.wire.translation import translate

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def items_of(dialect: Dialect, request: Json) -> list[Any]:
    """A request's conversation. A system prompt that has a field of its own becomes the first item."""
    items = list(dialect.history(request))
    if dialect.implied_role:
        items = [{"role": dialect.implied_role, **item} if isinstance(item, dict) else item for item in items]
    if system := dialect.system(request):
        items.insert(0, {"role": "system", "content": system})
    return items


def dialect_of(items: list[Json]) -> Dialect:
    """The dialect that makes the most sense of the items. Plain text is chat."""

    def parts_understood_by(dialect: Dialect) -> int:
        return sum(_count_understood(dialect.reader.message(item).parts) for item in items)

    return max(DIALECTS.values(), key=parts_understood_by)


def _count_understood(parts: tuple[Part, ...]) -> int:
    count = 0
    for part in parts:
        if not isinstance(part, Opaque):
            count += 1
        if isinstance(part, ToolResult):
            count += _count_understood(part.parts)
    return count


def role_of(item: Json) -> str:
    """The item's role, or else its type."""
    return str(item.get("role") or item.get("type"))


def readable(dialect: Dialect, item: Json) -> str:
    """An item as plain text. One that the dialect cannot read is given as its JSON."""
    parts = dialect.reader.message(item).parts
    if _count_understood(parts) or item.get("content") == "":
        return "\n".join(map(describe, parts))
    return dumps(without_labels(item)).decode()


def without_labels(item: Json) -> Json:
    """The item without the labels that restoring a capsule adds."""
    return without_fields(item, "segmentId", "segmentIds", "segmentNotes")


def unknown_roles(items: list[Json], dialect: Dialect) -> list[str]:
    """The roles among the items that no provider accepts."""
    return sorted({role_of(item) for item in items if not _has_known_role(item, dialect)})


def _has_known_role(item: Json, dialect: Dialect) -> bool:
    return item.get("role", "user") in (*_ROLES, dialect.assistant_role)


def sendable(items: list[Json], source: Dialect, target: Dialect | None) -> tuple[Any, list[Json], list[str]]:
    """The system prompt if it must go apart, the history, and what could not be carried into `target`."""
    items = [item if _has_known_role(item, source) else {**item, "role": "user"} for item in items]
    if target is not None and target is not source:
        request, lost = translate({source.history_field: items}, source, target)
        return target.system(request), target.history(request), lost
    if target is not None and target.system_field and not target.allows_system_messages:
        count = opening_system_messages(items)
        return _as_system_field(items[:count]), items[count:], []
    return None, items, []


def _as_system_field(system_messages: list[Json]) -> Any:
    """The messages' content, as the value of the system field."""
    contents = [message.get("content") for message in system_messages]
    if not contents:
        return None
    if len(contents) == 1:
        return contents[0]
    blocks = []
    for content in contents:
        if isinstance(content, str):
            blocks.append({"type": "text", "text": content})
        else:
            blocks.extend(as_list(content))
    return blocks
