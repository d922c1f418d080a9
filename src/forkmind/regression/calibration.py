"""Choosing a test's thresholds from samples of its unchanged request, without I/O."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from forkmind.regression.assertions import Assertions, RouteAssertions, Sampling
from forkmind.regression.model import BaselineAnswer, Pinned
from forkmind.regression.results import Trial
from forkmind.regression.textchecks import similarity

FEWEST_SAMPLES = 3
MOST_SAMPLES = 100
_LOWEST_USEFUL_SIMILARITY = 0.05  # Unrelated texts of one language share about this much: "the", "a", "is".
_MARGIN = 0.8  # Of the lowest sample, since a few samples that agree do not prove that all will.
_FALSE_FAILURE_RATE = 0.05
_MOST_TRIALS = 10


def fit_to_samples(test: Pinned, samples: Sequence[Trial]) -> tuple[Assertions | RouteAssertions, list[str]]:
    """Return a test's new assertions, and what the samples showed, in sentences."""
    if isinstance(test.assertions, Assertions):
        return _fit_case(test, test.assertions, samples)
    return _fit_trajectory(test, test.assertions, samples)


def _fit_case(test: Pinned, assertions: Assertions, samples: Sequence[Trial]) -> tuple[Assertions, list[str]]:
    """Set the similarity. The other assertions are the user's demands, so they are only reported on."""
    baseline = test.steps[0].answer.as_text(test.from_npm)
    texts = [BaselineAnswer.of(sample.turn).as_text(test.from_npm) for sample in samples if sample.turn]
    shares = [similarity(baseline, text) for text in texts]
    minimum = similarity_for(shares)
    seen = f"{len(shares)} unchanged samples had a similarity of {min(shares):.2f} to {max(shares):.2f}"
    fitted = replace(assertions, min_similarity=minimum)
    if minimum:
        notes = [f"{seen}, so it needs {minimum:g}."]
    else:
        notes = [f"{seen}. That cannot tell a changed answer from an unchanged one, so the check is off."]
        if replace(fitted, sampling=None, limits=None) == Assertions(min_similarity=None):
            notes.append("It now passes with any answer. Pin it with a phrase, a tool or a judge.")
    failures = Counter(check.name for sample in samples for check in sample.checks if check.status == "fail")
    del failures["similarity"]
    notes += [f"{times} of {len(samples)} unchanged samples failed `{name}`." for name, times in failures.items()]
    return fitted, notes


def _fit_trajectory(
    test: Pinned, assertions: RouteAssertions, samples: Sequence[Trial]
) -> tuple[RouteAssertions, list[str]]:
    """Set how many trials must pass. A route has no similarity, and which routes are right is the user's to say."""
    failed = [sample for sample in samples if not sample.ok]
    seen = f"{len(samples) - len(failed)} of {len(samples)} unchanged samples passed"
    if not failed:
        return replace(assertions, sampling=None), [f"{seen}, so it takes one trial."]
    if broken := _broken_demands(failed):
        note = f"{seen}, but one failed `{broken[0]}`. A lower pass rate would excuse that, so the test is unchanged."
        return assertions, [note]
    sampling = sampling_for(len(samples) - len(failed), len(samples))
    if sampling:
        assertions = replace(assertions, sampling=sampling)
        needed = math.ceil(sampling.repeat * sampling.min_pass_rate)
        notes = [f"{seen}, so each run now takes {sampling.repeat} trials, of which {needed} must pass."]
        if assertions.not_called or assertions.before or assertions.judge or assertions.limits or assertions.code:
            notes.append("Its other checks may fail in the remaining trials too. Pin them apart if they never may.")
    else:
        notes = [f"{seen}, so a failure would tell nothing. Pin the usual route, or demand less of the sequence."]
    route = [sorted(call.name for call in step.answer.calls) for step in test.steps]
    if all(list(map(sorted, sample.route)) == route[: len(sample.route)] for sample in failed):
        notes.append("The others differed only in their tools' arguments, which the test can ignore.")
    return assertions, notes


def _broken_demands(failed: Sequence[Trial]) -> list[str]:
    """Name the failed checks that are more than a difference from the baseline, such as a forbidden tool."""
    names = [check.name for sample in failed for check in sample.checks if check.status == "fail"]
    return [name for name in names if name not in ("sequence", "unverifiable", "step budget")]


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
