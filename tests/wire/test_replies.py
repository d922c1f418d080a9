"""Reading responses: however their bytes are cut or encoded, and whatever odd things servers send."""

import gzip
import itertools
import json
import zlib

import brotli
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from forkmind.history.read.nodes import turn_of
from forkmind.wire.dialects import DIALECTS, dialect_at
from forkmind.wire.neutral import Text, ToolCall, Usage
from forkmind.wire.replies import ReplyReader, read_outcome
from tests.support import cases, encode
from tests.support.upstream import DONE, completion, delta, event

WIRE = cases("wire")
CHAT, RESPONSES, MESSAGES = (DIALECTS[name] for name in ("chat", "responses", "messages"))
ENCODERS = {
    "": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
    "gzip, br": lambda data: brotli.compress(gzip.compress(data)),
}


@given(
    case=st.sampled_from(list(WIRE.values())),
    newline=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    encoding=st.sampled_from(list(ENCODERS)),
    bom=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    sizes=st.lists(st.integers(1, 300), min_size=1, max_size=8),
)
def test_chunk_boundaries_line_ends_and_encodings_never_change_the_outcome(case, newline, encoding, bom, sizes):
    dialect = dialect_at(case["path"])
    ending = "cut" if case["cut"] else "clean"
    body = ENCODERS[encoding](bom + case["body"].encode().replace(b"\n", newline))
    reader = ReplyReader(dialect, encoding)
    chunk_sizes = itertools.cycle(sizes)
    while body:
        size = next(chunk_sizes)
        reader.feed(body[:size])
        body = body[size:]
    assert reader.finish(case["status"], ending) == read_outcome(dialect, case["body"].encode(), case["status"], ending)


@pytest.mark.parametrize("name", ["chat-stream-tools", "messages-thinking", "responses-reasoning", "chat-json-text"])
def test_a_reply_cut_at_any_byte_before_its_end_is_incomplete(name):
    case = WIRE[name]
    body = case["body"].encode().rstrip()
    states = {read_outcome(dialect_at(case["path"]), body[:at], 200, "cut").state for at in range(len(body))}
    assert states == {"incomplete"}


def _paths_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths_in(inner, (*path, key))


def _replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], new)
    return copy


STRAYS = [None, 7, "x", [], {}, [{"a": 1}], {"a": [1]}]


@pytest.mark.parametrize("name", WIRE)
def test_any_field_of_any_shape_is_survived(name):
    case = WIRE[name]
    lines = [line.removeprefix("data:") for line in case["body"].split("\n") if line.rstrip().endswith("}")]
    payloads = [json.loads(line) for line in lines]
    streamed = "data:" in case["body"]
    for number, path in enumerate(list(_paths_in(payloads))[1:]):
        for stray in (STRAYS[number % 7], STRAYS[(number + 3) % 7], STRAYS[(number + 5) % 7]):
            body = b"".join(map(event if streamed else encode, _replaced(payloads, path, stray)))
            outcome = read_outcome(dialect_at(case["path"]), body, 200)
            assert isinstance(turn_of(outcome).text, str)
            json.dumps(outcome.response)


def call(index=None, id=None, name=None, arguments=None):
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    fields = {key: value for key, value in {"index": index, "id": id}.items() if value is not None}
    return delta(tool_calls=[{**fields, "function": function}])


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param(
            [call(0, "", "a", '{"n":1}'), call(0, "", "a", '{"n":2}')],
            [(None, "a", {"n": 1}), (None, "a", {"n": 2})],
            id="blank ids at one index",
        ),
        pytest.param([call(0, "1", "a", {"n": 1})], [("1", "a", {"n": 1})], id="arguments as an object"),
        pytest.param([call(0, "1", "get_"), call(0, name="x", arguments="{}")], [("1", "get_x", {})], id="split name"),
        pytest.param([call(0, "1", "a", '{"n"'), call(0, "2", None, ":1}")], [("1", "a", {"n": 1})], id="drifting id"),
        pytest.param([call(0, "1", "a", "{}"), call(0, arguments='{"n":1}')], [("1", "a", {"n": 1})], id="placeholder"),
        pytest.param([call(0, "1", "a", '{"n":1}')] * 2, [("1", "a", {"n": 1})], id="sent again whole"),
        pytest.param([call(0, "1", "a", '{"n":'), call(0, arguments="{}}")], [("1", "a", {"n": {}})], id="nested"),
        pytest.param([call(0, "1", "a"), call(1, "1", "b")], [("1", "a", {}), ("1", "b", {})], id="one id twice"),
        pytest.param([call(None, "1", "a", "["), call(arguments="1]")], [("1", "a", {"_raw": "[1]"})], id="no object"),
        pytest.param(
            [delta(function_call={"name": "a", "arguments": '{"n"'}), delta(function_call={"arguments": ":1}"})],
            [(None, "a", {"n": 1})],
            id="legacy function call",
        ),
    ],
)
def test_stray_tool_call_fragments(events, expected):
    turn = turn_of(read_outcome(CHAT, b"".join([*events, DONE]), 200))
    assert turn.tool_calls == [ToolCall(*fields) for fields in expected]


def thinking(text):
    return [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]


