"""Running scenarios on variants: the table, its failures, its limits and what is kept of it."""

import asyncio
import json
from contextlib import suppress
from functools import partial

import pytest

from forkmind import Assertions, Edit, InputError, Judge
from forkmind.regression.suites import past
from forkmind.regression.suites.matrix import estimate_matrix, run_matrix
from forkmind.regression.suites.models import MatrixOptions
from forkmind.regression.suites.past import past_results
from forkmind.regression.suites.selection import select_tests
from tests.support.orders import OUTAGE, clerk, dispatched, order_of, pin_order, run

CAREFUL = Edit(model="careful")
BOLD = Edit(model="bold")
PRICES = "".join(
    f"[prices.{model}]\ninput = {rate}\noutput = 0\n"
    for model, rate in [("careful", 1000), ("m", 1000), ("bold", 2000)]
)


@pytest.fixture
def files(box, upstream):
    upstream.script = clerk
    return [pin_order(box, order) for order in range(3)]


def statuses(report, column=0):
    return [scenario.cells[column].status for scenario in report.scenarios]


def names(report):
    return [scenario.name for scenario in report.scenarios]


def test_variants_are_compared_in_one_table(box, project, files):
    report = run(box, variants=[CAREFUL, BOLD], repeat=3)

    counts = [(variant.name, variant.passed, variant.failed) for variant in report.variants]
    assert counts == [("careful", 3, 0), ("bold", 1, 2)]
    assert not report.ok
    assert report.variants[0].steps == 2
    assert report.variants[0].tokens == 26
    assert report.variants[0].cost is None
    assert [variant.unchanged for variant in report.variants] == [3, 0]
    [group] = report.failures
    assert group.divergence.summary == "step 1: issue_refund in place of verify_identity"
    assert [cell.name for cell in group.cells] == ["orders/0", "orders/2"]
    cell = report.scenarios[0].cells[1]
    assert project.node(cell.baseline).turn.tool_calls[0].name == "verify_identity"
    assert project.node(cell.blame_ref).turn.tool_calls[0].name == "issue_refund"
    [comparison] = report.comparisons
    assert comparison.p_value == pytest.approx(2 / 20**2)
    assert comparison.summary.startswith("bold passes less often than careful, beyond chance")


def test_an_outage_is_no_failure_of_the_model(box, upstream, files):
    upstream.script = lambda seen: OUTAGE if seen.json["model"] == "other" and order_of(seen) else clerk(seen)
    report = run(box, variants=[Edit(), Edit(model="other")], repeat=2)

    assert statuses(report, 1) == ["pass", "error", "error"]
    assert not report.ok
    assert report.variants[1].failed == 0
    assert report.variants[1].pass_rate == 1
    assert [group.divergence.summary for group in report.failures] == ["no answer: HTTP 503"]
    assert report.scenarios[1].cells[1].blame_ref is None
    assert report.comparisons[0].scenarios == 1
    assert not report.comparisons[0].beyond_chance


def test_a_judge_without_a_score_is_an_error_unless_another_check_fails(box, upstream):
    pin_order(box, 0, kind="case", judge=Judge(rubric="Polite"))
    pin_order(box, 1, kind="case", judge=Judge(rubric="Polite"), contains=["refunded"])
    upstream.script = lambda seen: clerk(seen) if len(seen.json["messages"]) > 2 else OUTAGE

    assert statuses(run(box)) == ["error", "fail"]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ([], ["orders", "orders/1", "orders/[2]", "orders-eu/1"]),
        (["orders"], ["orders", "orders/1", "orders/[2]"]),
        (["orders/"], ["orders/1", "orders/[2]"]),
        (["*/1", "orders/1"], ["orders/1", "orders-eu/1"]),
        (["orders/[2]"], ["orders/[2]"]),
    ],
)
def test_selection(box, patterns, expected):
    for name in ("orders/1", "orders-eu/1"):
        pin_order(box, 1, name)
    for name in ("orders", "orders/[2]"):
        pin_order(box, 1, name, kind="case")

    assert [entry.name for entry in select_tests(box.store, patterns, None).chosen] == expected


def test_a_damaged_file_may_belong_to_the_suite(box, files):
    files[2].write_text("{")

    assert len(select_tests(box.store, ["orders"], None).unusable) == 1
    assert select_tests(box.store, ["orders/1"], None).unusable == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["orders", "ordres"]}, "No test or suite fits 'ordres'. There is: orders"),
        ({"variants": [CAREFUL, BOLD], "update": True}, "cannot be updated from several variants"),
        ({"variants": [BOLD] * 21}, "21 variants"),
        ({"variants": [BOLD, Edit(replace={"Be shy.": "Be bold."})]}, "matches nothing"),
        ({"variants": [BOLD, Edit(provider="nobody")]}, "nobody"),
        ({"max_cost": 1}, "The price of careful is unknown"),
        ({"failed": True}, "has an earlier result"),
    ],
)
def test_refusals_come_before_any_call(box, upstream, files, options, message):
    with pytest.raises(InputError, match=message):
        run(box, **options)
    assert upstream.seen == []


def test_a_replacement_that_misses_some_scenarios_is_told(box, files):
    pin_order(box, 2, manner="Take care.")
    report = run(box, edit=Edit(replace={"Be careful.": "Be bold."}))

    assert statuses(report) == ["fail", "pass", "pass"]
    assert [scenario.cells[0].unchanged for scenario in report.scenarios] == [False, False, True]
    assert "changes only 2 of 3 scenarios" in report.notes[0]
    assert "matches nothing here" in report.scenarios[2].cells[0].notes[0]


