"""What the hook offloads and leaves alone, and what it does when capsules fail or go."""

import json
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from forkmind.errors import InputError
from forkmind.mcp.capsules import RestoreCapsuleTool
from forkmind.mcp.tool import ToolContext
from forkmind.offload.handles import HANDLE
from forkmind.offload.policy import offload_options
from tests.offload.conversations import Conversation, send, sent_texts, signature_after


@pytest.fixture
def chat():
    """A conversation that is due for a batch of its first ten results."""
    return Conversation("chat").grow(20)


def offloaded_places(call):
    return [index for index, text in enumerate(sent_texts(call)) if HANDLE.match(text)]


def test_all_but_the_newest_ten_results_go(box, chat):
    call = send(box, chat)
    assert offloaded_places(call) == list(range(10))
    assert call.labels.offloaded.items == 10


def test_a_request_below_the_threshold_is_not_touched(box, chat):
    assert send(box, chat, at_tokens=50_000).original is None
    assert not box.store.exists()


def test_a_batch_that_frees_little_waits(box):
    assert send(box, Conversation("chat").grow(12), at_tokens=1000).original is None


def test_near_the_window_any_gain_is_taken(box):
    box.configure_project("[chat.context_tokens]\nm = 16000")
    assert offloaded_places(send(box, Conversation("chat").grow(12), at_tokens=None)) == [0, 1]


def test_the_default_threshold_follows_the_listed_window(box):
    conversation = Conversation("chat", model="gpt-4o").grow(45)
    assert send(box, conversation, at_tokens=None).original is None
    assert send(box, conversation.grow(25), at_tokens=None).labels.offloaded


def test_an_unknown_window_is_said(box, chat, caplog):
    assert send(box, chat, at_tokens=None).original is None
    assert "window of the model 'm' is not known" in caplog.text


def test_a_history_that_the_provider_holds_is_left_alone(box, caplog):
    call = send(box, Conversation("responses").grow(20), previous_response_id="resp_1")
    assert call.original is None
    assert "provider holds" in caplog.text


def test_named_tools_are_kept(box):
    box.configure_project('[offload]\nkeep_tools = ["spec"]')
    conversation = Conversation("chat").grow(1, "spec").grow(1, "notes_read").grow(20)
    assert offloaded_places(send(box, conversation, keep=["notes_*"])) == list(range(2, 12))


def test_the_users_own_image_is_kept(box, chat):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    chat.history[0]["content"] = [image]
    assert json.loads(send(box, chat).body)["messages"][1]["content"] == [image]


def test_a_computer_screenshot_stays_a_screenshot_and_its_handle_follows(box):
    conversation = Conversation("responses")
    for number in range(20):
        screenshot = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{number:04}"}
        conversation.history += [
            {"type": "computer_call", "id": f"cu_{number}", "call_id": f"c{number}", "action": {"type": "screenshot"}},
            {"type": "computer_call_output", "call_id": f"c{number}", "output": screenshot},
        ]
    output, note = json.loads(send(box, conversation).body)["input"][2:4]
    assert output["output"]["type"] == "computer_screenshot"
    capsule_id, label = HANDLE.match(note["content"]).groups()
    [item] = box.open().capsules.restore(capsule_id, grep=label).items
    assert item["content"] == [conversation.history[2]["output"]]


def test_the_only_text_with_a_required_word_is_kept(box, chat):
    chat.history[2]["content"] += " JSON " + "." * 100
    call = send(box, chat, response_format={"type": "json_object"})
    assert offloaded_places(call) == list(range(1, 10))


def test_repeated_ids_and_results_keep_the_bytes_stable(box):
    conversation = Conversation("chat").grow(1)
    exchange = conversation.history[1:]
    conversation.history += exchange * 19
    assert offloaded_places(send(box, conversation)) == list(range(10))
    conversation.history += exchange
    assert offloaded_places(send(box, conversation)) == list(range(10))


def test_the_handles_command_and_tool_give_that_item(box, chat):
    handle = sent_texts(send(box, chat))[3]
    original = chat.history[8]["content"]
    program, *words = shlex.split(handle.split("`")[1])
    printed = box.cli(*words).out
    assert program == "forkmind"
    assert printed.endswith(f"{original}\n\n")
    assert len(printed) < len(original) + 200

    capsule_id, label = HANDLE.match(handle).groups()
    context = ToolContext(settings=box.settings(), database=None, max_characters=50_000)
    result = RestoreCapsuleTool(id=capsule_id, grep=label).call(context)
    assert [item["content"] for item in result["items"]] == [original]


