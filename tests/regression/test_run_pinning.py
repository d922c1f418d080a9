"""Pinning a whole run as a suite, and pinning it again."""

import itertools
import json
import sys

import pytest

from forkmind import Assertions, InputError, NotFoundError, RouteAssertions
from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import completion

_IDS = itertools.count()
NO_TOOLS = "It has no tools, so any wording passes. To test the answer, pin it as a case or give it a judge."


def talk(recorder, *turns, prompt="Be brief.", reply="Done."):
    """Record a conversation in which the user says each of `turns`."""
    messages = [system(prompt)]
    for turn in turns:
        messages.append(user(turn))
        recorder.chat(*messages, reply=reply)
        messages.append(assistant(reply))


def call_tool(recorder, messages, tool, args, result="ok"):
    """Record a step that calls a tool, and return the next request's messages."""
    call = (f"call_{next(_IDS)}", tool, args)
    recorder.chat(*messages, reply=None, calls=[call])
    reply = completion(None, [call])["choices"][0]["message"]
    return [*messages, reply, {"role": "tool", "tool_call_id": call[0], "content": result}]


@pytest.fixture
def run(box):
    """Makes a recorder for a new run of the given name."""
    return lambda name="base": Recorder(box, f"run{next(_IDS)}", name=name, count_steps=True)


def names(pins):
    return [pin.name.partition("/")[2] for pin in pins]


def by_answer(pins):
    return {pin.baseline: pin.name for pin in pins}


def files(box):
    return {path.name: path.read_bytes() for path in box.store.glob("trajectories/*")}


def test_names_come_from_the_task_in_any_script(project, run):
    ticket = "Read the ticket below and say which team should get it:"
    tasks = {
        "Where's order A-7?": "wheres-order-a-7",
        "注文を取り消してください。": "注文を取り消してください",
        "मेरा ऑर्डर कहाँ है?": "मेरा-ऑर्डर-कहाँ-है",
        "👍": "conversation",
        f"{ticket} printer": "read-the-ticket-below-and-say-which-team-printer",
        f"{ticket} salary": "read-the-ticket-below-and-say-which-team-salary",
    }
    with run() as recorder:
        for task in tasks:
            talk(recorder, task)
    assert names(project.trajectories.pin_run("base", "s").new) == list(tasks.values())
    assert len(project.trajectories.list().items) == len(tasks)


@pytest.mark.parametrize("kind", ["trajectories", "regressions"])
@pytest.mark.parametrize("differs_in", ["task", "later turn", "prompt"])
def test_a_scenario_keeps_its_test_when_all_around_it_changes(project, run, kind, differs_in):
    def record(name, customers, template):
        with run(name) as recorder:
            for customer in customers:
                turns = {"task": [f"I am {customer}."], "later turn": ["Hi", f"I am {customer}."], "prompt": ["Hi"]}
                prompt = f"{template} Serve {customer}." if differs_in == "prompt" else template
                talk(recorder, *turns[differs_in], prompt=prompt, reply=f"{name} {customer}")
        return getattr(project, kind).pin_run(name, "s")

    first = by_answer(record("old", ["ann", "bo", "cy"], "Be brief.").new)
    again = record("new", ["di", "cy", "ann"], "Take care, and be kind.")
    assert by_answer(again.updated) == {"new cy": first["old cy"], "new ann": first["old ann"]}
    assert list(by_answer(again.new)) == ["new di"]
    assert by_answer(again.gone) == {"old bo": first["old bo"]}
    assert len(getattr(project, kind).list().items) == 4


def test_a_scenario_keeps_its_name_when_another_comes_to_open_alike(project, run):
    with run("old") as recorder:
        talk(recorder, "Hi", prompt="Serve ann at 10.", reply="ann")
    with run("new") as recorder:
        talk(recorder, "Hi", prompt="Serve bo at 11.", reply="bo")
        talk(recorder, "Hi", prompt="Serve ann at 12.", reply="ann")
    project.trajectories.pin_run("old", "s")
    again = project.trajectories.pin_run("new", "s")
    assert by_answer(again.updated) == {"ann": "s/hi"}
    assert by_answer(again.new) == {"bo": "s/hi-bo-11"}