def test_the_estimate_has_each_variants_prices_and_warnings(box, upstream, files):
    box.configure_project(PRICES)

    def estimate(edit):
        return dispatched(box, partial(estimate_matrix, options=MatrixOptions(edit=edit, repeat=2)))

    assert estimate(BOLD).calls == 12
    assert estimate(BOLD).cost == pytest.approx(2 * estimate(Edit()).cost)
    assert "flattens 3 prompts" in estimate(Edit(system="Be bold.")).notes[0]
    assert upstream.seen == []


def test_a_limit_leaves_tests_not_run(box, upstream, files):
    report = run(box, max_calls=3)

    assert len(upstream.seen) == 3
    assert statuses(report) == ["pass", "not_run", "not_run"]
    assert report.stopped == "It reached the limit of 3 calls."
    assert not report.ok
    assert past_results(box.store, "orders")[0].partial


def test_the_cost_stays_within_its_limit(box, files):
    box.configure_project(PRICES)
    report = run(box, max_cost=0.15, repeat=10, jobs=1)

    assert 0 < report.cost <= 0.15
    assert 0 < report.scenarios[0].cells[0].trials < 10
    assert statuses(report) == ["not_run"] * 3


def test_a_cancelled_run_keeps_what_it_has_and_forgets_no_failure(box, files):
    run(box, edit=BOLD)
    reports = []

    async def cancel_after_one(dispatcher):
        options = MatrixOptions(jobs=1)
        task = asyncio.create_task(
            run_matrix(dispatcher, options, on_finished=lambda cell: task.cancel(), on_interrupted=reports.append)
        )
        with suppress(asyncio.CancelledError):
            await task

    dispatched(box, cancel_after_one)

    assert statuses(reports[0]) == ["pass", "not_run", "not_run"]
    assert names(run(box, failed=True)) == ["orders/1", "orders/2"]


def test_what_a_limit_kept_from_running_has_not_passed(box, files):
    run(box)
    run(box, max_calls=3)
    assert names(run(box, failed=True)) == ["orders/1", "orders/2"]
    assert names(run(box, failed=True)) == []


def test_only_what_failed_last(box, upstream, files):
    run(box, edit=BOLD)
    renamed = json.loads(files[2].read_text()) | {"name": "orders/renamed"}
    files[2].write_text(json.dumps(renamed))
    assert names(run(box, failed=True, edit=BOLD)) == ["orders/0", "orders/renamed"]

    run(box, only=["orders/0"])
    mended = run(box, failed=True)
    assert names(mended) == ["orders/renamed"]
    assert mended.notes == ["Some of these tests did not pass on a variant that this run lacks: bold."]

    pin_order(box, 3)
    nothing = run(box, failed=True)
    assert nothing.run is None
    assert nothing.notes[0] == "No test failed when it last ran, so none was run."
    assert "1 of the 4 tests" in nothing.notes[1]


def test_a_file_that_is_spoilt_during_the_run_is_not_a_pass(box, files):
    work = partial(run_matrix, options=MatrixOptions(), on_estimate=lambda estimate: files[1].write_text("{"))
    report = dispatched(box, work)

    assert statuses(report) == ["pass", "not_run", "pass"]
    assert "is not usable" in report.problems[0]


def test_past_results_are_bounded_and_hold_no_text(box, files, monkeypatch):
    monkeypatch.setattr(past, "KEPT_RESULTS", 1)
    run(box)
    whole = run(box, edit=Edit(replace={"Be careful.": "Be bold."}))
    run(box, only=["orders/0"])
    latest = run(box, only=["orders/1"])

    assert [result.run for result in past_results(box.store)] == [whole.run, latest.run]
    assert past_results(box.store, "orders")[0].variants == whole.variants
    kept = "".join(path.read_text() for path in (box.store / "test-results").iterdir())
    assert [text for text in ("Be bold", "customer", "Settle") if text in kept] == []


def test_a_pass_that_checked_nothing_says_so(box, project, answer):
    project.trajectories.pin(answer, "a")
    project.regressions.pin(answer, "b", Assertions(min_similarity=None))
    project.regressions.pin(answer, "c")
    no_tools, no_check, similar = [scenario.cells[0] for scenario in run(box).scenarios]
    assert no_tools.notes[0].startswith("It has no tools, so any wording passes.")
    assert no_check.notes[0].startswith("It has no check, so any answer passes.")
    assert similar.notes == []


def test_a_cost_limit_of_nothing_sends_nothing(box, upstream, files):
    box.configure_project(PRICES)
    pin_order(box, 3, kind="case")
    report = run(box, max_cost=0)
    assert upstream.seen == []
    assert report.stopped == "Another call could pass the limit of $0."


def test_a_prompt_file_that_is_a_template_is_pointed_out(box, project, answer):
    (box.dir / "prompt.txt").write_text("You serve {customer}.")
    project.regressions.pin(answer, "case", system_file="prompt.txt")
    [note] = run(box).scenarios[0].cells[0].notes
    assert note.startswith("prompt.txt is sent with {customer} not filled in.")
    assert run(box, edit=Edit(system="Be brief.")).scenarios[0].cells[0].notes == []
