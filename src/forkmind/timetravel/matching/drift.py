"""Deciding whether two requests differ only in what the program observed, which is called drift.

Three things may differ:

1. a tool's result;
2. a user message after the model's first reply, since some agents report their observations there;
3. any other message or system prompt, if each changed line has been accepted under the first two rules. Agents quote
   their observations, as aider does when it asks for a commit message.

Everything else must be equal, as `matcher.py` has it. The requests that come here have been masked already.
"""

import copy
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from forkmind.timetravel.jsondiff import changes
from forkmind.timetravel.pairing import same_json
from forkmind.timetravel.textdiff import aligned
from forkmind.wire.dialect import Dialect
from forkmind.wire.editing import without_fields
from forkmind.wire.jsontext import Json, as_text

_SHORTEST_QUOTATION = 8  # A shorter line, such as "12", could stand inside another by chance.


class ObservationKey(NamedTuple):
    """What a changed observation is known by in later requests, where it may have another place and form."""

    call_id: str
    old_lines: tuple[str, ...]
    new_lines: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ChangedObservation:
    """A tool result or a user message, as it was recorded and as it is now."""

    path: str
    old: Any
    new: Any
    key: ObservationKey


@dataclass(frozen=True, kw_only=True)
class Opening:
    """How the conversation of a recorded request began. That tells the model's replies from the program's examples."""

    indexes: Container[int]  # Of the messages that the conversation's first request had too.
    has_parent: bool  # It continues an earlier call of its run.


class AcceptedDrift:
    """The changed observations that one rerun has accepted, and the judge of further ones."""

    def __init__(self) -> None:
        self._keys: set[ObservationKey] = set()
        self._lines: set[str] = set()

    def new_drift(self, dialect: Dialect, old: Json, new: Json, opening: Opening) -> list[ChangedObservation] | None:
        """The changed observations that have not been accepted before. None if the requests differ in more."""
        old_messages = dialect.history(old)
        new_messages = dialect.history(new)
        if len(old_messages) != len(new_messages) or not same_json(_settings(dialect, old), _settings(dialect, new)):
            return None

        observations: list[ChangedObservation] = []
        other_pairs = [(dialect.system(old), dialect.system(new))]
        first_reply = _first_reply(dialect, old, opening)
        for index, (old_message, new_message) in enumerate(zip(old_messages, new_messages, strict=True)):
            if same_json(old_message, new_message):
                continue
            old_parts = _take_apart(dialect, old_message, after_reply=index > first_reply)
            new_parts = _take_apart(dialect, new_message, after_reply=index > first_reply)
            if old_parts.call_ids != new_parts.call_ids:
                return None
            observations += _changed_observations(f"{dialect.history_field}.{index}", old_parts, new_parts)
            other_pairs.append((old_parts.rest, new_parts.rest))

        unseen = {found.key: found for found in observations if found.key not in self._keys}
        lines = self._lines.union(*map(_changed_lines, unseen))
        if all(_differs_only_in(lines, old_value, new_value) for old_value, new_value in other_pairs):
            return list(unseen.values())
        return None

    def accept(self, observation: ChangedObservation) -> None:
        self._keys.add(observation.key)
        self._lines |= _changed_lines(observation.key)


class _Observation(NamedTuple):
    """A tool result, or what a user message has beside its results."""

    call_id: str  # Empty for a user message.
    inner_path: str
    value: Any


class _MessageParts(NamedTuple):
    """A message, cut into what may drift and the rest."""

    observations: list[_Observation]
    rest: Any

    @property
    def call_ids(self) -> list[str]:
        return [observation.call_id for observation in self.observations]


def _settings(dialect: Dialect, request: Json) -> Json:
    """All of a request but its messages and its system prompt."""
    return without_fields(request, dialect.history_field, *dialect.system_fields)


def _first_reply(dialect: Dialect, request: Json, opening: Opening) -> int:
    """The index of the model's first reply. It is -1 if the provider holds it, and past the end if there is none."""
    head = dialect.reader.head(request)
    if opening.has_parent and (head.previous_response_id or head.conversation_id):
        return -1
    messages = dialect.history(request)
    for index, message in enumerate(messages):
        if index not in opening.indexes and dialect.reader.message(message).role == "assistant":
            return index
    return len(messages)


def _take_apart(dialect: Dialect, message: Any, *, after_reply: bool) -> _MessageParts:
    role = dialect.reader.message(message).role
    if role == "tool":
        call_id = "".join(as_text(slot.call_id) for slot in dialect.editor.results([message]))
        return _MessageParts([_Observation(call_id, "", message)], role)

    rest = copy.deepcopy(message)
    observations = []
    for slot in dialect.editor.results([rest]):
        observations.append(_Observation(as_text(slot.call_id), f".content.{slot.index}", slot.result))
        slot.put({})
    if role == "user" and after_reply:
        return _MessageParts([*observations, _Observation("", "", rest)], role)
    return _MessageParts(observations, rest)


def _changed_observations(path: str, old: _MessageParts, new: _MessageParts) -> Iterator[ChangedObservation]:
    for before, now in zip(old.observations, new.observations, strict=True):
        if not same_json(before.value, now.value):
            key = ObservationKey(now.call_id, tuple(_lines_in(before.value)), tuple(_lines_in(now.value)))
            yield ChangedObservation(path=path + now.inner_path, old=before.value, new=now.value, key=key)


def _lines_in(value: Any) -> Iterator[str]:
    """The lines of all texts in a value. A text gives the same lines whether or not it is wrapped in a typed block."""
    if isinstance(value, list):
        for element in value:
            yield from _lines_in(element)
    elif isinstance(value, dict):
        for name in sorted(value.keys() - {"type"}):
            yield from _lines_in(value[name])
    else:
        yield from str(value).splitlines()


def _changed_lines(key: ObservationKey) -> set[str]:
    lines: set[str] = set()
    for equal, in_old, in_new in aligned(key.old_lines, key.new_lines):
        if not equal:
            lines.update(key.old_lines[in_old], key.new_lines[in_new])
    return lines


def _differs_only_in(lines: set[str], old: Any, new: Any) -> bool:
    """Whether two values are equal but for these lines in their texts."""
    for change in changes(old, new):
        if not (lines and isinstance(change.old, str) and isinstance(change.new, str)):
            return False
        old_lines = [line for line in change.old.splitlines() if line not in lines]
        new_lines = [line for line in change.new.splitlines() if line not in lines]
        for equal, in_old, in_new in aligned(old_lines, new_lines):
            if not equal and _unquoted(old_lines[in_old], lines) != _unquoted(new_lines[in_new], lines):
                return False
    return True


def _unquoted(quoting_lines: list[str], lines: set[str]) -> list[str]:
    """Take the accepted lines out of others that quote them behind a label, such as "USER: 3 passed in 0.41s"."""
    quotations = sorted((line for line in lines if len(line.strip()) >= _SHORTEST_QUOTATION), key=len, reverse=True)
    text = "\n".join(quoting_lines)
    for quotation in quotations:
        text = text.replace(quotation, "\0")
    return text.split("\n") if quoting_lines else []
