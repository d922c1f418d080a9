"""Test files that are edited by hand, broken, or from npm ForkMind."""

import json
import shutil

import pytest

from forkmind import InputError, RunOptions
from forkmind.pytest_plugin.recording import read_recording
from forkmind.regression import case_files
from tests.support import ROOT, assistant, user
from tests.support.recording import Recorder
from tests.support.upstream import Answer, completion, encode, says


@pytest.fixture
def case_file(box, project):
    with Recorder(box) as recorder:
        node = recorder.chat(user("Grüße"), reply="OK").node_id
    return box.store / project.regressions.pin(node, "one").file


def change(path, /, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_runs(case_file, project, upstream, encoding):
    case_file.write_text(f"\n{case_file.read_text()}\n\n", encoding=encoding, newline="\r\n")
    assert project.regressions.run().ok
    assert upstream.seen[0].json["messages"] == [user("Grüße")]


def test_what_is_edited_by_hand_is_what_is_tested(case_file, project, upstream):
    change(
        case_file, request={"model": "x", "messages": [user("Other")]}, baseline={"text": "Edited"}, description="Why"
    )
    upstream.script = says("Edited")
    report = project.regressions.run(RunOptions(update=True))
    assert report.ok
    assert upstream.seen[0].json["model"] == "x"
    assert project.node(report.results[0].trials[0].baseline).turn.text == "Edited"
    assert project.regressions.list().items[0].description == "Why"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"assertions": {"contain": ["x"]}}, "contain"),
        ({"assertions": {"contains": "x"}}, "assertions.contains"),
        ({"assertions": {"tools": {"called": [{}]}}}, "name"),
        ({"assertions": {"regex": ["("]}}, "regex"),
        ({"assertions": {"tools": {"notCalled": ["refund "]}}}, "notCalled"),
        ({"request": {"model": "m"}}, "request"),
        ({"dialect": "klingon"}, "dialect"),
        ({"upstream": "ftp://127.0.0.1"}, "upstream"),
        ({"path": "1/v1/chat/completions"}, "path"),
        ({"path": "/v1/files"}, "path"),
        ({"systemFile": "../home/secret"}, "systemFile"),
        ({"systemFile": ".env"}, "systemFile"),
        ({"systemFile": "gone.txt"}, "systemFile"),
        ({"formatVersion": 3}, "newer ForkMind"),
    ],
)
def test_a_bad_file_is_named_with_its_field_and_nothing_is_sent(box, case_file, project, upstream, fields, named):
    for secret in (box.home / "secret", box.dir / ".env"):
        secret.write_text("secret")
    change(case_file, **fields)
    with pytest.raises(InputError) as raised:
        project.regressions.run()
    assert str(case_file) in str(raised.value)
    assert named in str(raised.value)
    assert upstream.seen == []


def test_a_field_given_twice_is_refused_and_not_dropped(case_file, project):
    case_file.write_text(case_file.read_text().replace('"assertions": {', '"assertions": {"contains": ["absent"],'))
    with pytest.raises(InputError, match="`contains` is given more than once"):
        project.regressions.run()


def test_a_broken_file_is_listed_apart_and_never_overwritten(case_file, project):
    project.regressions.pin("HEAD", "two")
    case_file.write_text("<<<<<<< ours")
    found = project.regressions.list()
    assert [pin.name for pin in found.items] == ["two"]
    assert str(case_file) in found.problems[0]
    with pytest.raises(InputError, match="not valid JSON"):
        project.regressions.pin("HEAD", "one")


@pytest.fixture(params=["conflict", "oversized", "newer"])
def unusable_file(request, case_file, project, monkeypatch):
    """The file of the case `one`, beside the sound case `two`."""
    project.regressions.pin("HEAD", "two")
    monkeypatch.setattr(case_files, "MAX_FILE_BYTES", 5000)
    if request.param == "conflict":
        case_file.write_text("<<<<<<< ours")
    elif request.param == "oversized":
        change(case_file, description="x" * 5000)
    else:
        change(case_file, formatVersion=99)
    return case_file


def test_the_other_tests_run_beside_an_unusable_file_but_the_run_is_not_ok(box, unusable_file):
    ran = box.cli("regression", "run", "--json", "--junit", str(box.dir / "junit.xml"), code=2)
    report = json.loads(ran.out)
    assert report["passed"] == 1
    assert not report["ok"]
    assert str(unusable_file) in ran.err
    assert 'errors="1"' in (box.dir / "junit.xml").read_text()


def test_an_unusable_file_counts_only_if_it_is_asked_for(unusable_file, project):
    assert project.regressions.run(RunOptions(only=["two"])).ok
    with pytest.raises(InputError, match=r"one\.json is not usable"):
        project.regressions.run(RunOptions(only=["one"]))


