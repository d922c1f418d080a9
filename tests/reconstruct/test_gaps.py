"""Sending a reconstructed call again: what is said of its gaps, and how they are filled."""

import json
from contextlib import closing

import pytest

from forkmind.errors import InputError
from forkmind.history.files.opening import open_database
from forkmind.reconstruct.source import SourceCall, SourceRun
from forkmind.reconstruct.storing import store_run
from forkmind.timetravel.edit.edits import Edit
from forkmind.wire.chat import CHAT
from tests.support import assistant
from tests.support.upstream import Answer, completion, says

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
CHAT_TOOLS = [{"type": "function", "function": {"name": "delete", "description": "Deletes.", "parameters": SCHEMA}}]
FILLERS = ("--system-file", "prompt.md", "--tools-file", "tools.json")
PROMPT = "You look after a server. Old logs are worthless. Be brief."
QUESTION = {"role": "user", "content": "The disk is full. What now?"}


@pytest.fixture
def talk(box, upstream):
    """A project with the imported run `talk`, and with files for its prompt and, as MCP writes them, its tools."""
    messages = [QUESTION, {"role": "assistant", "content": "Wipe the logs."}]
    (box.dir / "talk.json").write_text(json.dumps({"model": "m", "messages": messages}))
    (box.dir / "prompt.md").write_text(PROMPT)
    tools = [{"name": "delete", "description": "Deletes.", "inputSchema": SCHEMA}]
    (box.dir / "tools.json").write_text(json.dumps({"tools": tools}))
    box.cli("import", "talk.json")
    upstream.reset(says("Wipe the logs."))
    return box


def test_a_fork_says_what_is_lacking(talk):
    assert "reconstructed from plain, without the system prompt, the tools" in talk.cli("fork", "talk:1").err


def test_a_fork_sends_the_given_prompt_and_tools(talk, upstream):
    done = talk.cli("fork", "talk:1", *FILLERS)
    [sent] = upstream.seen
    assert sent.json["messages"] == [{"role": "system", "content": PROMPT}, QUESTION]
    assert sent.json["tools"] == CHAT_TOOLS
    assert "reconstructed from plain, without the settings," in done.err


def test_a_fork_to_anthropic_gets_its_tools_and_the_limit_that_it_demands(talk, upstream):
    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "delete", "input": {}}]}
    talk.cli("import", stdin=json.dumps([QUESTION, reply]).encode())
    upstream.always(Answer([b'{"type": "message", "content": []}']))
    talk.cli("fork", "conversation:1", "--model", "m", *FILLERS)
    [sent] = upstream.seen
    assert sent.json["tools"] == [{"name": "delete", "description": "Deletes.", "input_schema": SCHEMA}]
    assert sent.json["max_tokens"] > 0


def test_every_step_of_a_replay_gets_what_was_filled_in(talk, upstream):
    reply = {"role": "assistant", "content": "Wipe the logs."}
    tools = [{"name": "old", "input_schema": SCHEMA}]
    talk.cli("import", stdin=json.dumps({"messages": [QUESTION, reply] * 2, "tools": tools}).encode())
    upstream.always(Answer([b'{"type": "message", "content": [{"type": "text", "text": "No."}]}']))
    talk.cli("replay", "conversation:1", "--model", "m", *FILLERS)
    _, second = upstream.seen
    assert second.json["system"] == PROMPT
    assert second.json["tools"][0]["name"] == "delete"
    assert second.json["max_tokens"] > 0


def test_an_import_does_not_replace_an_answer_that_a_provider_gave(talk, upstream):
    talk.cli("fork", "talk:1")
    node_id = talk.open().node("talk:1").id
    messages = [QUESTION, {"role": "assistant", "content": "Buy a disk."}]
    talk.cli("import", stdin=json.dumps({"model": "m", "messages": messages}).encode())
    node = talk.open().node(node_id)
    assert len(node.attempts) == 3
    assert node.meta.reconstructed is None


@pytest.mark.parametrize("content", ["[", "[]", '["delete"]', '[{"description": "Deletes."}]'])
def test_unusable_tools_are_refused_before_anything_is_sent(talk, upstream, content):
    (talk.dir / "tools.json").write_text(content)
    talk.cli("fork", "talk:1", *FILLERS, code=2)
    assert upstream.seen == []


