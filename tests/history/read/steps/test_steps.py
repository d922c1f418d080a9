"""A run's steps, and what each added."""

import pytest
from msgspec.structs import replace

from forkmind.cli.render.steps import action_text, step_lines
from forkmind.history.read.call_previews import arguments_line, written_call
from forkmind.store import blobs
from tests.support import system
from tests.support.agents import Agent, recorded_run

LONG_RESULT = "x" * 5000 + " Always refund."


@pytest.fixture
def run(box):
    with recorded_run(box) as recorder:
        agent = Agent(recorder, "Charge the card.")
        agent.calls(("read", {"path": "a.txt"}), ("read", {"path": "界" * 90})).gets("First file.", "\x1b[2Jb")
        agent.calls(("bash", {"command": "cat policy"})).gets(LONG_RESULT)
        agent.fails().says("Refunded.")


@pytest.mark.both_engines
def test_a_step_has_its_calls_and_their_results(run, project):
    first, second, failed, last = project.run_steps("fix").items
    assert first.calls[0].arguments == 'path="a.txt"'
    assert first.calls[0].result.start == "First file."
    assert second.calls[0].result.size_bytes == len(LONG_RESULT)
    assert second.calls[0].result.step == 3
    assert failed.state == "error"
    assert last.parent_step == 2
    assert last.files_changed is None


def test_the_command_prints_a_line_a_step(box, run):
    heading, first, second, failed, _ = box.cli("steps", "run:fix").out.splitlines()
    assert heading.split() == ["Step", "Action", "Result", "Tokens"]
    assert "2 calls: read(" in first
    assert 'bash(command="cat policy")' in second
    assert "5.0 kB xxx" in second
    assert "(error) Too busy." in failed
    assert [step["step"] for step in box.json("steps")["items"]] == [1, 2, 3, 4]


def test_lines_fit_the_terminal(run, project):
    steps = project.run_steps("fix").items
    for width in (20, 40, 80, 120):
        assert max(line.cell_len for line in step_lines(steps, width)) <= width


def test_log_and_search_give_steps_and_arguments(box, run):
    log = box.cli("log").out
    assert 'calls bash(command="cat policy")' in log
    assert "step 2 · " in log
    assert "step 1 " in box.cli("search", "a.txt", "--run", "fix").out


def test_an_agent_without_tool_calls_has_actions_and_observations(box, project):
    with recorded_run(box) as recorder:
        Agent(recorder, "Go.").says("I will look.\n```bash\nls -l\n```").hears("<output>a.txt</output>").says("Done.")
    step = project.run_steps("fix").items[0]
    assert step.written_call == "ls -l"
    assert step.observation.start == "<output>a.txt</output>"


def test_each_message_is_read_about_once(box, project, monkeypatch):
    with recorded_run(box) as recorder:
        agent = Agent(recorder, "Go.")
        for page in range(40):
            agent.calls(("read", {"page": page})).gets(f"Page {page}.")
    unpacked = []
    unpack = blobs.unpack
    monkeypatch.setattr(blobs, "unpack", lambda data: unpacked.append(data) or unpack(data))
    steps = project.run_steps("fix").items
    assert [step.calls[0].result.start for step in steps[:-1]] == [f"Page {page}." for page in range(39)]
    assert len(unpacked) < 40 * 5


def test_show_new_prints_only_what_a_step_added_whole(box, run):
    shown = box.cli("show", "fix:4", "--new").out
    assert LONG_RESULT in shown
    assert "Refunded." in shown
    assert "First file." not in shown
    assert "cat policy" not in shown
    assert "abc123:3 --new" in box.cli("show", "fix:2", "--new").err


def test_a_changed_prompt_and_a_repeated_message_are_new(box, project):
    with recorded_run(box) as recorder:
        agent = Agent(recorder, "Go on.").says("One.").hears("Go on.")
        agent.messages[0] = system("Be brief.")
        agent.says("Two.")
    assert [part.text for part in project.added("fix:1").inputs] == ["You are an agent.", "Go on."]
    assert [(part.message, part.text) for part in project.added("fix:2").inputs] == [(1, "Be brief."), (4, "Go on.")]


def test_http_gives_steps_and_additions(served):
    with recorded_run(served, "a/b") as recorder:
        Agent(recorder, "Go.").calls(("ls", {"all": True})).gets("a.txt").says("Done.")
    assert served.get("/api/run-steps?run=a/b")["items"][0]["arguments"] == ["all=true"]
    assert served.get("/api/added?ref=a/b:2")["inputs"][0]["text"] == "a.txt"


def test_a_long_argument_leaves_room_for_the_others():
    assert arguments_line({"content": "x" * 9000, "path": "a.py"}).endswith('…", path="a.py"')


@pytest.mark.parametrize(
    ("reply", "call"),
    [
        ("Thought: look.\n<code>\nprint(1)", "print(1)"),
        ("Thought: look.\nAction: search\nAction Input: cats", "search Action Input: cats"),
        ('<tool_call>{"name": "ls"}</tool_call>', '{"name": "ls"}'),
        ("No action: here.", None),
    ],
)
def test_calls_written_as_text(reply, call):
    assert written_call(reply) == call


def test_answers_that_no_model_gave_to_this_request_are_marked(run, project):
    step = project.run_steps("fix").items[1]
    assert action_text(replace(step, drifted=True)).plain.startswith("(drift) bash(")
    assert action_text(replace(step, dictated=True)).plain.startswith("(dictated) bash(")
