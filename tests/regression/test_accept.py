"""Giving a test a new baseline: by accepting a trial, by updating, and by pinning its name again."""

import json
import shlex
import shutil

import pytest

from forkmind import Assertions, Edit, InputError, Judge, RouteAssertions, RunOptions
from tests.regression.test_credentials import TOKEN, TOOL
from tests.regression.test_trajectories import Route, failures
from tests.support import user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox
from tests.support.upstream import says


@pytest.fixture
def paid(record, monkeypatch):
    """The leaf of a recorded payment. From then on, the strict provider takes a stub for a tool's result."""
    leaf = record("chat")[2]
    monkeypatch.setattr("tests.support.strict.check_chat", lambda body: [])
    return leaf


def first_trial(report):
    return report.results[0].trials[0]


def file_of(box, name):
    return json.loads(next(box.store.glob(f"*/{name}.json")).read_text())


def test_accept_takes_the_trial_that_is_named_and_keeps_the_checks(box, project, answer, upstream):
    project.regressions.pin(answer, "case", Assertions(not_contains=["sorry"], min_similarity=0.9))
    checks = file_of(box, "case")["assertions"]
    replies = iter(["The first try.", "A second go."])
    upstream.script = lambda seen: says(next(replies))(seen)
    report = project.regressions.run(RunOptions(repeat=2, jobs=1, edit=Edit(model="newer")))
    upstream.reset()
    pin = project.regressions.accept("case", first_trial(report).accept_ref)
    assert pin.baseline == "The first try."
    assert pin.model == "newer"
    assert file_of(box, "case")["assertions"] == checks
    assert upstream.seen == []


def test_accept_says_which_checks_still_fail(project, answer, upstream):
    project.regressions.pin(answer, "case", Assertions(contains=["OK"]))
    upstream.script = says("No.")
    [note] = project.regressions.accept("case", first_trial(project.regressions.run()).accept_ref).notes
    assert "fails `contains 'OK'`" in note


def test_accept_refuses_a_call_that_is_no_trial_of_the_test(project, answer, upstream):
    project.regressions.pin(answer, "case", Assertions(judge=Judge("Polite.")))
    project.regressions.pin(answer, "other")
    others_trial = first_trial(project.regressions.run(RunOptions(only=["other"]))).accept_ref
    project.regressions.run(RunOptions(only=["case"]))
    judges_call = project.node("HEAD").id
    for ref in (f"{answer}@1", others_trial, judges_call):
        with pytest.raises(InputError, match="is no answer that the case"):
            project.regressions.accept("case", ref)


def test_the_printed_command_accepts_and_leaves_a_credential_masked(box, upstream):
    box.env["DESK"] = TOKEN
    with Recorder(box) as recorder:
        box.cli("regression", "pin", recorder.chat(user("One"), tools=[TOOL]).node_id, "--name", "desk")
    upstream.script = says("Quite different.")
    printed = box.cli("regression", "run", code=1).out
    [command] = [line for line in printed.splitlines() if "regression accept" in line]
    box.cli(*shlex.split(command.partition("forkmind ")[2]))
    assert file_of(box, "desk")["request"]["tools"][0]["headers"] == {"Authorization": "Bearer {{env:DESK}}"}
    box.cli("regression", "run")


def test_a_late_route_is_accepted_on_a_clean_clone(box, project, record, upstream, dialect, tmp_path):
    ids = record(dialect)
    project.trajectories.pin(ids[2], "pay", start=ids[1])
    with Sandbox(tmp_path / "clone", upstream.url) as clone:
        shutil.copytree(box.store / "trajectories", clone.store / "trajectories")
        tests = clone.open().trajectories
        trial = first_trial(tests.run(RunOptions(edit=Edit(system="Be bold"))))
        pin = tests.accept("pay", trial.accept_ref)
        assert pin.route == [["refund"]]
        assert "now ends at step 1 of its former 2" in pin.notes[0]
        assert tests.run().ok


def test_a_route_that_is_followed_to_its_end_still_fails_and_is_accepted_whole(project, paid, upstream):
    project.trajectories.pin(paid, "pay")
    upstream.script = Route("verify+lookup refund . " * 2)
    report = project.trajectories.run(RunOptions(keep_going=True, stub_missing=True))
    assert failures(report) == ["sequence: step 2/3: expected [charge], got [refund]"]
    pin = project.trajectories.accept("pay", first_trial(report).accept_ref)
    assert pin.route == [["verify", "lookup"], ["refund"], []]
    assert project.trajectories.run().ok


def test_the_advice_of_an_update_works_and_the_stub_stays_visible(box, paid, upstream):
    box.cli("trajectory", "pin", paid, "--name", "pay")
    upstream.script = Route("verify+lookup refund " + "verify+lookup refund . " * 2)
    advice = box.cli("trajectory", "run", "--update", code=1).out
    assert "--stub-missing" in advice
    assert "own assertions" not in advice
    assert "baseline updated" in box.cli("trajectory", "run", "--update", "--stub-missing").out
    assert "The baseline answers [refund] with a tool error" in box.cli("trajectory", "run").out


def test_a_trial_without_an_answer_cannot_be_accepted(project, record):
    project.trajectories.pin(record("chat")[2], "pay")
    assert first_trial(project.trajectories.run(RunOptions(edit=Edit(model="retired")))).accept_ref is None


def test_pinning_a_name_again_starts_from_its_checks(box, project, answer):
    (box.dir / "prompt.txt").write_text("Be brief.")
    pin = ("regression", "pin", answer, "--name", "case")
    box.cli(*pin, "-c", "OK", "-s", 0.8, "--not-tool", "refund", "-j", "Polite.", "--system-file", "prompt.txt")
    again = box.json(*pin, "-c", "O", "--judge-threshold", 0.9)
    assert again["checks"] == ["contains 'O'", "similarity 0.8", "never refund", "judge 0.9"]
    from_python = project.regressions.pin(answer, "case")
    assert from_python.checks == again["checks"]
    assert from_python.system_file == "prompt.txt"
    assert box.json(*pin, "--reset")["checks"] == ["similarity 0.3"]


def test_pinning_a_route_again_starts_from_its_checks(box, project, answer):
    assertions = RouteAssertions(sequence="none", ignore_args=True, before=[["a", "b"]])
    checks = project.trajectories.pin(answer, "route", assertions).checks
    assert box.json("trajectory", "pin", answer, "--name", "route")["checks"] == checks
    assert project.trajectories.pin(answer, "route").checks == checks
    assert project.trajectories.pin(answer, "route", RouteAssertions()).checks == ["sequence exact"]


def test_a_verdict_is_lost_when_the_prompt_file_changes(box, project, answer):
    prompt = box.dir / "prompt.txt"
    prompt.write_text("Be brief.")
    project.regressions.pin(answer, "case", system_file="prompt.txt")
    cases, _ = box.start().http("POST", "/api/ui/tests/run/case", {"only": ["case"]}).json
    assert cases["rows"][0]["result"] is not None
    prompt.write_text("Be bold.")
    cases, _ = box.http("GET", "/api/ui/tests").json
    assert cases["rows"][0]["result"] is None
