"""Fitting a test's checks to samples of its unchanged request."""

import itertools
import json
import random

import pytest

from forkmind import Assertions, CodeCheck, InputError, Judge, RouteAssertions
from forkmind.regression.calibration import similarity_for
from tests.regression.test_accept import file_of
from tests.support import encode, user
from tests.support.recording import Recorder
from tests.support.upstream import Answer, completion, says

BASELINE = "cats sleep most of the day"
REWORDED = ["cats nap through a long day", "all day cats lie in sunlight", "a cat dozes most hours of life"]


@pytest.fixture
def fact(box):
    with Recorder(box) as recorder:
        return recorder.chat(user("A fact about cats?"), reply=BASELINE).node_id


@pytest.fixture
def lookup(box):
    with Recorder(box) as recorder:
        return recorder.chat(user("Find it"), reply="", calls=[("c", "find", {})]).node_id


def in_turn(texts):
    replies = itertools.cycle(texts)
    return lambda seen: says(next(replies))(seen)


def calls_in_turn(tools):
    names = itertools.cycle(tools.split())
    return lambda seen: Answer([encode(completion("", [("c", next(names), {})]))])


def test_a_calibrated_case_passes_rewording_and_fails_another_subject(project, fact, upstream):
    project.regressions.pin(fact, "cats")
    upstream.script = in_turn(REWORDED)
    assert not project.regressions.run().ok
    assert project.regressions.calibrate("cats", samples=6).ok
    assert project.regressions.run().ok
    upstream.script = says("Stocks fell sharply today")
    assert not project.regressions.run().ok


def test_a_fresh_sample_rarely_misses_the_minimum():
    draw = random.Random(1)
    misses = 0
    for _ in range(400):
        *samples, fresh = (draw.betavariate(8, 20) for _ in range(11))
        misses += fresh < (similarity_for(samples) or 0)
    assert misses <= 20


def test_it_says_when_similarity_can_tell_nothing(project, fact, upstream):
    project.regressions.pin(fact, "cats")
    upstream.script = in_turn([BASELINE, "Felines purr"])
    [test] = project.regressions.calibrate(samples=3).tests
    assert "cannot tell" in test.pin.notes[0]
    assert "passes with any answer" in test.pin.notes[1]


def test_samples_ask_no_judge_and_run_no_code(box, project, fact, upstream):
    project.regressions.pin(fact, "cats", Assertions(judge=Judge("True."), code=[CodeCheck(command="touch ran")]))
    pinned = file_of(box, "cats")["assertions"]
    upstream.script = says(BASELINE)
    project.regressions.calibrate(samples=3)
    assert len(upstream.seen) == 3
    assert not (box.store.parent / "ran").exists()
    assert file_of(box, "cats")["assertions"] == pinned | {"minSimilarity": 0.8}


def test_errors_are_no_samples(box, project, fact, upstream):
    project.regressions.pin(fact, "cats")
    upstream.always(Answer([encode({"error": "no"})], status=400))
    assert not project.regressions.calibrate(samples=3).ok
    assert file_of(box, "cats")["assertions"]["minSimilarity"] == 0.3


def test_a_spent_budget_keeps_what_was_calibrated(project, fact, upstream):
    project.regressions.pin(fact, "first")
    project.regressions.pin(fact, "second")
    upstream.script = says(BASELINE)
    assert not project.regressions.calibrate(samples=5, max_calls=5).ok
    assert len(upstream.seen) == 5
    assert [pin.checks for pin in project.regressions.list().items] == [["similarity 0.8"], ["similarity 0.3"]]


def test_a_cost_limit_needs_a_price(project, fact, upstream):
    project.regressions.pin(fact, "cats")
    with pytest.raises(InputError, match="price of m is unknown"):
        project.regressions.calibrate(max_cost=1)
    assert upstream.seen == []


@pytest.mark.parametrize(
    ("tools", "sampling", "finding"),
    [
        ("find", None, "takes one trial"),
        ("find find find find list", {"repeat": 5, "minPassRate": 0.4}, "5 trials, of which 2 must pass"),
        ("find list list list list", None, "would tell nothing"),
        ("find find find find erase", None, "failed `does not call erase`"),
    ],
)
def test_a_trajectory_gets_a_pass_rate(box, project, lookup, upstream, tools, sampling, finding):
    project.trajectories.pin(lookup, "route", RouteAssertions(not_called=["erase"]))
    upstream.script = calls_in_turn(tools)
    [test] = project.trajectories.calibrate(samples=5).tests
    assert finding in test.pin.notes[0]
    assert file_of(box, "route")["assertions"].get("sampling") == sampling


def test_pinning_a_run_calibrates_each_test_and_tells_the_cost_first(box, upstream):
    with Recorder(box, "abc123") as recorder:
        recorder.chat(user("Cats?"), reply=BASELINE)
        recorder.chat(user("Kittens?"), reply=BASELINE)
    upstream.script = says(BASELINE)
    done = box.cli("regression", "pin", "--run", "abc123", "--name", "pets", "--calibrate", 3, "--json")
    assert done.err.startswith("Calibrating takes about 6 calls")
    assert [pin["checks"] for pin in json.loads(done.out)["new"]] == [["similarity 0.8"]] * 2


def test_a_calibration_that_is_cut_short_fails_the_command(box, fact):
    done = box.cli("regression", "pin", fact, "--name", "cats", "--calibrate", 5, "--max-calls", 2, code=1)
    assert "Pinned 1 test, and calibrated 0." in done.err
