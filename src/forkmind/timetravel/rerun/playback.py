"""The hook that answers a program's calls from a recording."""

import logging
from dataclasses import dataclass
from weakref import WeakSet

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.errors import InputError
from forkmind.history.records import NewAttempt
from forkmind.history.write.lineage import Parent
from forkmind.providers.answer import error_answer
from forkmind.timetravel.rerun.cassette import Cassette, Miss, RecordedCall
from forkmind.timetravel.rerun.conversation_turns import ConversationTurns, conversation_of
from forkmind.timetravel.rerun.misses import describe_miss
from forkmind.wire.jsontext import dumps

log = logging.getLogger("forkmind")

_OFFLINE_REMEDY = "This rerun is offline. If the change is intended, record again."


def refuse(call: Call, message: str) -> None:
    """Answer the call with an error that clients do not retry. It is recorded as never sent."""
    call.labels.unsent = True
    call.answer = error_answer(call.dialect, 400, "rerun_miss", message, ("x-should-retry", "false"))


@dataclass(kw_only=True)
class _ServedCall:
    """A call of this run that was answered from the recording."""

    recorded: RecordedCall
    attempt: Parent | None = None  # Its own node and attempt, once it has them.


class Playback(Hook):
    """Serves each call that the recording holds. Any other is refused when offline, and else goes on upstream."""

    def __init__(
        self, cassette: Cassette, *, offline: bool, live_from: int | None, offline_remedy: str = _OFFLINE_REMEDY
    ) -> None:
        """From the step `live_from` on, calls go upstream even if the recording holds them."""
        self.cassette = cassette
        self.misses: list[Miss] = []
        self.missed_calls: WeakSet[Call] = WeakSet()
        self.refused = 0
        self.first_refusal: str | None = None  # Why the first refused request was refused.
        self._offline = offline
        self._live_from = live_from
        self._offline_remedy = offline_remedy
        self._served: dict[str, _ServedCall] = {}  # By the id of the recorded attempt.
        self._turns = ConversationTurns()
        self._reported_differences: set[bytes] = set()

    @property
    def served(self) -> list[RecordedCall]:
        return [served.recorded for served in self._served.values()]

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
        recorded = self._match(call)
        # Concurrent calls can arrive in another order, so a known request keeps its recorded step.
        step = recorded.meta.step if recorded else call.labels.step
        if self._live_from is not None and (step or 0) >= self._live_from:
            return
        if recorded:
            self._serve(call, recorded)
        else:
            self._miss(call)

    async def after_placing(self, call: Call, attempt: NewAttempt) -> None:
        if served := self._served.get(call.labels.served_from or ""):
            served.attempt = Parent(attempt.node_id, attempt.meta.id)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if attempt:
            self._turns.add(call, attempt)

    def _match(self, call: Call) -> RecordedCall | None:
        """Claim the recorded call that asked the same question. A call in a conversation also gets its parent."""
        conversation = conversation_of(call.dialect, call.content)
        if not conversation:
            return self.cassette.claim(call, after=None)
        last_turn = self._turns.last(conversation)
        if last_turn is None:
            recorded = self.cassette.claim(call, after=None)
            call.placement.parent = recorded.parent if recorded else self.cassette.parent_of_first(conversation)
            return recorded
        # In a conversation that the provider holds, a request is the same only after the same turn.
        call.placement.parent = last_turn.as_parent
        if served := self._served.get(last_turn.served_from or ""):
            return self.cassette.claim(call, after=served.recorded)
        return None

    def _serve(self, call: Call, recorded: RecordedCall) -> None:
        self._served[recorded.meta.id] = _ServedCall(recorded=recorded)
        call.labels.served_from = recorded.meta.id
        if recorded.edited_request:  # The answer is to the edited request, so that is the node.
            call.edit(recorded.edited_request(), path=recorded.meta.path)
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

    def _miss(self, call: Call) -> None:
        miss = self.cassette.explain(call)
        self.misses.append(miss)
        self.missed_calls.add(call)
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
