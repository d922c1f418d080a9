"""Which parent a call gets when its client changed the last reply, and which look-alikes get none."""

import pytest

from forkmind.wire.responses import RESPONSES
from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.upstream import completion

LONG = "I will look both towns up before I answer."
ITEM_ID = "fc_5d1e09b7a3c24f68"


@pytest.fixture
def record(box):
    with Recorder(box) as recorder:
        yield recorder


def respond(record, items, *output):
    return record.call(RESPONSES.paths.endpoint, {"input": items}, {"id": "r", "output": list(output)})


def stock_call(call_id, **fields):
    return {"type": "function_call", "call_id": call_id, "name": "stock", "arguments": "{}", **fields}


def stock_result(call_id):
    return {"type": "function_call_output", "call_id": call_id, "output": "9"}


@pytest.mark.parametrize(
    ("reply", "echo"),
    [
        (LONG, f"{LONG}\nCalling tools: []"),
        (LONG, f"Planner: {LONG}"),
        (LONG, f"[10:02] {LONG} (done)"),
        ("Yes.", "Yes.\nCalling tools: []"),
        ("Yes.", "<answer>Yes.</answer>"),
        ("<code>print(1)", "<code>print(1)</code>\nCalling tools: []"),
        ("Yes.", "<think>One.</think>\n<think>Two.</think>\nYes."),
        ("<think>One.</think><think>Two.</think>Yes.", "Yes."),
    ],
)
def test_a_reply_is_found_within_the_clients_words(record, reply, echo):
    first = record.chat(user("a"), reply=reply)
    second = record.chat(user("a"), assistant(echo), user("b"))
    assert second.meta.parent_attempt == first.meta.id
    assert second.meta.parent_rule == "echo"


@pytest.mark.parametrize(
    ("reply", "history"),
    [
        pytest.param("No", [user("a"), assistant("No doubt.")], id="short opening"),
        pytest.param("Yes.", [user("other"), assistant("Yes.\nMore.")], id="short, another question"),
        pytest.param("Yes.", [system("B"), user("a"), assistant("Yes.\nMore.")], id="short, another prompt"),
        pytest.param(LONG, [user("other"), assistant(f"{LONG} More.")], id="another question"),
        pytest.param(f"{LONG} Oslo.", [user("a"), assistant(f"{LONG} Rome.")], id="shared opening"),
        pytest.param(f"{LONG} Pay 10", [user("a"), assistant(f"{LONG} Pay 1000")], id="ends within a word"),
        pytest.param(f"safe. {LONG}", [user("a"), assistant(f"It is unsafe. {LONG}")], id="starts within a word"),
        pytest.param(LONG, [user("a"), assistant(f"<think>{LONG}</think>No.")], id="only thought of"),
        pytest.param(LONG, [user("a"), assistant("Example."), user(LONG), assistant("Other.")], id="examples"),
    ],
)
def test_a_look_alike_is_a_root(record, reply, history):
    record.chat(user("a"), reply=reply)
    assert record.chat(*history, user("b")).parent_id is None


def test_concurrent_conversations_keep_their_own_replies(record):
    replies = [f"{LONG} Then Oslo.", LONG, f"{LONG} Then Rome."]
    firsts = [record.chat(user("a"), reply=reply, seed=seed) for seed, reply in enumerate(replies)]
    seconds = [record.chat(user("a"), assistant(f"{reply}\nCalling tools: []"), user("b")) for reply in replies]
    assert [second.parent_id for second in seconds] == [first.node_id for first in firsts]


def test_images_tell_equal_echoes_apart(record):
    def asking(image):
        return user([{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": image}}])

    cat = record.chat(asking("data:image/png;base64,AAAA"), reply=LONG)
    record.chat(asking("data:image/png;base64,BBBB"), reply=LONG)
    second = record.chat(asking("data:image/png;base64,AAAA"), assistant(f"{LONG} More."), user("?"))
    assert second.parent_id == cat.node_id


def test_calls_written_out_as_text_are_told_apart_by_their_arguments(record):
    oslo = record.chat(user("a"), reply=None, calls=[("call_1", "weather", {"town": "Oslo"})], seed=1)
    record.chat(user("a"), reply=None, calls=[("call_1", "weather", {"town": "Rome"})], seed=2)
    echo = "Calling tools:\n[{'id': 'call_1', 'function': {'name': 'weather', 'arguments': {'town': 'Oslo'}}}]"
    assert record.chat(user("a"), assistant(echo), user("16")).parent_id == oslo.node_id
    assert record.chat(user("a"), assistant(echo.replace("call_1", "call_12")), user("16")).parent_id is None


def test_the_same_words_with_another_call_are_another_reply(record):
    record.chat(user("a"), reply="Looking.", calls=[("call_a", "weather", {})])
    echo = completion("Looking.", [("call_b", "weather", {})])["choices"][0]["message"]
    assert record.chat(user("a"), echo, user("b")).parent_id is None


def test_a_reply_after_several_thoughts_is_followed_through_compaction(record):
    first = record.chat(user("a"), reply=LONG)
    echo = assistant(f"<think>One.</think><think>Two.</think>{LONG}")
    assert record.chat(user("summary"), echo, user("b")).parent_id == first.node_id


@pytest.mark.parametrize(
    ("question", "item_id", "echo"),
    [
        pytest.param("a", "fc_1", stock_call("mine", id="fc_1"), id="item's id kept"),
        pytest.param("a", "fc_1", stock_call("fc_1"), id="item's id as the call's"),
        pytest.param("a", "fc_1", stock_call("r:call_0"), id="call's id extended"),
        pytest.param("summary", ITEM_ID, stock_call("mine", id=ITEM_ID), id="history rewritten too"),
    ],
)
def test_a_renamed_call_is_followed(record, question, item_id, echo):
    first = respond(record, [user("a")], stock_call("call_0", id=item_id))
    assert respond(record, [user(question), echo, stock_result(echo["call_id"])]).parent_id == first.node_id


def test_a_counted_item_id_proves_nothing_after_another_question(record):
    respond(record, [user("a")], stock_call("call_0", id="fc_1"))
    assert respond(record, [user("other"), stock_call("mine", id="fc_1"), stock_result("mine")]).parent_id is None
