"""Importing Codex's transcripts. The lines have the fields that versions 0.98 and 0.177 write."""

import json

from forkmind.wire.responses import RESPONSES
from tests.support.transcripts import append_lines, at, calls_of, now, parents

CALL = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "goats"}
REASONING = {"type": "reasoning", "summary": [], "encrypted_content": "sealed"}
CONTEXT = ("turn_context", {"model": "gpt-5"})


def message(role, words):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": words}]}


def item(payload):
    return "response_item", payload


def counted(total):
    last = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": total}
    return "event_msg", {"type": "token_count", "info": {"last_token_usage": last, "total_token_usage": {"all": total}}}


def turn(words, total):
    return [item(message("user", words)), item(message("assistant", f"Did: {words}")), counted(total)]


def meta(thread="farm", **fields):
    return "session_meta", {"id": thread, "base_instructions": {"text": "Mind the farm."}, **fields}


def write(box, name, *lines, start=0, **fields):
    """Each line's ordinal is also its time."""
    numbered = [
        {"timestamp": at(ordinal), "ordinal": ordinal, "type": kind, "payload": payload, **fields}
        for ordinal, (kind, payload) in enumerate(lines, start)
    ]
    return append_lines(box.home / f".codex/sessions/2025/01/01/rollout-{name}.jsonl", *numbered)


def test_items_in_a_row_are_one_reply_whose_usage_counts_once(box):
    question = message("user", "Look")
    noted = {**question, "internal_chat_message_metadata_passthrough": {}}
    first = [item(noted), item(REASONING), item(CALL), counted(1), item(OUTPUT)]
    second = [counted(1), item(message("assistant", "Goats.")), counted(1), counted(2)]
    report = box.json("import", write(box, "1-farm", meta(), CONTEXT, *first, ("hologram", {}), *second))
    assert report["unknown"] == {"hologram": 1}
    calls = calls_of(box, "farm")
    assert parents(calls) == [None, 1]
    assert [call["response"]["usage"]["output_tokens"] for call in calls] == [1, 2]
    assert calls[1]["request"]["input"] == [question, REASONING, CALL, OUTPUT]
    assert calls[1]["request"]["instructions"] == "Mind the farm."
    assert calls[1]["meta"]["reconstructed"] == {"source": "codex", "lacks": ("tools", "settings")}


def test_a_call_that_was_cut_short_gets_the_output_that_codex_sends(box):
    aborted = ("event_msg", {"type": "turn_aborted"})
    box.json(
        "import", write(box, "1-farm", meta(), item(message("user", "Look")), item(CALL), aborted, *turn("Rest", 1))
    )
    first, second = calls_of(box, "farm")
    assert "usage" in first["meta"]["reconstructed"]["lacks"]
    assert second["request"]["input"][2] == {**OUTPUT, "output": "aborted"}


def test_a_rollback_is_a_branch_and_a_compaction_is_a_new_root(box):
    context = item(message("user", "<environment_context>rain</environment_context>"))
    rollback = ("event_msg", {"type": "thread_rolled_back", "num_turns": 1})
    compacted = ("compacted", {"replacement_history": [message("user", "Summary")]})
    lines = [*turn("Feed", 1), *turn("Sell", 2), context, rollback, *turn("Keep", 3), compacted, *turn("Rest", 4)]
    box.json("import", write(box, "1-farm", meta(), CONTEXT, *lines))
    calls = calls_of(box, "farm")
    assert parents(calls) == [None, 1, 1, None]
    assert calls[3]["request"]["input"] == [message("user", "Summary"), message("user", "Rest")]


def test_a_compaction_with_only_its_summary_keeps_what_the_user_typed(box):
    box.json(
        "import", write(box, "1-farm", meta(), *turn("Feed", 1), ("compacted", {"message": "Fed"}), *turn("Rest", 2))
    )
    last = calls_of(box, "farm")[1]
    assert last["request"]["input"] == [message("user", words) for words in ("Feed", "Fed", "Rest")]
    assert "history" in last["meta"]["reconstructed"]["lacks"]


def test_the_projects_rewinds_and_forks_continue_the_files_that_they_name(box):
    here = {"cwd": str(box.dir)}
    base = {"thread_id": "farm", "end_ordinal_exclusive": 5}
    write(box, "1-farm", meta(**here), CONTEXT, *turn("Feed", 1), *turn("Sell", 2))
    write(box, "2-farm_again", meta(history_base=base, **here), *turn("Keep", 3), start=10)
    base = {"thread_id": "again", "end_ordinal_exclusive": 14}
    write(box, "3-barn", meta("barn", history_base=base, **here), *turn("Sweep", 4), start=20)
    write(box, "4-other", meta("other", cwd=f"{box.dir}-two"), CONTEXT, *turn("Fish", 1))
    assert box.json("import", "--from", "codex")["attempts"] == 4
    calls = calls_of(box, "farm") + calls_of(box, "barn")
    assert parents(calls) == [None, 1, 1, 3]
    assert "Sell" not in str(calls[3]["request"])


