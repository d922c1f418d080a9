"""Choosing a test's thresholds from samples of its unchanged request, without I/O."""

import math
import statistics
from collections.abc import Sequence

from forkmind.regression.assertions import Sampling

FEWEST_SAMPLES = 3
_LOWEST_USEFUL_SIMILARITY = 0.05  # Unrelated texts of one language share about this much: "the", "a", "is".
_MARGIN = 0.8  # Of the lowest sample, since a few samples that agree do not prove that all will.
_FALSE_FAILURE_RATE = 0.05
_MOST_TRIALS = 10


def similarity_for(samples: Sequence[float]) -> float | None:
    """Return a minimum that another such sample would rarely miss, or None if unrelated answers would reach it too.

    It is the lower end of a 95% prediction interval, on a log scale because a similarity cannot fall below 0.
    """
    if min(samples) == 0:
        return None
    logs = [math.log(sample) for sample in samples]
    freedom = len(samples) - 1
    quantile = 1.96 + 2.4 / freedom + 3 / freedom**2  # Close to Student's t at 97.5%.
    spread = statistics.stdev(logs) * math.sqrt(1 + 1 / len(samples))
    predicted = math.exp(statistics.mean(logs) - quantile * spread)
    minimum = math.floor(100 * min(predicted, _MARGIN * min(samples))) / 100
    return minimum if minimum >= _LOWEST_USEFUL_SIMILARITY else None


def sampling_for(passed: int, trials: int) -> Sampling | None:
    """Return the fewest trials with which a test that passes this often would rarely fail.

    The result is None if it passes less than half the time, since its baseline is then not what the model usually does.
    """
    if passed == trials:
        return Sampling()
    if passed < trials / 2:
        return None
    rate = (passed + 1) / (trials + 2)  # Few samples overstate how far a rate is from a half.
    for repeat in range(2, _MOST_TRIALS + 1):
        for needed in range(repeat, 0, -1):
            share = needed / repeat
            if share >= rate / 2 and _chance_of_fewer(needed, repeat, rate) <= _FALSE_FAILURE_RATE:
                return Sampling(repeat=repeat, min_pass_rate=math.floor(100 * share) / 100)
    return None


def _chance_of_fewer(needed: int, repeat: int, rate: float) -> float:
    return sum(math.comb(repeat, passes) * rate**passes * (1 - rate) ** (repeat - passes) for passes in range(needed))
