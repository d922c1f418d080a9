"""Ollama's dialects without I/O: streams, and translation."""

import json

import pytest

from forkmind.providers import mock
from forkmind.wire.dialects import DIALECTS
from forkmind.wire.neutral import Reasoning, Text, ToolCall, Usage
from forkmind.wire.ollama import OLLAMA, OLLAMA_GENERATE
from forkmind.wire.replies import ReplyReader, read_outcome
from forkmind.wire.translation import translate

CHAT = DIALECTS["chat"]
CALL = {"id": "call_x1", "function": {"index": 0, "name": "weather", "arguments": {"city": "Oslo"}}}
DONE = {"done": True, "done_reason": "stop", "prompt_eval_count": 26, "eval_count": 9}


def line(**fields):
    return json.dumps({"model": "qwen3", "done": False, **fields}, ensure_ascii=False).encode() + b"\n"


def said(**fields):
    return line(message={"role": "assistant", "content": "", **fields})


OPENING = (
    said(thinking="Hm") + said(thinking="m.") + said(content="naïve ") + said(content="☕") + said(tool_calls=[CALL])
)
LAST = line(message={"role": "assistant", "content": ""}, **DONE)


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_a_stream_survives_any_chunking(size):
    body = OPENING + LAST
    reader = ReplyReader(OLLAMA)
    for start in range(0, len(body), size):
        reader.feed(body[start : start + size])
    assert reader.ended
    outcome = reader.finish(200, "clean")
    assert outcome.state == "complete"
    assert outcome.reply.parts == (Reasoning("Hmm."), Text("naïve ☕"), ToolCall(None, "weather", {"city": "Oslo"}))
    assert outcome.reply.usage == Usage(input=26, output=9)


def test_only_the_last_line_is_held_back():
    reader = ReplyReader(OLLAMA)
    reader.feed(OPENING + LAST)
    assert reader.before_terminal(OPENING + LAST) == len(OPENING)


@pytest.mark.parametrize(
    ("body", "state"),
    [
        (LAST, "complete"),
        (json.dumps(json.loads(LAST), indent=1).encode(), "complete"),
        (OPENING + LAST.strip(), "complete"),
        (OPENING, "incomplete"),
        (OPENING + LAST[:20], "incomplete"),
        (said(content="a").strip(), "incomplete"),
        (OPENING + b'{"error":"out of memory"}\n', "error"),
        (b'{"error":"no such model"}', "error"),
        (b"<html>", "error"),
    ],
    ids=range(9),
)
def test_how_a_reply_ends(body, state):
    assert read_outcome(OLLAMA, body, 200).state == state


def test_a_generated_text_is_joined():
    body = line(response="", thinking="So") + line(response="Hi ") + line(response="there", context=[1, 2], **DONE)
    assert read_outcome(OLLAMA_GENERATE, body, 200).reply.parts == (Reasoning("So"), Text("Hi there"))


def test_a_request_streams_unless_it_says_no():
    assert OLLAMA.head("/api/chat", {}).stream
    assert not OLLAMA.head("/api/chat", {"stream": False}).stream


def test_results_without_ids_answer_their_calls_in_order():
    messages = [
        {"role": "user", "content": "Where?", "images": ["/9j/AAAA"]},
        {"role": "assistant", "tool_calls": [CALL, CALL]},
        {"role": "tool", "content": "rain"},
        {"role": "tool", "content": "sun"},
    ]
    request, lost = translate({"messages": messages, "options": {"num_predict": 5, "num_ctx": 99}}, OLLAMA, CHAT)
    question, reply, *results = request["messages"]
    assert question["content"][1]["image_url"]["url"] == "data:image/jpeg;base64,/9j/AAAA"
    assert [result["tool_call_id"] for result in results] == [call["id"] for call in reply["tool_calls"]]
    assert request["max_tokens"] == 5
    assert lost == ["the option `num_ctx`"]


def test_results_are_put_in_the_order_of_their_calls():
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": name.upper()} for name in "ba"]
    request, _ = translate({"messages": [{"role": "assistant", "tool_calls": calls}, *results]}, CHAT, OLLAMA)
    assert request["messages"][1:] == [
        {"role": "tool", "content": "A", "tool_name": "a"},
        {"role": "tool", "content": "B", "tool_name": "b"},
    ]
    assert request["stream"] is False


def test_the_mock_refuses_an_embedding_in_ollamas_shape():
    [body] = mock.answer("POST", "/api/embed", b"{}")._chunks
    assert "The mock provider has no /api/embed" in json.loads(body)["error"]
