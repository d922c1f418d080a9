"""Counting the requests of a run that are relayed and not recorded, to explain a run that recorded nothing."""

from collections import Counter
from collections.abc import Sequence

from forkmind.capture.hooks import Hook
from forkmind.capture.launch.companions import Companion

_MAX_PATHS = 100  # Paths can hold ids, so there may be no end to them.


class RelayTally(Companion, Hook):
    """Counts relayed requests by their method and path."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    @property
    def hooks(self) -> Sequence[Hook]:
        return (self,)

    async def before_passing(self, method: str, path: str) -> None:
        request = f"{method} {path}"
        if request in self.counts or len(self.counts) < _MAX_PATHS:
            self.counts[request] += 1
