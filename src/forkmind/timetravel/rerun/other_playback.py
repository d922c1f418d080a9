"""The hook that answers a program's other calls to its provider, such as embeddings, from a recording."""

import logging
from collections.abc import Callable, Sequence

from forkmind.capture.hooks import Hook
from forkmind.capture.other_call import OtherCall
from forkmind.capture.other_cassette import OtherCassette, answer_of
from forkmind.history.other_calls import OtherCallMeta, RecordedOtherCall
from forkmind.providers.answer import error_answer
from forkmind.timetravel.matching import Matcher
from forkmind.timetravel.rerun.drift_search import DriftSearch
from forkmind.timetravel.rerun.other_matching import OtherComparer, OtherMiss, request_key
from forkmind.timetravel.rerun.playback import DRIFT_NOTE
from forkmind.wire.chat import CHAT
from forkmind.wire.jsontext import as_object, as_text
from forkmind.wire.other_endpoints import (
    IN_CONVERSATION,
    NEW_CONVERSATION,
    POLL,
    other_endpoint_at,
)

log = logging.getLogger("forkmind")

_MOST_LOGGED_REFUSALS = 5
_OFFLINE_REMEDY = "This rerun is offline. If the change is intended, record again, or rerun online to let it through."


class OtherPlayback(Hook):
    """Serves each other call that the recording holds. Any other is refused when offline, and else goes upstream."""

    def __init__(
        self,
        recorded: Sequence[RecordedOtherCall],
        matcher: Matcher,
        *,
        offline: bool,
        live_from: int | None,
        offline_remedy: str = _OFFLINE_REMEDY,
        on_refusal: Callable[[bytes], object] = lambda key: None,
        drift_search: DriftSearch | None = None,
        allow_drift: bool = False,
    ) -> None:
        """Calls go upstream once the step `live_from` has begun. `on_refusal` gets the key of each refused request.

        `drift_search` is that of the steps, so that an observation is accepted and listed once for both.
        """
        self._matcher = matcher
        self.cassette = OtherCassette(recorded, lambda call: request_key(matcher, call.meta, call.request()))
        self.misses: list[OtherMiss] = []
        self._comparer = OtherComparer(self.cassette, matcher, drift_search)
        self._drift_search = drift_search if allow_drift else None
        self.served: list[RecordedOtherCall] = []
        self.sent = 0
        self.refusals: list[str] = []  # Why each refused request was refused.
        self._offline = offline
        self._live_from = live_from
        self._offline_remedy = offline_remedy
        self._on_refusal = on_refusal
        self._served_conversations: set[str] = set()
        self._warned_paths: set[str] = set()
        self._works_in_conversations = any(
            other_endpoint_at(call.meta.method, call.meta.path) is IN_CONVERSATION for call in recorded
        )

    @property
    def expected(self) -> list[RecordedOtherCall]:
        """The recorded calls that would have been served, had the program made them."""
        return [call for call in self.cassette.unused if not self._is_live(call.meta)]

    async def before_other(self, call: OtherCall) -> None:
        if call.answer:
            return
        key = request_key(self._matcher, call.record.meta, call.record.request)
        is_live = self._is_live(call.record.meta)
        recorded = None if is_live else self._claim(call, key)
        if recorded:
            self._serve(call, recorded)
        elif self._offline:
            self._refuse(call, key, self._note_miss(call).description, self._offline_remedy)
        elif self._changes_served_conversation(call):
            reason = f"{call.method} {call.path} would change the conversation that the recorded run made."
            self._refuse(call, key, reason, "Go live from a step, and the rerun gets a conversation of its own.")
        else:
            self.sent += 1
            if not is_live:
                self._note_first_miss(call)

    def _claim(self, call: OtherCall, key: bytes) -> RecordedOtherCall | None:
        """The recorded call that asked the same, or else one that this has only drifted from."""
        if exact := self.cassette.claim(key, repeatable=call.endpoint.repeatable, upstream=call.provider.upstream):
            return exact
        if not self._drift_search or not (drifted := self._comparer.find_drifted(call.record)):
            return None
        recorded = drifted.recorded
        next_step = call.record.meta.after_step + 1
        self._drift_search.accept_observations(drifted.new_drift, next_step, recorded.meta.after_step + 1)
        call.record.meta.notes.append(DRIFT_NOTE)
        return self.cassette.claim(request_key(self._matcher, recorded.meta, recorded.request()))

    def _is_live(self, meta: OtherCallMeta) -> bool:
        """Whether the call goes upstream, whatever is recorded. Going live from step 1 leaves nothing to serve."""
        if self._live_from is None:
            return False
        endpoint = other_endpoint_at(meta.method, meta.path)
        if self._works_in_conversations and endpoint in (NEW_CONVERSATION, IN_CONVERSATION):
            return True  # The live steps will add items, so they need a conversation that is not the recorded run's.
        return self._live_from == 1 or meta.after_step >= self._live_from

    def _changes_served_conversation(self, call: OtherCall) -> bool:
        is_change = call.endpoint is IN_CONVERSATION and call.method != "GET"
        return is_change and not self._served_conversations.isdisjoint(call.path.split("/"))

    def _serve(self, call: OtherCall, recorded: RecordedOtherCall) -> None:
        self.served.append(recorded)
        call.record.meta.served_from = recorded.meta.id
        call.answer = answer_of(recorded, dict(call.headers).get("accept-encoding", ""))
        if call.endpoint is NEW_CONVERSATION:
            conversation = as_object(recorded.meta.outcome(CHAT, recorded.response()).response)
            self._served_conversations.update(filter(None, [as_text(conversation.get("id"))]))

    def _refuse(self, call: OtherCall, key: bytes, reason: str, remedy: str) -> None:
        """Answer with an error that clients do not retry. The call is recorded as never sent."""
        if len(self.refusals) < _MOST_LOGGED_REFUSALS and reason not in self.refusals:
            log.warning("%s", reason)
        self.refusals.append(reason)
        call.record.meta.unsent = True
        call.answer = error_answer(call.dialect, 400, "rerun_miss", f"{reason}\n{remedy}", ("x-should-retry", "false"))
        self._on_refusal(key)

    def _note_first_miss(self, call: OtherCall) -> None:
        """A poll for a live response cannot have been recorded, and a run that holds no other calls has no misses."""
        if self.cassette.calls and call.endpoint is not POLL and call.path not in self._warned_paths:
            self._warned_paths.add(call.path)
            log.warning("%s", self._note_miss(call).description)

    def _note_miss(self, call: OtherCall) -> OtherMiss:
        miss = self._comparer.explain(call.record)
        if self.cassette.calls:
            self.misses.append(miss)
        return miss
