"""Counts as the rates that a report gives."""

from forkmind.blame.models import Rate
from forkmind.blame.search import Tally
from forkmind.regression.results import wilson_interval


def rate_of(count: int, samples: int) -> Rate:
    if not samples:
        return Rate(count=0, samples=0, rate=0.0, interval=[0.0, 1.0])
    return Rate(count=count, samples=samples, rate=round(count / samples, 4), interval=wilson_interval(count, samples))


def bad_rate(tally: Tally) -> Rate:
    return rate_of(tally.bad, tally.total)
