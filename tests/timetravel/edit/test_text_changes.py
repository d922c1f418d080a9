"""Replacements and patches reach every request of a path, in every dialect, and are refused if they match nothing."""

import copy
import json

import pytest

from forkmind import Edit, InputError
from forkmind.timetravel.edit.edits import edit_settings
from forkmind.timetravel.edit.prompt_check import PromptCheck, check_prompts
from forkmind.wire.dialects import dialect_named
from tests.support import user
from tests.support.recording import Recorder

CHAT = dialect_named("chat")
MARKED = {"type": "text", "text": "Serve Ann. Go.", "cache_control": {"type": "ephemeral"}}
REQUESTS = [
    ("chat", {"messages": [{"role": "developer", "content": "Serve Ann. Go."}]}),
    ("chat", {"messages": [user([{"type": "text", "text": "Serve Ann. Go."}])]}),
    ("responses", {"instructions": "Serve Ann. Go.", "input": [user("Hi")]}),
    ("responses", {"input": [{"role": "system", "content": [{"type": "input_text", "text": "Serve Ann. Go."}]}]}),
    ("messages", {"system": [{"type": "text", "text": "First."}, MARKED], "messages": [user("Hi")]}),
    ("gemini", {"system_instruction": {"parts": [{"text": "Serve Ann. Go."}]}, "contents": []}),
    ("gemini", {"contents": [{"parts": [{"text": "Serve Ann. Go."}]}]}),
    ("bedrock", {"system": [{"text": "Serve Ann. Go."}, {"cachePoint": {"type": "default"}}], "messages": []}),
    ("ollama", {"messages": [{"role": "system", "content": "Serve Ann. Go."}]}),
]


def prompted(text, *messages):
    return [(CHAT, {"messages": [{"role": "system", "content": text}, *messages]})]


@pytest.mark.parametrize("edit", [Edit(replace={"Go.": "Stop."}), Edit(patch={"Serve $x. Go.": "Serve $x. Stop."})])
@pytest.mark.parametrize(("name", "recorded"), REQUESTS)
def test_only_the_text_changes(name, recorded, edit):
    request = copy.deepcopy(recorded)
    edit_settings(dialect_named(name), request, edit)
    assert json.dumps(request) == json.dumps(recorded).replace("Go.", "Stop.")


def test_a_change_to_the_system_prompt_leaves_the_task_alone():
    [(_, request)] = prompted("Never refund.", user("I want a refund."))
    edit_settings(CHAT, request, Edit(replace={"refund": "charge"}))
    assert [message["content"] for message in request["messages"]] == ["Never charge.", "I want a refund."]


@pytest.mark.parametrize(
    ("replace", "cause"),
    [
        ({"done": "x"}, "matches nothing"),
        ({"Serve {name}.": "x"}, "as a patch"),
        ({"Serve Ann.": "Serve Ann. Go."}, "new text already"),
        ({"": "x"}, "needs a text"),
        ({"Go.": "Go."}, "needs a text"),
    ],
)
def test_a_replacement_that_changes_nothing_is_refused(replace, cause):
    with pytest.raises(InputError, match=cause):
        check_prompts(Edit(replace=replace), prompted("Serve Ann. Go.", {"role": "tool", "content": "done"}))


def test_a_scenario_that_is_missed_is_told():
    check = PromptCheck(Edit(replace={"Go.": "Stop."}))
    assert check.add(prompted("Go.")) == []
    assert check.add(prompted("Wait."), own_prompt="Go.") == []
    assert "matches nothing here" in check.add(prompted("Wait."))[0]
    assert check.conclude() == ["The replacement of 'Go.' changes only 2 of 3 scenarios."]


def test_a_system_prompt_warns_of_what_it_flattens():
    assert check_prompts(Edit(system="New {x}."), prompted("Old {x}.") * 2) == []
    [warning] = check_prompts(Edit(system="Serve {name}."), prompted("Serve Ann.") + prompted("Serve Bo."))
    assert "flattens 2 prompts" in warning
    assert "{name} not filled in" in warning
    assert "--patch" in warning


def test_a_replay_makes_the_changes_in_every_step(project, record, dialect, upstream):
    edit = Edit(replace={"Settle A-1.": "Close A-1."}, patch={"Be {mood}.": "Be very {mood}."})
    replay = project.replay(record(dialect)[0], edit)
    assert replay.error is None
    assert [seen.body.count(b"Close A-1.") for seen in upstream.seen] == [1] * 4
    assert [seen.body.count(b"Be very careful.") for seen in upstream.seen] == [1] * 4


def test_the_flags_repeat_and_add_up(box, upstream):
    with Recorder(box) as recorder:
        ref = recorder.chat({"role": "system", "content": "Serve Ann.\n- Go."}, user("Hi")).node_id
    (box.dir / "old.txt").write_bytes(b"\xef\xbb\xbfServe {name}.\r\n- Go.\r\n")
    (box.dir / "new.txt").write_text("Help {name}.\n- Go.", encoding="utf-16")
    box.cli("fork", ref, "--replace", "- Go.", "- Stop", "--replace", "Stop", "Wait.", "--patch", "old.txt", "new.txt")
    assert upstream.seen[-1].json["messages"][0]["content"] == "Help Ann.\n- Wait."
    for command in ("fork", "replay"):
        assert "matches nothing" in box.cli(command, ref, "--replace", "absent", "x", code=2).err
    assert len(upstream.seen) == 1
