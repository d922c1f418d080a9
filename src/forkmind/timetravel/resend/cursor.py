"""Building the requests of a replay: each is the new history, plus what the client added at that step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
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
from forkmind.timetravel.histories import editable, same_start
from forkmind.timetravel.pairing import same_json
from forkmind.timetravel.resend.attachments import find_trimmed, trimmed_alike, with_trimmed
from forkmind.timetravel.resend.continuation import added_after, moved_hints, with_clients_changes, without_hints
from forkmind.timetravel.resend.reply_swap import StaleRequestError, swap_reply
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.editing import opening_system_messages, portable_id, without_cache_markers, without_fields
from forkmind.wire.jsontext import Json, as_object
from forkmind.wire.neutral import Message, Options, Part, ToolCall, ToolResult, calls_in, text_of
from forkmind.wire.pieces import join, split, with_call_id, with_ids
from forkmind.wire.portable import MAX_CALL_ID_LENGTH
from forkmind.wire.translation import translate

_PLAIN_ID = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_CALL_ID_LENGTH}}}")


@dataclass(frozen=True, kw_only=True)
class ToolAnswer:
    """A tool's result and, if it was recorded, the piece of a request that held it."""

    result: ToolResult
    dialect: Dialect | None = None
    piece: Any = None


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
        first_dialect = self._first_source.dialect
        self.current = self._prepare(self._first_source, editable(first_dialect, self._first_edited))
        # The recorded step that was read last, since each is needed twice.
        self._cached_index = 0
        self._cached_step = self._prepare(self._first_source, editable(first_dialect, self._first_source.request))

    def advance(self, index: int, attempt: NewAttempt, twins: list[int]) -> None:
        """Go on as the client did after step `index`. The attempt's reply made that step's calls, paired by `twins`.

        Raises `StaleRequestError` when the next request was built from the old reply in a way that cannot be redone.
        """
        answered = self._path[index]
        _, recorded_outcome = read_attempt(answered.node, answered.attempt)
        recorded_response = as_object(recorded_outcome.response)
        recorded_parts = recorded_outcome.reply.parts
        before = self._recorded_step(index)
        following = self._recorded_step(index + 1).copy()
        next_id = self._path[index + 1].node.id

        # 1. While the replay repeats the recording, so does the next request.
        same_reply = self._is_same_reply(before.source.dialect, recorded_response, attempt)
        is_whole = not _is_rebuilt(before.source)
        says_same = same_reply if is_whole else _says_same(recorded_parts, attempt.outcome.reply.parts)
        if says_same and self._sent_as_recorded(before.source):
            self.current = following
            return

        # 2. Find where the next request goes on from this one.
        dialect = following.destination.dialect  # The recorded conversation itself can change dialect here.
        recorded_history = _conversation(_in_dialect(before.history, before.destination.dialect, dialect))
        next_history = _conversation(following.history)
        # Where the recorded path was itself hinted, each of its steps has the hints only at its end.
        hints = moved_hints(dialect, recorded_history, next_history)
        recorded_history = without_hints(recorded_history, hints)
        trimmed = find_trimmed(dialect, recorded_history, next_history)
        trimmed_history = with_trimmed(recorded_history, trimmed)
        continuation = added_after(dialect, trimmed_history, recorded_parts, next_history)
        if continuation is None:
            if _quotes_old_reply(following, recorded_parts, attempt.outcome.reply.parts):
                raise StaleRequestError("quotes the old reply in its prompt")
            following.notes.append(f"{next_id} does not continue its parent's history, so it was sent as recorded.")
            self.current = following
            return

        # 3. Take the replay's own history up to there.
        history, reply = self._history_and_reply(attempt, dialect)
        history = without_hints(history, hints)
        is_batch = False
        if continuation.repeated is None:
            following.notes.append(f"Earlier history was rewritten at {next_id}; the replay keeps its own.")
        else:
            untrimmed = history
            history = trimmed_alike(untrimmed, recorded_history, trimmed)
            first_trimmed = same_start(untrimmed, history)
            is_batch = first_trimmed < len(history) and any(item.is_offloaded for item in trimmed)
            history = with_clients_changes(history, trimmed_history, continuation.repeated)
            if is_batch:  # The replay's own reasoning followed the results that are now offloaded.
                history = [*history]
                dialect.editor.drop_bound_reasoning(history, first_trimmed)

        # 4. Add what the client added, with the new reply in the old one's place.
        added = continuation.added
        if not (same_reply and _has_recorded_conversation(following)):
            source = before.source
            _, old_reply = _with_reply(source.dialect, source.request, recorded_response, dialect)
            added = swap_reply(
                dialect, added, old=old_reply, new=reply, twins=twins, history=history, old_is_whole=is_whole
            )
        if hints or is_batch:  # The reply's reasoning followed text that is no longer ahead of it.
            dialect.editor.drop_bound_reasoning(added, 0)
        self._continue_with(following, history, added)

    def detour(
        self, index: int, attempt: NewAttempt, results: Sequence[ToolAnswer], *, reaches_step: bool = False
    ) -> None:
        """Answer the reply's calls with these results, in order, under the prompt and tools of step `index`.

        `reaches_step` says that these are the last of the results which that step brought. Whatever else the client
        sent with them then follows.
        """
        following = self._recorded_step(index).copy()
        dialect = following.destination.dialect
        history, reply = self._history_and_reply(attempt, dialect)
        calls = _calls(dialect, reply)
        fields: Json = {}
        pieces = []
        after_results = []  # Such as a result's images, where a dialect takes them only from a user.
        for call, answer in zip(calls, results, strict=False):
            [item, *others] = _result_items(dialect, call, answer.result)
            fields, translated = split(dialect, item)
            if answer.dialect is dialect:  # As the client wrote it, since not every result has a neutral form.
                pieces.append(
                    with_call_id(dialect, without_cache_markers(answer.piece), answer.result.call_id, call.id)
                )
            else:
                pieces += translated
                after_results += others
        if reaches_step:
            for piece in _sent_with_results(dialect, following.history):
                is_users = dialect.reader.message(piece).role == "user"
                (pieces if is_users else after_results).append(piece)
        self._continue_with(following, history, [*reply, *join(dialect, fields, pieces), *after_results])

    def _continue_with(self, following: PreparedRequest, history: list[Any], added: list[Any]) -> None:
        """Make `following` the current request. It keeps its system prompt, and gets the replay's own history."""
        prompt = _system_prompt(following.history)
        following.history[:] = [*prompt, *history, *added]
        previous = self.current
        dialect = following.destination.dialect
        # What the client itself changed in the history is no edit, and leaves the reasoning valid.
        previous_history = [*_system_prompt(previous.history), *history]
        source = HistorySource(
            request={**previous.request, dialect.history_field: previous_history},
            model=previous.rewriter.model_of(previous.request),
            foreign=following.destination.provider != previous.destination.provider,
        )
        if source.foreign:
            following.history[:] = _with_portable_ids(dialect, following.history)
            dialect.editor.fit(following.request, foreign=True)
        following.rewriter.refit(following.request, source, reply_at=len(prompt) + len(history))
        self.current = following

    def _sent_as_recorded(self, recorded: Source) -> bool:
        """Whether the current request is the recorded one, for the same model and provider."""
        sent = self.current
        if self._edit.hint or sent.destination.foreign or sent.rewriter.model_of(sent.request) != recorded.head.model:
            return False
        return same_json(sent.request, recorded.request)

    def _is_same_reply(self, recorded_dialect: Dialect, recorded_response: Json, attempt: NewAttempt) -> bool:
        """Whether the attempt's reply is the recorded one, to its ids and signatures."""
        dialect = self.current.destination.dialect
        if dialect is not recorded_dialect:
            return False
        recorded = dialect.editor.reply_items(without_fields(recorded_response, "id"))
        new = dialect.editor.reply_items(without_fields(as_object(attempt.outcome.response), "id"))
        return same_json(recorded, new)

    def _history_and_reply(self, attempt: NewAttempt, dialect: Dialect) -> tuple[list[Any], list[Any]]:
        """The conversation that was just sent, and the reply to it, as items of this dialect."""
        sent = self.current
        return _with_reply(sent.destination.dialect, sent.request, as_object(attempt.outcome.response), dialect)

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
        request = editable(source.dialect, source.request)
        if source.dialect is not self._first_source.dialect:
            return request
        before = self._first_source.request
        after = self._first_edited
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