@pytest.mark.parametrize(
    ("events", "text", "reasoning"),
    [
        ([delta("\ud83d"), delta("\ude42")], "🙂", ""),
        ([delta(reasoning="a", reasoning_content="a"), delta(reasoning="a", reasoning_content="a")], "", "aa"),
        ([delta(thinking("a")), delta(thinking("b")), delta("c"), delta("d")], "cd", "ab"),
        ([delta("a"), delta([{"type": "text", "text": "b"}])], "ab", ""),
        ([b"data: ping\n", delta("a"), delta("b")], "ab", ""),
        ([delta("a")[:-1], delta("b")[:-1]], "ab", ""),
        ([delta("a")[6:-1], delta("b", "stop")[6:-1]], "ab", ""),
        ([delta("a?").replace(b"?", b"\xc3"), delta("b", p=float("-inf"))], "a\ufffdb", ""),
        ([delta("a"), b"data: keep-alive\n\n", delta("b")], "ab", ""),
        ([b'data: {"choices":\ndata: [{"delta":{"content":"a"}}]}\n\n'], "a", ""),
    ],
)
def test_stray_text(events, text, reasoning):
    turn = turn_of(read_outcome(CHAT, b"".join([*events, DONE]), 200))
    assert turn.state == "complete"
    assert turn.text == text
    assert turn.reasoning == reasoning


def test_choices_details_and_unknown_fields_are_kept():
    def chunk(index, text, **fields):
        logprobs = {"content": [{"token": text}]}
        return event(
            {"novel": 1, "choices": [{"index": index, "delta": {"content": text, **fields}, "logprobs": logprobs}]}
        )

    details = [{"type": "reasoning.text", "index": 0, "format": "f", "text": "so"}]
    body = chunk(1, "x") + chunk(0, "a", reasoning_details=details, mood="calm") + chunk(1, "y")
    body += chunk(0, "b", reasoning_details=[{**details[0], "signature": "S"}], mood="calm") + DONE
    outcome = read_outcome(CHAT, body, 200)
    first, second = outcome.response["choices"]
    assert first["message"]["content"] == "ab"
    assert second["message"]["content"] == "xy"
    assert first["message"]["reasoning_details"] == [{**details[0], "text": "soso", "signature": "S"}]
    assert outcome.response["novel"] == 1
    assert first["message"]["mood"] == "calm"
    assert second["logprobs"]["content"] == [{"token": "x"}, {"token": "y"}]


@pytest.mark.parametrize(
    ("dialect", "body", "status", "ending", "state"),
    [
        (CHAT, b'{"error":{"message":"no"}}', 200, "clean", "error"),
        (CHAT, b"<html>sign in</html>", 200, "clean", "error"),
        (CHAT, b"", 200, "clean", "incomplete"),
        (CHAT, b"", None, "hangup", "incomplete"),
        (CHAT, encode(completion()), 500, "clean", "error"),
        (CHAT, delta("a", "stop"), 200, "hangup", "complete"),
        (CHAT, delta("a", "stop"), 200, "cut", "incomplete"),
        (CHAT, delta("a", "stop") + DONE, 200, "cut", "complete"),
        (CHAT, delta("a", "error") + DONE, 200, "clean", "error"),
        (CHAT, delta("a") + b'{"error":"late"}', 200, "clean", "error"),
        (CHAT, b": waiting\n\n", 200, "clean", "incomplete"),
        (RESPONSES, event({"type": "response.failed", "response": {"error": {"message": "x"}}}), 200, "clean", "error"),
        (RESPONSES, event({"type": "error", "message": "x"}), 200, "clean", "error"),
        (RESPONSES, b'{"object":"response","status":"queued","output":[]}', 200, "clean", "incomplete"),
    ],
)
def test_states(dialect, body, status, ending, state):
    assert read_outcome(dialect, body, status, ending).state == state


def test_a_later_zero_does_not_erase_usage():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 50, "output_tokens": 0}}}
    end = {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 4}}
    assert read_outcome(MESSAGES, event(start) + event(end), 200).reply.usage == Usage(input=50, output=4)


def test_an_error_in_a_list_is_read():
    assert read_outcome(CHAT, b'[{"error":{"message":"quota"}}]', 429).problem == "quota"


def test_a_body_that_cannot_be_parsed_is_kept_as_text():
    assert read_outcome(MESSAGES, b"Bad Gateway", 502).response == "Bad Gateway"


def test_a_cut_response_keeps_its_deltas_without_indexes():
    added = {"type": "response.output_item.added", "item": {"id": "m", "type": "message", "content": []}}
    words = [{"type": "response.output_text.delta", "item_id": "m", "delta": word} for word in ("a", "b")]
    assert turn_of(read_outcome(RESPONSES, b"".join(map(event, [added, *words])), 200, "cut")).text == "ab"


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=list(DIALECTS))
@given(text=st.text(min_size=1), args=st.dictionaries(st.text(), st.integers() | st.text(), max_size=3))
def test_a_rendered_reply_reads_back_whole_or_streamed(dialect, text, args):
    call_id = None if dialect.default_provider == "ollama" else "c1"
    parts = (Text(text), ToolCall(call_id, "look", args))
    response = dialect.renderer.response("r", "m", parts, Usage(input=5, output=2))
    for body in (encode(response), b"".join(dialect.renderer.events(response))):
        reply = read_outcome(dialect, body, 200).reply
        assert reply.parts == parts
        assert reply.usage.input == 5
        assert reply.usage.output == 2
