"""Which call started a subagent, and conversations that only look as if one had."""

import json

import pytest

from tests.support import cases
from tests.support.agents import Agent, recorded_run

TASK = "Find the owner of the billing service."
OTHER_TASK = "List the open incidents of this week."
REPORT = "The billing service belongs to Ada."
OTHER_REPORT = "There are two open incidents."
CLIENTS = [
    "agents-handoff-filtered",
    "agents-handoff-nested",
    "agents-previous-id",
    "claude-code-subagent-compact",
    "codex-run1",
    "vercel-responses",
]


@pytest.fixture
def recorder(box):
    with recorded_run(box) as recorder:
        yield recorder


@pytest.fixture
def main(recorder):
    return Agent(recorder, "Sort out the outage.")


def links(project):
    """For each subagent's step, the step and the call that started it."""
    steps = project.run_steps("fix").items
    return {step.step: (step.started_by.step, step.started_by.call) for step in steps if step.started_by}


def test_parallel_subagents_hang_under_their_own_calls(box, project, recorder, main):
    main.calls(("agent", {"task": TASK}), ("agent", {"task": OTHER_TASK}))
    second = Agent(recorder, f"Your job: {OTHER_TASK}").calls(("ls", {})).gets("a")
    Agent(recorder, f"Your job: {TASK}").says("Ada.")
    second.says("Two.")
    main.gets("done", "done").says("Fixed.")
    assert links(project) == {2: (1, 1), 3: (1, 0), 4: (1, 1)}
    assert [line.split()[0] for line in box.cli("steps").out.splitlines()] == ["Step", "1", "3", "2", "4", "5"]


def test_reports_tell_equal_tasks_apart(project, recorder, main):
    main.calls(("agent", {"task": TASK}), ("agent", {"task": TASK}))
    Agent(recorder, TASK).says(REPORT)
    Agent(recorder, TASK).says(OTHER_REPORT)
    main.gets(OTHER_REPORT, REPORT).says("Fixed.")
    assert links(project) == {2: (1, 1), 3: (1, 0)}


def test_a_nested_subagent_hangs_under_the_inner_call(project, recorder, main):
    main.calls(("agent", {"task": TASK}))
    middle = Agent(recorder, TASK).calls(("agent", {"task": TASK}))
    Agent(recorder, TASK, "You search.").says(REPORT)
    middle.gets(REPORT).says(REPORT)
    main.gets(REPORT).says("Fixed.")
    assert links(project) == {2: (1, 0), 3: (2, 0), 4: (1, 0)}
    assert [step.depth for step in project.run_steps("fix").items] == [0, 1, 2, 1, 0]


def test_a_report_in_json_is_enough(project, recorder, main):
    report = 'Zoë owns it.\nShe says "ask first".'
    main.calls(("owner", {"service": 7}))
    Agent(recorder, "Look up service 7.").says(report)
    main.gets(json.dumps({"report": report})).says("Fixed.")
    assert project.run_steps("fix").items[1].started_by.report_step == 2


def test_a_background_subagent_starts_after_its_result(project, recorder, main):
    main.calls(("spawn", {"message": TASK})).gets("started").calls(("wait", {}))
    Agent(recorder, TASK).fails().says(REPORT)
    main.gets(REPORT).says("Fixed.")
    assert links(project) == {3: (1, 0), 4: (1, 0)}


def test_a_call_written_as_text_can_start_a_subagent(project, recorder, main):
    main.says(f"```py\nprint(helper({TASK!r}))\n```")
    Agent(recorder, TASK).calls(("final_answer", {"answer": REPORT}))
    main.hears(f"Observation: {REPORT}").says("Fixed.")
    assert links(project) == {2: (1, None)}


def test_a_title_for_the_users_question_is_no_subagent(project, recorder):
    main = Agent(recorder, TASK).calls(("search", {"query": TASK}))
    Agent(recorder, TASK, "Write a title.").says("Billing")
    main.gets("Billing is Ada's.").says("Ada.")
    assert links(project) == {}


def test_a_summary_of_the_history_is_no_subagent(project, recorder, main):
    main.calls(("search", {"query": TASK}))
    Agent(recorder, f"Summarise. user: Sort out the outage. assistant: search({TASK})").says("OK")
    main.gets("OK").says("Fixed.")
    assert links(project) == {}


def test_a_shared_path_or_a_later_result_is_no_link(project, recorder, main):
    main.calls(("read", {"path": "notes.txt"}))
    other = Agent(recorder, "Tidy notes.txt up.").calls(("ls", {})).gets("a")
    main.gets(REPORT).says("Fixed.")
    other.says(REPORT)
    assert links(project) == {}


def test_a_task_that_unrelated_callers_share_gives_no_link(project, recorder, main):
    main.calls(("agent", {"task": TASK}))
    Agent(recorder, "Something else.").calls(("agent", {"task": TASK}))
    Agent(recorder, TASK).says(REPORT)
    assert links(project) == {}


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients(project, recorder, client):
    for call in cases("clients")[client]["calls"]:
        recorder.call(call["path"], call["request"], call["body"].encode())
    expected = {3: (2, 0), 4: (2, 0)} if client == "claude-code-subagent-compact" else {}
    assert links(project) == expected

    steps = project.run_steps("fix").items
    continued = {step.parent_step for step in steps}
    assert [call for step in steps if step.step in continued for call in step.calls if not call.result] == []
