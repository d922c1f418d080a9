"""A replay: a path sent again after an edit, with its recorded user turns and tool results.

A recorded result is only ever given to the same call. Where the model does something else, it stops.
"""

import asyncio
import copy
from collections.abc import Callable
from typing import Any

from forkmind.errors import InputError
from forkmind.history.expansion import Expander
from forkmind.history.lineage import Parent
from forkmind.history.models import Model
from forkmind.history.nodes import read_attempt
from forkmind.history.records import Recording
from forkmind.history.refs import Located, newest_leaf, path_to, resolve
from forkmind.timetravel.continuation import added_after, answer_new_calls
from forkmind.timetravel.drafts import Draft, Source, draft, drop_stale_reasoning, load_edited
from forkmind.timetravel.edits import Edit
from forkmind.timetravel.pairing import pair_calls, same_json
from forkmind.timetravel.sending import Branch, Context
from forkmind.wire.dialects import dialect_named
from forkmind.wire.editing import opening_system_messages
from forkmind.wire.jsontext import Json, as_object
from forkmind.wire.neutral import Part, ToolCall, calls_in, text_of
from forkmind.wire.translation import translate


class Replay(Model, frozen=True):
    """Steps count from 1. At `diverged_at` the model did not make the `expected` calls; `error` is a failed call."""

    nodes: list[str]
    diverged_at: int | None
    expected: list[ToolCall] | None
    error: str | None
    path: list[str]
    steps: list[Branch]
    notes: list[str]


class _Replayer:
    def __init__(self, context: Context, start: str, leaf: str | None, edit: Edit) -> None:
        self._context, self._edit, self._expander = context, edit, Expander()
        with context.database.read() as connection:
            first = resolve(connection, start)
            last = resolve(connection, leaf) if leaf else newest_leaf(connection, first, pinned="@" in start)
            path = path_to(connection, last)
            seqs = [step.node.seq for step in path]
            if first.node.seq not in seqs:
                raise InputError(
                    f"{last.node.id} does not descend from {first.node.id}. `forkmind log` shows the paths."
                )
            self.path = path[seqs.index(first.node.seq) :]
            for step in self.path[1:]:  # Refuse missing history before anything is paid for.
                if dialect_named(step.node.dialect).held_fields:
                    Source.load(connection, self._expander, step)
            self._first, self._edited = load_edited(connection, self._expander, self.path[0], edit)
        self.current = self._draft(self._first, copy.deepcopy(self._edited))
        self._recorded = self._draft(self._first, copy.deepcopy(self._first.request))

    def _draft(self, source: Source, request: Json) -> Draft:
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

    def advance(self, step: Located, recorded_reply: tuple[Part, ...], made: Recording, twins: list[int]) -> bool:
        """False when the next request was built from the old reply in a way that cannot be redone."""
        with self._context.database.read() as connection:
            source = Source.load(connection, self._expander, step)
        recorded = self._draft(source, self._with_first_changes(source))
        dialect, sent = recorded.destination.dialect, self.current.destination.dialect
        following = Draft(source, recorded.destination, copy.deepcopy(recorded.request), list(recorded.notes))
        earlier, history = self._recorded.history, self.current.history
        reply = sent.editor.reply_items(as_object(made.outcome.response))
        if sent is not dialect:  # The recorded conversation itself changed dialect here.
            earlier, history, reply = (
                dialect.history(translate({sent.history_field: items}, sent, dialect)[0])
                for items in (earlier, history, [*history, *reply])
            )
            reply = reply[len(history) :]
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
            new_calls = [call for item in reply for call in calls_in(dialect.reader.message(item).parts)]
            answer_new_calls(dialect, added, calls_in(recorded_reply), new_calls, twins)
            if added.rewrote:
                following.notes.append(f"Earlier history was rewritten at {step.node.id}; the replay keeps its own.")
            opening = _opening(following.history)
            following.history[:] = [
                *opening,
                *history[len(_opening(history)) :],
                *reply * (added.echoed is not None),
                *added.items,
            ]
            self._drop_stale_reasoning(following, len(history))
        self._recorded, self.current = recorded, following
        return True

    def _drop_stale_reasoning(self, following: Draft, sent_length: int) -> None:
        to, sent = following.destination, self.current
        drop_stale_reasoning(to.dialect, sent.request, following.request, to.provider != sent.destination.provider)
        if self._edit.hint:  # The reply followed a hint that has since moved to the end.
            to.dialect.editor.drop_bound_reasoning(following.history, sent_length)
        to.dialect.editor.fit(following.request, to.provider.parts.hostname or "", foreign=False)


def _opening(items: list[Any]) -> list[Any]:
    return items[: opening_system_messages(items)]


async def replay(
    context: Context,
    start: str,
    leaf: str | None,
    edit: Edit,
    *,
    ignore_args: bool = False,
    on_step: Callable[[int, int, Branch], None] = lambda number, total, branch: None,
) -> Replay:
    replayer = await asyncio.to_thread(_Replayer, context, start, leaf, edit)
    path, parent = replayer.path, replayer.current.source.parent
    steps: list[Branch] = []
    notes: list[str] = []
    expected = error = None
    for number, step in enumerate(path, 1):
        call = replayer.current.call(parent, edit.hint)
        call.replay_of = None if replayer.current.repeats_its_node(call) else step.node.id
        made, branch = await context.send(replayer.current, call, edit.name, notes)
        steps.append(branch)
        on_step(number, len(path), branch)
        if branch.turn.state != "complete":
            error = f"Step {number} failed: {branch.turn.error}"
            break
        outcome = read_attempt(step.node, step.attempt)[1]
        if number == len(path) and outcome.state != "complete":
            break  # The recording has no answer here to differ from.
        twins = pair_calls(calls_in(outcome.reply.parts), branch.turn.tool_calls, ignore_args)
        if twins is None:
            expected = calls_in(outcome.reply.parts)
            break
        if number < len(path):
            if not await asyncio.to_thread(replayer.advance, path[number], outcome.reply.parts, made, twins):
                expected = calls_in(outcome.reply.parts)
                notes.append(
                    f"{path[number].node.id} quotes the old reply in its prompt. Use `forkmind rerun` to go on."
                )
                break
            parent = Parent(made.node_id, made.sending.id, "origin")
    diverged_at = None if expected is None else len(steps)
    ids = [step.node.id for step in path]
    return Replay(
        [step.node_id for step in steps], diverged_at, expected, error, ids, steps, list(dict.fromkeys(notes))
    )
