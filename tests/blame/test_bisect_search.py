"""Bisect's search over steps, on simulated runs."""

import random

import pytest

from forkmind.blame.bisect.step_search import StepSearch
from tests.support.luck import simulate, spoiled, stepless


@pytest.mark.parametrize("jobs", [1, 4])
@pytest.mark.parametrize("steps", [1, 2, 7])
def test_without_luck_every_step_is_found(steps, jobs):
    for bad_step in range(1, steps + 1):
        search, _ = simulate(spoiled(), bad_step, random.Random(0), steps=steps, jobs=jobs)
        assert search.conclusion == bad_step


def test_reruns_grow_with_the_logarithm_of_the_steps():
    search, asked = simulate(spoiled(), 123, random.Random(0), steps=300)
    assert search.conclusion == 123
    assert len(asked) <= 20


def test_the_unchanged_run_comes_first_and_the_boundary_is_confirmed_last():
    _, asked = simulate(spoiled(), 8, random.Random(0))
    assert asked[0] == 25
    assert set(asked[-4:]) == {8, 9}


@pytest.mark.parametrize("luck", [spoiled(saving=0.6), spoiled(saving=0.8, recovery=0.1), spoiled(slip=0.05)])
def test_luck_costs_reruns_and_names_no_wrong_step(luck):
    rng = random.Random(1)
    for bad_step in (1, 3, 5, 8):
        search, _ = simulate(luck, bad_step, rng, steps=8, max_reruns=100)
        assert search.conclusion == bad_step


@pytest.mark.parametrize(("rate", "conclusion"), [(0, "always"), (1, "not-reproduced"), (0.6, "not-reproduced")])
def test_no_step_is_named_if_none_matters(rate, conclusion):
    search, _ = simulate(stepless(rate), None, random.Random(0), steps=8, max_reruns=100)
    assert search.conclusion == conclusion


def test_a_search_that_is_cut_short_has_only_suspects():
    search, _ = simulate(spoiled(), 15, random.Random(0), max_reruns=7)
    first, last = search.suspects
    assert search.conclusion is None
    assert first <= 15 <= last


def test_reruns_without_evidence_end_the_search_with_no_conclusion():
    search = StepSearch(8)
    search.observe(9, passed=False)
    while not search.is_over:
        search.observe(search.next_steps()[0], passed=None)
    assert search.conclusion is None
    assert search.suspects is None