def test_pinning_again_keeps_each_tests_checks_and_gives_new_ones_the_shared(box, project, run):
    with run("old") as recorder:
        talk(recorder, "One")
        talk(recorder, "Two")
    with run("new") as recorder:
        for task in ("One", "Two", "Three"):
            talk(recorder, task)
    box.cli("regression", "pin", "--run", "old", "--name", "s", "--not-contains", "sorry")
    box.cli("regression", "pin", "old:1", "--name", "s/one", "--contains", "done")

    out = box.cli("regression", "pin", "--run", "new", "--name", "s", "--min-similarity", "0").out
    assert "Pinned s: 1 new, 2 updated, 0 not in the run" in out
    assert {pin.name: pin.checks for pin in project.regressions.list().items} == {
        "s/one": ["contains 'done'", "not 'sorry'"],
        "s/two": ["not 'sorry'"],
        "s/three": ["not 'sorry'"],
    }
    fresh = box.json("regression", "pin", "--run", "new", "--name", "s", "--reset")
    assert [pin["checks"] for pin in fresh["updated"]] == [["similarity 0.3"]] * 3


def test_a_conversation_that_looks_cut_short_gets_a_warning(project, run):
    with run() as recorder:
        call_tool(recorder, [user("Tool")], "look", {})
        recorder.chat(*call_tool(recorder, [user("Error")], "look", {}), status=500)
        limited = completion("And th")
        limited["choices"][0]["finish_reason"] = "length"
        recorder.call(CHAT, {"model": "m", "messages": [user("Limit")]}, limited)
        recorder.chat(user("Never answered"), status=500)
    pinned = project.trajectories.pin_run("base", "s")
    assert {pin.name: pin.notes for pin in pinned.new} == {
        "s/tool": ["It looks cut short: it ends in a call of look."],
        "s/error": ["It looks cut short: step 3 got no whole answer, so it is pinned up to step 2."],
        "s/limit": ["It looks cut short: step 4 reached a limit on tokens.", NO_TOOLS],
    }
    assert pinned.notes == ["The conversation at step 5 is left out: its first call got no whole answer."]


@pytest.mark.both_engines
def test_retries_make_no_test_and_no_warning(project, run):
    with run() as recorder:
        recorder.chat(user("Pay"), status=429)
        messages = call_tool(recorder, [user("Pay")], "charge", {})
        recorder.chat(*messages, status=500)
        recorder.chat(*messages, reply="Not what the client wanted")
        recorder.chat(*messages, reply="Paid")
    [pin] = project.trajectories.pin_run("base", "s").new
    assert pin.route == [["charge"], []]
    assert pin.baseline == "Paid"
    assert pin.notes == []


def test_each_branch_is_a_test(project, run):
    with run() as recorder:
        recorder.chat(user("Hi"), reply="Hello")
        recorder.chat(user("Hi"), assistant("Hello"), user("Cancel"))
        recorder.chat(user("Hi"), assistant("Hello"), user("Upgrade"))
    assert names(project.trajectories.pin_run("base", "s").new) == ["hi-cancel", "hi-upgrade"]


def test_subagents_are_pinned_only_on_request(project, run):
    task = "Count the rows of the sales table"
    with run() as recorder:
        messages = call_tool(recorder, [user("Report")], "delegate", {"task": task}, result="There are twelve rows.")
        recorder.chat(user(task), reply="There are twelve rows.")
        recorder.chat(*messages)
    pinned = project.trajectories.pin_run("base", "s")
    assert names(pinned.new) == ["report"]
    assert "subagents are left out: 1" in pinned.notes[0]
    assert names(project.trajectories.pin_run("base", "s", subagents=True).new) == ["count-the-rows-of-the-sales-table"]


def test_a_glob_pins_an_imports_runs_and_tells_their_gaps_once(box, project):
    lines = [json.dumps({"messages": [user(task), assistant("Done.")]}) for task in ("One", "Two")]
    (box.dir / "chats.jsonl").write_text("\n".join(lines))
    box.cli("import", "chats.jsonl")
    pinned = project.trajectories.pin_run("chats-*", "s", model="m")
    assert sorted(names(pinned.new)) == ["one", "two"]
    assert [pin.model for pin in pinned.new] == ["m", "m"]
    gaps, no_tools = pinned.notes
    assert gaps.startswith("Every test: This call was reconstructed")
    assert no_tools == f"Every test: {NO_TOOLS}"


