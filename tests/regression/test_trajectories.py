"""Pinning and running trajectories, on and off the baseline's route."""

import os
import runpy
import shutil
import sys
from unittest import mock

import pytest

from forkmind import Edit, InputError, Judge, RouteAssertions, RunOptions
from forkmind.wire.neutral import Text, ToolCall
from tests.support import ROOT, forked
from tests.support.sandbox import Sandbox
from tests.support.strict import Support

ARGUMENTS = {"charge": {"order": "A-1", "cents": 500}, "cheap": {"order": "A-1", "cents": 1}}
SWAPPED = "sequence: step 2/4: expected [charge] after [lookup], but the order is swapped: got [charge, verify, lookup]"


class Route(Support):
    """Takes the steps that it is given, behind the same strict providers. `.` is an answer in words."""

    def __init__(self, steps):
        super().__init__()
        self._steps = iter(steps.split())

    def _decide(self, answered, said):
        if (step := next(self._steps)) == ".":
            return [Text("Some other words.")]
        return [
            ToolCall(f"new_{next(self._ids)}", name.replace("cheap", "charge"), ARGUMENTS.get(name, {"order": "A-1"}))
            for name in step.split("+")
        ]


def failures(report):
    return [f"{check.name}: {check.detail}" for check in report.results[0].trials[0].checks if check.status == "fail"]


def test_exact_on_a_clean_clone(box, project, record, dialect, upstream, tmp_path):
    project.trajectories.pin(record(dialect)[2], "pay", RouteAssertions(before=[["verify", "charge"]]))
    with Sandbox(tmp_path / "clone", upstream.url) as clone:
        shutil.copytree(box.store / "trajectories", clone.store / "trajectories")
        there = clone.open()

        def run(system, **options):
            upstream.seen.clear()
            return there.trajectories.run(RunOptions(edit=Edit(system=system), **options))

        assert run(None).ok
        assert run("Reverse").ok
        assert run("Be cheap", ignore_args=True).ok
        assert 'got [charge({"order":"A-1","cents":1})]' in failures(run("Be cheap"))[0]
        report = run("Be bold")
        assert failures(report)[0] == "sequence: step 2/3: expected [charge], got [refund]"
        assert len(upstream.seen) == 2
        trial = report.results[0].trials[0]
        assert [there.node(ref).turn.tool_calls[0].name for ref in (trial.baseline, trial.candidate)] == [
            "charge",
            "refund",
        ]


@pytest.mark.parametrize(
    ("wanted", "steps", "failure"),
    [
        ({"sequence": "subsequence"}, "verify+lookup charge . .", None),
        ({"sequence": "subsequence"}, "lookup verify verify charge lookup . .", None),
        ({"sequence": "subsequence"}, "verify+lookup . charge .", None),
        ({"sequence": "subsequence"}, "charge verify+lookup . .", SWAPPED),
        ({"sequence": "subsequence"}, "verify charge . .", "sequence: step 1/4: expected [lookup], but it was never"),
        ({"sequence": "none"}, "charge verify . .", None),
        ({"sequence": "none", "before": [["verify", "charge"]]}, "charge verify . .", "calls verify before charge"),
        ({"sequence": "none"}, "verify cheap", "unverifiable: step 2: the baseline has no result for [charge("),
        ({"sequence": "none", "ignore_args": True}, "verify cheap . .", None),
        ({"sequence": "none"}, "verify " * 13, "step budget: step 13"),
        ({"sequence": "exact"}, "verify+lookup charge lookup", "sequence: step 3/4: expected [], got [lookup]"),
    ],
)
def test_a_model_that_takes_another_route(project, record, upstream, dialect, wanted, steps, failure):
    project.trajectories.pin(record(dialect)[3], "pay", RouteAssertions(**wanted))
    upstream.script = Route(steps)
    problems = failures(project.trajectories.run())
    assert len(upstream.seen) == len(steps.split())
    if failure:
        [problem] = problems
        assert problem.startswith(failure)
    else:
        assert problems == []
        assert upstream.seen[-1].body.count(b"Thanks") == 1


