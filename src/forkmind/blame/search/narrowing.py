"""Finds one candidate that changes the outcome, by a binary search that tolerates noise.

Every candidate has a probability of being the one, and so has "none of them". Each batch splits the probability into
windows, probes them, and updates it by Bayes' rule. Nothing is ruled out for good, so later samples undo a wrong turn.
The search ends when one answer holds nearly all the probability, which makes it a sequential test.
"""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from forkmind.blame.search.candidates import S
from forkmind.blame.search.experiment import UNCHANGED, Experiment, Probe
from forkmind.blame.search.rates import OutcomeRates
from forkmind.blame.search.results import Tally

_WINDOWS_PER_BATCH = 3
_WINDOW_SHARE = 0.25  # Of the probability. Under a half, because the windows of a batch cannot learn from each other.
_SURE_OF_ONE = 0.9  # Confirmation follows, and catches a mistake.
_SURE_OF_NONE = 0.99  # Nothing follows, so a mistake is a missed cause.
_NONE_AT_FIRST = 0.4
_SUSPECTS_SHARE = 0.9
_SETBACK = 2.5  # A fall in the log of the odds that there is one such candidate, which chance seldom explains.


@dataclass(frozen=True, kw_only=True)
class SearchQuestion:
    """Which of `candidates`, when it is in a probe's window, turns the `usual` rates into one of the `effects`?

    A probe leaves its window out. With `keeps_window` it keeps the window, and leaves out the other candidates.
    Every probe also leaves out `background`.
    """

    candidates: frozenset[int]
    usual: OutcomeRates
    effects: Sequence[OutcomeRates]
    keeps_window: bool = False
    background: Probe = UNCHANGED

    def probe_for(self, window: frozenset[int]) -> Probe:
        return self.background | (self.candidates - window if self.keeps_window else window)

    def window_of(self, probe: Probe) -> frozenset[int] | None:
        """Return a probe's window, or None if the probe differs in more than the candidates, and so says nothing."""
        if probe - self.candidates != self.background:
            return None
        return self.candidates - probe if self.keeps_window else self.candidates & probe


@dataclass(frozen=True, kw_only=True)
class Narrowed:
    """The candidate that was found, if any. `is_settled` is False if the samples ran out before an answer."""

    suspect: int | None
    is_settled: bool


async def narrow(
    experiment: Experiment[S], question: SearchQuestion, *, most_samples: int, gives_up: bool = False
) -> Narrowed:
    """Answer the question. Every earlier sample that bears on it counts, so it may need no new one.

    If a window changes the outcome and none of its parts does, no single candidate fits and the search goes in circles.
    With `gives_up` it ends at the first sign of that.
    """
    if not question.candidates:
        return Narrowed(suspect=None, is_settled=True)
    evidence = _WeighedEvidence(question)
    evidence.add(experiment.seen)
    limit = experiment.samples + most_samples
    best_log_odds = -math.inf
    while True:
        ranking = evidence.ranking()
        best_log_odds = max(best_log_odds, ranking.log_odds)
        if ranking.cumulative[0] >= _SURE_OF_ONE:
            return Narrowed(suspect=ranking.candidates[0], is_settled=True)
        if 1 - ranking.cumulative[-1] >= _SURE_OF_NONE:
            return Narrowed(suspect=None, is_settled=True)
        if experiment.samples >= limit or (gives_up and ranking.log_odds < best_log_odds - _SETBACK):
            return Narrowed(suspect=None, is_settled=False)
        experiment.suspects = ranking.likeliest()
        probes = [question.probe_for(window) for window in ranking.windows()]
        evidence.add(await experiment.run("narrowing", probes))


@dataclass(frozen=True, kw_only=True)
class _CandidateRanking:
    """Candidates, likeliest first, and the running sum of their probabilities. What is missing from 1 is "none"."""

    candidates: list[int]
    cumulative: list[float]
    log_odds: float  # Of some candidate against none.

    def likeliest(self) -> frozenset[int]:
        return self._between(0, self.cumulative[-1] * _SUSPECTS_SHARE)

    def windows(self) -> list[frozenset[int]]:
        """Return the next batch's windows. They grow as "none" gets likely, until each holds every candidate."""
        total = self.cumulative[-1]
        count = min(_WINDOWS_PER_BATCH, max(1, round(total / _WINDOW_SHARE)))
        width = min(_WINDOW_SHARE, total / count) if count == _WINDOWS_PER_BATCH else total / count
        windows = [self._between(index * width, (index + 1) * width) for index in range(count)]
        return list(itertools.islice(itertools.cycle(windows), _WINDOWS_PER_BATCH))

    def _between(self, low: float, high: float) -> frozenset[int]:
        """Return the candidates whose probability ends in this stretch, or else the one that spans it."""
        margin = 1e-9  # So that rounding does not decide where a candidate on the border goes.
        start = min(bisect.bisect(self.cumulative, low + margin), len(self.candidates) - 1)
        end = bisect.bisect(self.cumulative, high + margin)
        return frozenset(self.candidates[start : max(end, start + 1)])


class _WeighedEvidence:
    """For each effect and candidate, the log of how much better it explains the samples than "none" does."""

    def __init__(self, question: SearchQuestion) -> None:
        self._question = question
        # Among equals the latest comes first, so that probes change the end of the request and keep its cached prefix.
        self._latest_first = sorted(question.candidates, reverse=True)
        self._scores = [dict.fromkeys(self._latest_first, 0.0) for _ in question.effects]

    def add(self, tallies: dict[Probe, Tally]) -> None:
        question = self._question
        for probe, tally in tallies.items():
            window = question.window_of(probe)
            if not window:
                continue
            usual = question.usual
            if not question.keeps_window:
                usual = usual.without_unrelated(len(window) / len(question.candidates))
            for effect, scores in zip(question.effects, self._scores, strict=True):
                gain = effect.log_likelihood(tally) - usual.log_likelihood(tally)
                for candidate in window:
                    scores[candidate] += gain

    def ranking(self) -> _CandidateRanking:
        highest = max(max(scores.values()) for scores in self._scores)  # Taken off, lest `exp` overflow.
        prior = (1 - _NONE_AT_FIRST) / (len(self._latest_first) * len(self._scores))
        weights = dict.fromkeys(self._latest_first, 0.0)
        for scores in self._scores:
            for candidate, score in scores.items():
                weights[candidate] += prior * math.exp(score - highest)
        total = sum(weights.values())
        log_odds = highest + math.log(total / _NONE_AT_FIRST)
        chance_of_any = (1 + math.tanh(log_odds / 2)) / 2
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)
        cumulative = itertools.accumulate(chance_of_any * weights[candidate] / total for candidate in ranked)
        return _CandidateRanking(candidates=ranked, cumulative=list(cumulative), log_odds=log_odds)
