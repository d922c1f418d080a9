"""Where one recorded request goes on from the one before it, and what the client changed in the history."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from forkmind.history.lineage_keys import message_keys
from forkmind.timetravel.edit.rules.history import FILLER_REPLY
from forkmind.timetravel.histories import same_start
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.jsontext import as_object, as_objects, as_text, dumps
from forkmind.wire.neutral import Message, Part, text_of

# A replay's replies may take more or fewer items than the recorded ones, so an item is looked for this far ahead too.
_MATCHING_MARGIN = 32


class Continuation(NamedTuple):
    """A history, cut where the history of the request before it ends."""

    repeated: list[Any] | None  # The earlier history as the client sent it this time. None if it rewrote that.
    added: list[Any]  # The reply as the client sent it back, and all that the client added.


def added_after(dialect: Dialect, before: list[Any], reply: Sequence[Part], after: list[Any]) -> Continuation | None:
    """How the history `after` goes on from `before` and its reply. None if it does not go on from them at all."""
    start = _end_of_repeated_history(dialect, before, after)
    if start is not None:
        return Continuation(after[:start], after[start:])
    start = _start_of_reply(dialect, after, reply)
    return None if start is None else Continuation(None, after[start:])


def moved_hints(dialect: Dialect, before: list[Any], after: list[Any]) -> list[str]:
    """The user's texts that ended the history `before`, and that `after` has at its own end instead. Last first."""
    hints: list[str] = []
    while (hint := _closing_text(before)) and hint == _closing_text(after):
        if _repeats(dialect, before, after):
            break
        hints.append(hint)
        before = without_hints(before, [hint])
        after = without_hints(after, [hint])
    return hints if hints and _repeats(dialect, before, after) else []


def without_hints(items: list[Any], hints: Sequence[str]) -> list[Any]:
    """The history as it was before these hints, of which the last comes first, were added at its end."""
    for hint in hints:
        if _closing_text(items) != hint:
            continue
        *items, last = items
        field = _content_field(last)
        if other_parts := as_objects(last[field])[:-1]:
            items.append({**last, field: other_parts})
        elif items[-1:] == [FILLER_REPLY]:
            items.pop()
    return items


def _repeats(dialect: Dialect, before: list[Any], after: list[Any]) -> bool:
    return _end_of_repeated_history(dialect, before, after) is not None


def _closing_text(items: list[Any]) -> str:
    """The text of the history's last part, if that is the user's."""
    last = as_object(items[-1]) if items else {}
    if last.get("role") != "user":
        return ""
    content = last.get(_content_field(last))
    parts = as_objects(content)
    return as_text(parts[-1].get("text") if parts else content)


def _content_field(message: dict[str, Any]) -> str:
    return "parts" if "parts" in message else "content"


def _end_of_repeated_history(dialect: Dialect, before: list[Any], after: list[Any]) -> int | None:
    """How many items of `after` repeat `before`. Only those from the first difference on are read."""
    unchanged = same_start(before, after)
    messages = [dialect.reader.message(item) for item in after[unchanged:]]
    earlier = [dialect.reader.message(item) for item in before[unchanged:]]
    end = _end_of_repeated_messages(messages, earlier)
    return None if end is None else unchanged + end


def _end_of_repeated_messages(messages: list[Message], earlier: list[Message]) -> int | None:
    """How many of the messages repeat the earlier ones, however they are split. None if they do not repeat them."""
    earlier_keys: list[int] = []
    keyless_end: list[Message] = []  # Such as a reminder or an approval, after the last message that has keys.
    for message in earlier:
        keys = message_keys(message).part_keys
        earlier_keys.extend(keys)
        keyless_end = [] if keys else [*keyless_end, message]

    repeated_keys: list[int] = []
    end = 0
    while end < len(messages) and len(repeated_keys) < len(earlier_keys):
        repeated_keys.extend(message_keys(messages[end]).part_keys)
        end += 1
    if repeated_keys != earlier_keys:
        return None
    for message in keyless_end:
        if end < len(messages) and _is_same_kind(message, messages[end]):
            end += 1
    return end


