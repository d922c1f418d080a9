"""What a check's counts allow one to conclude. Few steps, or a model that never repeats itself, are never "safe"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from forkmind.blame.models import Rate
from forkmind.blame.offload_check.models import CheckedStep, OffloadVerdict
from forkmind.blame.rates import rate_of

_Z_SQUARED = 1.96**2
_MOST_NOISE = 0.5  # Where more actions than this change anyway, a further change has little room to show.


@dataclass(frozen=True, kw_only=True)
class ChangeRates:
    """How often the action changed with offloading and without, and the 95% interval of the difference."""

    changed: Rate
    changed_anyway: Rate
    restores: Rate
    excess_interval: list[float]


def steps_needed(tolerance: float) -> int:
    """The fewest steps that can show offloading to be safe, which they do if none changes."""
    return math.ceil(_Z_SQUARED * (1 - tolerance) / tolerance)


def change_rates(steps: Sequence[CheckedStep]) -> ChangeRates:
    compared = [step for step in steps if step.outcome != "restores"]
    changed = rate_of(sum(step.outcome != "same" for step in compared), len(compared))
    anyway = rate_of(sum(step.changed_anyway for step in compared), len(compared))
    both = sum(step.outcome != "same" and step.changed_anyway for step in compared)
    return ChangeRates(
        changed=changed,
        changed_anyway=anyway,
        restores=rate_of(len(steps) - len(compared), len(steps)),
        excess_interval=_difference_interval(changed, anyway, both),
    )


def _difference_interval(first: Rate, second: Rate, both: int) -> list[float]:
    """Newcombe's interval for two rates from the same steps. It joins their Wilson intervals."""
    correlation = _correlation(first, second, both)

    def spread(first_margin: float, second_margin: float) -> float:
        squared = first_margin**2 + second_margin**2 - 2 * correlation * first_margin * second_margin
        return math.sqrt(max(squared, 0))

    difference = first.rate - second.rate
    below = spread(first.rate - first.interval[0], second.interval[1] - second.rate)
    above = spread(first.interval[1] - first.rate, second.rate - second.interval[0])
    return [round(difference - below, 4), round(difference + above, 4)]


def _correlation(first: Rate, second: Rate, both: int) -> float:
    """The phi coefficient. A positive one is drawn towards zero, since few steps overstate it."""
    total = first.samples
    variances = first.count * (total - first.count) * second.count * (total - second.count)
    if not variances:
        return 0.0
    covariance: float = both * total - first.count * second.count
    if covariance > 0:
        covariance = max(covariance - total / 2, 0)
    return covariance / math.sqrt(variances)


def verdict_of(rates: ChangeRates, tolerance: float) -> tuple[OffloadVerdict, str]:
    """The verdict, and its reason in words."""
    low, high = rates.excess_interval
    compared = rates.changed.samples
    if low > 0:
        return "changes", f"Offloading changes the action in a further {low:.0%} to {high:.0%} of the steps."
    if compared < steps_needed(tolerance):
        return "inconclusive", (
            f"Too few steps were compared: {compared:,}, where a tolerance of {tolerance:.0%} "
            f"takes at least {steps_needed(tolerance):,}."
        )
    if rates.changed_anyway.rate > _MOST_NOISE:
        return "inconclusive", "The action changes in most steps anyway, which would hide what offloading does."
    if high > tolerance:
        return "inconclusive", (
            f"Offloading may change the action in a further {high:.1%} of the steps, or in none. Check more steps."
        )
    reason = (
        f"Offloading changes the action in at most a further {max(high, 0):.1%} of the steps, "
        f"which is within the tolerance of {tolerance:.0%}."
    )
    if rates.restores.count:
        reason += f" That leaves out the {rates.restores.rate:.0%} of steps that first ask to restore a capsule."
    return "safe", reason
