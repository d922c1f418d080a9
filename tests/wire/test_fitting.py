import pytest

from forkmind.wire.chat import CHAT
from tests.support.upstream import completion


def fitted(host, foreign=True, call_id="call_1"):
    reply = {**completion(None, [(call_id, "look", {})])["choices"][0]["message"], "reasoning_content": "hm"}
    result = {"role": "tool", "tool_call_id": call_id, "content": "seen"}
    request = {"messages": [reply, result], "max_tokens": 9, "stream_options": {}}
    CHAT.editor.fit(request, host, foreign)
    assert "stream_options" not in request and reply["tool_calls"][0]["id"] == result["tool_call_id"]
    return request, reply, reply["tool_calls"][0]


@pytest.mark.parametrize(("host", "call_id"), [("api.mistral.ai", "call_1"), ("other.example", "x" * 41)])
def test_an_id_that_the_host_refuses_is_rewritten_with_its_result(host, call_id):
    new = fitted(host, call_id=call_id)[2]["id"]
    assert len(new) == 9 and new.isalnum()


def test_foreign_reasoning_is_dropped_or_replaced_as_the_host_wants():
    assert fitted("other.example", foreign=False)[1]["reasoning_content"] == "hm"
    assert "reasoning_content" not in fitted("other.example")[1]
    assert fitted("api.deepseek.com")[1]["reasoning_content"] == ""
    signature = fitted("generativelanguage.googleapis.com")[2]["extra_content"]["google"]["thought_signature"]
    assert signature == "skip_thought_signature_validator"


def test_only_openai_gets_the_newer_name_for_the_token_limit():
    assert fitted("api.openai.com")[0].keys() == {"messages", "max_completion_tokens"}
    assert fitted("other.example")[0].keys() == {"messages", "max_tokens"}
