"""Which parent a call gets, for each rule and for the ways in which clients send a history back."""

import pytest

from forkmind.wire.responses import RESPONSES
from tests.support import assistant, cases, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import completion, delta

pytestmark = pytest.mark.both_engines

CLIENTS = cases("clients")
LONG = "A reply that is long enough to be no coincidence."


@pytest.fixture
def record(box):
    with Recorder(box) as recorder:
        yield recorder


def placed(attempt):
    """Its parent, and the rule that chose it."""
    return attempt.parent_id, attempt.meta.parent_rule


@pytest.mark.parametrize("name", CLIENTS)
def test_real_clients(record, name):
    ids = []
    for call in CLIENTS[name]["calls"]:
        attempt = record.call(call["path"], call["request"], call["body"].encode())
        expected = None if call["parent"] is None else ids[call["parent"]]
        if call.get("inferable", True):
            assert attempt.parent_id == expected, f"call {len(ids)}"
        ids.append(attempt.node_id)


def test_the_longest_prefix_wins_and_names_the_attempt(record):
    heads = record.chat(user("flip"), reply="heads")
    record.chat(user("flip"), reply="tails")
    second = record.chat(user("flip"), assistant("heads"), user("again"), reply="edge")
    assert placed(second) == (heads.node_id, "prefix")
    assert second.meta.parent_attempt == heads.meta.id
    history = [user("flip"), assistant("heads"), user("again"), assistant("edge"), user("x"), assistant("unseen")]
    assert record.chat(*history, user("y")).parent_id == second.node_id


def test_a_distinctive_reply_is_followed_through_compaction(record):
    first = record.chat(user("a"), reply=LONG)
    assert placed(record.chat(user("summary"), assistant(LONG), user("b"))) == (first.node_id, "reply")
    record.chat(user("another"), reply=LONG)
    assert record.chat(user("summary"), assistant(LONG), user("c")).parent_id is None


def test_a_short_reply_is_never_followed(record):
    record.chat(user("a"), reply="x" * 31)
    assert record.chat(user("b"), assistant("x" * 31), user("c")).parent_id is None


def test_ties_go_to_the_run_then_the_setup_then_the_newest(box):
    history = [user("hi"), assistant("OK"), user("next")]
    with Recorder(box, "run1") as first_run, Recorder(box, "run2") as second_run:
        in_first_run = first_run.chat(system("A"), user("hi"))
        same_setup = second_run.chat(system("B"), user("hi"))
        newest = second_run.chat(system("C"), user("hi"))
        assert first_run.chat(system("B"), *history).parent_id == in_first_run.node_id
        assert second_run.chat(system("B"), *history).parent_id == same_setup.node_id
        assert second_run.chat(system("D"), *history).parent_id == newest.node_id