def _is_same_kind(earlier: Message, later: Message) -> bool:
    """Whether two messages have one role and parts of the same types."""

    def types(message: Message) -> list[Any]:
        return [getattr(part, "wire_type", type(part)) for part in message.parts]

    return earlier.role == later.role and types(earlier) == types(later) and not message_keys(later).part_keys


def _start_of_reply(dialect: Dialect, items: list[Any], reply: Sequence[Part]) -> int | None:
    """Where the reply last appears in a history that the client rewrote. Any one part of it is enough."""
    reply_keys = set(_reply_keys(reply))
    for part in reply:
        reply_keys.update(_reply_keys([part]))
    reply_text = text_of(reply).strip()
    for index in reversed(range(len(items))):
        message = dialect.reader.message(items[index])
        opens_with_reply = message.role == "assistant" and text_of(message.parts).lstrip().startswith(reply_text)
        if (reply_text and opens_with_reply) or reply_keys.intersection(message_keys(message).part_keys):
            start = index
            while start and dialect.reader.message(items[start - 1]).role == "assistant":
                start -= 1
            return start
    return None


def _reply_keys(parts: Sequence[Part]) -> tuple[int, ...]:
    return message_keys(Message("assistant", tuple(parts))).part_keys


def with_clients_changes(own: list[Any], before: list[Any], repeated: list[Any]) -> list[Any]:
    """A replay's `own` history, changed as the client changed `before` into `repeated`.

    Clients move cache markers, and drop old reasoning and reminders. An item that the replay changed stays its own.
    """
    unchanged = same_start(before, repeated)
    if unchanged == len(before) == len(repeated):
        return own
    fewer_items = max(0, len(before) - len(own))
    start = max(0, unchanged - fewer_items - _MATCHING_MARGIN)
    return own[:start] + _merged(own[start:], before[start:], repeated[start:])


def _merged(own: list[Any], before: list[Any], repeated: list[Any]) -> list[Any]:
    own_index_of = {}
    for before_start, own_start, length in _matcher(before, own).get_matching_blocks():
        own_index_of.update({before_start + offset: own_start + offset for offset in range(length)})

    changes = _changes(before, repeated)
    merged = [[item] for item in own]  # What takes the place of each item.
    if any(_has_markers(before[index]) for indexes, _ in changes for index in indexes):
        # A provider takes only a few markers, so the old ones must go from the replay's own items too.
        for index in set(range(len(own))) - set(own_index_of.values()):
            merged[index] = [without_cache_markers(own[index])]
    for indexes, new_items in changes:
        if indexes and all(index in own_index_of for index in indexes):
            for index in indexes:
                merged[own_index_of[index]] = []
            merged[own_index_of[indexes.start]] = new_items
        elif not indexes and indexes.start == len(before) and merged:
            merged[-1] += new_items
        elif not indexes and indexes.start - 1 in own_index_of:
            merged[own_index_of[indexes.start - 1]] += new_items
        elif not indexes and indexes.start in own_index_of:
            merged[own_index_of[indexes.start]][:0] = new_items
    return [item for items in merged for item in items]


def _changes(before: list[Any], after: list[Any]) -> list[tuple[range, list[Any]]]:
    """Each run of indexes in `before` that changed, with the items that took its place."""
    changes = []
    for kind, start, end, after_start, after_end in _matcher(before, after).get_opcodes():
        new_items = after[after_start:after_end]
        if kind == "replace" and len(new_items) == end - start:
            changes += [(range(index, index + 1), [item]) for index, item in enumerate(new_items, start)]
        elif kind != "equal":
            changes.append((range(start, end), new_items))
    return changes


def _matcher(left: list[Any], right: list[Any]) -> SequenceMatcher[bytes]:
    return SequenceMatcher(None, [dumps(item) for item in left], [dumps(item) for item in right], autojunk=False)


def _has_markers(item: Any) -> bool:
    return bool(without_cache_markers(item) != item)