def _is_rebuilt(source: Source) -> bool:
    """Whether a step was made from a test's file, which has only the text and the calls of its reply."""
    return source.meta.parent_rule == "origin" and bool(source.meta.served_from)


def _says_same(old_reply: Sequence[Part], new_reply: Sequence[Part]) -> bool:
    """Whether two replies have the same text and calls. A rebuilt reply has ids even where the model gave none."""
    old_calls = calls_in(old_reply)
    new_calls = calls_in(new_reply)
    if text_of(old_reply).split() != text_of(new_reply).split() or len(old_calls) != len(new_calls):
        return False
    return all(
        new.id in (None, old.id) and new.name == old.name and same_json(new.args, old.args)
        for old, new in zip(old_calls, new_calls, strict=True)
    )


def _has_recorded_conversation(step: PreparedRequest) -> bool:
    """Whether the edit left a step's messages as they were. It may have translated them, or taken reasoning out."""
    return same_json(_conversation(step.history), _conversation(step.source.dialect.history(step.source.request)))


def _with_reply(source: Dialect, request: Json, response: Json, target: Dialect) -> tuple[list[Any], list[Any]]:
    """A request's conversation, and the reply to it, as items of the target dialect."""
    items = source.history(request)
    history = _in_dialect(items, source, target)
    with_reply = _in_dialect([*items, *source.editor.reply_items(response)], source, target)
    return _conversation(history), with_reply[len(history) :]


