"""Importing plain conversations, in every layout, and what becomes of records that cannot be used."""

import io
import json
from contextlib import closing

import pytest

from forkmind.errors import InputError
from forkmind.history.files.opening import open_database
from forkmind.reconstruct import json_records
from forkmind.reconstruct.importing import import_history
from forkmind.timetravel.edit.edits import Edit

CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Zürich"}'}}
CHAT = [
    {"role": "user", "content": "Is it cold in Zürich?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Sleet"},
    {"role": "assistant", "content": "Yes."},
]
ANTHROPIC = [
    CHAT[0],
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Sleet"}]},
    CHAT[3],
]
RESPONSES = [
    CHAT[0],
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c1", "output": "Sleet"},
    CHAT[3],
]
GEMINI = [
    {"role": "user", "parts": [{"text": "Is it cold in Zürich?"}]},
    {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": {}}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": {"output": "Sleet"}}}]},
    {"role": "model", "parts": [{"text": "Yes."}]},
]
BEDROCK = [
    {"role": "user", "content": [{"text": "Is it cold in Zürich?"}]},
    {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "weather", "input": {}}}]},
    {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "Sleet"}]}}]},
    {"role": "assistant", "content": [{"text": "Yes."}]},
]
OLLAMA = [
    CHAT[0],
    {"role": "assistant", "tool_calls": [{"function": {"name": "weather", "arguments": {}}}]},
    {"role": "tool", "content": "Sleet"},
    CHAT[3],
]
OBJECT_CALL = {**CALL, "function": {"name": "weather", "arguments": {"city": "Zürich"}}}
OBJECT_ARGUMENTS = [CHAT[0], {"role": "assistant", "tool_calls": [OBJECT_CALL]}, *CHAT[2:]]
LINE = json.dumps({"messages": CHAT})


def imported(box, content, **options):
    path = box.dir / "talk.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    project = box.open()
    return project, project.import_from(path, **options)


@pytest.mark.parametrize(
    ("content", "field"),
    [
        (json.dumps(CHAT, indent=2).encode("utf-16"), None),
        ("\r\n".join(map(json.dumps, CHAT)), None),
        (LINE, None),
        (json.dumps([CHAT]), None),
        (json.dumps(ANTHROPIC), None),
        (json.dumps(RESPONSES), None),
        (json.dumps({"contents": GEMINI}), None),
        (json.dumps(BEDROCK), None),
        (json.dumps(OLLAMA), None),
        (json.dumps([{"traj": CHAT}]), "traj"),
        (json.dumps({"results": [{"log": CHAT}]}, indent=1), "results.*.log"),
    ],
    ids=[
        "list",
        "message-lines",
        "wrapped",
        "lists",
        "anthropic",
        "responses",
        "gemini",
        "bedrock",
        "ollama",
        "field",
        "path",
    ],
)
def test_a_conversation_becomes_a_run_with_a_step_for_each_reply(box, content, field):
    imported(box, content, field=field)
    first, second = box.json("steps", "talk")["items"]
    assert first["calls"][0]["name"] == "weather"
    assert first["calls"][0]["result"]["start"] == "Sleet"
    assert second["parentStep"] == 1
    assert second["reply"] == "Yes."


@pytest.mark.both_engines
def test_a_call_is_marked_and_claims_no_usage(box):
    project, _ = imported(box, json.dumps({"messages": CHAT, "model": "gpt-4o"}))
    node = project.node("talk:2")
    assert node.meta.reconstructed.lacks == ("system", "tools", "settings", "usage", "times")
    assert node.turn.input_tokens is None
    assert node.meta.cost is None
    assert node.request == {"model": "gpt-4o", "messages": CHAT[:3]}
    assert "reconstructed from plain, without the system prompt, the tools" in box.cli("show", "talk:2").out
    assert "reconstructed from plain" in box.cli("steps", "talk").out
    assert len(box.json("search", "sleet")["items"]) == 1


@pytest.mark.parametrize(
    "messages",
    [OBJECT_ARGUMENTS, ANTHROPIC, RESPONSES, GEMINI, BEDROCK, OLLAMA],
    ids=["chat", "anthropic", "responses", "gemini", "bedrock", "ollama"],
)
def test_every_form_can_be_forked_with_what_is_beside_its_messages(box, upstream, messages):
    tools = [{"name": "weather", "parameters": {"type": "object"}}]
    project, _ = imported(box, json.dumps({"model": "m", "system": "Be brief.", "tools": tools, "messages": messages}))
    assert project.node("talk:2").meta.reconstructed.lacks == ("settings", "usage", "times")
    project.fork("talk:2", Edit(provider="openai", dialect="chat"))
    [sent] = upstream.seen
    system, _, reply, result = sent.json["messages"]
    assert sent.json["model"] == "m"
    assert sent.json["tools"][0]["function"]["name"] == "weather"
    assert system["content"] == "Be brief."
    assert isinstance(reply["tool_calls"][0]["function"]["arguments"], str)
    assert result["tool_call_id"] == reply["tool_calls"][0]["id"]


def test_a_system_message_goes_where_anthropic_takes_it(box):
    project, _ = imported(box, json.dumps([{"role": "system", "content": "Be brief."}, *ANTHROPIC]))
    assert project.node("talk:1").request == {"system": "Be brief.", "messages": ANTHROPIC[:1]}


