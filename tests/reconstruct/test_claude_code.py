"""Importing Claude Code's transcripts. The lines have the fields that versions 2.0 and 2.1 write."""

import hashlib
import re

import pytest

from tests.support.transcripts import append_lines, at, calls_of, now, parents

USAGE = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 7}
TASK = "Count the goats in the north field"


def text(words):
    return {"type": "text", "text": words}


def use(call_id, **args):
    return {"type": "tool_use", "id": call_id, "name": "Look", "input": args}


def result(call_id, words="seen"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": words}


def line(kind, number, parent, **fields):
    """`number` is both the line's id and its time."""
    links = {"uuid": f"u{number}", "parentUuid": parent and f"u{parent}"}
    return {"type": kind, "sessionId": "farm", "timestamp": at(number), **links, **fields}


def user(number, parent, content, **fields):
    return line("user", number, parent, message={"role": "user", "content": content}, **fields)


def reply(number, parent, block, *, of=None, stop="end_turn", model="claude-sonnet-4-5", **fields):
    message = {"id": f"m{of or number}", "model": model, "content": [block], "stop_reason": stop, "usage": USAGE}
    return line("assistant", number, parent, message=message, **fields)


OPENING = [user(1, None, "How is the farm?"), reply(2, 1, text("All of the animals are well and have been fed."))]


def imported(box, *lines, code=0):
    return box.json("import", append_lines(box.dir / "farm.jsonl", *lines), code=code)


def test_a_reply_on_several_lines_is_one_call_and_all_its_results_follow_it(box):
    imported(
        box,
        OPENING[0],
        reply(2, 1, text("Looking."), stop=None),
        reply(3, 2, use("a"), of=2, stop=None),
        reply(4, 3, use("b"), of=2, stop="tool_use"),
        user(5, 4, [result("b")]),
        user(6, 3, [result("a")]),
        reply(7, 6, text("Fine.")),
    )
    calls = calls_of(box, "farm")
    assert parents(calls) == [None, 1]
    assert calls[0]["response"]["usage"] == USAGE
    assert calls[1]["request"]["messages"][1:] == [
        {"role": "assistant", "content": [text("Looking."), use("a"), use("b")]},
        {"role": "user", "content": [result("b"), result("a")]},
    ]
    assert calls[1]["meta"]["reconstructed"] == {"source": "claude-code", "lacks": ("system", "tools", "settings")}


def test_a_reply_that_was_written_before_its_end_has_no_output_tokens_and_no_cost(box):
    imported(box, *OPENING, user(3, 2, "More"), reply(4, 3, text("Yes."), stop=None))
    whole, early = box.open().run_steps("farm").items
    assert whole.cost > 0
    assert early.input_tokens == 100
    assert early.output_tokens is None
    assert early.cost is None
    assert "usage" in early.reconstructed.lacks


def test_a_rewind_is_a_branch(box):
    imported(
        box, *OPENING, user(3, 2, "Sell"), reply(4, 3, text("Sold.")), user(5, 2, "Keep"), reply(6, 5, text("Kept."))
    )
    calls = calls_of(box, "farm")
    assert parents(calls) == [None, 1, 1]
    assert "Sell" not in str(calls[2]["request"])


@pytest.mark.parametrize(
    ("metadata", "parent", "roles"),
    [
        ({}, None, ["user"]),
        (
            {"preservedSegment": {"headUuid": "u2", "tailUuid": "u2", "anchorUuid": "u4"}},
            1,
            ["user", "assistant", "user"],
        ),
    ],
)
def test_a_compaction_continues_only_the_reply_that_it_keeps(box, metadata, parent, roles):
    boundary = line("system", 3, None, subtype="compact_boundary", compactMetadata=metadata)
    imported(box, *OPENING, boundary, user(4, 3, "Summary"), user(5, 4, "Go on"), reply(6, 5, text("Done.")))
    calls = calls_of(box, "farm")
    assert parents(calls) == [None, parent]
    assert [message["role"] for message in calls[1]["request"]["messages"]] == roles


@pytest.mark.parametrize("subagent_file", ["farm/subagents/agent-1.jsonl", "agent-1.jsonl"])
def test_a_subagent_stands_between_the_steps_of_its_caller(box, subagent_file):
    folder = box.dir / "saved"
    append_lines(folder / subagent_file, user(3, None, TASK), reply(4, 3, text("Nine")), {"type": "hologram"})
    caller = [reply(2, 1, use("a", prompt=TASK)), user(5, 2, [result("a", "Nine")]), reply(6, 5, text("Nine."))]
    append_lines(folder / "farm.jsonl", OPENING[0], *caller)
    assert box.json("import", folder)["unknown"] == {"hologram": 1}
    assert parents(calls_of(box, "farm")) == [None, None, 1]
    assert box.json("steps", "farm")["items"][1]["startedBy"]["step"] == 1


def test_a_logged_request_is_taken_as_it_was_sent(box):
    shape = {"system": [text("Mind the farm.")], "tools": [{"name": "Look", "input_schema": {}}]}
    params = {"model": "claude-sonnet-4-5", "max_tokens": 50}
    request = {"type": "api-request", "shapeHash": "s", "params": {**params, "betas": ["one", "two"]}}
    mark = {"path": ["messages", 0, "content", 0], "value": {"type": "ephemeral"}}
    question = {"role": "user", "content": [text("As sent")]}
    answer_hash = hashlib.sha256(b'{"content":[{"text":"Well.","type":"text"}],"role":"assistant"}').hexdigest()
    imported(
        box,
        {"type": "api-request-shape", "shapeHash": "s", "shape": shape},
        {"type": "api-request-blob", "hash": "user", "message": question},
        OPENING[0],
        {**request, "id": "r1", "timestamp": at(1), "keep": 0, "tail": ["user"], "cacheControl": [mark]},
        reply(2, 1, text("Well."), requestRef="r1"),
        user(3, 2, "Good"),
        {**request, "id": "r2", "timestamp": at(3), "base": "r1", "keep": 1, "tail": [answer_hash, "user"]},
        reply(4, 3, text("Yes."), requestRef="r2"),
        {**request, "id": "r3", "timestamp": at(5), "keep": 0, "tail": ["lost"]},
        reply(6, 4, text("Bye."), requestRef="r3"),
    )
    first, second, third = calls_of(box, "farm")
    assert first["request"]["messages"][0]["content"][0]["cache_control"] == mark["value"]
    messages = [question, {"role": "assistant", "content": [text("Well.")]}, question]
    assert second["request"] == {**params, **shape, "messages": messages}
    assert second["meta"]["headers"] == {"anthropic-beta": "one,two"}
    assert not second["meta"]["reconstructed"].get("lacks")
    assert third["request"]["system"] == shape["system"]
    assert third["request"]["messages"][0]["content"] == [text("How is the farm?")]


def test_importing_again_adds_what_is_new_and_waits_for_a_growing_reply(box):
    growing = reply(4, 3, text("First"), stop=None, timestamp=now())
    assert imported(box, *OPENING, user(3, 2, "More"), growing)["attempts"] == 1
    assert imported(box, reply(5, 4, text("Second"), of=4))["attempts"] == 1
    assert imported(box)["attempts"] == 0
    calls = calls_of(box, "farm")
    assert parents(calls) == [None, 1]
    assert calls[1]["response"]["content"] == [text("First"), text("Second")]


def test_what_no_model_wrote_is_no_call(box):
    error = reply(4, 3, text("Overloaded"), model="<synthetic>", isApiErrorMessage=True)
    filler = reply(5, 4, text("Nothing to add"), model="<synthetic>")
    imported(box, *OPENING, user(3, 2, "More"), error, filler, user(6, 5, "Again"), reply(7, 6, text("Yes.")))
    calls = calls_of(box, "farm")
    assert parents(calls) == [None, 1]
    assert "Overloaded" not in str(calls[1]["request"])


def test_a_damaged_line_is_named_and_later_calls_say_that_they_lack_it(box):
    report = imported(box, *OPENING, '{"type": "user", "mess', reply(4, 3, text("Yes.")), code=1)
    assert "farm.jsonl, line 3" in report["skipped"][0]
    first, second = calls_of(box, "farm")
    assert "history" not in first["meta"]["reconstructed"]["lacks"]
    assert "history" in second["meta"]["reconstructed"]["lacks"]


@pytest.mark.parametrize(
    ("copied_question", "copied_reply"),
    [({"sessionId": "barn"}, {"requestSessionId": "farm"}), ({}, {})],
    ids=["newer", "older"],
)
def test_the_projects_sessions_are_found_and_a_fork_adds_only_its_own_calls(box, copied_question, copied_reply):
    folder = box.home / ".claude/projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(box.dir))
    opening = [{**entry, "cwd": str(box.dir)} for entry in OPENING]
    append_lines(folder / "farm.jsonl", *opening)
    copies = [{**opening[0], **copied_question}, {**opening[1], "sessionId": "barn", **copied_reply}]
    own = [user(8, 2, "And the barn?", sessionId="barn"), reply(9, 8, text("Dry."), sessionId="barn")]
    append_lines(
        folder / "barn.jsonl", {"type": "queue-operation", "sessionId": "barn", "timestamp": at(7)}, *copies, *own
    )
    neighbour = [{**entry, "sessionId": "other", "cwd": f"{box.dir}-two"} for entry in OPENING]
    append_lines(folder.with_name(f"{folder.name}-two") / "other.jsonl", *neighbour)
    assert box.json("import", "--from", "claude-code")["attempts"] == 2
    assert parents(calls_of(box, "farm") + calls_of(box, "barn")) == [None, 1]


def test_a_session_is_known_however_many_snapshots_come_before_its_first_message(box):
    folder = box.home / ".claude/projects" / re.sub(r"[^a-zA-Z0-9]", "-", str(box.dir))
    snapshots = [{"type": "file-history-snapshot", "messageId": f"m{number}"} for number in range(60)]
    path = append_lines(folder / "farm.jsonl", *snapshots, *[{**entry, "cwd": str(box.dir)} for entry in OPENING])
    project = box.open()
    assert project.import_from(path).attempts == 1
    assert box.json("import", "--from", "claude-code")["attempts"] == 0


def test_the_files_that_lie_beside_transcripts_are_no_damage(box):
    folder = box.dir / "saved"
    append_lines(folder / "farm.jsonl", *OPENING)
    append_lines(folder / "farm/subagents/agent-1.meta.json", {"agentType": "Explore"})
    append_lines(folder / "farm/tool-results/call.json", [text("A long result")])
    report = box.open().import_from(folder, kind="claude-code")
    assert report.attempts == 1
    assert report.skipped == []
    assert report.unknown == {}


def test_a_logged_request_can_keep_a_part_of_what_its_base_kept(box):
    blobs = [
        {"type": "api-request-blob", "hash": name, "message": {"role": "user", "content": name}} for name in "abcde"
    ]
    request = {"type": "api-request", "shapeHash": "s"}
    imported(
        box,
        OPENING[0],
        {"type": "api-request-shape", "shapeHash": "s", "shape": {"system": "Mind the farm."}},
        *blobs,
        {**request, "id": "r1", "keep": 0, "tail": ["a", "b", "c"]},
        {**request, "id": "r2", "base": "r1", "keep": 2, "tail": ["d"]},
        {**request, "id": "r3", "base": "r2", "keep": 1, "tail": ["e"]},
        reply(2, 1, text("Well."), requestRef="r3"),
    )
    assert [message["content"] for message in calls_of(box, "farm")[0]["request"]["messages"]] == ["a", "e"]


def test_a_session_too_large_for_memory_comes_back_whole(box):
    pages = [letter * 2_500_000 for letter in "ab"]
    imported(box, user(1, None, pages[0]), reply(2, 1, text("Read.")), user(3, 2, pages[1]), reply(4, 3, text("Too.")))
    contents = [message["content"] for message in box.open().node("farm:2").request["messages"]]
    assert contents == [[text(pages[0])], [text("Read.")], [text(pages[1])]]
