"""Taking out of a replay's history the images and files that the client took out of its own.

An agent that works a screen keeps only its last few screenshots. A replay that kept them all would send far more than
the client ever did. The same goes for the tool results that were offloaded from the recorded requests.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from forkmind.offload.handles import HANDLE
from forkmind.timetravel.histories import same_start
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.neutral import Media, Part, Text, ToolResult
from forkmind.wire.pieces import ids_in_order, with_ids


class Trimmed(NamedTuple):
    """An item of the client's, as it sent it again with fewer attachments, or as it was sent once it was offloaded."""

    place: int  # Its index in the history.
    item: Any
    is_offloaded: bool


def find_trimmed(dialect: Dialect, before: list[Any], after: list[Any]) -> list[Trimmed]:
    """The items of the history `before` that have lost an attachment or been offloaded in the longer `after`."""
    if len(after) <= len(before):
        return []
    trimmed = []
    for place in range(same_start(before, after), len(before)):
        if before[place] is after[place]:
            continue
        old = dialect.reader.message(before[place])
        new = dialect.reader.message(after[place])
        is_clients = old.role == new.role != "assistant"
        answers_same_calls = _answered_ids(old.parts) == _answered_ids(new.parts)
        is_offloaded = _count_handles(new.parts) > _count_handles(old.parts)
        has_less = is_offloaded or _count_media(new.parts) < _count_media(old.parts)
        if is_clients and answers_same_calls and has_less:
            trimmed.append(Trimmed(place, after[place], is_offloaded))
    return trimmed


def with_trimmed(before: list[Any], trimmed: list[Trimmed]) -> list[Any]:
    """The recorded history `before`, with these items in their places."""
    items = list(before)
    for place, item, _ in trimmed:
        items[place] = item
    return items


def trimmed_alike(own: list[Any], before: list[Any], trimmed: list[Trimmed]) -> list[Any]:
    """A replay's `own` history, trimmed as `before` was. Its items keep their ids, and one that was edited stays."""
    items = list(own)
    for place, item, _ in trimmed:
        original = before[place]
        shape = _shape(original)
        later_repeats = sum(_shape(later) == shape for later in before[place + 1 :])  # A screen can stay the same.
        for own_place in reversed(range(len(own))):
            if _shape(own[own_place]) != shape:
                continue
            if later_repeats:
                later_repeats -= 1
                continue
            new_ids = dict(zip(ids_in_order(original), ids_in_order(own[own_place]), strict=True))
            items[own_place] = with_ids(item, new_ids)
            break
    return items


def _shape(item: Any) -> Any:
    """An item without what a replay changes in it unasked: its ids and its cache markers."""
    return with_ids(without_cache_markers(item), dict.fromkeys(ids_in_order(item), "id"))


def _answered_ids(parts: Iterable[Part]) -> list[str | None]:
    return [part.call_id for part in parts if isinstance(part, ToolResult)]


def _count_handles(parts: Iterable[Part]) -> int:
    count = 0
    for part in parts:
        if isinstance(part, Text) and HANDLE.match(part.text):
            count += 1
        elif isinstance(part, ToolResult):
            count += _count_handles(part.parts)
    return count


def _count_media(parts: Iterable[Part]) -> int:
    count = 0
    for part in parts:
        if isinstance(part, Media):
            count += 1
        elif isinstance(part, ToolResult):
            count += _count_media(part.parts)
    return count
