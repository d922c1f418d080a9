"""The bedrock dialect without I/O: its binary stream, its paths, and edits of its requests."""

import json
import struct
from types import SimpleNamespace
from zlib import crc32

import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.session import Session
from botocore.validate import validate_parameters

from forkmind.timetravel.edit.edits import Edit, edit_history, edit_settings
from forkmind.timetravel.matching import Masks, Matcher
from forkmind.wire.bedrock import BEDROCK
from forkmind.wire.bedrock.frames import encode_frame
from forkmind.wire.chat import CHAT
from forkmind.wire.dialects import dialect_at
from forkmind.wire.editing import without_cache_markers
from forkmind.wire.neutral import Head, Opaque, Reasoning, Text, ToolCall, Usage
from forkmind.wire.replies import ReplyReader, read_outcome
from forkmind.wire.stand_ins import with_text_in
from forkmind.wire.translation import translate

CACHE_POINT = {"cachePoint": {"type": "default"}}
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"


def frame(name, **fields):
    return encode_frame(name, json.dumps({**fields, "p": "abc"}, ensure_ascii=False).encode())


def delta(index, **fields):
    return frame("contentBlockDelta", contentBlockIndex=index, delta=fields)


def with_headers(headers):
    """Returns a frame with these raw headers and no payload."""
    lengths = struct.pack(">II", 16 + len(headers), len(headers))
    start = lengths + struct.pack(">I", crc32(lengths)) + headers
    return start + struct.pack(">I", crc32(start))


OPENING = frame("messageStart", role="assistant") + delta(0, text="Hel")
STREAM = b"".join(
    [
        frame("messageStart", role="assistant"),
        delta(0, reasoningContent={"text": "Let me "}),
        delta(0, reasoningContent={"text": "look."}),
        delta(0, reasoningContent={"signature": "c2ln"}),
        delta(1, reasoningContent={"redactedContent": "YQ=="}),
        delta(1, reasoningContent={"redactedContent": "Yg=="}),
        delta(2, text="naïve "),
        delta(2, text="☕"),
        frame("contentBlockStart", contentBlockIndex=3, start={"toolUse": {"toolUseId": "t1", "name": "read"}}),
        delta(3, toolUse={"input": '{"path"'}),
        delta(3, toolUse={"input": ': "a"}'}),
        frame("messageStop", stopReason="tool_use"),
        frame("metadata", usage={"inputTokens": 3, "outputTokens": 9, "cacheReadInputTokens": 100}),
    ]
)
BLOCKS = [
    {"reasoningContent": {"reasoningText": {"text": "Let me look.", "signature": "c2ln"}}},
    {"reasoningContent": {"redactedContent": "YWI="}},
    {"text": "naïve ☕"},
    {"toolUse": {"toolUseId": "t1", "name": "read", "input": {"path": "a"}}},
]


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_a_stream_survives_any_chunking(size):
    reader = ReplyReader(BEDROCK)
    for start in range(0, len(STREAM), size):
        assert not reader.ended
        reader.feed(STREAM[start : start + size])
    outcome = reader.finish(200, "clean")
    assert outcome.state == "complete"
    assert outcome.response["output"]["message"]["content"] == BLOCKS
    assert outcome.reply.parts[::2] == (Reasoning("Let me look."), Text("naïve ☕"))
    assert outcome.reply.parts[3] == ToolCall("t1", "read", {"path": "a"})
    assert outcome.reply.usage == Usage(input=103, output=9, cached=100)


@pytest.mark.parametrize(
    ("rest", "state", "problem"),
    [
        (frame("throttlingException", message="Slow down."), "error", "Slow down."),
        (with_headers(b"\x01n\x04abcd\x0d:message-type\x07\0\5error\x0b:error-code\x07\0\4Oops"), "error", "Oops"),
        (with_headers(b"\x09cut"), "error", "damaged"),
        (delta(0, text="lo").replace(b'"lo"', b'"la"'), "error", "damaged"),
        (delta(0, text="lo")[:-1], "incomplete", "before it was finished"),
    ],
    ids=["exception", "error", "bad headers", "bad checksum", "half a frame"],
)
def test_a_stream_that_fails_keeps_what_came_before(rest, state, problem):
    outcome = read_outcome(BEDROCK, OPENING + rest, 200)
    assert outcome.state == state
    assert problem in outcome.problem
    assert outcome.reply.parts == (Text("Hel"),)