def test_a_fork_without_its_original_says_that_it_lacks_history(box):
    base = {"thread_id": "gone", "end_ordinal_exclusive": 5}
    box.json("import", write(box, "1-farm", meta(history_base=base), *turn("Keep", 1)))
    assert "history" in calls_of(box, "farm")[0]["meta"]["reconstructed"]["lacks"]


def test_subagents_join_their_session_without_the_replies_that_they_inherit(box):
    spawning = [CONTEXT, item(message("user", "Look")), item(CALL), counted(1), item(OUTPUT)]
    path = write(box, "1-farm", meta(), *spawning)
    write(box, "1-farm", *turn("Rest", 2), start=40)
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "farm"}}}
    write(box, "2-fresh", meta("fresh", source=spawned), CONTEXT, *turn("Count", 1), start=10)
    heir = meta("heir", session_id="farm", subagent_history_start_ordinal=26)
    write(box, "3-heir", heir, *spawning, *turn("Weigh", 5), start=20)
    box.json("import", path)
    assert parents(calls_of(box, "farm")) == [None, None, 1, 1]


def test_importing_again_adds_what_is_new_and_waits_for_a_growing_reply(box):
    path = write(box, "1-farm", meta(), CONTEXT, *turn("Feed", 1), item(message("user", "Look")))
    write(box, "1-farm", item(REASONING), start=6, timestamp=now())
    assert box.json("import", path)["attempts"] == 1
    write(box, "1-farm", item(CALL), counted(2), start=7)
    assert box.json("import", path)["attempts"] == 1
    assert box.json("import", path)["attempts"] == 0
    assert calls_of(box, "farm")[1]["response"]["output"] == [REASONING, CALL]


def test_a_fork_that_copies_its_original_adds_only_its_own_calls(box):
    here = {"cwd": str(box.dir)}
    copied = [meta(**here), CONTEXT, *turn("Feed", 1)]
    done = [item(message("assistant", "Done.")), counted(2)]
    write(box, "1-farm", *copied, item(message("user", "Sell")), *done)
    fork = [meta("barn", forked_from_id="farm", **here), *copied, item(message("user", "Keep")), *done]
    write(box, "2-barn", *fork, start=20)
    write(box, "3-shed", meta("shed", forked_from_id="barn", **here), *fork, *turn("Sweep", 3), start=40)
    assert box.json("import", "--from", "codex")["attempts"] == 4
    assert parents(calls_of(box, "farm") + calls_of(box, "barn") + calls_of(box, "shed")) == [None, 1, 1, 3]


def test_a_subagent_whose_task_is_an_encrypted_agent_message_is_linked_to_its_call(box):
    sealed = ["gAAAAABp-first_task-0123456789", "gAAAAABp-second_task-0123456789"]
    calls = [
        {**CALL, "call_id": f"c{index}", "name": "spawn_agent", "arguments": json.dumps({"message": task})}
        for index, task in enumerate(sealed)
    ]
    results = [{**OUTPUT, "call_id": call["call_id"], "output": "started"} for call in calls]
    spawning = [item(message("user", "Look")), *map(item, calls), counted(1), *map(item, results)]
    path = write(box, "1-farm", meta(), CONTEXT, *spawning, item(message("assistant", "Waiting.")), counted(2))
    heading = {"type": "input_text", "text": "Message Type: NEW_TASK"}
    task = {
        "type": "agent_message",
        "content": [heading, {"type": "encrypted_content", "encrypted_content": sealed[1]}],
    }
    answering = [item(task), item(message("assistant", "Nine.")), counted(1)]
    write(box, "2-count", meta("count", session_id="farm"), CONTEXT, *answering, start=20)
    project = box.open()
    project.import_from(path)
    link = project.run_steps("farm").items[2].started_by
    assert link.step == 1
    assert link.call == 1
    assert "Message Type: NEW_TASK" in box.cli("show", "farm:3").out


def test_a_subagents_report_can_be_blamed_and_edited():
    report = {"type": "agent_message", "content": [{"type": "input_text", "text": "Nine goats"}]}
    assert [slot.text for slot in RESPONSES.slot_finder.in_item(report)] == ["Nine goats"]
    RESPONSES.editor.set_text(report, "Ten goats")
    assert report["content"] == [{"type": "input_text", "text": "Ten goats"}]
