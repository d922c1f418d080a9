"""Finds the scenarios of two runs that share rare words, such as a customer's name or an order's number.

Common words are left out. They say nothing, and without them the time is linear in the number of scenarios.
"""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

from forkmind.timetravel.compare.scenarios import RunScenario

_MOST_HOLDERS = 8  # A word that more of one run's scenarios have is common.
_LEAST_SIMILARITY = 0.2
_LEAST_LEAD = 1.35  # The best must be this many times as similar as the next.


class SimilarPair(NamedTuple):
    """A scenario of each run, and how similar they are, from 0 to 1."""

    a: RunScenario
    b: RunScenario
    similarity: float


def similar_pairs(run_a: list[RunScenario], run_b: list[RunScenario]) -> list[SimilarPair]:
    """The pairs in which each is clearly the most similar to the other, of all the scenarios in its run."""
    similarities = _similarities(run_a, run_b)
    best = {scenario: _clearly_best(others) for scenario, others in similarities.items()}
    return [SimilarPair(a, b, similarities[a][b]) for a in run_a if (b := best.get(a)) and best[b] is a]


def _similarities(run_a: list[RunScenario], run_b: list[RunScenario]) -> dict[RunScenario, dict[RunScenario, float]]:
    """The cosine of each two scenarios that share a rare word. A word weighs less the more scenarios have it."""
    holders_a = _holders(run_a)
    holders_b = _holders(run_b)
    totals: dict[RunScenario, float] = defaultdict(float)
    shared: dict[tuple[RunScenario, RunScenario], float] = defaultdict(float)
    for word in sorted(holders_a.keys() | holders_b.keys()):  # Sums of floats depend on their order.
        in_a = holders_a[word]
        in_b = holders_b[word]
        if _is_common(in_a, run_a) or _is_common(in_b, run_b):
            continue
        weight = 1 / max(len(in_a), len(in_b))
        for scenario in (*in_a, *in_b):
            totals[scenario] += weight
        for a in in_a:
            for b in in_b:
                shared[a, b] += weight
    similarities: dict[RunScenario, dict[RunScenario, float]] = defaultdict(dict)
    for (a, b), weight in shared.items():
        similarities[a][b] = similarities[b][a] = weight / math.sqrt(totals[a] * totals[b])
    return similarities


def _holders(run: list[RunScenario]) -> dict[str, list[RunScenario]]:
    holders = defaultdict(list)
    for scenario in run:
        for word in scenario.words:
            holders[word].append(scenario)
    return holders


def _is_common(holders: list[RunScenario], run: list[RunScenario]) -> bool:
    is_in_most = len(holders) > 1 and 2 * len(holders) > len(run)
    return is_in_most or len(holders) > _MOST_HOLDERS


def _clearly_best(similarities: dict[RunScenario, float]) -> RunScenario | None:
    best, *runners_up = heapq.nlargest(2, similarities, key=similarities.__getitem__)
    needed = max([_LEAST_SIMILARITY, *(_LEAST_LEAD * similarities[other] for other in runners_up)])
    return best if similarities[best] >= needed else None
