"""Blame's search, on a simulated model whose causes are known."""

import asyncio
from collections import defaultdict

import pytest

from forkmind.blame.search import BudgetSpent, ProbeOutcome, Tally, expected_calls, find_causes
from forkmind.blame.search.candidates import Candidates
from forkmind.blame.search.confirming import confirm
from forkmind.blame.search.experiment import Experiment
from tests.support.planted import Part, PlantedModel, leaves_of, tree_of

NOISY = (0.9, 0.03)


def texts(spans):
    return [span.text for span in spans]


def blamed(findings):
    return texts(cause.span for cause in findings.causes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("planted", "role"),
    [
        pytest.param({}, "alone", id="clean"),
        pytest.param({"rates": (0.7, 0.1)}, "alone", id="murky"),
        pytest.param({"rates": NOISY, "fading": 0.7}, "alone", id="fades with unrelated text"),
        pytest.param({"rates": NOISY, "stray": 0.2}, "alone", id="stray answers"),
        pytest.param({"rates": NOISY, "prerequisite_count": 8}, "alone", id="many prerequisites"),
        pytest.param({"rates": NOISY, "cause_count": 3}, "together", id="three together"),
        pytest.param({"rates": NOISY, "cause_count": 3, "rule": any}, "either", id="any of three"),
        pytest.param({"cause_count": 2, "rule": any, "prerequisite_rule": any}, "either", id="task stated twice"),
        pytest.param({"size": 3, "cause_count": 2, "prerequisite_count": 1}, "together", id="no text to spare"),
    ],
)
def test_planted_causes_are_found(planted, role, seed):
    model = PlantedModel(seed=seed, **planted)
    findings = model.search()
    assert findings.verdict == "found"
    assert blamed(findings) == model.causes
    assert {cause.role for cause in findings.causes} == {role}


def test_a_cause_comes_with_its_evidence():
    model = PlantedModel()
    findings = model.search()
    (cause,) = findings.causes
    assert cause.present == Tally(bad=6)
    assert cause.absent == Tally(wanted=6)
    assert cause.control == Tally(bad=6)
    assert cause.absent.interval[1] < cause.present.interval[0]
    assert texts(findings.prerequisites) == model.prerequisites
    assert findings.samples == model.calls
    assert findings.complete


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rate", "verdict"), [(0.0, "chance"), (0.05, "chance"), (0.3, "chance"), (0.6, "chance"), (1.0, "no-cause")]
)
def test_a_behaviour_without_a_cause_is_blamed_on_nothing(rate, verdict, seed):
    findings = PlantedModel(seed=seed, cause_count=0, rates=(rate, rate)).search()
    assert findings.verdict == verdict
    assert findings.causes == []


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_fades_with_any_text_left_out_is_blamed_on_nothing(seed):
    assert PlantedModel(seed=seed, cause_count=0, rates=NOISY, fading=0.9).search().causes == []


def test_a_model_that_any_change_upsets_is_blamed_on_nothing():
    model = PlantedModel(size=20)
    model.outcome = lambda missing, share: ProbeOutcome.WANTED if missing else ProbeOutcome.BAD
    assert model.search().causes == []


def test_confirmation_seldom_passes_an_innocent_suspect():
    async def passes(seed):
        model = PlantedModel(seed=seed, size=5, cause_count=0, prerequisite_count=0, rates=(0.5, 0.5))
        experiment = Experiment(Candidates(tree_of(model.sentences)), model.sample, None)
        return (await confirm(experiment, 0, number=1, spare=set())).is_needed

    async def count():
        return sum([await passes(seed) for seed in range(400)])

    assert asyncio.run(count()) <= 2


def test_the_task_is_never_left_out():
    model = PlantedModel(cause_count=2, prerequisite_count=0)
    tree = tree_of(model.sentences)
    question, cause = model.causes
    task = [leaf for leaf in leaves_of(tree) if leaf.text == question]
    findings = asyncio.run(find_causes(tree, model.sample, task=task, wanted_is_named=False))
    assert blamed(findings) == [cause]
    assert not any(question in missing for missing, _ in model.probes)


