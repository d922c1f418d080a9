"""The hook that edits a running program's calls on their way to the provider."""

import copy
import logging
from collections.abc import Container
from typing import Any, NamedTuple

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
from forkmind.timetravel.edit.edits import Edit, has_changes
from forkmind.timetravel.edit.prompt_check import PromptCheck
from forkmind.timetravel.edit.rewrite import HistorySource, RequestRewriter
from forkmind.timetravel.edit.rules.refusals import refused_parameter
from forkmind.timetravel.rerun.conversation_turns import ConversationTurns, conversation_of
from forkmind.timetravel.rerun.playback import refuse
from forkmind.timetravel.rerun.standing_edits import StandingEdits
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import Json, dumps, loads_or_text

log = logging.getLogger("forkmind")


class _HistoryKey(NamedTuple):
    """Enough of a history to know it again at the start of a later one."""

    length: int
    last_part_keys: tuple[int, ...]


def _history_key(dialect: Dialect, items: list[Any], length: int) -> _HistoryKey:
    last_message = dialect.reader.message(items[length - 1])
    return _HistoryKey(length, message_keys(last_message).part_keys)


class LiveEditor(Hook):
    """Applies an edit to each call that no earlier hook has answered.

    It also writes out the history that a provider would hold. The provider never saw the steps that were served, and a
    conversation there must not gain the steps of an experiment.
    """

    def __init__(
        self, database: Database, edit: Edit, *, unedited: Container[Call] = (), recorded_provider: str | None = None
    ) -> None:
        """Calls that are in `unedited` get their history written out, and no edit.

        An edit that names the `recorded_provider` changes no provider, so the reasoning that it signed is kept.
        """
        self.sent = 0
        self.refused = 0
        self.standing_edits = StandingEdits(edit)
        self.prompt_check = PromptCheck(edit)
        self._database = database
        self._edit = edit
        self._unedited = unedited
        self._recorded_provider = recorded_provider
        self._reader = RequestReader()
        self._turns = ConversationTurns()
        self._live_histories: set[_HistoryKey] = set()
        self._warnings: set[str] = set()

    def set_hint(self, hint: str | None) -> None:
        self._edit = replace(self._edit, hint=hint)

    async def before_send(self, call: Call) -> None:
        if call.answer:
            return
        if call.placement.parent is None:
            self._place_in_conversation(call)
        try:
            self._apply(call, Edit() if call in self._unedited else self._edit)
        except ForkMindError as error:
            log.error("Step %s was not sent. %s", call.labels.step, error)
            self.refused += 1
            refuse(call, str(error))
        else:
            self.sent += 1

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if not attempt:
            return
        self._turns.add(call, attempt)
        is_live_edit = call.original and not call.labels.served_from
        if is_live_edit and (parameter := refused_parameter(attempt)):
            self._warn_once(f"The provider refused `{parameter}`. A rerun's edit can unset it.")

    def _place_in_conversation(self, call: Call) -> None:
        """A call in a conversation that the provider holds follows this run's last turn in it."""
        if conversation := conversation_of(call.dialect, call.content):
            last_turn = self._turns.last(conversation)
            call.placement.parent = last_turn.as_parent if last_turn else Parent()

    def _apply(self, call: Call, edit: Edit) -> None:
        """Rewrite the call, unless there is nothing to change or to write out."""
        dialect = call.dialect
        original = loads_or_text(call.content)
        is_edited = has_changes(edit)
        if not isinstance(original, dict) or not dialect.history(original):
            if is_edited:
                raise InputError("Its body is not a request that can be edited. Rerun without edits.")
            return
        if edit.provider and not call.provider.speaks(dialect.name):
            self._warn_once(
                f"{edit.provider} is not known to speak the {dialect.name} dialect, and a rerun does not translate."
            )
        as_written = {**original, dialect.history_field: listed(dialect, original)}
        whole = self._with_held_history(call, original) or as_written
        if not is_edited and whole == as_written:
            return

        source = HistorySource(
            request=whole,
            model=dialect.head(call.path, whole).model,
            foreign=edit.provider not in (None, self._recorded_provider) or edit.upstream is not None,
        )
        path = dialect.paths.with_model(call.path, edit.model) if edit.model else call.path
        rewriter = RequestRewriter(dialect=dialect, provider=call.provider, path=path, edit=edit, notes=call.notes)
        request = copy.deepcopy(whole)
        if edit.messages or edit.results:
            self.standing_edits.apply(dialect, request)
        if (edit.replace or edit.patch) and self.prompt_check.unmade:
            self.prompt_check.add([(dialect, request)])
        rewriter.rewrite(request, source, live_from=self._first_live_length(dialect, whole[dialect.history_field]))
        request = rewriter.finish(request, edit.hint, call.notes, accepted=None if source.foreign else whole)
        for note in call.notes:
            self._warn_once(note)
        call.edit(dialect.sendable_body(dumps(request)), path=path)

    def _with_held_history(self, call: Call, request: Json) -> Json | None:
        """The request, standing on its own. None if the provider has held its history since before the run."""
        parent = call.placement.parent
        origin = Origin(now_us(), parent.attempt_id, inferred=True) if parent else Origin(now_us())
        try:
            with self._database.read() as connection:
                return self._reader.expand(connection, call.dialect, request, origin)
        except MissingHistoryError:
            if call.dialect.reader.head(request).conversation_id:
                raise
            return None

    def _first_live_length(self, dialect: Dialect, items: list[Any]) -> int:
        """Note that this history is sent live, and return the length of its shortest start that has been."""
        self._live_histories.add(_history_key(dialect, items, len(items)))
        shorter_lengths = {key.length for key in self._live_histories if key.length < len(items)}
        for length in sorted(shorter_lengths):
            if _history_key(dialect, items, length) in self._live_histories:
                return length
        return len(items)

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning("%s", text)
