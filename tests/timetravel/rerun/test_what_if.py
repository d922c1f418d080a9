"""A rerun with another tool result or message, or with an answer that the user dictates."""

import json

import pytest

from forkmind import Edit
from forkmind.errors import InputError
from forkmind.timetravel.rerun.options import GivenCall
from forkmind.timetravel.rerun.standing_edits import StandingEdits
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import Text, calls_in
from tests.support import assistant, user
from tests.timetravel.rerun.in_process import CLIENTS, agent


def count_in_each(requests, text):
    return [json.dumps(request).count(text) for request in requests]


@pytest.mark.parametrize(("dialect", "held"), CLIENTS)
def test_a_new_result_holds_from_the_first_step_that_has_it(reruns, dialect, held):
    program = agent(dialect, ["same", "same", "same"], held=held)
    reruns.record(program)
    again = reruns.rerun(program, edit=Edit(results={"@2": "what if"}))
    assert again.served == [1, 2]
    assert count_in_each(again.live, "what if") == [1, 1]
    assert count_in_each(again.live, '"same"') == [1, 2]
    assert reruns.rerun(program, again.run, offline=True).served == [1, 2, 3, 4]


def test_a_number_from_the_end_names_one_message_for_the_whole_rerun(reruns):
    program = agent("chat", ["a", "b", "c"], tools=False)
    reruns.record(program)
    again = reruns.rerun(program, live_from=2, edit=Edit(messages={-1: "new"}))
    assert [message["content"] for message in again.live[-1]["messages"][3::2]] == ["new", "b", "c"]


def test_an_edit_follows_its_message_when_the_program_drops_earlier_ones():
    edits = StandingEdits(Edit(messages={3: "new"}))
    edits.apply(dialect_named("chat"), {"messages": [user("a"), assistant("b"), user("c")]})
    later = {"messages": [user("c"), assistant("d"), user("e")]}
    edits.apply(dialect_named("chat"), later)
    assert later["messages"] == [user("new"), assistant("d"), user("e")]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("dialect", "held"), CLIENTS)
def test_a_dictated_answer_reaches_the_program_and_then_the_model(reruns, dialect, held, stream):
    reruns.record(agent(dialect, ["a", "b"], held=held, stream=stream))
    program = agent(dialect, ["a", "b"], held=held, stream=stream)
    again = reruns.rerun(program, replies={2: "So I say."}, calls={2: [GivenCall("look", {"at": "ø"})]})
    assert program.replies[1][0] == Text("So I say.")
    assert [(call.name, call.args) for call in calls_in(program.replies[1])] == [("look", {"at": "ø"})]
    assert again.served == [1]
    assert count_in_each(again.live, "So I say.") == [1]
    assert again.misses == []


def test_a_node_shows_the_models_answer_and_marks_a_dictated_one(reruns, project, box):
    reruns.record(agent("chat", []))
    first = reruns.rerun(agent("chat", []), offline=True, replies={1: "Made up."})
    reruns.rerun(agent("chat", []), first.run, offline=True)
    node = project.node("HEAD")
    assert "scripted model" in node.turn.text
    assert [attempt.dictated for attempt in node.attempts] == [False, True, True]
    assert node.attempts[1].cost == 0
    assert "dictated, not the model's" in box.cli("show", "HEAD@2").out


def test_what_the_run_cannot_take_is_refused_before_the_program_starts(reruns):
    reruns.record(agent("chat", ["a"]))
    for options, message in [
        ({"replies": {0: "x"}}, "no step 0"),
        ({"replies": {3: "x"}}, "from 1 to 2"),
        ({"replies": {"1": "x"}}, "no step '1'"),
        ({"replies": {1: ""}}, "is empty"),
        ({"replies": {1: 5}}, "not usable"),
        ({"calls": {1: [GivenCall("look", [1])]}}, "not usable"),
        ({"edit": Edit(results={"@2": "x"})}, "has result @2"),
        ({"edit": Edit(results={"call_9": "x"}), "live_from": 2}, "has result call_9"),
        ({"edit": Edit(messages={9: "x"})}, "has message 9"),
    ]:
        with pytest.raises(InputError, match=message):
            reruns.rerun(None, **options)


@pytest.mark.parametrize(("dialect", "held"), CLIENTS)
def test_a_replacement_holds_in_every_live_request(reruns, dialect, held):
    program = agent(dialect, ["first", "tea", "last"], held=held, tools=False)
    reruns.record(program)
    again = reruns.rerun(program, live_from=2, edit=Edit(replace={"tea": "cocoa"}))
    assert count_in_each(again.live, "cocoa") == [0, 1, 1]
    with pytest.raises(InputError, match="matches nothing"):
        reruns.rerun(program, edit=Edit(replace={"absent": "cocoa"}))