@pytest.mark.both_engines
def test_unknown_tokens_do_not_sum_to_zero(box):
    project, _ = imported(box, json.dumps({"messages": CHAT, "model": "m"}))
    assert project.stats().totals.input_tokens is None
    assert project.stats().totals.uncounted == 2
    [branch] = project.fork("talk:1", Edit(hint="Guess.")).branches
    assert project.run("talk").totals.output_tokens is None
    assert project.stats().totals.input_tokens == branch.turn.input_tokens
    assert f"{branch.turn.input_tokens}+" in box.cli("stats").out


@pytest.mark.both_engines
def test_importing_again_adds_only_new_conversations(box):
    imported(box, f"{LINE}\n{LINE}\n")
    _, again = imported(box, f"{LINE}\n{LINE}\n{json.dumps(ANTHROPIC)}\n")
    assert again.runs == 1
    assert again.attempts == 2


def test_unknown_records_are_counted_and_damaged_ones_are_named(box):
    lines = [LINE[:-9].encode(), LINE.encode(), b'{"note": 1}', b'{"messages": [7]}', b'{"messages": "\xfc"}']
    result = json.loads(box.cli("import", "--json", stdin=b"\n".join(lines), code=1).out)
    assert result["runs"] == 1
    assert result["unknown"] == {"without messages": 1}
    places = sorted(problem.partition(":")[0] for problem in result["skipped"])
    assert places == [f"standard input, line {number}" for number in (1, 4, 5)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "has messages in `data.traj`"),
        ({"field": "trajectory"}, "has messages in `data.traj`"),
        ({"kind": "nope"}, "no source named 'nope'"),
    ],
)
def test_a_file_that_gives_nothing_is_refused_with_the_cause(box, options, message):
    with pytest.raises(InputError, match=message):
        imported(box, json.dumps({"data": {"traj": CHAT}}), **options)


def test_a_folder_is_read_but_for_its_files_of_another_kind(box):
    (box.dir / "logs").mkdir()
    (box.dir / "logs/0.jsonl").touch()
    (box.dir / "logs/a.jsonl").write_text(LINE)
    (box.dir / "logs/_meta.json").write_text('{"version": 1}')
    result = box.json("import", "logs")
    assert result["runs"] == 1
    assert result["notes"] == ["Left out: files of another kind (1)."]


@pytest.mark.parametrize("role", ["Assistant", " assistant ", "ai"])
def test_a_role_in_another_spelling_is_understood(box, role):
    project, _ = imported(box, json.dumps([CHAT[0], {**CHAT[1], "role": role}, *CHAT[2:]]))
    assert project.node("talk:2").request["messages"] == CHAT[:3]


def test_a_conversation_in_sharegpts_form_is_read(box):
    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello."}]
    project, _ = imported(box, json.dumps({"conversations": turns}))
    assert project.node("talk:1").request == {"messages": [{"role": "user", "content": "Hi"}]}
    assert project.node("talk:1").turn.text == "Hello."


def test_an_unknown_role_is_named_and_not_taken_for_the_user(box):
    _, result = imported(box, json.dumps([CHAT[0], {"role": "agent", "content": "Wait."}, CHAT[3]]))
    assert result.attempts == 0
    assert "message 2 of its conversation has the role 'agent'" in result.skipped[0]


def test_calls_after_a_damaged_message_lack_history(box):
    lines = [json.dumps(message) for message in CHAT]
    lines[2] = lines[2][:-5]
    project, _ = imported(box, "\n".join(lines))
    assert "history" not in project.node("talk:1").meta.reconstructed.lacks
    assert "history" in project.node("talk:2").meta.reconstructed.lacks
    assert "Some have other gaps" in box.cli("steps", "talk").out


def test_the_mark_survives_an_export_through_a_pipe(box):
    project, _ = imported(box, LINE)
    exported = box.cli("export").stdout
    box.env["FORKMIND_DIR"] = str(box.dir / "other")
    assert box.cli("import", stdin=exported).out == "Imported 2 nodes, 2 attempts and 1 run.\n"
    assert box.open().node("talk:1").meta.reconstructed == project.node("talk:1").meta.reconstructed
    assert box.json("runs")["items"][0]["importedFrom"] == "plain"


def test_progress_is_told_as_calls_are_stored(box):
    (box.dir / "talk.jsonl").write_text(f"{LINE}\n{LINE}\n")
    seen = []
    with closing(open_database(box.settings())) as database:
        import_history(box.settings(), database, box.dir / "talk.jsonl", cwd=box.dir, on_progress=seen.append)
    assert sorted({progress.attempts for progress in seen}) == [0, 2, 4]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("chunk", [3, 7, 64])
def test_a_list_is_read_an_item_at_a_time(monkeypatch, indent, chunk):
    monkeypatch.setattr(json_records, "_CHUNK_CHARACTERS", chunk)
    text = io.StringIO(json.dumps(CHAT * 20, indent=indent))
    records = json_records.json_records(text)
    first = next(records)
    assert text.tell() < len(text.getvalue()) / 10
    assert [first.value, *(record.value for record in records)] == CHAT * 20


def test_a_list_that_is_cut_short_keeps_its_whole_items():
    text = '[\n{"a": 1},\n{"a": 2},\n{"a": '
    *records, damage = json_records.json_records(io.StringIO(text))
    assert [record.value for record in records] == [{"a": 1}, {"a": 2}]
    assert damage.line == 4
