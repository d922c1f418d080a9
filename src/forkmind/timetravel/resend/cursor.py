"""Building the requests of a replay: each is the new history, plus what the client added at that step."""

import copy
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.refs import Located
from forkmind.history.read.request_reader import RequestReader
from forkmind.history.records import NewAttempt
from forkmind.timetravel.edit.dispatch import Dispatcher
from forkmind.timetravel.edit.edits import Edit
from forkmind.timetravel.edit.prepare import PreparedRequest, Source, load_edited, prepare
from forkmind.timetravel.edit.rewrite import HistorySource
from forkmind.timetravel.pairing import same_json
from forkmind.timetravel.resend.continuation import added_after, answer_new_calls
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.editing import opening_system_messages
from forkmind.wire.jsontext import Json, as_object
from forkmind.wire.neutral import Message, Options, Part, ToolCall, ToolResult, calls_in, text_of
from forkmind.wire.translation import translate


class ReplayCursor:
    """A replay's place on its recorded path. `current` is the request to send next."""

    def __init__(self, dispatcher: Dispatcher, path: Sequence[Located], edit: Edit) -> None:
        self._dispatcher = dispatcher
        self._path = path
        self._edit = edit
        self._reader = RequestReader()
        with dispatcher.database.read() as connection:
            for step in path[1:]:  # Refuse missing history before anything is paid for.
                if dialect_named(step.node.dialect).held_fields:
                    Source.load(connection, self._reader, step)
            self._first_source, self._first_edited = load_edited(connection, self._reader, path[0], edit)
        self.current = self._prepare(self._first_source, copy.deepcopy(self._first_edited))
        # The recorded step that was read last, since each is needed twice.
        self._cached_index = 0
        self._cached_step = self._prepare(self._first_source, copy.deepcopy(self._first_source.request))

    def advance(self, index: int, attempt: NewAttempt, twins: list[int]) -> bool:
        """Go on as the client did after step `index`. The attempt's reply made that step's calls, paired by `twins`.

        False when the next request was built from the old reply in a way that cannot be redone.
        """
        answered = self._path[index]
        _, recorded_outcome = read_attempt(answered.node, answered.attempt)
        recorded_reply = recorded_outcome.reply.parts
        before = self._recorded_step(index)
        following = self._recorded_step(index + 1).copy()
        dialect = following.destination.dialect  # The recorded conversation itself can change dialect here.
        recorded_history = _in_dialect(before.history, before.destination.dialect, dialect)
        history, reply = self._history_and_reply(attempt, dialect)
        next_id = self._path[index + 1].node.id

        added = added_after(dialect, recorded_history, recorded_reply, following.history)
        if added is None:
            if _quotes_old_reply(following, recorded_reply, attempt.outcome.reply.parts):
                return False
            following.notes.append(f"{next_id} does not continue its parent's history, so it was sent as recorded.")
            self.current = following
            return True

        answer_new_calls(dialect, added, calls_in(recorded_reply), _calls(dialect, reply), twins)
        if added.rewrote:
            following.notes.append(f"Earlier history was rewritten at {next_id}; the replay keeps its own.")
        if added.echoed is None:  # The client dropped its reply, so the new one is dropped too.
            reply = []
        self._continue_with(following, history, [*reply, *added.items])
        return True

    def detour(self, index: int, attempt: NewAttempt, results: Sequence[ToolResult]) -> None:
        """Answer the reply's calls with these results, in order, under the prompt and tools of step `index`."""
        following = self._recorded_step(index).copy()
        dialect = following.destination.dialect
        history, reply = self._history_and_reply(attempt, dialect)
        calls = _calls(dialect, reply)
        answers = tuple(replace(result, call_id=call.id) for call, result in zip(calls, results, strict=False))
        only_answers = dialect.translator.request([Message("tool", answers)], Options(), [])
        self._continue_with(following, history, [*reply, *dialect.history(only_answers)])

    def _continue_with(self, following: PreparedRequest, history: list[Any], added: list[Any]) -> None:
        """Make `following` the current request. It keeps its system prompt, and gets the replay's own history."""
        conversation = history[opening_system_messages(history) :]
        following.history[:] = [*_system_prompt(following.history), *conversation, *added]
        previous = self.current
        source = HistorySource(
            request=previous.request,
            model=previous.rewriter.model_of(previous.request),
            foreign=following.destination.provider != previous.destination.provider,
        )
        following.rewriter.refit(following.request, source, reply_at=len(history))
        self.current = following

    def _history_and_reply(self, attempt: NewAttempt, dialect: Dialect) -> tuple[list[Any], list[Any]]:
        """The history that was just sent, and the reply to it, as items of this dialect."""
        sent_dialect = self.current.destination.dialect
        sent_history = self.current.history
        reply = sent_dialect.editor.reply_items(as_object(attempt.outcome.response))
        history = _in_dialect(sent_history, sent_dialect, dialect)
        with_reply = _in_dialect([*sent_history, *reply], sent_dialect, dialect)
        return history, with_reply[len(history) :]

    def _recorded_step(self, index: int) -> PreparedRequest:
        """A step as it was recorded, with the edits that hold for every step."""
        if self._cached_index != index:
            with self._dispatcher.database.read() as connection:
                source = Source.load(connection, self._reader, self._path[index])
            self._cached_step = self._prepare(source, self._with_first_changes(source))
            self._cached_index = index
        return self._cached_step

    def _with_first_changes(self, source: Source) -> Json:
        """A later request, with the fields and the system prompt that were edited in the first."""
        request = copy.deepcopy(source.request)
        if source.dialect is not self._first_source.dialect:
            return request
        before = self._first_source.request
        after = copy.deepcopy(self._first_edited)
        field = source.dialect.history_field
        for name in (before.keys() | after.keys()) - {field}:
            if name not in after:
                request.pop(name, None)
            elif not same_json(before.get(name), after[name]):
                request[name] = after[name]
        new_prompt = _system_prompt(after[field])
        if new_prompt != _system_prompt(before[field]):
            history = request[field]
            history[: opening_system_messages(history)] = new_prompt
        return request

    def _prepare(self, source: Source, request: Json) -> PreparedRequest:
        return prepare(self._dispatcher.settings, self._dispatcher.keys, source, request, self._edit)


def _quotes_old_reply(following: PreparedRequest, old_reply: Sequence[Part], new_reply: Sequence[Part]) -> bool:
    """Whether a message of the request holds the old reply's text, which the model no longer gives."""
    old_text = text_of(old_reply).strip()
    if not old_text or old_text == text_of(new_reply).strip():
        return False
    messages = following.destination.dialect.messages(following.request)
    return any(old_text in text_of(message.parts) for message in messages)


def _in_dialect(items: list[Any], source: Dialect, target: Dialect) -> list[Any]:
    if source is target:
        return items
    translated, _ = translate({source.history_field: items}, source, target)
    return target.history(translated)


def _calls(dialect: Dialect, items: list[Any]) -> list[ToolCall]:
    return [call for item in items for call in calls_in(dialect.reader.message(item).parts)]


def _system_prompt(items: list[Any]) -> list[Any]:
    """The system messages that open a history."""
    return items[: opening_system_messages(items)]