def test_images_tell_equal_texts_apart(record):
    def asking(image):
        return user([{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": image}}])

    cat = record.chat(asking("data:image/png;base64,AAAA"), reply="A pet")
    dog = record.chat(asking("data:image/png;base64,BBBB"), reply="A pet")
    assert record.chat(asking("data:image/png;base64,AAAA"), assistant("A pet"), user("?")).parent_id == cat.node_id
    assert record.chat(user("What is it?"), assistant("A pet"), user("?")).parent_id == dog.node_id


@pytest.mark.parametrize("history", [[user("a")], [user("a"), assistant("begun")]])
@pytest.mark.parametrize(("reply", "status"), [("", 200), ("OK", 200), ("busy", 429)])
def test_a_retry_is_the_same_node(record, history, reply, status):
    assert record.chat(*history, reply=reply, status=status).node_id == record.chat(*history).node_id


@pytest.mark.parametrize(
    ("asked", "reply", "echo"),
    [
        pytest.param([], "", [assistant("")], id="empty reply"),
        pytest.param([], "", [], id="empty reply dropped"),
        pytest.param([], " yes\n", [assistant("yes")], id="trimmed"),
        pytest.param([], "<think>\nhm</think>\nyes", [assistant("yes")], id="thought stripped"),
        pytest.param([assistant("{")], "1}", [assistant("{1}")], id="prefill"),
    ],
)
def test_replies_as_clients_send_them_back(record, asked, reply, echo):
    first = record.chat(user("a"), *asked, reply=reply)
    assert record.chat(user("a"), *echo, user("b")).parent_id == first.node_id


def test_a_call_without_an_id_is_followed_under_the_clients_own(record):
    first = record.chat(user("a"), reply=None, calls=[("", "look", {})])
    echo = completion(None, [("attempt-up", "look", {})])["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": "attempt-up", "content": "seen"}
    assert record.chat(user("a"), echo, result).parent_id == first.node_id


def test_any_choice_can_be_continued(record):
    choices = [{"index": n, "message": assistant(text), "finish_reason": "stop"} for n, text in enumerate("xy")]
    first = record.call("/chat/completions", {"messages": [user("a")], "n": 2}, {"choices": choices})
    assert record.chat(user("a"), assistant("y"), user("b")).parent_id == first.node_id


def test_a_conversation_is_followed_across_dialects(record):
    first = record.chat(user("a"))
    request = {"messages": [user([{"type": "text", "text": "a"}]), assistant("OK"), user("b")]}
    assert record.call("/messages", request, {}).parent_id == first.node_id


def test_history_held_by_the_provider(record):
    def respond(response_id, status=200, **fields):
        output = [{"type": "message", "role": "assistant", "content": "OK"}]
        return record.call(
            RESPONSES.paths.endpoint, {"input": "go", **fields}, {"id": response_id, "output": output}, status
        )

    first = respond("r1", conversation="c")
    second = respond("r2", conversation={"id": "c"})
    failed = respond("r3", 500, conversation="c")
    retried = respond("r4", conversation="c")
    assert placed(first) == (None, None)
    assert placed(second) == (first.node_id, "conversation")
    assert failed.node_id == retried.node_id
    assert failed.parent_id == second.node_id
    assert placed(respond("r5", previous_response_id="r1")) == (first.node_id, "previous_response_id")
    unknown = respond("r6", previous_response_id="elsewhere")
    assert unknown.parent_id is None
    assert "not recorded" in unknown.meta.notes[0]
    assert record.chat(user("go"), assistant("OK"), user("more")).parent_id == first.node_id


def test_the_header_overrides_and_an_unknown_one_is_noted(record):
    first = record.chat(user("a"))
    other = record.chat(user("other"))
    history = [user("a"), assistant("OK"), user("b")]
    assert placed(record.chat(*history, parent=other.node_id[:8])) == (other.node_id, "header")
    assert placed(record.chat(*history, parent="none")) == (None, "header")
    ignored = record.chat(*history, parent="feedfacefeed")
    assert ignored.parent_id == first.node_id
    assert "feedfacefeed" in ignored.meta.notes[0]


def test_a_conversation_that_opens_with_long_examples_still_chains(record):
    examples = [(user, assistant)[n % 2](f"example {n} {LONG}") for n in range(60)]
    first = record.chat(*examples, user("a"))
    unrelated = record.chat(*examples, user("b"))
    assert first.parent_id is None
    assert unrelated.parent_id is None
    unrecorded = [user("c"), assistant("unrecorded"), user("d")]
    assert record.chat(*examples, user("a"), assistant("OK"), *unrecorded).parent_id == first.node_id


def test_a_paused_turn_is_continued_from_the_providers_own_tool_call(record):
    history = [user("look it up")]
    last_id = None
    for number in range(3):
        blocks = [{"type": "server_tool_use", "id": f"srv{number}", "name": "web_search", "input": {}}]
        attempt = record.call("/messages", {"messages": history}, {"content": blocks, "stop_reason": "pause_turn"})
        assert attempt.parent_id == last_id
        history.append(assistant(blocks))
        last_id = attempt.node_id


def test_a_spoken_reply_is_followed_by_its_id(record):
    message = {"role": "assistant", "content": None, "audio": {"id": "audio_1", "transcript": "Hello."}}
    first = record.call(CHAT, {"messages": [user("hi")]}, {"choices": [{"message": message, "finish_reason": "stop"}]})
    assert (
        record.chat(user("hi"), {"role": "assistant", "audio": {"id": "audio_1"}}, user("go")).parent_id
        == first.node_id
    )


@pytest.mark.parametrize("glue", ["", "\n", "\n\n"])
def test_blocks_may_come_back_as_one_string(record, glue):
    history = []
    last_id = None
    for texts in (["one", "two"], ["three", "four"], ["five"]):
        attempt = record.chat(*history, user([{"type": "text", "text": text} for text in texts]))
        assert attempt.parent_id == last_id
        history += [user(glue.join(texts)), assistant("OK")]
        last_id = attempt.node_id


def test_a_retry_keeps_its_parent_though_another_conversation_had_the_same_reply(record):
    history = [user("hi"), assistant("OK"), user("next")]
    record.chat(user("hi"), temperature=0)
    failed = record.chat(*history, temperature=0, status=429)
    other = record.chat(user("hi"), temperature=1)
    assert record.chat(*history, temperature=0).node_id == failed.node_id
    assert record.chat(*history, temperature=1).parent_id == other.node_id


def test_a_client_may_keep_less_of_an_interrupted_reply(record):
    cut = record.call(CHAT, {"messages": [user("count")], "stream": True}, delta("one two") + delta(" three"))
    assert record.chat(user("count"), assistant("one two"), user("stop")).parent_id == cut.node_id
    whole = record.chat(user("count"), reply="one")
    assert record.chat(user("count"), assistant("one"), user("stop")).parent_id == whole.node_id


def held_turn(record, question, reply, response_id, **fields):
    response = {"id": response_id, "output": [assistant(reply)]}
    return record.call(RESPONSES.paths.endpoint, {"input": question, **fields}, response)


def test_a_held_conversation_is_followed_when_it_is_written_out(record):
    turns = {}
    for conversation, second_reply in (("c1", "two"), ("c2", "deux")):
        held_turn(record, "a", "one", "r", conversation=conversation)
        held_turn(record, "b", second_reply, "r", conversation=conversation)
        turns[conversation] = held_turn(record, "c", "three", "r", conversation=conversation)
    history = [user("a"), assistant("one"), user("b"), assistant("two"), user("c"), assistant("three")]
    assert record.chat(*history, user("d")).parent_id == turns["c1"].node_id
    assert record.chat(*history[2:], user("d")).parent_id is None


def test_a_chain_of_responses_is_followed_as_far_as_it_is_written_out(record):
    held_turn(record, "a", "one", "r1")
    second = held_turn(record, "b", "two", "r2", previous_response_id="r1")
    held_turn(record, "c", "three", "r3", previous_response_id="r2")
    history = [user("a"), assistant("one"), user("b"), assistant("two"), user("other"), assistant("three")]
    assert record.chat(*history, user("d")).parent_id == second.node_id


def test_a_turn_after_an_unrecorded_response_is_no_start_of_a_history(record):
    held_turn(record, "a", "one", "r1", previous_response_id="elsewhere")
    assert record.chat(user("a"), assistant("one"), user("b")).parent_id is None


def test_a_short_reply_is_followed_from_its_parents_distinctive_one(record):
    record.chat(user("a"), reply=LONG)
    second = record.chat(user("a"), assistant(LONG), user("b"), reply="OK")
    third = record.chat(user("summary"), assistant(LONG), user("b"), assistant("OK"), user("c"))
    assert third.parent_id == second.node_id


SEARCH = {"type": "tool_search_call", "call_id": "s1", "execution": "client", "arguments": {"query": "tides"}}
FOUND = {"type": "tool_search_output", "call_id": "s1", "execution": "client", "tools": []}


def test_a_clients_tool_search_is_followed(record):
    first = record.call(RESPONSES.paths.endpoint, {"input": "a"}, {"output": [SEARCH]})
    assert placed(held_turn(record, [user("a"), SEARCH, FOUND], "OK", "r")) == (first.node_id, "prefix")


def test_a_reply_whose_stored_keys_leave_out_a_tool_search_is_followed(record):
    unkeyed = [item | {"execution": "server"} for item in (SEARCH, FOUND)]
    first = held_turn(record, [user("a"), *unkeyed], "OK", "r1")
    second = held_turn(record, [user("a"), SEARCH, FOUND, assistant("OK"), user("b")], "OK", "r2")
    assert second.parent_id == first.node_id


def test_a_call_whose_stored_keys_lack_its_name_is_followed(record):
    first = record.chat(user("a"), reply=None, calls=[("call_z1", "", {})])
    echo = completion(None, [("call_z1", "depth", {})])["choices"][0]["message"]
    assert record.chat(user("a"), echo, user("b")).parent_id == first.node_id
