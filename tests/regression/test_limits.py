"""Limits on what a trial takes."""

import pytest

from forkmind import Assertions, Limits, RouteAssertions, RunOptions
from forkmind.regression.results import is_breakdown
from tests.regression.test_accept import file_of, first_trial
from tests.regression.test_trajectories import Route, failures
from tests.support import encode
from tests.support.upstream import Answer, completion, says


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (Limits(tokens=13, seconds=600), []),
        (Limits(tokens=12), ["at most 12 tokens: it took 13"]),
    ],
)
def test_a_case_is_held_to_its_limits(project, answer, limits, expected):
    project.regressions.pin(answer, "case", Assertions(limits=limits))
    assert failures(project.regressions.run()) == expected


def test_a_cost_limit_uses_the_price(box, answer):
    (box.store / "config.toml").write_text("[prices.m]\ninput = 1000\noutput = 0\n")
    cases = box.open().regressions
    cases.pin(answer, "case", Assertions(limits=Limits(cost=0.005)))
    assert failures(cases.run()) == ["at most $0.005: it took $0.01"]


@pytest.mark.parametrize("limits", [Limits(tokens=1000), Limits(cost=1)])
def test_what_is_unknown_does_not_pass(project, answer, upstream, limits):
    project.regressions.pin(answer, "case", Assertions(min_similarity=None, limits=limits))
    upstream.always(completion(usage=None))
    [check] = first_trial(project.regressions.run()).checks
    assert check.status == "fail"
    assert is_breakdown(check)


def test_only_the_answered_attempt_counts_as_time(project, answer, upstream):
    project.regressions.pin(answer, "case", Assertions(min_similarity=None, limits=Limits(seconds=600)))
    busy = Answer([encode({"error": "busy"})], status=429, headers={"retry-after-ms": "30"})
    upstream.script = lambda seen: busy if len(upstream.seen) == 1 else says()(seen)
    trial = first_trial(project.regressions.run())
    seconds = project.node(trial.candidate).meta.duration_ms / 1000
    assert trial.checks[0].detail == f"it took {round(seconds, 9):.3f} s"


def test_a_longer_route_is_over_the_limit_and_is_no_new_baseline(project, record, upstream):
    project.trajectories.pin(record("chat")[2], "pay", RouteAssertions(sequence="none", limits=Limits(steps=3)))
    upstream.script = Route("lookup verify charge .")
    report = project.trajectories.run(RunOptions(update=True))
    assert failures(report) == ["at most 3 steps: it took 4"]
    assert not report.results[0].updated


def test_a_stopped_trial_passes_no_limit(project, record, upstream):
    project.trajectories.pin(record("chat")[2], "pay", RouteAssertions(limits=Limits(steps=3)))
    upstream.script = Route("charge")
    assert first_trial(project.trajectories.run()).checks[-1].status == "skipped"


def test_a_file_has_no_field_that_it_does_not_use(box, project, answer):
    project.trajectories.pin(answer, "route")
    assert not {"limits", "code", "sampling", "results"} & set(file_of(box, "route")["assertions"])


def test_pinning_warns_of_a_limit_that_the_baseline_is_over(project, record, answer):
    case = project.regressions.pin(answer, "case", Assertions(limits=Limits(tokens=12, cost=1)))
    assert case.notes == ["The baseline itself fails `at most 12 tokens`: it took 13."]
    leaf = record("chat")[2]
    route = project.trajectories.pin(leaf, "pay", RouteAssertions(limits=Limits(steps=2)))
    assert route.notes == ["The baseline itself fails `at most 2 steps`: it took 3."]
    assert project.trajectories.pin(leaf, "fits", RouteAssertions(limits=Limits(steps=3))).notes == []