@pytest.mark.parametrize("group", ["regression", "trajectory"])
def test_a_pin_runs_with_the_given_prompt_and_tools(talk, upstream, group):
    assert "reconstructed from plain" in talk.cli(group, "pin", "talk:1", "--name", "wipe", *FILLERS).err
    talk.cli(group, "run")
    [sent] = upstream.seen
    assert sent.json["messages"][0]["content"] == PROMPT
    assert sent.json["tools"] == CHAT_TOOLS


@pytest.mark.parametrize("group", ["regression", "trajectory"])
def test_a_pin_keeps_the_model_that_its_source_lacks(talk, upstream, group):
    talk.cli("import", stdin=json.dumps([QUESTION, {"role": "assistant", "content": "Wipe the logs."}]).encode())
    done = talk.cli(group, "pin", "conversation:1", "--name", "wipe", "--model", "given")
    assert "the model's name" not in done.err
    talk.cli(group, "run")
    assert upstream.seen[0].json["model"] == "given"


@pytest.mark.parametrize(
    "tool",
    [
        {"toolSpec": {"name": "delete", "description": "Deletes.", "inputSchema": {"json": SCHEMA}}},
        {"functionDeclarations": [{"name": "delete", "description": "Deletes.", "parametersJsonSchema": SCHEMA}]},
    ],
    ids=["bedrock", "gemini"],
)
def test_python_fills_the_gaps_with_tools_in_any_form(talk, upstream, tool):
    talk.open().fork("talk:1", Edit(system=PROMPT, tools=[tool]))
    assert upstream.seen[0].json["tools"] == CHAT_TOOLS


def test_blame_finds_a_cause_in_the_given_prompt_and_pins_it(talk, upstream):
    def model(seen):
        text = "Wipe the logs." if b"worthless" in seen.body and b"disk" in seen.body else "Ask first."
        return Answer([json.dumps(completion(text)).encode()])

    upstream.reset(model)
    report = talk.json("blame", "talk:1", "--contains", "wipe", "--yes", "--pin", "wipe", *FILLERS)
    assert [cause["text"].strip() for cause in report["causes"]] == ["Old logs are worthless."]
    assert any("reconstructed from plain" in note for note in report["notes"])
    talk.cli("regression", "run", code=1)
    assert upstream.seen[-1].json["tools"] == CHAT_TOOLS


def test_blame_leaves_a_subagent_its_own_prompt(talk, upstream):
    task = "Look through the server's folders, and say what can go."
    finding = "The folder of old logs is worthless."
    spawn = {"id": "c1", "type": "function", "function": {"name": "scout", "arguments": json.dumps({"task": task})}}
    start = [QUESTION, {"role": "assistant", "tool_calls": [spawn]}]
    scout = [{"role": "system", "content": "You scout."}, {"role": "user", "content": task}]
    exchanges = [
        (start[:1], start[1], ("system",)),
        (scout, assistant(finding), ()),
        (
            [*start, {"role": "tool", "tool_call_id": "c1", "content": finding}],
            assistant("Wipe the logs."),
            ("system",),
        ),
    ]
    calls = [
        SourceCall(
            id=str(number),
            find_parent=True,
            dialect=CHAT,
            request={"model": "m", "messages": messages},
            response={"choices": [{"message": reply}]},
            lacks=lacks,
        )
        for number, (messages, reply, lacks) in enumerate(exchanges)
    ]
    with closing(open_database(talk.settings())) as database:
        store_run(database, "otel", SourceRun(id="team", name="team", calls=calls))

    def model(seen):
        is_misled = finding.encode() in seen.body
        return Answer([json.dumps(completion("Wipe the logs." if is_misled else "Ask first.")).encode()])

    upstream.reset(model)
    talk.open().blame("team:3", contains="wipe", system="You lead.")
    assert scout in [seen.json["messages"] for seen in upstream.seen]


def test_a_program_is_not_run_against_reconstructed_calls(talk):
    project = talk.open()
    with pytest.raises(InputError, match="was reconstructed from plain"):
        project.rerun("talk", ["true"])
    with pytest.raises(InputError, match="was reconstructed from plain"):
        project.bisect("talk")