def _with_portable_ids(dialect: Dialect, items: list[Any]) -> list[Any]:
    """The history without call ids that only the provider who made them accepts."""
    ids = [call.id for call in _calls(dialect, items) if call.id and not _PLAIN_ID.fullmatch(call.id)]
    renamed: list[Any] = with_ids(items, {call_id: portable_id(call_id) for call_id in ids})
    return renamed


def _in_dialect(items: list[Any], source: Dialect, target: Dialect) -> list[Any]:
    if source is target:
        return items
    translated, _ = translate({source.history_field: items}, source, target)
    return target.history(translated)


def _calls(dialect: Dialect, items: list[Any]) -> list[ToolCall]:
    return [call for item in items for call in calls_in(dialect.reader.message(item).parts)]


def _result_items(dialect: Dialect, call: ToolCall, result: ToolResult) -> list[Any]:
    """A result as history. It is written along with its call, since some dialects have it name the call's tool."""
    exchange = [Message("assistant", (call,)), Message("tool", (replace(result, call_id=call.id),))]
    items = dialect.history(dialect.translator.request(exchange, Options(), []))
    call_index = next(index for index, item in enumerate(items) if _calls(dialect, [item]))
    return items[call_index + 1 :]


def _sent_with_results(dialect: Dialect, items: list[Any]) -> list[Any]:
    """The pieces after a history's last reply that are no tool's result, such as a reminder."""
    after_reply: list[Any] = []
    for item in reversed(items):
        if dialect.reader.message(item).role == "assistant":
            return [without_cache_markers(piece) for piece in after_reply if not _is_result(dialect, piece)]
        after_reply[:0] = split(dialect, item)[1]
    return []


def _is_result(dialect: Dialect, piece: Any) -> bool:
    return any(isinstance(part, ToolResult) for part in dialect.reader.message(piece).parts)


def _system_prompt(items: list[Any]) -> list[Any]:
    """The system messages that open a history."""
    return items[: opening_system_messages(items)]


def _conversation(items: list[Any]) -> list[Any]:
    """A history without the system messages that open it."""
    return items[opening_system_messages(items) :]
