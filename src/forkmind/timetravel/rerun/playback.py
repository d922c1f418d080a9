"""Stands in for the provider during a rerun: serves a call, refuses it, or sends it on with the edits."""

import copy
import logging
from typing import Any

from msgspec.structs import replace

from forkmind.capture.call import Call, Hooks
from forkmind.errors import ForkMindError, InputError
from forkmind.history.clock import now_us
from forkmind.history.lineage_keys import message_keys
from forkmind.history.read.request_reader import MissingHistoryError, Origin, RequestReader, listed
from forkmind.history.write.lineage import Parent
from forkmind.providers.answer import error_answer
from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.timetravel.edit.destination import path_for_model
from forkmind.timetravel.edit.edits import Edit, edit_settings
from forkmind.timetravel.edit.prepare import drop_stale_reasoning
from forkmind.timetravel.rerun.cassette import Cassette, Miss, RecordedCall, conversation_of
from forkmind.timetravel.rerun.misses import describe_miss
from forkmind.wire.dialect import Dialect
from forkmind.wire.jsontext import dumps, loads_or_text

log = logging.getLogger("forkmind")


class Playback(Hooks):
    offline_remedy = "This rerun is offline. If the change is intended, record again."

    def __init__(
        self, database: Database, cassette: Cassette, *, offline: bool, live_from: int | None, edit: Edit
    ) -> None:
        self._database, self.cassette = database, cassette
        self._offline, self._live_from, self._edit = offline, live_from, edit
        self._expander = RequestReader()
        self._placed: dict[str, Parent] = {}  # Served calls, by the id of the attempt that each repeats.
        self._turns: dict[str, list[tuple[Parent, RecordedCall | None]]] = {}  # This run's calls in each conversation.
        self._live_ends: set[tuple[int, tuple[int, ...]]] = set()
        self._reported: set[bytes] = set()
        self.served: list[RecordedCall] = []
        self.misses: list[Miss] = []
        self.live = self.refused = 0

    def steer(self, hint: str | None) -> None:
        self._edit = replace(self._edit, hint=hint)

    def before_passing(self, method: str, path: str) -> None:
        if self._offline:
            raise InputError(f"{method} {path} is not recorded, and this rerun is offline. Leave out --offline.")

    def before_send(self, call: Call) -> None:
        conversation = conversation_of(call.dialect, call.content)
        previous, served_from = self._last_turn(conversation) if conversation else (None, None)
        # In a conversation that the provider holds, a request is the same only after the same turn.
        after_live_turn = previous is not None and served_from is None
        take = None if after_live_turn else self.cassette.take(call, served_from)
        if conversation:
            call.parent = previous or (take and take.parent) or self.cassette.parent_of_first(conversation)

        def remember(placed: Parent) -> None:
            source = take if call.served_from else None
            if source:
                self._placed[source.meta.id] = placed
            if conversation:
                self._turns.setdefault(conversation, []).append((placed._replace(rule="conversation"), source))

        call.on_placed = remember
        # Concurrent calls can arrive in another order, so a known request keeps its recorded step.
        step = (take.meta.step if take else call.step) or 0
        forced_live = self._live_from is not None and step >= self._live_from
        if take and not forced_live:
            return self._serve(call, take)
        if not forced_live:
            said = self._report(self.cassette.explain(call))
            if self._offline:
                return self._refuse(call, f"{said}\n{self.offline_remedy}")
        try:
            self._go_live(call, self._edit if forced_live else Edit())
        except ForkMindError as error:
            log.error("Step %s was not sent. %s", call.step, error)
            return self._refuse(call, str(error))
        self.live += 1
        return None

    def _last_turn(self, conversation: str) -> tuple[Parent | None, RecordedCall | None]:
        """This run's newest complete call in the conversation, and the recording that it was served from."""
        with self._database.read() as connection:
            for placed, source in reversed(self._turns.get(conversation, [])):
                attempt = graph.attempt_with_id(connection, placed.attempt_id or "")
                if attempt and attempt.state == "complete":
                    return placed, source
        return None, None

    def _serve(self, call: Call, take: RecordedCall) -> None:
        self.served.append(take)
        if take.edited_request:  # The answer is to the edited request, so that is the node.
            call.edit(take.edited_request())
        call.answer = take.answer(dict(call.headers).get("accept-encoding", ""))
        call.served_from = take.meta.id
        if take.parent_node is None:
            call.parent = Parent()
        elif parent := self._placed.get(take.meta.parent_attempt or ""):
            call.parent = parent._replace(rule=take.meta.parent_rule)

    def _report(self, miss: Miss) -> str:
        self.misses.append(miss)
        said, difference = describe_miss(miss), dumps(miss.difference)
        log.warning("%s", said.partition("\n")[0] if difference in self._reported else said)
        self._reported.add(difference)
        return said

    def _note(self, text: str) -> None:
        if text.encode() not in self._reported:
            self._reported.add(text.encode())
            log.warning("%s", text)

    def _refuse(self, call: Call, message: str) -> None:
        self.refused += 1
        call.unsent = True
        call.answer = error_answer(call.dialect, 400, "rerun_miss", message, ("x-should-retry", "false"))

    def _go_live(self, call: Call, edit: Edit) -> None:
        dialect, asked = call.dialect, loads_or_text(call.content)
        edited = replace(edit, name=None) != Edit()
        if not isinstance(asked, dict) or not dialect.history(asked):
            if edited:
                raise InputError("Its body is not a request that can be edited. Rerun without edits.")
            return
        if edit.provider and not call.provider.speaks(dialect.name):
            self._note(
                f"{edit.provider} is not known to speak the {dialect.name} dialect, and a rerun does not translate."
            )
        origin = Origin(now_us(), call.parent.attempt_id, inferred=True) if call.parent else Origin(now_us())
        as_asked = {**asked, dialect.history_field: listed(dialect, asked)}
        # The provider never saw the served steps, and a conversation there must not gain the live ones.
        try:
            with self._database.read() as connection:
                whole = self._expander.expand(connection, dialect, asked, origin)
        except MissingHistoryError:
            if dialect.reader.head(asked).conversation_id:
                raise
            whole = as_asked  # Held since before the run.
        if not edited and whole == as_asked:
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
        call.path = path_for_model(call.path, edit.model)
        call.edit(dumps(request))

    def _first_live_end(self, dialect: Dialect, items: list[Any]) -> int:
        """The length of the shortest start of this history that was sent live."""

        def end(length: int) -> tuple[int, tuple[int, ...]]:
            return length, message_keys(dialect.reader.message(items[length - 1])).part_keys

        self._live_ends.add(end(len(items)))
        lengths = sorted({length for length, _ in self._live_ends if length <= len(items)})
        return next(length for length in lengths if end(length) in self._live_ends)