def test_an_error_page_is_not_taken_for_a_stream():
    assert read_outcome(BEDROCK, b"<html>Bad gateway</html>", 502).problem == "HTTP 502 <html>Bad gateway</html>"


def test_botocore_reads_our_exceptions():
    buffer = EventStreamBuffer()
    buffer.add_data(encode_frame("throttlingException", b"{}"))
    assert next(buffer).headers[":exception-type"] == "throttlingException"


@pytest.mark.parametrize("written", [ARN, ARN.replace(":", "%3A").replace("/", "%2F")])
def test_a_path_may_name_its_model_by_arn(written):
    path = f"/gateway/model/{written}/converse-stream"
    assert dialect_at(path) is BEDROCK
    assert BEDROCK.head(path, {}) == Head(model=ARN, stream=True)
    assert BEDROCK.paths.with_model(path, "a:0") == "/gateway/model/a%3A0/converse-stream"


def test_a_tool_that_bedrock_ran_is_no_call_for_the_client():
    content = [{"toolUse": {"toolUseId": "s", "name": "code", "type": "server_tool_use"}}, {"toolResult": {}}]
    reply = BEDROCK.reader.reply({"output": {"message": {"content": content}}})
    assert [type(part) for part in reply.parts] == [Opaque, Opaque]


def test_edits_leave_cache_points_and_images_in_place():
    image = {"image": {"format": "png", "source": {"bytes": "YQ=="}}}
    result = {"toolResult": {"toolUseId": "t1", "content": [{"json": {"a": 1}}, image]}}
    request = {"system": [{"text": "Old."}, CACHE_POINT], "messages": [{"role": "user", "content": [result]}]}
    edit = Edit(system="New.", results={"t1": "Empty."})
    edit_history(BEDROCK, request, edit)
    edit_settings(BEDROCK, request, edit)
    assert request["system"] == [{"text": "New."}, CACHE_POINT]
    assert request["messages"][0]["content"][0]["toolResult"]["content"] == [{"text": "Empty."}, image]
    assert without_cache_markers(request["system"]) == [{"text": "New."}]


def test_an_offloaded_json_result_is_still_an_object():
    item = {"role": "user", "content": [{"toolResult": {"toolUseId": "t1", "content": [{"json": {"a": 1}}]}}]}
    [slot] = BEDROCK.slot_finder.in_item(item)
    [shortened] = with_text_in(item, slot, "A handle.")
    assert shortened["content"][0]["toolResult"]["content"] == [{"json": {"text": "A handle."}}]


def test_matching_overlooks_cache_points_and_call_ids():
    def key_of(call_id, *marks):
        messages = [
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": call_id, "name": "read", "input": {}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": call_id, "content": []}}, *marks]},
        ]
        body = json.dumps({"messages": messages, "toolConfig": {"tools": marks}}).encode()
        envelope = SimpleNamespace(path="/model/m/converse", query="", headers={})
        return Matcher(Masks(), [], call_ids=False).fingerprint(BEDROCK, body, envelope).key

    assert key_of("t1") == key_of("t2", CACHE_POINT)
    assert key_of("t1") != key_of("t1", {"text": "More."})


def test_a_translated_request_fits_the_schema_that_botocore_has():
    call = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    images = [{"type": "image_url", "image_url": {"url": url}} for url in ("data:image/png;base64,YQ==", "https://x/y")]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Look."}, *images]},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "a"},
    ]
    output = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    request, lost = translate({"messages": messages, "max_tokens": 5, "response_format": output}, CHAT, BEDROCK)
    shape = Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
    validate_parameters({"modelId": "m", **request}, shape)
    assert lost == ["a linked image", "that no tool may be called"]
