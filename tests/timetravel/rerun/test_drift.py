"""A rerun that allows drift serves requests that differ in observations, and no others."""

import pytest

from tests.support import assistant, user
from tests.timetravel.rerun.in_process import CLIENTS, agent, in_turn

DRIFTING = {"offline": True, "allow_drift": True}


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize(("dialect", "held"), CLIENTS)
def test_each_drift_is_listed_once_at_its_first_step(reruns, dialect, held, tools):
    reruns.record(agent(dialect, ["a", "b", "c", "d"], held=held, tools=tools))
    again = reruns.rerun(agent(dialect, ["a", "B", "c", "D"], held=held, tools=tools), **DRIFTING)
    assert again.served == [1, 2, 3, 4, 5]
    assert [(drift.step, drift.difference.old, drift.difference.new) for drift in again.drift] == [
        (3, "b", "B"),
        (5, "d", "D"),
    ]


def test_a_changed_prompt_task_tool_or_parameter_is_still_a_miss(reruns, dialect):
    examples = [user("An example."), assistant("Its answer.")]
    reruns.record(agent(dialect, ["a"], examples=examples))
    for change in ({"prompt": "Be bold."}, {"task": "Stop."}, {"tools": False}, {"temperature": 1}):
        again = reruns.rerun(agent(dialect, ["a"], examples=examples, **change), **DRIFTING)
        assert again.served == [], change


def test_drifted_attempts_are_marked_also_when_they_are_served_again(reruns, project):
    reruns.record(agent("chat", ["a", "b"]))
    first = reruns.rerun(agent("chat", ["a", "B"]), **DRIFTING)
    second = reruns.rerun(agent("chat", ["a", "B"]), first.run, offline=True)
    assert second.served == [1, 2, 3]
    assert [step.drifted for step in project.lineage("HEAD").items] == [False, False, True]
    assert [attempt.drifted for attempt in project.node("HEAD").attempts] == [True, True]


def test_another_request_may_quote_only_lines_that_were_accepted(reruns, dialect):
    def program(output, quoted):
        summary = agent(dialect, [], prompt=f"Sum up:\n{quoted}", task=f"USER: {quoted}", tools=False)
        return in_turn(agent(dialect, [output]), summary)

    reruns.record(program("ran\n3 passed in 0.41s", "3 passed in 0.41s"))
    again = reruns.rerun(program("ran\n3 passed in 0.57s", "3 passed in 0.57s"), **DRIFTING)
    assert again.served == [1, 2, 3]
    assert [drift.step for drift in again.drift] == [2]
    assert reruns.rerun(program("ran\n3 passed in 0.57s", "3 failed in 0.57s"), **DRIFTING).served == [1, 2]


def test_a_short_accepted_line_excuses_no_change_inside_another(reruns):
    def program(count):
        return in_turn(agent("chat", [count]), agent("chat", [], task=f"Buy {count} cars."))

    reruns.record(program("1"))
    assert reruns.rerun(program("2"), **DRIFTING).served == [1, 2]


def test_conversations_that_ran_in_another_order_keep_their_own_answers(reruns):
    reruns.record(in_turn(agent("chat", ["a", "b"], task="One."), agent("chat", ["a", "b"], task="Two.")))
    swapped = in_turn(agent("chat", ["x", "b"], task="Two."), agent("chat", ["y", "b"], task="One."))
    again = reruns.rerun(swapped, **DRIFTING)
    assert again.served == [4, 5, 6, 1, 2, 3]
    assert [(drift.step, drift.recorded_step) for drift in again.drift] == [(2, 5), (5, 2)]


def branches(*observations):
    """One reply, continued once with each observation."""

    def program(ask):
        reply = ask("chat", {"model": "m", "messages": [user("Go.")]})["choices"][0]["message"]
        for observation in observations:
            ask("chat", {"model": "m", "messages": [user("Go."), reply, user(observation)]})

    return program


def test_an_exact_match_wins_and_else_the_nearest(reruns):
    reruns.record(branches("sun in Oslo at 9", "rain in Rome at 9"))
    assert reruns.rerun(branches("rain in Rome at 9"), **DRIFTING).served == [1, 3]
    assert reruns.rerun(branches("rain in Rome at 10"), **DRIFTING).served == [1, 3]
    # A drifted request that comes first does not take the answer away.
    assert reruns.rerun(branches("rain in Rome at 10", "rain in Rome at 9"), **DRIFTING).served == [1, 3, 3]


@pytest.mark.parametrize("held", [None, "previous_response_id"])
def test_drift_holds_before_the_live_step(reruns, held):
    reruns.record(agent("responses", ["a", "b", "c"], held=held))
    again = reruns.rerun(agent("responses", ["A", "B", "c"], held=held), allow_drift=True, live_from=3)
    assert again.served == [1, 2]
    assert [drift.step for drift in again.drift] == [2]
    assert [item["output"] for item in again.live[0]["input"] if "output" in item] == ["A", "B"]
