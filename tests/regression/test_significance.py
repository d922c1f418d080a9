"""The test of whether two variants differ: against known values, and by simulation."""

import random

import pytest

from forkmind.regression.suites.models import Cell
from forkmind.regression.suites.significance import ALPHA, PairedCounts, compare_variants, exact_p_value, holm


def counts(first_passed, second_passed, trials):
    return PairedCounts(
        first_passed=first_passed, first_trials=trials, second_passed=second_passed, second_trials=trials
    )


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([counts(3, 1, 4)], 34 / 70),  # With one scenario it is Fisher's test.
        ([counts(1, 0, 1)] * 6 + [counts(0, 1, 1)], 16 / 128),  # With one trial each it is the sign test.
        ([counts(5, 0, 5)] + [counts(5, 5, 5)] * 50, 2 / 252),  # Scenarios that always pass dilute nothing.
        ([], 1),
    ],
)
def test_known_values(pairs, expected):
    assert exact_p_value(pairs) == pytest.approx(expected)


def test_holm():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def simulated_cell(dice, pass_rate, error_rate, trials):
    errored = sum(dice.random() < error_rate for _ in range(trials))
    passed = sum(dice.random() < pass_rate for _ in range(trials - errored))
    return Cell(variant="", status="fail", trials=trials, passed=passed, errored=errored)


def alarm_rate(*, runs, scenarios, trials, variants, loss=0.0):
    """Returns how often some pair is beyond chance. The last variant has outages on the easy scenarios, and `loss`."""
    dice = random.Random(1)
    alarms = 0
    for _ in range(runs):
        rates = [dice.random() for _ in range(scenarios)]
        columns = {
            str(number): [simulated_cell(dice, rate, 0, trials) for rate in rates] for number in range(variants - 1)
        }
        columns["last"] = [simulated_cell(dice, rate * (1 - loss), rate * 0.7, trials) for rate in rates]
        alarms += any(comparison.beyond_chance for comparison in compare_variants(columns))
    return alarms / runs


def test_equal_variants_rarely_raise_an_alarm():
    assert alarm_rate(runs=200, scenarios=8, trials=4, variants=3) <= ALPHA


def test_a_worse_variant_is_found():
    assert alarm_rate(runs=20, scenarios=20, trials=5, variants=2, loss=0.7) >= 0.9
