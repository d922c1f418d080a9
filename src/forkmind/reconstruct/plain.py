"""Plain conversations: finds the lists of messages in a file, and makes a run of each.

A conversation has no id, so its content is its id. One that has changed since an earlier import is another run.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

from forkmind.reconstruct.json_records import Record
from forkmind.reconstruct.plain_calls import PlainConversation
from forkmind.reconstruct.plain_forms import is_message, known_role
from forkmind.reconstruct.source import SourceKind, SourceRun
from forkmind.reconstruct.source_file import SourceFile
from forkmind.timetravel.jsonpath import Steps, keys_for, steps_of
from forkmind.wire.jsontext import Json, as_list, as_object

_MAX_SUGGESTED_DEPTH = 3
_MAX_STEM_CHARACTERS = 80  # Leaves room in a run's name for its number.


class _SavedConversation(NamedTuple):
    """A conversation as it is in the file."""

    record: Record  # Its first one.
    fields: Json  # With `messages` among them.
    after_damage: int = 0  # How many of its last messages are records that follow a damaged one.


def plain_source(field: str | None = None) -> SourceKind:
    """The source for conversations that are at the path `field` in each record, or else in their usual places."""
    steps = () if field is None else steps_of(field)
    return SourceKind(name="plain", recognises=_recognises, read=partial(_runs, steps=steps))


def field_with_messages(value: Any, depth: int = _MAX_SUGGESTED_DEPTH) -> str | None:
    """The path of a list of messages in a record, to suggest to a user who gave none."""
    if not depth:
        return None
    for name, inner in as_object(value).items():
        if _has_messages(inner):
            return name
        if inner_path := field_with_messages(inner, depth - 1):
            return f"{name}.{inner_path}"
    return None


def _recognises(values: Sequence[Any]) -> bool:
    return any(
        is_message(value) or _has_messages(value) or _has_messages(_as_wrapper(value).get("messages"))
        for value in values
    )


def _as_wrapper(value: Any) -> Json:
    """A record's fields. Gemini's `contents` and ShareGPT's `conversations` are among them as `messages`."""
    fields = as_object(value)
    if isinstance(fields.get("contents"), list):
        return {"messages": fields["contents"], **fields}
    turns = [as_object(turn) for turn in as_list(fields.get("conversations"))]
    if turns and "from" in turns[0]:
        return {"messages": [{"role": turn.get("from"), "content": turn.get("value")} for turn in turns], **fields}
    return fields


def _has_messages(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _runs(file: SourceFile, steps: Steps) -> Iterator[SourceRun]:
    """A file's only conversation is named after the file. Several are numbered from 1."""
    stem = file.path.stem[:_MAX_STEM_CHARACTERS] if file.path else "conversation"
    found = _at_path(file, steps) if steps else _in_usual_places(file)
    first_two = list(islice(found, 2))
    copies: Counter[str] = Counter()
    for number, (record, fields, after_damage) in enumerate(chain(first_two, found), 1):
        if problem := _problem_with(fields["messages"]):
            file.damaged(record.line, problem, item=record.item)
            continue
        conversation = PlainConversation.of(fields)
        if not conversation.replies:
            file.left_out("conversations without a reply")
            continue
        file.left_out("messages after a conversation's last reply", conversation.unanswered)
        content = json.dumps([conversation.model, conversation.fields, conversation.messages], sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()
        copies[digest] += 1
        name = stem if len(first_two) == 1 else f"{stem}-{number}"
        calls = conversation.calls(after_damage=after_damage)
        yield SourceRun(id=f"{digest}.{copies[digest]}", name=name, calls=calls)


def _problem_with(messages: Any) -> str | None:
    if not isinstance(messages, list):
        return "its messages are not a list"
    for number, message in enumerate(messages, 1):
        if not is_message(message):
            return f"message {number} of its conversation is not an object with a `role` and a `content`"
        if "role" in message and not known_role(message["role"]):
            role = message["role"][:40]
            return f"message {number} of its conversation has the role {role!r}; use system, user, assistant or tool"
    return None


def _in_usual_places(file: SourceFile) -> Iterator[_SavedConversation]:
    """Yield the conversations that are a record each, or a row of records that are messages."""
    for are_messages, records in groupby(_known_records(file), key=lambda record: _is_one_message(record.value)):
        if are_messages:
            yield _joined(file, records)
            continue
        for record in records:
            fields = _as_wrapper(record.value) if isinstance(record.value, dict) else {"messages": record.value}
            yield _SavedConversation(record, fields)


def _joined(file: SourceFile, records: Iterator[Record]) -> _SavedConversation:
    read = []
    after_damage = 0
    for record in records:
        read.append(record)
        if file.is_damaged:
            after_damage += 1
    return _SavedConversation(read[0], {"messages": [record.value for record in read]}, after_damage)


def _is_one_message(value: Any) -> bool:
    """Whether a record is meant as a message, be it a whole one or not."""
    return isinstance(value, dict) and "messages" not in value and ("role" in value or is_message(value))


def _known_records(file: SourceFile) -> Iterator[Record]:
    for record in file.records():
        value = record.value
        if isinstance(value, list) or "messages" in _as_wrapper(value) or _is_one_message(value):
            yield record
        else:
            file.unknown("without messages")


def _at_path(file: SourceFile, steps: Steps) -> Iterator[_SavedConversation]:
    """Yield the conversations at a path to a list of messages or to an object with `messages`."""
    for record in file.records():
        names_the_item = record.item is not None and steps[0] == "*" and len(steps) > 1
        *outer_steps, last_step = steps[1:] if names_the_item else steps
        holders = [record.value]
        for step in outer_steps:
            holders = [holder[key] for holder in holders for key in keys_for(step, holder)]
        places = [(holder, holder[key]) for holder in holders for key in keys_for(last_step, holder)]
        if not places:
            file.unknown(f"without {'.'.join(steps)}")
        for holder, value in places:
            has_own_fields = "messages" in _as_wrapper(value)
            yield _SavedConversation(
                record, _as_wrapper(value) if has_own_fields else {**as_object(holder), "messages": value}
            )
