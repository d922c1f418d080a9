"""Finding the recorded call from which a request has only drifted, and listing the drift that a rerun accepted."""

from collections import Counter
from typing import NamedTuple

from forkmind.capture.call import Call
from forkmind.history.models import Model
from forkmind.timetravel.jsondiff import Change
from forkmind.timetravel.matching.drift import AcceptedDrift, ChangedObservation
from forkmind.timetravel.rerun.cassette import Cassette, RecordedCall, first_shown_change


class Drift(Model, frozen=True):
    """An observation that differs from the recorded one. `step` is the first whose request had it."""

    step: int
    recorded_step: int | None
    difference: Change


class DriftedMatch(NamedTuple):
    """A recorded call that a request equals, but for observations."""

    recorded: RecordedCall
    new_drift: list[ChangedObservation]


class DriftSearch:
    """Matches the requests of one execution that have no exact match."""

    def __init__(self, cassette: Cassette) -> None:
        self.listed: list[Drift] = []
        self._cassette = cassette
        self.accepted = AcceptedDrift()

    def find(self, call: Call, after: RecordedCall | None) -> DriftedMatch | None:
        """The nearest unused call that fits. Conversations that run side by side can look much alike."""
        groups = self._cassette.lookalikes(call, after)
        if not groups:
            return None
        request = self._cassette.masked_call(call)
        for group in groups:
            matches = []
            for recorded, opening in group:
                old = self._cassette.masked_recorded(recorded)
                new_drift = self.accepted.new_drift(call.dialect, old, request, opening)
                if new_drift is not None:
                    matches.append(DriftedMatch(recorded, new_drift))
            if matches:
                return min(matches, key=_changed_words)
        return None

    def accept(self, match: DriftedMatch, step: int) -> None:
        """List what is new in a match that was served."""
        self.accept_observations(match.new_drift, step, match.recorded.meta.step)

    def accept_observations(self, new_drift: list[ChangedObservation], step: int, recorded_step: int | None) -> None:
        for observation in new_drift:
            self.accepted.accept(observation)
            if difference := first_shown_change(observation.old, observation.new, observation.path):
                self.listed.append(Drift(step=step, recorded_step=recorded_step, difference=difference))


def _changed_words(match: DriftedMatch) -> int:
    count = 0
    for observation in match.new_drift:
        words = Counter(" ".join(observation.key.old_lines).split())
        words.subtract(" ".join(observation.key.new_lines).split())
        count += 1 + sum(map(abs, words.values()))
    return count
