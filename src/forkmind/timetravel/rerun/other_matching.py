"""Finding the recorded other call that asked the same as a new one, and explaining why there is none."""

from typing import NamedTuple

from forkmind.capture.other_cassette import OtherCassette
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta, RecordedOtherCall
from forkmind.timetravel.matching import Matcher
from forkmind.timetravel.matching.drift import ChangedObservation, Opening
from forkmind.timetravel.matching.volatile_shapes import proposed_masks
from forkmind.timetravel.rerun.cassette import first_shown_change
from forkmind.timetravel.rerun.drift_search import DriftSearch
from forkmind.timetravel.rerun.misses import describe_change
from forkmind.wire.jsontext import Json
from forkmind.wire.other_endpoints import dialect_of_other_call

_MOST_COMPARED = 20  # A program may make thousands of embeddings, and miss with each.


class OtherMiss(NamedTuple):
    """An other call that no recorded answer fits. `only_drift` and `masks` are as in a `Miss`."""

    name: str  # Its method and path.
    description: str
    only_drift: bool = False
    masks: tuple[str, ...] = ()


class DriftedOtherCall(NamedTuple):
    """A recorded call that a request equals, but for observations in the history that it holds."""

    recorded: RecordedOtherCall
    new_drift: list[ChangedObservation]


def request_key(matcher: Matcher, meta: OtherCallMeta, request: bytes) -> bytes:
    """Equal for two other calls that ask the same."""
    dialect = dialect_of_other_call(meta.method, meta.path)
    return meta.method.encode() + matcher.fingerprint(dialect, request, meta).key


class OtherComparer:
    """Compares a request that has no exact match with the next recorded ones to its endpoint."""

    def __init__(self, cassette: OtherCassette, matcher: Matcher, drift_search: DriftSearch | None) -> None:
        self._cassette = cassette
        self._matcher = matcher
        self._drift_search = drift_search

    def find_drifted(self, call: NewOtherCall) -> DriftedOtherCall | None:
        """Token counts and compactions hold a conversation's history, and so its drift."""
        if self._drift_search is None or not call.meta.after_step:  # Nothing has been observed before the first step.
            return None
        dialect = dialect_of_other_call(call.meta.method, call.meta.path)
        request = self._masked(call.meta, call.request)
        if not dialect.history(request):
            return None
        opening = Opening(indexes=(), has_parent=True)
        for recorded in _to_same_endpoint(self._cassette.unused, call.meta):
            old = self._masked(recorded.meta, recorded.request())
            new_drift = self._drift_search.accepted.new_drift(dialect, old, request, opening)
            if new_drift is not None:
                return DriftedOtherCall(recorded, new_drift)
        return None

    def explain(self, call: NewOtherCall) -> OtherMiss:
        """Say where the request first differs from the next recorded one, and what would have let it match."""
        name = f"{call.meta.method} {call.meta.path}"
        alike = _to_same_endpoint([*self._cassette.unused, *self._cassette.calls], call.meta)
        if not alike:
            return OtherMiss(name, f"{name} is not recorded.")
        if self._cassette.holds(request_key(self._matcher, call.meta, call.request)):
            return OtherMiss(name, f"{name} is repeated more often than it was recorded.")
        request = self._masked(call.meta, call.request)
        change = first_shown_change(self._masked(alike[0].meta, alike[0].request()), request)
        where = f"at {describe_change(change)}" if change else "in how a number is written."
        return OtherMiss(
            name=name,
            description=f"{name} differs from the recorded one {where}",
            only_drift=self.find_drifted(call) is not None,
            masks=self._masks_that_match(call, request, alike[0]),
        )

    def _masks_that_match(self, call: NewOtherCall, request: Json, recorded: RecordedOtherCall) -> tuple[str, ...]:
        patterns = proposed_masks(self._masked(recorded.meta, recorded.request()), request)
        if not patterns:
            return ()
        wider = self._matcher.also_masking(patterns)
        matches = request_key(wider, recorded.meta, recorded.request()) == request_key(wider, call.meta, call.request)
        return tuple(patterns) if matches else ()

    def _masked(self, meta: OtherCallMeta, request: bytes) -> Json:
        return self._matcher.masked(dialect_of_other_call(meta.method, meta.path), request, meta)


def _to_same_endpoint(calls: list[RecordedOtherCall], meta: OtherCallMeta) -> list[RecordedOtherCall]:
    path = meta.path.removeprefix("/v1")
    alike = [call for call in calls if call.meta.method == meta.method and call.meta.path.removeprefix("/v1") == path]
    return alike[:_MOST_COMPARED]
