"""The hook that edits a running program's calls on their way to the provider."""

import copy
import logging
from collections.abc import Container
from typing import Any

from msgspec.structs import replace

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.errors import ForkMindError, InputError
from forkmind.history.clock import now_us
from forkmind.history.lineage_keys import message_keys
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader, listed
from forkmind.history.records import NewAttempt
from forkmind.history.write.lineage import Parent
from forkmind.store.database import Database
from forkmind.timetravel.edit.edits import Edit, edit_settings
from forkmind.timetravel.edit.prepare import drop_stale_reasoning
from forkmind.timetravel.rerun.conversation_turns import ConversationTurns, conversation_of
from forkmind.timetravel.rerun.playback import refuse
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps, loads_or_text

log = logging.getLogger("forkmind")


class LiveEditor(Hook):
    """Applies an edit to each call that no earlier hook has answered.

    It also writes out the history that a provider would hold. The provider never saw the steps that were served, and a
    conversation there must not gain the steps of an experiment.
    """

    def __init__(self, database: Database, edit: Edit, *, unedited: Container[Call] = ()) -> None:
        """Calls that are in `unedited` get their history written out, and no edit."""
        self.sent = 0
        self.refused = 0
        self._database = database
        self._edit = edit
        self._unedited = unedited
        self._requests = RequestReader()
        self._turns = ConversationTurns()
        self._live_ends: set[tuple[int, tuple[int, ...]]] = set()
        self._warnings: set[str] = set()

    def set_hint(self, hint: str | None) -> None:
        self._edit = replace(self._edit, hint=hint)

    async def before_send(self, call: Call) -> None:
        if call.answer:
            return
        if call.placement.parent is None and (conversation := conversation_of(call.dialect, call.content)):
            last_turn = self._turns.last(conversation)
            call.placement.parent = last_turn.as_parent if last_turn else Parent()
        try:
            self._apply(call, Edit() if call in self._unedited else self._edit)
        except ForkMindError as error:
            log.error("Step %s was not sent. %s", call.labels.step, error)
            self.refused += 1
            refuse(call, str(error))
        else:
            self.sent += 1

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if attempt:
            self._turns.add(call, attempt)

    def _apply(self, call: Call, edit: Edit) -> None:
        dialect = call.dialect
        asked = loads_or_text(call.content)
        has_changes = replace(edit, name=None) != Edit()
        if not isinstance(asked, dict) or not dialect.history(asked):
            if has_changes:
                raise InputError("Its body is not a request that can be edited. Rerun without edits.")
            return
        if edit.provider and not call.provider.speaks(dialect.name):
            self._warn_once(
                f"{edit.provider} is not known to speak the {dialect.name} dialect, and a rerun does not translate."
            )
        as_asked = {**asked, dialect.history_field: listed(dialect, asked)}
        whole = self._with_held_history(call, asked) or as_asked
        if not has_changes and whole == as_asked:
            return
        request, field = copy.deepcopy(whole), dialect.history_field
        foreign = edit.provider is not None or edit.upstream is not None
        # Reasoning from this run's live steps was made under the edit, so only what precedes them is stale.
        served = self._first_live_end(dialect, whole[field])
        live = request[field][served:]
        del request[field][served:]
        edit_settings(dialect, request, edit)
        drop_stale_reasoning(dialect, whole, request, foreign)
        if foreign:
            dialect.editor.fit(request, call.provider.parts.hostname or "", foreign=True)
        if edit.hint:  # But it followed a hint, which has since moved to the end.
            dialect.editor.drop_bound_reasoning(live, 0)
        request[field] += live
        if edit.hint:
            dialect.editor.add_hint(request, edit.hint)
        dialect.editor.fit(request, call.provider.parts.hostname or "", foreign=False)
        if edit.model:
            call.path = dialect.paths.with_model(call.path, edit.model)
        call.edit(dumps(request))

    def _with_held_history(self, call: Call, asked: Json) -> Json | None:
        """The request, standing on its own. None if the provider has held its history since before the run."""
        parent = call.placement.parent
        origin = Origin(now_us(), parent.attempt_id, inferred=True) if parent else Origin(now_us())
        try:
            with self._database.read() as connection:
                return self._requests.expand(connection, call.dialect, asked, origin)
        except MissingHistoryError:
            if call.dialect.reader.head(asked).conversation_id:
                raise
            return None

    def _first_live_end(self, dialect: Dialect, items: list[Any]) -> int:
        """The length of the shortest start of this history that was sent live."""

        def end(length: int) -> tuple[int, tuple[int, ...]]:
            return length, message_keys(dialect.reader.message(items[length - 1])).part_keys

        self._live_ends.add(end(len(items)))
        lengths = sorted({length for length, _ in self._live_ends if length <= len(items)})
        return next(length for length in lengths if end(length) in self._live_ends)

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning("%s", text)
