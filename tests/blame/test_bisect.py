"""Bisect with a real program, whose reruns each get a copy of its files."""

import json
import signal

import pytest

from forkmind import InputError
from forkmind.blame.bisect import step_search
from tests.livebranch.background import in_background
from tests.support import encode, eventually, need
from tests.support.upstream import Answer, completion

# Asks three questions, adds each answer to a file, and fails if one is a slip.
AGENT = """
for step in 1 2 3; do
  question="Step $step. $(cat brief)"
  body='{"model":"gpt-4o","messages":[{"role":"system","content":"Work."},{"role":"user","content":"'$question'"}]}'
  curl -s $OPENAI_BASE_URL/chat/completions -d "$body" >> answers
done
! grep -q slip answers
"""


def answering(text):
    return Answer([encode(completion(text, model="gpt-4o"))])


@pytest.fixture(autouse=True)
def fewer_reruns(monkeypatch):
    """How much evidence is enough is tested in simulation, where a rerun costs nothing."""
    monkeypatch.setattr(step_search, "_CERTAIN_OF_A_STEP", 0.8)
    monkeypatch.setattr(step_search, "_CERTAIN", 0.7)
    monkeypatch.setattr(step_search, "_LIKELY", 0.5)
    monkeypatch.setattr(step_search, "_MOST_USELESS_IN_A_ROW", 1)
    monkeypatch.setattr(step_search, "_MOST_USELESS_AT_THE_START", 1)


@pytest.fixture
def project(box, upstream, monkeypatch):
    """Has the run `base`, which slipped at step 2. The model is now flawless."""
    need("curl", "curl")
    monkeypatch.chdir(box.dir)
    (box.dir / "brief").write_text("Count.")
    upstream.script = lambda seen: answering("slip" if b"Step 2" in seen.body else "fine")
    box.cli("run", "--name", "base", "--workspace", ".", "--", "sh", "-c", AGENT, code=1)
    upstream.reset(lambda seen: answering("fine"))
    return box.open()


def test_the_step_is_shown_beside_an_answer_that_worked_and_the_probes_stay_out_of_sight(box, project):
    head = project.node("HEAD")
    answers = (box.dir / "answers").read_text()
    done = box.cli("bisect", "last", "--yes", "--jobs", 2)
    assert done.out.startswith("Step 2 of 3 spoiled the run.")
    assert ["slip", "fine"] in [line.split() for line in done.out.splitlines()]
    assert done.err.count("tools are real") == 1
    assert (box.dir / "answers").read_text() == answers
    assert [run.name for run in project.runs().items] == ["base"]
    assert project.run("last").name == "base"
    assert project.node("HEAD").id == head.id
    assert project.node("base:2").turn.text == "slip"
    assert len(project.log().items) == 3
    assert project.blame("base:2", contains="slip").baseline.count == 0  # What the reruns were served is no sample.

    project.remove("base:3")
    assert not project.search("Step 3").items
    assert all("Step 3" not in node.prompt for node in project.log(probes=True).items)

    project.prune(run="base")
    assert not list(project.nodes())


def test_blame_goes_on_into_the_step(box, upstream):
    need("curl", "curl")
    (box.dir / "brief").write_text("Count the figures. Skip the totals. Answer in French.")

    def calling(tool):
        return Answer([encode(completion(None, [("c1", tool, {})]))])

    upstream.script = lambda seen: calling("slip" if b"Step 3" in seen.body else "count")
    box.cli("run", "--workspace", ".", "--", "sh", "-c", AGENT, code=1)

    def model(seen):
        """The reruns are lucky, and blame's probes are not."""
        is_probe = "curl" not in seen.headers.get("user-agent", "")
        return calling("slip" if is_probe and b"Skip the totals" in seen.body else "count")

    upstream.reset(model)
    report = box.json("bisect", "last", "--blame", "--yes")
    assert report["step"] == 3
    assert [cause["text"].strip() for cause in report["blame"]["causes"]] == ["Skip the totals."]
    assert report["calls"] == len(upstream.seen)


def test_a_judge_decides_and_its_calls_count(project, upstream):
    def model(seen):
        if b"rubric" not in seen.body:
            return answering("fine")
        return answering(json.dumps({"score": 0 if b"slip" in seen.body else 1}))

    upstream.script = model
    bisection = project.bisect("base", judge="Every answer is sound.", max_reruns=2)
    assert [probe.passed for probe in bisection.probes] == [False, True]
    assert "limit of 2 reruns" in bisection.reason
    assert bisection.calls == len(upstream.seen)


def test_a_failure_that_does_not_reproduce_calls_no_model(project, upstream):
    assert project.bisect("base", check="true").verdict == "not-reproduced"
    assert not upstream.seen


def test_a_failure_that_always_happens_points_to_blame(box, project):
    done = box.cli("bisect", "base", "--check", "echo no such luck; false", "--yes", code=1)
    assert done.out.startswith("The failure always happens: 0 of")
    assert "no such luck" in done.err
    assert "forkmind blame" in done.err


def test_what_cannot_be_decided_is_inconclusive(project):
    for keywords, reason in [
        ({"check": "no-such-command"}, "names a command that is missing"),
        ({"check": "sleep 60", "timeout_s": 0.2}, "did not end within 0.2 s"),
        ({"judge": "It is sound."}, "has no score"),
        ({"max_calls": 0}, "limit of 0 live calls"),
    ]:
        bisection = project.bisect("base", **keywords)
        assert bisection.verdict == "inconclusive"
        assert reason in bisection.reason


def test_a_rerun_that_leaves_the_recording_early_is_no_evidence(box, project, upstream):
    (box.dir / "brief").write_text("Do something else.")
    bisection = project.bisect("base")
    assert "left the recording too early" in bisection.reason
    assert not bisection.tallies
    assert project.bisect("base", restore_all=True, max_reruns=1).probes[0].passed is False


def test_a_provider_error_saves_no_run(project, upstream):
    upstream.always(Answer([b'{"error":{"message":"Overloaded"}}'], status=503))
    bisection = project.bisect("base")
    assert "The provider failed: Overloaded" in bisection.reason
    assert [tally.step for tally in bisection.tallies] == [None]


def test_ctrl_c_ends_the_reruns_and_keeps_the_evidence(box, project):
    waiting = box.home / "waiting"
    check = f"! grep -q slip answers && touch {waiting} && sleep 600"
    with in_background(box, "bisect", "base", "--check", check, "--yes", "--json") as process:
        eventually(waiting.exists)
        process.send_signal(signal.SIGINT)
        report = json.load(process.stdout)
    assert report["interrupted"]
    assert report["tallies"][-1] == {"step": None, "passed": 0, "reruns": 1}


def test_nothing_runs_without_consent_or_with_bad_options(box, project):
    done = box.cli("bisect", "base", code=2)
    assert "3 steps take about 10 reruns" in done.err
    assert "--yes" in done.err
    assert box.json("bisect", "base", "--dry-run")["reruns"] == 10
    for keywords, message in [
        ({"check": "true", "judge": "Good."}, "Give one"),
        ({"check": "if true"}, "cannot read the check"),
        ({"workspace": "missing"}, "not a folder"),
        ({"jobs": 0}, "at least 1"),
    ]:
        with pytest.raises(InputError, match=message):
            project.bisect("base", **keywords)
    assert len(project.node("base:1").attempts) == 1
