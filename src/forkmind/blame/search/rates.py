"""What the search expects of a probe. These guesses only steer it: a wrong one costs calls, and blames nothing."""

import math
from dataclasses import dataclass

from forkmind.blame.search.results import Tally

_LEAST_RATE = 0.02  # No outcome is taken for impossible, so one odd sample never rules a candidate out.
_LEFT_WITHOUT_CAUSE = 0.17  # The share of the bad behaviour that is expected to outlast its cause.
_LOST_WITH_ALL_TEXT = 0.25  # The share that a real model is expected to lose along with all the unrelated text.


@dataclass(frozen=True, kw_only=True)
class OutcomeRates:
    """The chance of each outcome."""

    bad: float
    wanted: float
    neither: float

    @classmethod
    def estimated(cls, tally: Tally) -> "OutcomeRates":
        """Return a tally's rates, drawn a little towards the middle because there are few samples."""
        total = tally.total + 1.25
        return cls(
            bad=(tally.bad + 0.5) / total,
            wanted=(tally.wanted + 0.5) / total,
            neither=(tally.neither + 0.25) / total,
        )

    def without_cause(self) -> "OutcomeRates":
        return self._lowered(1 - _LEFT_WITHOUT_CAUSE, to_wanted=0.9)

    def without_unrelated(self, share: float) -> "OutcomeRates":
        """Return the rates with this share of the request left out, none of it a cause."""
        return self._lowered(_LOST_WITH_ALL_TEXT * share, to_wanted=0.8)

    def log_likelihood(self, tally: Tally) -> float:
        pairs = ((tally.bad, self.bad), (tally.wanted, self.wanted), (tally.neither, self.neither))
        return sum(count * math.log(max(rate, _LEAST_RATE)) for count, rate in pairs)

    def _lowered(self, lost_share: float, *, to_wanted: float) -> "OutcomeRates":
        lost = self.bad * lost_share
        return OutcomeRates(
            bad=self.bad - lost,
            wanted=self.wanted + lost * to_wanted,
            neither=self.neither + lost * (1 - to_wanted),
        )


WITHOUT_PREREQUISITE = OutcomeRates(bad=0.02, wanted=0.04, neither=0.94)
BAD_OR_WANTED = OutcomeRates(bad=0.47, wanted=0.47, neither=0.06)
