"""A chat request is made fit for its dialect, and for a provider other than its own."""

from forkmind.wire.chat import CHAT
from tests.support.upstream import completion


def fitted(*, foreign, call_id="call_1"):
    reply = {**completion(None, [(call_id, "look", {})])["choices"][0]["message"], "reasoning_content": "hm"}
    result = {"role": "tool", "tool_call_id": call_id, "content": "seen"}
    request = {"messages": [reply, result], "stream_options": {}}
    CHAT.editor.fit(request, foreign=foreign)
    return request


def test_an_id_that_is_too_long_is_rewritten_with_its_result():
    reply, result = fitted(foreign=True, call_id="x" * 41)["messages"]
    assert len(result["tool_call_id"]) == 9
    assert reply["tool_calls"][0]["id"] == result["tool_call_id"]


def test_only_foreign_reasoning_is_dropped():
    assert fitted(foreign=False)["messages"][0]["reasoning_content"] == "hm"
    assert "reasoning_content" not in fitted(foreign=True)["messages"][0]


def test_stream_options_go_without_a_stream():
    assert "stream_options" not in fitted(foreign=False)