@pytest.mark.parametrize(
    ("tool", "args"),
    [("mcp__forkmind__forkmind_context_restore", {}), ("bash", {"command": "forkmind context show 0123456789ab"})],
)
def test_restored_text_outlasts_a_batch(box, tool, args):
    conversation = Conversation("chat")
    conversation.step(tool=tool, args=args)
    assert offloaded_places(send(box, conversation.grow(20))) == list(range(1, 11))


def test_restored_text_goes_when_nothing_else_makes_room(box):
    conversation = Conversation("chat").grow(20, "forkmind_context_restore")
    assert offloaded_places(send(box, conversation)) == list(range(10))


def test_a_failed_save_sends_the_request_as_it_came(box, chat):
    (box.home / "keys").write_text("A file is in the folder's place.")
    call = send(box, chat)
    assert call.original is None
    assert "offloaded" in call.notes[0]
    (box.home / "keys").unlink()
    assert send(box, chat).labels.offloaded.new_items == 10


def test_a_failed_save_keeps_earlier_batches(box, chat):
    send(box, chat)
    (box.store / "contexts.lock").unlink(missing_ok=True)
    (box.store / "contexts.lock").mkdir()
    call = send(box, chat.grow(10))
    assert offloaded_places(call) == list(range(10))
    assert "could not be saved" in call.notes[0]


def test_a_forgotten_capsule_is_not_pointed_to_nor_saved_again(box, chat):
    [capsule_id] = send(box, chat).labels.offloaded.capsules
    box.open().capsules.forget(capsule_id, confirm=capsule_id)
    assert offloaded_places(send(box, chat.grow(1))) == []
    assert offloaded_places(send(box, chat.grow(14))) == list(range(10, 25))


def test_thinking_that_was_signed_for_a_forgotten_handle_is_dropped(box):
    conversation = Conversation("messages").grow(20)
    first = send(box, conversation)
    conversation.step(json.loads(first.body))
    [capsule_id] = first.labels.offloaded.capsules
    box.open().capsules.forget(capsule_id, confirm=capsule_id)
    second = send(box, conversation)
    assert b'"thinking"' not in second.body
    conversation.step(json.loads(second.body))
    messages = json.loads(send(box, conversation).body)["messages"]
    assert messages[-2]["content"][0]["signature"] == signature_after(messages[:-2])


def test_a_lost_capsule_is_saved_again(box, chat):
    first = send(box, chat)
    shutil.rmtree(box.store / "contexts")
    assert send(box, chat).body == first.body
    assert box.open().capsules.verify(first.labels.offloaded.capsules[0]).ok


def test_a_damaged_ledger_costs_one_batch(box, chat):
    send(box, chat)
    for path in (box.store / "offloads").glob("*/*"):
        path.write_bytes(b"\xff{")
    assert offloaded_places(send(box, chat.grow(1))) == list(range(11))


def test_parallel_conversations_and_workers_agree(box):
    conversations = [Conversation("chat", seed).grow(20) for seed in range(2)]
    box.open()
    with ThreadPoolExecutor(4) as pool:
        calls = list(pool.map(lambda conversation: send(box, conversation), conversations * 2))
    assert [call.body for call in calls[:2]] == [call.body for call in calls[2:]]
    assert box.open().capsules.stats().total == 2
    for conversation, call in zip(conversations, calls, strict=False):
        assert sent_texts(send(box, conversation.grow(1)))[:20] == sent_texts(call)


def test_a_client_that_changes_its_opening_saves_no_item_twice(box, chat):
    [first_id] = send(box, chat).labels.offloaded.capsules
    chat.history[0]["content"] = "It is later now."
    assert send(box, chat.grow(1)).labels.offloaded.capsules[0] == first_id


@pytest.mark.parametrize(
    ("wanted", "at_tokens", "keep"),
    [(True, 0, []), (True, -5, []), (True, "9", []), (9, None, []), (False, None, ["a"])],
)
def test_bad_options_are_refused(box, wanted, at_tokens, keep):
    with pytest.raises(InputError):
        offload_options(box.settings(), wanted, at_tokens, keep)
