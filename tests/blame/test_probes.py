"""Blame's calls: their limits, their failures, Ctrl-C, and their removal."""

import itertools
import json
import signal
import threading

import pytest

from tests.livebranch.background import in_background
from tests.support.blamed import CAUSE, NAMED, record_refund, refunds_with
from tests.support.upstream import Answer

OVERLOADED = Answer([b'{"error":{"message":"overloaded"}}'], status=503, headers={"retry-after": "0"})


@pytest.fixture
def leaf(box, upstream):
    upstream.script = refunds_with(CAUSE)
    return record_refund(box)


def test_failed_calls_are_counted_and_asked_again(box, upstream, leaf):
    numbers = itertools.count()
    upstream.script = lambda seen: OVERLOADED if next(numbers) % 4 == 0 else refunds_with(CAUSE)(seen)

    report = box.open().blame(leaf, **NAMED, retries=0, jobs=1)

    assert [cause.text for cause in report.causes] == [CAUSE]
    assert report.calls == len(upstream.seen)
    assert report.failed == (report.calls + 3) // 4


def test_a_sentence_is_not_blamed_because_calls_fail_without_it(box, upstream, leaf):
    upstream.script = lambda seen: refunds_with("")(seen) if CAUSE.encode() in seen.body else OVERLOADED

    report = box.open().blame(leaf, **NAMED)

    assert report.verdict == "inconclusive"
    assert "overloaded" in report.reason


def test_retries_do_not_pass_the_limit_of_calls(box, upstream, leaf):
    upstream.always(OVERLOADED)

    report = box.json("blame", leaf, "--yes", "--max-calls", 5, code=1)

    assert report["calls"] == 5
    assert len(upstream.seen) == 5


def test_the_cost_is_estimated_and_its_limit_is_kept(box, leaf):
    box.configure_project("[prices.m]\ninput = 1000\noutput = 0\n")  # A cent a call.
    project = box.open()
    estimate = project.estimate_blame(leaf)

    report = project.blame(leaf, max_cost=0.105)

    assert estimate.cost == pytest.approx(estimate.calls / 100)
    assert report.verdict == "inconclusive"
    assert report.cost == pytest.approx(0.1)


def test_ctrl_c_prints_and_stores_how_far_it_got(box, upstream, leaf):
    is_waiting = threading.Event()

    def answer(seen):
        if CAUSE.encode() not in seen.body:
            is_waiting.set()
            seen.wait_for_hang_up()
        return refunds_with(CAUSE)(seen)

    upstream.script = answer
    with in_background(box, "blame", leaf, "--yes", "--json") as process:
        assert is_waiting.wait(60)
        process.send_signal(signal.SIGINT)
        report = json.load(process.stdout)
        process.wait(30)

    assert process.returncode == 130
    assert report["interrupted"]
    assert report["baseline"]["rate"] == 1
    assert box.open().blame_reports()[0].id == report["id"]


@pytest.mark.both_engines
@pytest.mark.parametrize(("command", "nodes_left"), [(["rm", "HEAD"], 2), (["prune", "--run", "r"], 0)])
def test_probes_and_reports_go_with_their_call(box, leaf, command, nodes_left):
    project = box.open()
    project.blame(leaf, **NAMED, max_calls=14)

    box.cli(*command, "--yes")

    assert project.stats().nodes == nodes_left
    assert project.blame_reports() == []
    assert project.verify().ok


def test_a_purge_takes_the_probes_and_counts_only_the_conversation(box, leaf):
    project = box.open()
    project.blame(leaf, **NAMED, max_calls=14)

    done = box.cli("context", "save", "--from-node", leaf, "--purge")

    assert "Removed 3 of its 3 nodes" in done.err
    assert project.stats().nodes == 0
