"""Runs probes in batches, and keeps the count of everything that was seen."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic

from forkmind.blame.search.candidates import Candidates, S
from forkmind.blame.search.results import ProbeOutcome, SearchProgress, SearchStage, Tally
from forkmind.regression.budget import BudgetSpent

Probe = frozenset[int]
"""The candidates that a request leaves out."""

UNCHANGED: Probe = frozenset()

Sampler = Callable[[Sequence[S], int], Awaitable[Sequence[ProbeOutcome]]]
"""Gives so many outcomes of the request without these spans. It is called concurrently.

It may give recorded outcomes, oldest first, but never one that it has given before: confirmation needs fresh ones.
"""


class Experiment(Generic[S]):
    """The samples of one search. `seen` has a tally for each probe, and `suspects` is where the search stands."""

    def __init__(
        self,
        candidates: Candidates[S],
        sample: Sampler[S],
        on_progress: Callable[[SearchProgress[S]], None] | None,
        *,
        is_greedy: bool = False,
    ) -> None:
        self.is_greedy = is_greedy
        self.candidates = candidates
        self.seen: dict[Probe, Tally] = {}
        self.samples = 0
        self.suspects = frozenset(range(len(candidates)))
        self.confirmed: list[S] = []
        self._sample = sample
        self._on_progress = on_progress

    def tally(self, probe: Probe) -> Tally:
        return self.seen.get(probe, Tally())

    async def run(self, stage: SearchStage, probes: Sequence[Probe]) -> dict[Probe, Tally]:
        """Sample each probe as often as it is listed, all at once, and return the tallies of just these samples."""
        counts = Counter(probes)
        pending = [self._run_probe(probe, count) for probe, count in counts.items()]
        # A failure waits for the rest of its batch, whose calls are already paid for.
        results = await asyncio.gather(*pending, return_exceptions=True)
        tallies = {}
        failures = []
        for probe, result in zip(counts, results, strict=True):
            if isinstance(result, BaseException):
                failures.append(result)
                continue
            tallies[probe] = result
            self.seen[probe] = self.tally(probe) + result
            self.samples += result.total
        if failures:
            errors = [failure for failure in failures if not isinstance(failure, BudgetSpent)]
            raise (errors or failures)[0]
        self._tell(stage)
        return tallies

    async def _run_probe(self, probe: Probe, count: int) -> Tally:
        return Tally.of(await self._sample(self.candidates.covering(probe), count))

    def _tell(self, stage: SearchStage) -> None:
        if self._on_progress is None:
            return
        progress = SearchProgress(
            stage=stage,
            samples=self.samples,
            spans=len(self.candidates),
            remaining=len(self.suspects),
            suspects=self.candidates.covering(self.suspects),
            causes=list(self.confirmed),
        )
        self._on_progress(progress)