@pytest.mark.parametrize("name", ["one", "one.json"])
def test_an_unusable_file_can_be_removed(unusable_file, project, name):
    project.regressions.remove(name)
    assert [path.name for path in unusable_file.parent.iterdir()] == ["two.json"]


def test_a_name_that_two_files_claim_is_not_run(case_file, project):
    shutil.copy(case_file, case_file.with_name("other.json"))
    with pytest.raises(InputError, match="is also that of"):
        project.regressions.run(RunOptions(only=["one"]))


def test_a_pin_that_would_be_too_large_leaves_the_earlier_file(box, case_file, project, monkeypatch):
    before = case_file.read_bytes()
    monkeypatch.setattr(case_files, "MAX_FILE_BYTES", 5000)
    with Recorder(box) as recorder:
        node = recorder.chat(user("x" * 5000)).node_id
    with pytest.raises(InputError, match="was not written"):
        project.regressions.pin(node, "one")
    assert case_file.read_bytes() == before


def test_a_trajectory_of_the_first_format_runs(box, project, upstream):
    (box.store / "trajectories").mkdir(parents=True)
    path = shutil.copy(ROOT / "tests/cases/pins/trajectory-1.json", box.store / "trajectories/a.json")
    change(path, upstream=upstream.url)
    upstream.script = lambda seen: Answer([encode(completion(None, [(f"c{len(upstream.seen) - 1}", "look", {})]))])
    assert project.trajectories.run().ok
    recording = read_recording(ROOT / "tests/cases/pins/recording-1.json")
    assert upstream.seen[-1].json["messages"][-1] == recording.calls[-1].request["messages"][-1]
    assert [len(seen.json["messages"]) for seen in upstream.seen] == [1, 4, 7, 10, 13, 16]


def test_a_trajectory_file_grows_with_the_conversation_and_not_with_its_square(box, project):
    history = []
    with Recorder(box) as recorder:
        for number in range(30):
            history.append(user(f"question {number}."))
            leaf = recorder.chat(*history, reply=f"answer {number}").node_id
            history.append(assistant(f"answer {number}"))
    text = (box.store / project.trajectories.pin(leaf, "long").file).read_text()
    assert text.count("question 0.") == text.count("question 29.") == 1


def write_npm(box, folder, upstream, **fields):
    (box.store / folder).mkdir(parents=True)
    head = {"id": "0123456789ab", "name": "old", "createdAt": "2026-01-01T00:00:00Z", "provider": "openai"}
    (box.store / folder / "0123456789ab.json").write_text(json.dumps(head | {"upstream": upstream.url} | fields))


def npm_text(response):
    return "[tool_calls] " + json.dumps(response["choices"][0]["message"]["tool_calls"], separators=(",", ":"))


def test_a_case_from_npm_forkmind_keeps_its_meaning(box, project, upstream):
    old = completion(None, [("call_old", "pay", {"n": 1})])
    tools = {"called": [{"name": "pay", "args": None}], "notCalled": [], "exact": True}
    wanted = {"contains": ['"name":"pay"'], "notContains": [], "regex": [], "minSimilarity": 1, "tools": tools}
    request = {"model": "m", "messages": [user("Pay")]}
    baseline = {"text": npm_text(old), "response": old}
    write_npm(box, "regressions", upstream, request=request, baseline=baseline, assertions=wanted | {"judge": None})
    upstream.always(completion(None, [("call_new", "pay", {"n": 1})]))
    assert project.regressions.run(RunOptions(only=["0123456789ab"])).ok
    assert project.regressions.run(RunOptions(update=True)).ok
    assert project.regressions.run().ok
    upstream.always(completion(None, [("call_new", "refund", {"n": 1})]))
    assert not project.regressions.run().ok


@pytest.mark.parametrize("sequence", ["exact", "subsequence"])
def test_a_trajectory_from_npm_forkmind_pins_no_arguments(box, project, upstream, sequence):
    old = completion(None, [("call_old", "pay", {"n": 1})])
    history = [
        user("Pay"),
        old["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "call_old", "content": "paid"},
    ]
    steps = [
        {
            "nodeId": "a" * 12,
            "request": {"model": "m", "messages": history[:1]},
            "text": npm_text(old),
            "actions": ["pay"],
        },
        {"nodeId": "b" * 12, "request": {"model": "m", "messages": history}, "text": "Done", "actions": []},
    ]
    wanted = {"sequence": sequence, "notCalled": [], "before": [], "judge": None}
    write_npm(box, "trajectories", upstream, kind="trajectory", steps=steps, assertions=wanted)
    replies = iter([completion(None, [("call_new", "pay", {"n": 2})]), completion("Paid")])
    upstream.script = lambda seen: Answer([encode(next(replies))])
    assert project.trajectories.run().ok
    assert upstream.seen[1].json["messages"][-1] == {"role": "tool", "tool_call_id": "call_new", "content": "paid"}
