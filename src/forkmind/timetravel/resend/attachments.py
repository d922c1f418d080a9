"""Taking out of a replay's history the images and files that the client took out of its own.

An agent that works a screen keeps only its last few screenshots. A replay that kept them all would send far more than
the client ever did. The same goes for the tool results that were offloaded from the recorded requests.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from forkmind.offload.handles import HANDLE
from forkmind.timetravel.histories import same_start
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.neutral import Media, Part, Text, ToolResult
from forkmind.wire.pieces import ids_in_order, with_ids
from forkmind.wire.slots import BLANK_IMAGE


class Trimmed(NamedTuple):
    """An item of the client's, as it sent it again with fewer attachments, or as it was sent once it was offloaded."""

    place: int  # Its index in the earlier history.
    items: list[Any]  # The item. If it has no room for a text, a message with its handle follows.
    is_offloaded: bool


def find_trimmed(dialect: Dialect, before: list[Any], after: list[Any]) -> list[Trimmed]:
    """The items of the history `before` that have lost an attachment or been offloaded in the longer `after`."""
    trimmed = []
    inserted = 0  # How many messages with handles `after` has gained so far.
    for place in range(same_start(before, after), len(before)):
        if len(after) <= len(before) + inserted:
            return []
        item, following = after[place + inserted : place + inserted + 2]
        if before[place] is item:
            continue
        old = dialect.reader.message(before[place])
        new = dialect.reader.message(item)
        is_clients = old.role == new.role != "assistant"
        if not is_clients or _answered_ids(old.parts) != _answered_ids(new.parts):
            continue
        has_less_media = _count_media(new.parts) < _count_media(old.parts)
        if _count_handles(new.parts) > _count_handles(old.parts):
            trimmed.append(Trimmed(place, [item], is_offloaded=True))
        elif has_less_media and _is_handle(dialect, following) and BLANK_IMAGE in _all_parts(new.parts):
            trimmed.append(Trimmed(place, [item, following], is_offloaded=True))
            inserted += 1
        elif has_less_media:
            trimmed.append(Trimmed(place, [item], is_offloaded=False))
    return trimmed


def with_trimmed(before: list[Any], trimmed: list[Trimmed]) -> list[Any]:
    """The recorded history `before`, with these items in their places."""
    return _with_replaced(before, {place: items for place, items, _ in trimmed})


def trimmed_alike(own: list[Any], before: list[Any], trimmed: list[Trimmed]) -> list[Any]:
    """A replay's `own` history, trimmed as `before` was. Its items keep their ids, and one that was edited stays."""
    replacements = {}
    for place, items, _ in trimmed:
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
            replacements[own_place] = with_ids(items, new_ids)
            break
    return _with_replaced(own, replacements)


def _with_replaced(history: list[Any], replacements: dict[int, list[Any]]) -> list[Any]:
    return [item for place, original in enumerate(history) for item in replacements.get(place, [original])]


def _shape(item: Any) -> Any:
    """An item without what a replay changes in it unasked: its ids and its cache markers."""
    return with_ids(without_cache_markers(item), dict.fromkeys(ids_in_order(item), "id"))


def _answered_ids(parts: Iterable[Part]) -> list[str | None]:
    return [part.call_id for part in parts if isinstance(part, ToolResult)]


def _all_parts(parts: Iterable[Part]) -> Iterator[Part]:
    """The parts, with those of a result in its place."""
    for part in parts:
        if isinstance(part, ToolResult):
            yield from _all_parts(part.parts)
        else:
            yield part


def _is_handle(dialect: Dialect, item: Any) -> bool:
    message = dialect.reader.message(item)
    return message.role == "user" and _count_handles(message.parts) == 1


def _count_handles(parts: Iterable[Part]) -> int:
    return sum(isinstance(part, Text) and bool(HANDLE.match(part.text)) for part in _all_parts(parts))


def _count_media(parts: Iterable[Part]) -> int:
    return sum(isinstance(part, Media) and part != BLANK_IMAGE for part in _all_parts(parts))
