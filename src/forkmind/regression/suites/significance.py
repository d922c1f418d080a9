"""Whether two variants' pass rates differ by more than chance. There is no I/O.

Scenarios differ in how hard they are, so variants are compared only within each one, by the exact form of the
Cochran-Mantel-Haenszel test. If the variant makes no difference, a scenario's passes fall on its trials at random, and
the second variant's share of them is hypergeometric. The sum of those shares is compared with its exact distribution.
Holm's method then keeps the chance of any false alarm among all the pairs within `ALPHA`.

The result is about these scenarios, and assumes that their trials are independent. Errored trials are left out.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from statistics import fmean

from forkmind.regression.suites.models import Cell, VariantComparison

ALPHA = 0.05
_NEGLIGIBLE = 1e-18  # Less likely counts are dropped, which keeps the distribution short for thousands of scenarios.


@dataclass(frozen=True, kw_only=True)
class PairedCounts:
    """How two variants did on one scenario."""

    first_passed: int
    first_trials: int
    second_passed: int
    second_trials: int

    @property
    def difference(self) -> float:
        return self.second_passed / self.second_trials - self.first_passed / self.first_trials

    def chances(self) -> dict[int, float]:
        """Return the chance of each number of passes that the second variant could have got by luck."""
        passed = self.first_passed + self.second_passed
        ways = comb(self.first_trials + self.second_trials, passed)
        possible = range(max(0, passed - self.first_trials), min(passed, self.second_trials) + 1)
        return {
            count: comb(self.second_trials, count) * comb(self.first_trials, passed - count) / ways
            for count in possible
        }


def exact_p_value(pairs: Sequence[PairedCounts]) -> float:
    """Return the two-sided p-value: twice the smaller tail."""
    totals = {0: 1.0}
    for pair in pairs:
        totals = _sum_of(totals, pair.chances())
    observed = sum(pair.second_passed for pair in pairs)
    at_most = sum(chance for total, chance in totals.items() if total <= observed)
    at_least = sum(chance for total, chance in totals.items() if total >= observed)
    return min(1.0, max(_NEGLIGIBLE, 2 * min(at_most, at_least)))


def _sum_of(first: dict[int, float], second: dict[int, float]) -> dict[int, float]:
    """Return the distribution of the sum of two independent counts."""
    sums: dict[int, float] = {}
    for (count, chance), (other_count, other_chance) in itertools.product(first.items(), second.items()):
        total = count + other_count
        sums[total] = sums.get(total, 0.0) + chance * other_chance
    return {total: chance for total, chance in sums.items() if chance >= _NEGLIGIBLE}


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for their number, and return them in the same order."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted


def compare_variants(columns: dict[str, list[Cell]]) -> list[VariantComparison]:
    """Compare each variant with each later one. `columns` has their cells by name, in one order of scenarios."""
    counts = {
        (first, second): _paired(columns[first], columns[second])
        for first, second in itertools.combinations(columns, 2)
    }
    p_values = holm([exact_p_value(pairs) for pairs in counts.values()])
    return [
        _comparison(first, second, counts[first, second], p_value)
        for (first, second), p_value in zip(counts, p_values, strict=True)
    ]


def _paired(first_cells: list[Cell], second_cells: list[Cell]) -> list[PairedCounts]:
    pairs = [
        PairedCounts(
            first_passed=first.passed,
            first_trials=first.trials - first.errored,
            second_passed=second.passed,
            second_trials=second.trials - second.errored,
        )
        for first, second in zip(first_cells, second_cells, strict=True)
    ]
    return [pair for pair in pairs if pair.first_trials and pair.second_trials]


def _comparison(first: str, second: str, pairs: list[PairedCounts], p_value: float) -> VariantComparison:
    differences = [pair.difference for pair in pairs]
    better = sum(difference > 0 for difference in differences)
    worse = sum(difference < 0 for difference in differences)
    beyond_chance = p_value <= ALPHA
    p_text = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    counts = f"worse on {worse} of {len(pairs)} scenarios and better on {better}"
    if not pairs:
        summary = f"{second} and {first} cannot be compared, since no scenario was answered by both."
    elif not better and not worse:
        summary = f"{second} and {first} have the same pass rate on every scenario that both answered."
    elif beyond_chance:
        direction = "more" if _excess_passes(pairs) > 0 else "less"
        summary = f"{second} passes {direction} often than {first}, beyond chance ({p_text}): {counts}."
    else:
        summary = f"Overall, {second} differs from {first} by no more than chance could explain ({p_text}): {counts}."
    return VariantComparison(
        first=first,
        second=second,
        scenarios=len(pairs),
        better=better,
        worse=worse,
        difference=fmean(differences) if pairs else 0.0,
        p_value=p_value,
        beyond_chance=beyond_chance,
        summary=summary,
    )


def _excess_passes(pairs: list[PairedCounts]) -> float:
    """Return how many more passes the second variant has than chance would give it, which is what the test weighs."""
    return sum(
        pair.difference * pair.first_trials * pair.second_trials / (pair.first_trials + pair.second_trials)
        for pair in pairs
    )
