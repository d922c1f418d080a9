"""The hook that answers a program's calls from a recording."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from weakref import WeakSet

from msgspec.structs import replace

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.errors import InputError
from forkmind.history.records import NewAttempt
from forkmind.history.write.lineage import Parent
from forkmind.providers.answer import error_answer
from forkmind.timetravel.rerun.cassette import Cassette, Miss, RecordedCall
from forkmind.timetravel.rerun.conversation_turns import ConversationTurns, LastTurn, conversation_of
from forkmind.timetravel.rerun.dictation import Dictation, mark_dictated
from forkmind.timetravel.rerun.drift_search import Drift, DriftedMatch, DriftSearch
from forkmind.timetravel.rerun.misses import describe_miss
from forkmind.wire.jsontext import dumps

log = logging.getLogger("forkmind")

_OFFLINE_REMEDY = "This rerun is offline. If the change is intended, record again."
DRIFT_NOTE = "Served with drift: the model gave this answer to a request with other observations."
_MOST_DIAGNOSED_MISSES = 20


def refuse(call: Call, message: str) -> None:
    """Answer the call with an error that clients do not retry. It is recorded as never sent."""
    call.labels.unsent = True
    call.answer = error_answer(call.dialect, 400, "rerun_miss", message, ("x-should-retry", "false"))


@dataclass(kw_only=True)
class _ServedCall:
    """A call of this run that was answered from the recording."""

    recorded: RecordedCall
    attempt: Parent | None = None  # Its own node and attempt, once it has them.


@dataclass(frozen=True, kw_only=True)
class _Position:
    """Where a call stands in a conversation that the provider holds. There it matches only after the same turn."""

    conversation: str | None
    last_turn: LastTurn | None  # Of this run.
    after: RecordedCall | None  # The recorded call that answered that turn.

    @property
    def has_left_recording(self) -> bool:
        return self.last_turn is not None and self.after is None


class Playback(Hook):
    """Serves each call that the recording holds. Any other is refused when offline, and else goes on upstream."""

    def __init__(
        self,
        cassette: Cassette,
        *,
        offline: bool,
        live_from: int | None,
        offline_remedy: str = _OFFLINE_REMEDY,
        allow_drift: bool = False,
        dictations: Mapping[int, Dictation] | None = None,
        diagnose: bool = False,
    ) -> None:
        """From the step `live_from` on, calls go upstream even if the recording holds them.

        With `diagnose`, each miss also says what would have let it match.
        """
        self.cassette = cassette
        self.served: list[RecordedCall] = []
        self.dictated = 0
        self.unspoken = dict(dictations or {})  # The dictated answers whose steps have not come.
        self.misses: list[Miss] = []
        self.missed_calls: WeakSet[Call] = WeakSet()
        self.refused = 0
        self.first_refusal: str | None = None  # Why the first refused request was refused.
        self._offline = offline
        self._live_from = live_from
        self._offline_remedy = offline_remedy
        self._allow_drift = allow_drift
        self._diagnose = diagnose
        self.drift_search = DriftSearch(cassette)
        self._served: dict[str, _ServedCall] = {}  # By the id of the recorded attempt.
        self._turns = ConversationTurns()
        self._reported_differences: set[bytes] = set()

    @property
    def drift(self) -> list[Drift]:
        return self.drift_search.listed

    async def before_passing(self, method: str, path: str) -> None:
        if not self._offline:
            return
        reason = f"{method} {path} is not recorded, and this rerun is offline. Rerun online to let it through."
        if method != "HEAD":  # It only opens a connection or probes the host, and brings the program no answer.
            self._count_refusal(reason)
        raise InputError(reason)

    async def before_send(self, call: Call) -> None:
        if call.answer:
            return
        position = self._position_of(call)
        recorded, drifted = self._match(call, position)
        self._place_in_conversation(call, position, recorded)
        # Concurrent calls can arrive in another order, so a known request keeps its recorded step.
        step = (recorded.meta.step if recorded else call.labels.step) or 0
        if dictation := self.unspoken.pop(step, None):
            dictation.answer(call)
            self.dictated += 1
        elif self._live_from is not None and step >= self._live_from:
            return
        elif recorded:
            self._serve(call, recorded, drifted)
        else:
            self._miss(call, position)

    async def after_placing(self, call: Call, attempt: NewAttempt) -> None:
        if served := self._served.get(call.labels.served_from or ""):
            served.attempt = Parent(attempt.node_id, attempt.meta.id)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if attempt:
            self._turns.add(call, attempt)

    def _position_of(self, call: Call) -> _Position:
        conversation = conversation_of(call.dialect, call.content)
        last_turn = self._turns.last(conversation) if conversation else None
        served = self._served.get(last_turn.served_from or "") if last_turn else None
        return _Position(conversation=conversation, last_turn=last_turn, after=served.recorded if served else None)

    def _match(self, call: Call, position: _Position) -> tuple[RecordedCall | None, DriftedMatch | None]:
        """Claim the recorded call that asked the same question, or else one that it has only drifted from."""
        if position.has_left_recording:
            return None, None
        if recorded := self.cassette.claim(call, position.after):
            return recorded, None
        if self._allow_drift and (drifted := self.drift_search.find(call, position.after)):
            drifted.recorded.used = True
            return drifted.recorded, drifted
        return None, None

    def _place_in_conversation(self, call: Call, position: _Position, recorded: RecordedCall | None) -> None:
        if position.last_turn:
            call.placement.parent = position.last_turn.as_parent
        elif position.conversation:
            call.placement.parent = (
                recorded.parent if recorded else self.cassette.parent_of_first(position.conversation)
            )

    def _serve(self, call: Call, recorded: RecordedCall, drifted: DriftedMatch | None) -> None:
        self._served[recorded.meta.id] = _ServedCall(recorded=recorded)
        self.served.append(recorded)
        call.labels.served_from = recorded.meta.id
        if drifted:
            self.drift_search.accept(drifted, call.labels.step or 0)
        # An answer keeps its marks, however often it is served again.
        if drifted or recorded.meta.drifted:
            call.labels.drifted = True
            call.notes.append(DRIFT_NOTE)
        if recorded.meta.dictated:
            mark_dictated(call)
        if recorded.edited_request:  # The answer is to the edited request, so that is the node.
            call.edit(recorded.edited_request(), path=recorded.meta.path)
            call.labels.offloaded = recorded.meta.offloaded
        call.answer = recorded.answer(dict(call.headers).get("accept-encoding", ""))
        if recorded.parent_node is None:
            call.placement.parent = Parent()
            return
        parent = self._served.get(recorded.meta.parent_attempt or "")
        if parent and parent.attempt:
            call.placement.parent = parent.attempt._replace(rule=recorded.meta.parent_rule)

    def _count_refusal(self, reason: str) -> None:
        self.refused += 1
        self.first_refusal = self.first_refusal or reason

    def _diagnosed(self, miss: Miss, call: Call, position: _Position) -> Miss:
        """The miss, with what would have let it match."""
        if not self._diagnose or position.has_left_recording or len(self.misses) >= _MOST_DIAGNOSED_MISSES:
            return miss
        only_drift = not self._allow_drift and self.drift_search.find(call, position.after) is not None
        return replace(miss, only_drift=only_drift, masks=self.cassette.masks_that_match(call, position.after))

    def _miss(self, call: Call, position: _Position) -> None:
        self.missed_calls.add(call)
        if self.dictated and not self._offline:  # What follows a dictated answer is meant to be new.
            return
        miss = self._diagnosed(self.cassette.explain(call), call, position)
        self.misses.append(miss)
        description = describe_miss(miss)
        difference = dumps(miss.difference)
        if difference in self._reported_differences:
            log.warning("%s", description.partition("\n")[0])
        else:
            log.warning("%s", description)
            self._reported_differences.add(difference)
        if self._offline:
            self._count_refusal(description.partition("\n")[0])
            refuse(call, f"{description}\n{self._offline_remedy}")