@pytest.mark.parametrize("wanted_is_named", [True, False])
def test_a_needed_span_is_the_cause_only_if_no_wanted_behaviour_is_known(wanted_is_named):
    model = PlantedModel(cause_count=0, prerequisite_count=1)
    findings = model.search(wanted_is_named=wanted_is_named)
    assert blamed(findings) == ([] if wanted_is_named else model.prerequisites)


def test_a_prerequisite_is_not_blamed_once_the_model_has_been_seen_to_act_otherwise():
    findings = PlantedModel(cause_count=0, rates=(0.6, 0.6)).search(wanted_is_named=False)
    assert findings.verdict == "chance"


@pytest.mark.parametrize("budget", [0, 10, 30, 50])
def test_a_spent_budget_is_inconclusive(budget):
    findings = PlantedModel(budget=budget).search()
    assert findings.verdict == "inconclusive"
    assert findings.causes == []
    assert f"{len(leaves_of(findings.suspects))} of 200 spans under suspicion" in findings.reason


def test_a_spent_budget_keeps_the_causes_confirmed_so_far():
    needed = PlantedModel(cause_count=2).search().samples
    model = PlantedModel(cause_count=2, budget=needed - 1)
    findings = model.search()
    assert len(findings.causes) == 1
    assert blamed(findings)[0] in model.causes
    assert not findings.complete


def test_another_error_is_not_taken_for_the_end_of_the_budget():
    errors = iter([BudgetSpent(), OSError("The disk is full."), BudgetSpent()])

    async def sample(left_out, count):
        if left_out:
            raise next(errors)
        return [ProbeOutcome.BAD] * count

    with pytest.raises(OSError, match="disk"):
        asyncio.run(find_causes(tree_of(map(str, range(100))), sample))


def test_a_second_search_needs_only_the_samples_of_the_first():
    model = PlantedModel(rates=(0.7, 0.1))
    tree = tree_of(model.sentences)
    recorded = defaultdict(list)

    async def record(left_out, count):
        outcomes = await model.sample(left_out, count)
        recorded[tuple(left_out)] += outcomes
        return outcomes

    async def reuse(left_out, count):
        return [recorded[tuple(left_out)].pop(0) for _ in range(count)]

    first = asyncio.run(find_causes(tree, record))
    assert asyncio.run(find_causes(tree, reuse)) == first


def test_the_first_probes_leave_out_the_end_of_the_request():
    model = PlantedModel()
    model.search()
    first_missing = next(missing for missing, _ in model.probes if missing)
    assert sorted(first_missing) == model.sentences[-len(first_missing) :]


@pytest.mark.parametrize("size", [30, 3000])
def test_calls_grow_with_the_logarithm_of_the_size(size):
    assert PlantedModel(size=size, rates=NOISY).search().samples == pytest.approx(expected_calls(size), rel=0.4)


def test_progress_ends_on_the_cause():
    model = PlantedModel()
    events = []
    model.search(on_progress=events.append)
    assert list(dict.fromkeys(event.stage for event in events)) == ["baseline", "narrowing", "confirming"]
    assert events[0].remaining == 200
    assert texts(events[-1].suspects) == model.causes
    assert events[-1].samples == model.calls


def test_a_request_without_spans_has_no_cause():
    model = PlantedModel(size=0, cause_count=0, prerequisite_count=0)
    assert model.search().verdict == "no-cause"


def test_a_probe_names_the_highest_spans_that_it_leaves_out():
    first, second, third, fourth = map(Part, "abcd")
    whole = Part("cd", (third, fourth))
    assert Candidates([Part("ab", (first, second)), whole]).covering(frozenset({1, 2, 3})) == [second, whole]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cause_count", "rates", "is_greedy"), [(0, (0.5, 0.5), False), (1, (0.8, 0.05), True)])
def test_a_fickle_model_that_repeats_itself_has_no_innocent_span_blamed(cause_count, rates, is_greedy, seed):
    model = PlantedModel(seed=seed, size=100, cause_count=cause_count, prerequisite_count=0, rates=rates, repeats=True)
    assert set(blamed(model.search(is_greedy=is_greedy))) <= set(model.causes)