def test_the_run_of_a_test_is_refused(project, run):
    with run() as recorder:
        recorder.call(CHAT, {"model": "m", "messages": [user("Hi")]}, completion(), test="s/hi")
    with pytest.raises(InputError, match="only ForkMind's own calls"):
        project.trajectories.pin_run("base", "s")


def test_nothing_is_written_when_a_later_test_cannot_be(box, project, run, monkeypatch):
    with run() as recorder:
        talk(recorder, "Short")
        talk(recorder, "Long", reply="word " * 2000)
    project.trajectories.pin_run("base", "s")
    before = files(box)
    monkeypatch.setattr("forkmind.regression.case_files.MAX_FILE_BYTES", 11_500)
    with pytest.raises(InputError, match="was not written"):
        project.trajectories.pin_run("base", "s", RouteAssertions(not_called=["x" * 2000]))
    assert files(box) == before


def test_a_damaged_file_of_the_suite_stops_the_pinning(box, project, run):
    with run() as recorder:
        talk(recorder, "One")
    [pin] = project.trajectories.pin_run("base", "s").new
    (box.store / pin.file).write_text("<<<<<<< HEAD")
    with pytest.raises(InputError, match=r"s-one\.json is not usable"):
        project.trajectories.pin_run("base", "s")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name", "s"], "Say what to pin"),
        (["HEAD", "--run", "base", "--name", "s"], "not both"),
        (["--run", "base", "--name", "s", "--from", "HEAD"], "--from names a step"),
        (["--run", "base", "--name", "a/b"], "cannot name a suite"),
        (["--run", "no*", "--name", "s"], "There is no run"),
    ],
)
def test_bad_input_is_refused(box, run, flags, message):
    with run() as recorder:
        talk(recorder, "One")
    assert message in box.cli("trajectory", "pin", *flags, code=2).err


def test_removing_a_suite_leaves_the_others(box, project, run):
    with run() as recorder:
        talk(recorder, "One")
    project.regressions.pin_run("base", "s", Assertions())
    project.regressions.pin_run("base", "s2")
    assert names(project.regressions.remove_suite("s").items) == ["one"]
    assert [pin.name for pin in project.regressions.list().items] == ["s2/one"]
    with pytest.raises(NotFoundError):
        project.regressions.remove_suite("s")


def test_a_failed_program_gets_a_warning(box):
    program = "import json, os, urllib.request as u; " + (
        "body = json.dumps({'model': 'm', 'messages': [{'role': 'user', 'content': 'Hi'}]}).encode(); "
        "u.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', body).read(); exit(3)"
    )
    box.cli("run", "--", sys.executable, "-c", program, code=3)
    assert "The program exited with 3" in box.cli("trajectory", "pin", "--run", "last", "--name", "s").err


def test_over_http(served):
    with Recorder(served, "over-http") as recorder:
        talk(recorder, "One")
    body = {"run": "over-http", "name": "web", "assertions": {"sequence": "none"}}
    [pin] = served.http("POST", "/api/trajectories/pin-run", body).json["new"]
    assert pin["checks"] == ["sequence none"]
    with_code = body | {"assertions": {"code": [{"function": "checks.py:polite"}]}}
    assert b"cannot be pinned from here" in served.http("POST", "/api/trajectories/pin-run", with_code).body
    removed = served.http("POST", "/api/trajectories/remove-suite", {"name": "web"}).json
    assert [pin["name"] for pin in removed["items"]] == ["web/one"]


def test_a_long_name_of_the_suite_shortens_the_tests_names(project, run):
    suite = "s" * 60
    with run() as recorder:
        for city in ("Rome", "Oslo"):
            talk(recorder, f"Please find me the cheapest flight of this week to {city}")
    pinned = project.trajectories.pin_run("base", suite)
    assert names(pinned.new) == ["please-find-me-the-rome", "please-find-me-the-oslo"]
    assert len(project.trajectories.pin_run("base", suite).updated) == 2


def test_removing_a_suite_as_a_test_names_the_flag(box, project, run):
    with run() as recorder:
        talk(recorder, "One")
    project.trajectories.pin_run("base", "s")
    assert "--suite" in box.cli("trajectory", "remove", "s", code=2).err
    assert len(files(box)) == 1