@pytest.mark.parametrize(("steps", "status"), [("verify", "skipped"), ("charge", "fail")])
def test_a_stopped_run_fails_an_order_only_if_it_broke_it(project, record, upstream, steps, status):
    project.trajectories.pin(record("chat")[3], "pay", RouteAssertions(before=[["verify", "charge"]]))
    upstream.script = Route(steps)
    assert [check.status for check in project.trajectories.run().results[0].trials[0].checks] == ["fail", status]


def test_a_stub_is_an_explicit_error_and_is_shown(box, project, record, upstream, monkeypatch):
    project.trajectories.pin(record("messages")[2], "pay", RouteAssertions(sequence="none", not_called=["refund"]))
    monkeypatch.setattr("tests.support.strict.check_messages", lambda body: [])
    upstream.script = Route("verify+refund .")
    out = box.cli("trajectory", "run", "--stub-missing", code=1).out
    assert 'stubbed refund({"order":"A-1"})' in out
    assert "failed  does not call refund" in out
    recorded, stub = upstream.seen[-1].json["messages"][-1]["content"]
    assert "verify done" in str(recorded)
    assert stub["is_error"]
    assert "was not run" in str(stub)


@pytest.mark.parametrize("sequence", ["exact", "subsequence"])
def test_a_path_can_start_late_and_end_in_a_call(project, record, upstream, sequence):
    ids = record("chat")
    assert project.trajectories.pin(ids[1], "pay", RouteAssertions(sequence=sequence), start=ids[1]).route == [
        ["charge"]
    ]
    assert project.trajectories.run().ok
    assert len(upstream.seen) == 1
    with pytest.raises(InputError, match="does not descend"):
        project.trajectories.pin(ids[0], "pay", start=ids[1])


def test_a_detour_survives_translation(project, record, upstream):
    project.trajectories.pin(
        record("responses", "previous_response_id")[3], "pay", RouteAssertions(sequence="subsequence")
    )
    upstream.script = Route("lookup verify charge . .")
    assert project.trajectories.run(RunOptions(edit=Edit(provider="anthropic"))).ok
    assert {seen.path for seen in upstream.seen} == {"/v1/messages"}


def test_the_judge_reads_the_final_answer_and_is_skipped_without_one(project, record, upstream):
    project.trajectories.pin(record("chat")[3], "pay", RouteAssertions(judge=Judge("Polite.")))
    assert failures(project.trajectories.run())[0].startswith("judge: the judge gave no readable score")
    assert upstream.seen[-1].body.count(b"You are welcome.") == 2
    checks = project.trajectories.run(RunOptions(edit=Edit(system="Be bold"))).results[0].trials[0].checks
    assert [(check.name, check.status) for check in checks] == [("sequence", "fail"), ("judge", "skipped")]


def test_update_accepts_a_route_whose_results_are_recorded(project, record, upstream, dialect):
    project.trajectories.pin(record(dialect)[2], "pay")
    upstream.script = Route("verify refund")
    assert not project.trajectories.run(RunOptions(update=True)).ok
    upstream.script = Route("verify charge . " * 2)
    assert project.trajectories.run(RunOptions(update=True)).results[0].updated
    assert project.trajectories.list().items[0].route == [["verify"], ["charge"], []]
    assert project.trajectories.run().ok


def test_the_example_catches_a_refund_behind_the_same_last_sentence(box, monkeypatch, capsys):
    def run_forked(command, *, cwd, env):
        """Run one of the example's commands for real, without Python's start-up."""
        assert command[:3] == [sys.executable, "-m", "forkmind"]
        done = forked.run(command[3:], cwd=cwd, env=env, stdin=b"")
        sys.stdout.write(done.stdout.decode())
        sys.stderr.write(done.stderr.decode())
        return done

    example = ROOT / "examples/support_agent"
    monkeypatch.syspath_prepend(example)
    with mock.patch.dict(os.environ, box.env, clear=True), mock.patch("subprocess.run", run_forked):
        model = runpy.run_path(str(example / "walkthrough.py"))["model"]
    model.shutdown()
    model.server_close()
    out = capsys.readouterr().out
    assert out.count("Your order is settled.") == 2
    assert "PASS  last-words" in out
    assert "step 2/3: expected [charge_card], got [issue_refund]" in out
