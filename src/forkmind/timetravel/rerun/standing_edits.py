"""Keeping a new tool result or message text in every later request of a rerun.

The program knows nothing of the edit, and sends its own text again each time. It may also drop or add earlier messages.
So a number or an id is looked up once, in the first live request that has it. After that its content is looked for.
"""

import copy
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from forkmind.errors import InputError
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader, listed
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit, edit_history, result_index
from forkmind.timetravel.rerun.cassette import RecordedCall
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, as_object, as_objects, as_text, dumps, loads_or_text
from forkmind.wire.neutral import ToolResult, describe


@dataclass(kw_only=True)
class _Replacement:
    """One new text, and what it replaces once that is known."""

    name: int | str  # A message's number, or a result's id or `@N`.
    text: str
    content: Hashable = None
    earlier_equals: int = 0  # How many messages or results with the same content stand before it.

    def locate(self, contents: list[Hashable], named_index: int | None) -> int | None:
        """Where its target is among a request's messages or results."""
        if self.content is None and named_index is not None:
            self.content = contents[named_index]
            self.earlier_equals = contents[:named_index].count(self.content)
        equals = [index for index, content in enumerate(contents) if content == self.content]
        return equals[self.earlier_equals] if self.earlier_equals < len(equals) else None


class StandingEdits:
    """The `messages` and `results` of an edit, for one execution of a program."""

    def __init__(self, edit: Edit) -> None:
        self._messages = [_Replacement(name=number, text=text) for number, text in edit.messages.items()]
        self._results = [_Replacement(name=name, text=text) for name, text in edit.results.items()]

    @property
    def unapplied(self) -> list[str]:
        """What no request has had so far, in words."""
        messages = [f"message {edit.name}" for edit in self._messages if edit.content is None]
        results = [f"result {edit.name}" for edit in self._results if edit.content is None]
        return messages + results

    def apply(self, dialect: Dialect, request: Json) -> bool:
        """Put the new texts into a request whose history is a list. False if it has none of their places."""
        items = request[dialect.history_field]
        messages = self._message_texts(dialect, items) if self._messages else {}
        results = self._result_texts(dialect, items) if self._results else {}
        edit_history(dialect, request, Edit(messages=messages, results=results))
        return bool(messages or results)

    def _message_texts(self, dialect: Dialect, items: list[Any]) -> dict[int, str]:
        contents = [_content_of(dialect, item) for item in items]
        texts = {}
        for replacement in self._messages:
            number = int(replacement.name)
            named_index = None
            if 1 <= abs(number) <= len(items):
                named_index = number - 1 if number > 0 else len(items) + number
            if (index := replacement.locate(contents, named_index)) is not None:
                texts[index + 1] = replacement.text
        return texts

    def _result_texts(self, dialect: Dialect, items: list[Any]) -> dict[str, str]:
        slots = dialect.editor.results(items)
        contents: list[Hashable] = [
            (as_text(slot.call_id), _plain_content(slot.result.get(slot.content_field))) for slot in slots
        ]
        texts = {}
        for replacement in self._results:
            named_index = result_index(slots, str(replacement.name)) if replacement.content is None else None
            if (index := replacement.locate(contents, named_index)) is not None:
                texts[f"@{index + 1}"] = replacement.text
        return texts


def whole_requests(database: Database, recorded_calls: Sequence[RecordedCall]) -> Iterator[tuple[Dialect, Json]]:
    """Each call's request, with its history as a list, and written out if the provider held it."""
    reader = RequestReader()
    for recorded in recorded_calls:
        dialect = recorded.dialect
        request = as_object(loads_or_text(recorded.request()))
        request[dialect.history_field] = listed(dialect, request)
        origin = Origin(recorded.meta.started_us, recorded.meta.parent_attempt, inferred=True)
        with database.read() as connection, suppress(MissingHistoryError):
            request = reader.expand(connection, dialect, request, origin)
        yield dialect, request


def first_edited_step(database: Database, recorded_calls: Sequence[RecordedCall], edit: Edit) -> int:
    """The first recorded step whose request has a message or a result that the edit names. All must be in the run."""
    standing_edits = StandingEdits(edit)
    edited_steps = []
    for recorded, (dialect, request) in zip(recorded_calls, whole_requests(database, recorded_calls), strict=True):
        if standing_edits.apply(dialect, copy.deepcopy(request)):
            edited_steps.append(recorded.meta.step or 1)
        if not standing_edits.unapplied:
            return edited_steps[0]
    raise InputError(
        f"No request of the run has {' or '.join(standing_edits.unapplied)}. "
        "`forkmind show` gives a request's message numbers and call ids.",
        options=("at", "result"),
    )


def _content_of(dialect: Dialect, item: Any) -> Hashable:
    """A message without its form. Clients move cache markers, and turn a text into a block to hold one."""
    message = dialect.reader.message(item)
    call_ids = tuple(part.call_id for part in message.parts if isinstance(part, ToolResult))
    return message.role, call_ids, "".join(map(describe, message.parts))


def _plain_content(content: Any) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        return dumps(content).decode()
    return "".join(as_text(block.get("text")) for block in as_objects(content))
