"""Plain conversations: finds the lists of messages in a file, and makes a run of each.

A conversation has no id, so its content is its id. One that has changed since an earlier import is another run.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

from forkmind.reconstruct.json_records import Record
from forkmind.reconstruct.plain_calls import PlainConversation
from forkmind.reconstruct.plain_forms import is_message
from forkmind.reconstruct.source import SourceKind, SourceRun
from forkmind.reconstruct.source_file import SourceFile
from forkmind.timetravel.jsonpath import Steps, keys_for, steps_of
from forkmind.wire.jsontext import Json, as_object

_MAX_SUGGESTED_DEPTH = 3
_MAX_STEM_CHARACTERS = 80  # Leaves room in a run's name for its number.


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
    """A record's fields. Gemini's `contents` are among them as `messages`."""
    fields = as_object(value)
    return {"messages": fields["contents"], **fields} if isinstance(fields.get("contents"), list) else fields


def _has_messages(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _runs(file: SourceFile, steps: Steps) -> Iterator[SourceRun]:
    """A file's only conversation is named after the file. Several are numbered from 1."""
    stem = file.path.stem[:_MAX_STEM_CHARACTERS] if file.path else "conversation"
    found = _at_path(file, steps) if steps else _in_usual_places(file)
    first_two = list(islice(found, 2))
    copies: Counter[str] = Counter()
    for number, (record, fields) in enumerate(chain(first_two, found), 1):
        if problem := _problem_with(fields["messages"]):
            file.damaged(record.line, problem, item=record.item)
            continue
        conversation = PlainConversation.of(fields)
        if not conversation.replies:
            file.left_out("conversations without a reply")
            file.advise("A reply is a message with the role `assistant` or `model` that follows another message.")
            continue
        file.left_out("messages after a conversation's last reply", conversation.unanswered)
        content = json.dumps([conversation.model, conversation.fields, conversation.messages], sort_keys=True)
        digest = hashlib.sha256(content.encode()).hexdigest()
        copies[digest] += 1
        name = stem if len(first_two) == 1 else f"{stem}-{number}"
        yield SourceRun(id=f"{digest}.{copies[digest]}", name=name, calls=conversation.calls())


def _problem_with(messages: Any) -> str | None:
    if not isinstance(messages, list):
        return "its messages are not a list"
    for number, message in enumerate(messages, 1):
        if not is_message(message):
            return f"message {number} of its conversation is not an object with a `role` and a `content`"
    return None


def _in_usual_places(file: SourceFile) -> Iterator[tuple[Record, Json]]:
    """Yield each conversation's first record, and its fields with `messages` among them."""
    for are_messages, records in groupby(_known_records(file), key=lambda record: _is_one_message(record.value)):
        if are_messages:
            first = next(records)
            yield first, {"messages": [first.value, *(record.value for record in records)]}
            continue
        for record in records:
            yield record, _as_wrapper(record.value) if isinstance(record.value, dict) else {"messages": record.value}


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


def _at_path(file: SourceFile, steps: Steps) -> Iterator[tuple[Record, Json]]:
    """The same, for a path to a list of messages or to an object with `messages`."""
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
            yield record, _as_wrapper(value) if has_own_fields else {**as_object(holder), "messages": value}
