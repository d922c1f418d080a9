"""Checks that are the user's own function or command, and the permission that they need."""

import json

import pytest

from forkmind import Assertions, CodeCheck, InputError, Limits, RouteAssertions, RunOptions
from forkmind.regression.results import is_breakdown
from tests.regression.test_accept import file_of, first_trial
from tests.support import user

FUNCTIONS = """
def passes(trial): return trial["text"] == "OK"
def refuses(trial): return False
def asserts(trial): assert trial["text"] == "No", "too\\nagreeable"
def forgets(trial): print("looks fine")
def exits(trial): raise SystemExit(0)
"""
MARKS = Assertions(code=[CodeCheck(command="touch ran")])


@pytest.fixture
def folder(box):
    (box.store.parent / "checks.py").write_text(FUNCTIONS)
    return box.store.parent


def outcome_of(check):
    return "broke" if is_breakdown(check) else check.status


@pytest.mark.parametrize(
    ("check", "outcome", "detail"),
    [
        (CodeCheck(function="checks.py:passes"), "pass", ""),
        (CodeCheck(function="checks.py:refuses"), "fail", "it returned False"),
        (CodeCheck(function="checks.py:asserts"), "fail", "too agreeable"),
        (CodeCheck(function="checks.py:forgets"), "broke", "but returned None"),
        (CodeCheck(function="checks.py:exits"), "broke", "it raised SystemExit at checks.py:6"),
        (CodeCheck(command="grep -q OK"), "pass", ""),
        (CodeCheck(command="echo rude; exit 1"), "fail", "it exited 1: rude"),
        (CodeCheck(command="./missing"), "broke", "it exited 127"),
        (CodeCheck(command="sleep 100 & wait", timeout_s=0.05), "broke", "stopped after 0.05 s"),
    ],
)
def test_how_a_check_ends(project, answer, folder, check, outcome, detail):
    project.regressions.pin(answer, "case", Assertions(code=[check]))
    report = project.regressions.run(allow_code=True)
    result = first_trial(report).checks[-1]
    assert outcome_of(result) == outcome
    assert detail in result.detail
    assert report.ok == (outcome == "pass")


def test_a_check_receives_the_whole_route(project, record, folder):
    project.trajectories.pin(record("chat")[2], "pay", RouteAssertions(code=[CodeCheck(command="cat > trial.json")]))
    project.trajectories.run(allow_code=True)
    trial = json.loads((folder / "trial.json").read_text())
    assert trial["toolCalls"][-1] == {"name": "charge", "args": {"order": "A-1", "cents": 500}}
    assert trial["steps"] == trial["baseline"]["steps"]
    assert trial["request"]["messages"][-1]["role"] == "tool"


def test_nothing_in_the_project_allows_code_and_nothing_is_sent(box, answer, folder, upstream):
    (folder / ".env").write_text("FORKMIND_ALLOW_CODE=1\n")
    (box.store / "config.toml").write_text("allow_code = true\n")
    cases = box.open().regressions
    cases.pin(answer, "a-plain")
    cases.pin(answer, "b-coded", MARKS)
    with pytest.raises(InputError, match="would run the command touch ran"):
        cases.run()
    assert upstream.seen == []
    assert not (folder / "ran").exists()


def test_the_environment_allows_code(box, answer, folder):
    box.env["FORKMIND_ALLOW_CODE"] = "1"
    cases = box.open().regressions
    cases.pin(answer, "case", MARKS)
    cases.run()
    assert (folder / "ran").exists()


@pytest.mark.parametrize(("function", "problem"), [("gone.py:passes", "does not exist"), ("checks.py:pases", "no `p")])
def test_a_missing_function_costs_nothing(project, answer, folder, upstream, function, problem):
    project.regressions.pin(answer, "case", Assertions(code=[CodeCheck(function=function)]))
    with pytest.raises(InputError, match=problem):
        project.regressions.run(allow_code=True)
    assert upstream.seen == []


@pytest.mark.parametrize(
    "check", [CodeCheck(), CodeCheck(function="a.py:b", command="c"), CodeCheck(function="a"), CodeCheck(command=" ")]
)
def test_a_check_that_could_never_run_is_not_pinned(project, answer, check):
    with pytest.raises(InputError):
        project.regressions.pin(answer, "case", Assertions(code=[check]))
    assert project.regressions.list().items == []


def test_checks_outlive_every_new_baseline(box, project, answer):
    project.regressions.pin(answer, "case", Assertions(min_similarity=0.12, limits=Limits(tokens=99), code=MARKS.code))
    pinned = file_of(box, "case")["assertions"]
    project.regressions.accept("case", first_trial(project.regressions.run(allow_code=True)).accept_ref)
    assert project.regressions.run(RunOptions(update=True), allow_code=True).results[0].updated
    project.regressions.pin(answer, "case")
    assert file_of(box, "case")["assertions"] == pinned


def test_flags_change_only_what_they_name(box, answer):
    def checks_after(*flags):
        return box.json("trajectory", "pin", answer, "--name", "route", *flags)["checks"][1:]

    checks_after("--limit-steps", 2, "--limit-tokens", 50, "--check-command", "true", "--check-timeout", 5)
    assert checks_after("--limit-tokens", 0) == ["at most 2 steps", "command true"]
    assert "--allow-code" in box.cli("trajectory", "run", code=2).err
    assert box.json("trajectory", "run", "--allow-code")["ok"]
    assert checks_after("--check-command", "") == ["at most 2 steps"]


@pytest.mark.parametrize("plural", ["regressions", "trajectories"])
def test_http_can_neither_pin_nor_allow_code(served, plural):
    node = served.chat(user("One")).id
    coded = {"name": "coded", "assertions": {"code": [{"command": "true"}]}}
    assert "cannot be pinned" in served.http("POST", f"/api/{plural}", {"ref": node, **coded}).body.decode()
    assert "cannot be pinned" in served.http("POST", f"/api/{plural}/pin-run", {"run": "r", **coded}).body.decode()
    assert served.http("POST", f"/api/{plural}/run", {"allowCode": True}).status == 400


def test_http_may_pin_again_with_the_code_that_a_test_has(served):
    node = served.chat(user("One")).id
    served.cli("regression", "pin", node, "--name", "kept", "--check-command", "true")

    def status_with(command):
        body = {"ref": node, "name": "kept", "assertions": {"code": [{"command": command}]}}
        return served.http("POST", "/api/regressions", body).status

    assert status_with("true") == 200
    assert status_with("false") == 400
