"""A chat request is made fit for the host that it goes to."""

from types import SimpleNamespace

import pytest

from forkmind.wire.chat import CHAT
from tests.support.upstream import completion


def fitted(host, foreign=True, call_id="call_1"):
    reply = {**completion(None, [(call_id, "look", {})])["choices"][0]["message"], "reasoning_content": "hm"}
    result = {"role": "tool", "tool_call_id": call_id, "content": "seen"}
    request = {"messages": [reply, result], "max_tokens": 9, "stream_options": {}}
    CHAT.editor.fit(request, host, foreign)
    [call] = reply["tool_calls"]
    assert "stream_options" not in request
    assert call["id"] == result["tool_call_id"]
    return SimpleNamespace(request=request, reply=reply, call=call)


@pytest.mark.parametrize(("host", "call_id"), [("api.mistral.ai", "call_1"), ("other.example", "x" * 41)])
def test_an_id_that_the_host_refuses_is_rewritten_with_its_result(host, call_id):
    new_id = fitted(host, call_id=call_id).call["id"]
    assert len(new_id) == 9
    assert new_id.isalnum()


def test_foreign_reasoning_is_dropped_or_replaced_as_the_host_wants():
    assert fitted("other.example", foreign=False).reply["reasoning_content"] == "hm"
    assert "reasoning_content" not in fitted("other.example").reply
    assert fitted("api.deepseek.com").reply["reasoning_content"] == ""
    signature = fitted("generativelanguage.googleapis.com").call["extra_content"]["google"]["thought_signature"]
    assert signature == "skip_thought_signature_validator"


def test_only_openai_gets_the_newer_name_for_the_token_limit():
    assert fitted("api.openai.com").request.keys() == {"messages", "max_completion_tokens"}
    assert fitted("other.example").request.keys() == {"messages", "max_tokens"}
