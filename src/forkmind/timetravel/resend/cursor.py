"""Walking a recorded path again: each next request is the new history, plus what the client added at that step."""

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
from forkmind.timetravel.edit.prepare import PreparedRequest, Source, draft, drop_stale_reasoning, load_edited
from forkmind.timetravel.pairing import same_json
from forkmind.timetravel.resend.continuation import added_after, answer_new_calls
from forkmind.wire.dialect import Dialect
from forkmind.wire.dialects import dialect_named
from forkmind.wire.editing import opening_system_messages
from forkmind.wire.jsontext import Json, as_object
from forkmind.wire.neutral import Message, Options, ToolCall, ToolResult, calls_in, text_of
from forkmind.wire.translation import translate


class ReplayCursor:
    """`current` is the request to send next."""

    def __init__(self, context: Dispatcher, path: Sequence[Located], edit: Edit) -> None:
        self._context, self._path, self._edit, self._expander = context, path, edit, RequestReader()
        with context.database.read() as connection:
            for step in path[1:]:  # Refuse missing history before anything is paid for.
                if dialect_named(step.node.dialect).held_fields:
                    Source.load(connection, self._expander, step)
            self._first, self._edited = load_edited(connection, self._expander, path[0], edit)
        self.current = self._draft(self._first, copy.deepcopy(self._edited))
        self._last_recorded = 0, self._draft(self._first, copy.deepcopy(self._first.request))

    def _draft(self, source: Source, request: Json) -> PreparedRequest:
        return draft(self._context.settings, self._context.keys, source, request, self._edit)

    def _with_first_changes(self, source: Source) -> Json:
        """A later request with the fields and system prompt that were edited in the first."""
        request, before, after = copy.deepcopy(source.request), self._first.request, copy.deepcopy(self._edited)
        field = source.dialect.history_field
        if source.dialect is not self._first.dialect:
            return request
        for name in (before.keys() | after.keys()) - {field}:
            if name not in after:
                request.pop(name, None)
            elif not same_json(before.get(name), after[name]):
                request[name] = after[name]
        if _opening(before[field]) != _opening(after[field]):
            request[field][: len(_opening(request[field]))] = _opening(after[field])
        return request

    def _recorded(self, index: int) -> PreparedRequest:
        """A step as it was recorded, with the edits that hold for every step."""
        if self._last_recorded[0] != index:
            with self._context.database.read() as connection:
                source = Source.load(connection, self._expander, self._path[index])
            self._last_recorded = index, self._draft(source, self._with_first_changes(source))
        return self._last_recorded[1]

    def _copy_of(self, index: int) -> PreparedRequest:
        recorded = self._recorded(index)
        return PreparedRequest(
            recorded.source, recorded.destination, copy.deepcopy(recorded.request), list(recorded.notes)
        )

    def _so_far(self, made: NewAttempt, dialect: Dialect) -> tuple[list[Any], list[Any]]:
        """The history that was just sent, and the reply to it."""
        sent, history = self.current.destination.dialect, self.current.history
        reply = sent.editor.reply_items(as_object(made.outcome.response))
        before = _in_dialect(history, sent, dialect)
        return before, _in_dialect([*history, *reply], sent, dialect)[len(before) :]

    def detour(self, index: int, made: NewAttempt, results: Sequence[ToolResult]) -> None:
        """Answer the reply's calls with these results, in order, under the prompt and tools of step `index`."""
        following = self._copy_of(index)
        dialect = following.destination.dialect
        history, reply = self._so_far(made, dialect)
        answers = tuple(
            replace(one, call_id=call.id) for call, one in zip(_calls(dialect, reply), results, strict=False)
        )
        added = dialect.history(dialect.translator.request([Message("tool", answers)], Options(), []))
        self._continue_with(following, history, [*reply, *added])
        self.current = following

    def advance(self, index: int, made: NewAttempt, twins: list[int]) -> bool:
        """Go on as the client did after step `index`, whose calls the reply made.

        False when the next request was built from the old reply in a way that cannot be redone.
        """
        answered, step = self._path[index], self._path[index + 1]
        recorded_reply, before = read_attempt(answered.node, answered.attempt)[1].reply.parts, self._recorded(index)
        following = self._copy_of(index + 1)
        dialect = following.destination.dialect  # The recorded conversation itself can change dialect here.
        earlier = _in_dialect(before.history, before.destination.dialect, dialect)
        history, reply = self._so_far(made, dialect)
        added = added_after(dialect, earlier, recorded_reply, following.history)
        if added is None:
            old, asked = (
                text_of(recorded_reply).strip(),
                (text_of(one.parts) for one in dialect.messages(following.request)),
            )
            if old and old != text_of(made.outcome.reply.parts).strip() and any(old in text for text in asked):
                return False
            following.notes.append(
                f"{step.node.id} does not continue its parent's history, so it was sent as recorded."
            )
        else:
            answer_new_calls(dialect, added, calls_in(recorded_reply), _calls(dialect, reply), twins)
            if added.rewrote:
                following.notes.append(f"Earlier history was rewritten at {step.node.id}; the replay keeps its own.")
            self._continue_with(following, history, [*reply * (added.echoed is not None), *added.items])
        self.current = following
        return True

    def _continue_with(self, following: PreparedRequest, history: list[Any], added: list[Any]) -> None:
        following.history[:] = [*_opening(following.history), *history[len(_opening(history)) :], *added]
        to, sent = following.destination, self.current
        drop_stale_reasoning(to.dialect, sent.request, following.request, to.provider != sent.destination.provider)
        if self._edit.hint:  # The reply followed a hint that has since moved to the end.
            to.dialect.editor.drop_bound_reasoning(following.history, len(history))
        to.dialect.editor.fit(following.request, to.provider.parts.hostname or "", foreign=False)


def _in_dialect(items: list[Any], source: Dialect, target: Dialect) -> list[Any]:
    return items if source is target else target.history(translate({source.history_field: items}, source, target)[0])


def _calls(dialect: Dialect, items: list[Any]) -> list[ToolCall]:
    return [call for item in items for call in calls_in(dialect.reader.message(item).parts)]


def _opening(items: list[Any]) -> list[Any]:
    return items[: opening_system_messages(items)]
