"""Importing files of OpenTelemetry spans."""

import json
from contextlib import closing

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from forkmind.history.files.opening import open_database
from forkmind.store.listing import Filter
from forkmind.telemetry.exporter import Exporter
from forkmind.telemetry.receiver import Receiver
from tests.support import assistant, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox
from tests.support.traces import chat, export, key_values, said, span
from tests.support.upstream import Answer

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    user("Oslo?"),
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": '{"sky":"rain"}'},
]
GENAI = {
    **chat("Oslo?", "Rain."),
    "gen_ai.request.temperature": 0.5,
    "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
    "gen_ai.tool.definitions": [{"type": "function", **WEATHER}],
    "gen_ai.input.messages": [
        said("user", "Oslo?"),
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "call_1", "name": "weather", "arguments": {"city": "Oslo"}}],
        },
        {"role": "user", "parts": [{"type": "tool_call_response", "id": "call_1", "response": {"sky": "rain"}}]},
    ],
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.system": "openai",
    "llm.model_name": "gpt-4o",
    "llm.invocation_parameters": '{"model": "gpt-4o", "temperature": 0.5, "stream": true}',
    "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": WEATHER}),
    "llm.input_messages.10.message.role": "tool",
    "llm.input_messages.10.message.tool_call_id": "call_1",
    "llm.input_messages.10.message.content": '{"sky":"rain"}',
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be brief.",
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.contents.0.message_content.text": "Oslo?",
    "llm.input_messages.2.message.role": "assistant",
    "llm.input_messages.2.message.tool_calls.0.tool_call.id": "call_1",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "weather",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments": '{"city": "Oslo"}',
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "Rain.",
    "llm.token_count.prompt": 1000,
    "llm.token_count.completion": 100,
}

NUMBERED = {  # As OpenLLMetry 0.47 writes it.
    "llm.request.type": "chat",
    "gen_ai.system": "OpenAI",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.request.temperature": 0.5,
    "llm.request.functions.0.name": "weather",
    "llm.request.functions.0.parameters": json.dumps(WEATHER["parameters"]),
    "gen_ai.prompt.0.role": "system",
    "gen_ai.prompt.0.content": "Be brief.",
    "gen_ai.prompt.1.role": "user",
    "gen_ai.prompt.1.content": '[{"type": "text", "text": "Oslo?"}]',
    "gen_ai.prompt.2.role": "assistant",
    "gen_ai.prompt.2.tool_calls.0.id": "call_1",
    "gen_ai.prompt.2.tool_calls.0.name": "weather",
    "gen_ai.prompt.2.tool_calls.0.arguments": '{"city": "Oslo"}',
    "gen_ai.prompt.3.role": "user",
    "gen_ai.prompt.3.content": json.dumps(
        [{"type": "tool_result", "tool_use_id": "call_1", "content": '{"sky":"rain"}'}]
    ),
    "gen_ai.completion.0.content": "Rain.",
    "gen_ai.usage.prompt_tokens": 1000,
    "gen_ai.usage.completion_tokens": 100,
}


def event(name, **attributes):
    return {"name": f"gen_ai.{name}", "attributes": key_values(attributes)}


FLAT_EVENTS = [
    event("system.message", content="Be brief."),
    event("user.message", content="Oslo?"),
    event("assistant.message", tool_calls=json.dumps([CALL])),
    event("tool.message", id="call_1", content='{"sky":"rain"}'),
    event("choice", message=assistant("Rain.")),
]
TOOL_USE = {"toolUse": {"toolUseId": "call_1", "name": "weather", "input": {"city": "Oslo"}}}
TOOL_RESULT = {"toolResult": {"toolUseId": "call_1", "content": [{"text": '{"sky":"rain"}'}]}}
STRANDS_EVENTS = [
    event("system.message", content='[{"text": "Be brief."}]'),
    event("user.message", content='[{"text": "Oslo?"}]'),
    event("assistant.message", content=json.dumps([TOOL_USE])),
    event("tool.message", content=json.dumps([TOOL_RESULT])),
    event("choice", message='[{"text": "Rain."}]', finish_reason="end_turn"),
]


def imported(box, *records, code=0):
    (box.dir / "traces.jsonl").write_text("\n".join(map(json.dumps, records)))
    return box.json("import", "traces.jsonl", code=code)


def own_export(box, monkeypatch):
    """The box's attempts, exported with their content and written by protobuf's own JSON writer."""
    spans = []
    monkeypatch.setattr(Receiver, "post", lambda self, batch: spans.extend(batch) or (0, ""))
    with closing(open_database(box.settings())) as database:
        Exporter(box.settings(), database, box.env["FORKMIND_OPENAI_UPSTREAM"], "", content=True).send_all(0, Filter())
    return json.loads(MessageToJson(encode_spans(spans), preserving_proto_field_name=True))


@pytest.mark.parametrize("attributes", [GENAI, OPENINFERENCE, NUMBERED], ids=["genai", "openinference", "numbered"])
def test_each_convention_gives_the_same_call(box, attributes):
    imported(box, export(span(1, attributes)))
    node = box.json("show", "shop:1")
    tools = [{"type": "function", "function": WEATHER}]
    assert node["request"] == {"model": "gpt-4o", "messages": HISTORY, "temperature": 0.5, "tools": tools}
    assert node["response"]["choices"][0]["message"] == assistant("Rain.")
    assert node["meta"]["reconstructed"] == {"source": "otel", "lacks": []}
    assert node["meta"]["cost"] == pytest.approx(0.0035)
    assert node["meta"]["durationMs"] == 500


@pytest.mark.both_engines
def test_a_trace_is_one_run_in_whatever_order_and_however_often_its_spans_come(box):
    first, second = span(1, chat("a", "b")), span(2, chat("a", "b", "c", "d"))
    tool = span(3, {"gen_ai.operation.name": "execute_tool"})
    report = imported(box, export(second, tool), {"resourceLogs": []}, export(first, second))
    assert (report["runs"], report["attempts"]) == (1, 2)
    assert report["unknown"] == {"resourceLogs": 1}
    assert box.json("show", "shop:2")["parentId"] == box.json("show", "shop:1")["id"]
    report = imported(box, export(first, second, span(4, chat("a", "b", "c", "d", "e", "f"))))
    assert (report["runs"], report["attempts"]) == (0, 1)
    assert box.json("show", "shop:3")["parentId"] == box.json("show", "shop:2")["id"]


def test_a_call_in_a_later_file_becomes_the_parent_of_one_that_is_stored(box):
    imported(box, export(span(2, chat("a", "b", "c", "d"))))
    imported(box, export(span(1, chat("a", "b"))))
    assert box.json("show", "shop:2")["parentId"] == box.json("show", "shop:1")["id"]


def test_calls_with_no_span_around_them_are_one_run_for_each_session(box):
    spans = [span(number, {**OPENINFERENCE, "session.id": name}, trace=number) for number, name in enumerate("aab", 1)]
    assert imported(box, export(*spans))["runs"] == 2


def test_a_call_that_two_libraries_traced_counts_once(box):
    outer = span(1, chat("as the framework saw it", "b"))
    inner = span(2, chat("as it was sent", "b"), parentSpanId=outer["spanId"])
    assert imported(box, export(inner, outer))["attempts"] == 1
    assert box.json("show", "shop:1")["request"]["messages"] == [user("as it was sent")]


def test_a_call_that_was_made_while_another_streamed_is_a_call_of_its_own(box):
    outer = span(1, chat("a", "b"))
    inner = span(2, chat("c", "d") | {"gen_ai.usage.output_tokens": 7}, parentSpanId=outer["spanId"])
    assert imported(box, export(inner, outer))["attempts"] == 2


def test_an_sdks_own_empty_span_of_a_stored_call_is_not_reported_as_lost(box):
    call = span(1, GENAI | {"gen_ai.response.id": "msg_1"})
    inside = span(2, {"gen_ai.operation.name": "chat"}, parentSpanId=call["spanId"])
    beside = span(3, {"gen_ai.operation.name": "chat", "gen_ai.response.id": "msg_1"})
    assert imported(box, export(inside, beside, call))["notes"] == []


@pytest.mark.parametrize("events", [FLAT_EVENTS, STRANDS_EVENTS], ids=["flat", "strands"])
def test_messages_are_found_in_an_event_each(box, events):
    imported(box, export(span(1, {"gen_ai.operation.name": "chat"}, events=events)))
    node = box.json("show", "shop:1")
    assert node["request"]["messages"] == HISTORY
    assert node["response"]["choices"][0]["message"] == assistant("Rain.")


@pytest.mark.parametrize("text", ['[{"type": "fruit"}]', '[{"type": "text"}]', '[{"text": "a", "id": 1}]', "[{}]"])
def test_a_reply_that_is_a_json_list_stays_a_text(box, text):
    imported(box, export(span(1, NUMBERED | {"gen_ai.completion.0.content": text})))
    assert box.json("show", "shop:1")["response"]["choices"][0]["message"] == assistant(text)


def test_a_span_of_an_unknown_operation_is_counted(box):
    names = ("Chat", "invoke_agent", "call_llm")
    spans = [span(number, GENAI | {"gen_ai.operation.name": name}) for number, name in enumerate(names, 1)]
    report = imported(box, export(*spans))
    assert report["attempts"] == 1
    assert report["unknown"] == {"span of the operation call_llm": 1}


def test_an_embedding_with_numbered_prompts_is_no_call(box):
    embedding = span(2, NUMBERED | {"llm.request.type": "embedding"})
    assert imported(box, export(span(1, NUMBERED), embedding))["attempts"] == 1


def test_a_result_is_matched_to_a_call_that_the_span_names_by_its_item(box):
    messages = json.dumps(GENAI["gen_ai.input.messages"]).replace("call_1", "fc_1", 1)
    imported(box, export(span(1, GENAI | {"gen_ai.input.messages": messages})))
    node = box.json("show", "shop:1")
    assert node["request"]["messages"][-1]["tool_call_id"] == "fc_1"
    assert node["meta"]["reconstructed"]["lacks"] == []


def test_a_call_that_continues_a_held_response_says_that_it_lacks_history(box):
    parameters = '{"temperature": 1, "previous_response_id": "resp_1"}'
    imported(box, export(span(1, OPENINFERENCE | {"llm.invocation_parameters": parameters})))
    assert box.json("show", "shop:1")["meta"]["reconstructed"]["lacks"] == ["history"]


def test_the_items_of_one_reply_are_one_message(box):
    question, call, result = GENAI["gen_ai.input.messages"]
    items = [question, said("assistant", "Looking."), call, result]
    imported(box, export(span(1, GENAI | {"gen_ai.input.messages": items})))
    assert box.json("show", "shop:1")["request"]["messages"][2] == {**HISTORY[2], "content": "Looking."}


def test_messages_are_found_in_the_details_event(box):
    details = {"name": "gen_ai.client.inference.operation.details", "attributes": key_values(chat("a", "b"))}
    assert imported(box, export(span(1, {"gen_ai.operation.name": "chat"}, events=[details])))["attempts"] == 1


def test_spans_without_content_are_counted_with_the_remedy(box):
    bare = {"gen_ai.operation.name": "chat"}
    only_shapes = {**bare, "gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text"}]}]'}
    hidden = {"openinference.span.kind": "LLM", "llm.input_messages.0.message.content": "__REDACTED__"}
    report = imported(box, export(span(1, bare), span(2, only_shapes), span(3, hidden)))
    assert report["attempts"] == 0
    assert "without their messages (3)" in report["notes"][0]
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in report["notes"][1]


def test_a_damaged_span_is_named_and_the_rest_is_kept(box):
    cut = span(2, {**chat("a", "b"), "gen_ai.input.messages": '[{"role": "us'})
    report = imported(box, export(span(1, chat("a", "b"))), export(cut, span(3, GENAI, traceId="no")), code=1)
    assert report["attempts"] == 1
    assert "line 2: span 0000000000000002 was skipped: its gen_ai.input.messages" in report["skipped"][0]
    assert "traceId" in report["skipped"][1]


@pytest.mark.parametrize(
    ("changes", "fields", "lacks"),
    [
        ({"gen_ai.output.messages": ""}, {}, ["reply"]),
        ({"gen_ai.input.messages": GENAI["gen_ai.input.messages"][2:]}, {}, ["history"]),
        ({}, {"droppedAttributesCount": 4}, ["history"]),
        ({}, {"droppedEventsCount": 4}, ["history"]),
        ({"gen_ai.input.messages": ""}, {}, ["messages"]),
        ({"gen_ai.input.messages": [said("user", "Oslo?"), {"role": "user", "parts": []}]}, {}, ["history"]),
        ({"gen_ai.tool.definitions": []}, {}, ["tools"]),
        ({"gen_ai.usage.input_tokens": "many"}, {"startTimeUnixNano": None}, ["usage", "times"]),
    ],
)
def test_a_call_says_what_its_span_lacks(box, changes, fields, lacks):
    imported(box, export(span(1, GENAI | changes, **fields)))
    assert box.json("show", "shop:1")["meta"]["reconstructed"]["lacks"] == lacks


def test_a_failed_span_is_an_error_without_a_made_up_status(box):
    imported(box, export(span(1, GENAI | {"gen_ai.output.messages": ""}, status={"code": 2, "message": "Too busy"})))
    node = box.json("show", "shop:1")
    assert node["turn"]["state"] == "error"
    assert node["meta"].get("status") is None
    assert node["response"] == {"error": {"message": "Too busy"}}


def test_a_fork_speaks_the_dialect_of_the_spans_provider(box, upstream):
    imported(box, export(span(1, GENAI | {"gen_ai.provider.name": "anthropic", "gen_ai.request.model": "claude"})))
    reply = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Wet."}]}
    upstream.always(Answer([json.dumps(reply | {"stop_reason": "end_turn"}).encode()]))
    box.env["ANTHROPIC_API_KEY"] = "made-up"
    box.cli("fork", "shop:1")
    assert upstream.seen[0].path == "/v1/messages"
    assert upstream.seen[0].json["messages"][-1]["content"][0]["tool_use_id"] == "call_1"


def test_our_own_export_is_a_copy_elsewhere_and_nothing_new_at_home(box, tmp_path, upstream, monkeypatch):
    with Recorder(box, "run1") as recorder:
        recorder.chat(*HISTORY[:2], reply=None, calls=[("call_1", "weather", {"city": "Oslo"})])
        recorder.chat(*HISTORY, reply="Rain.")
    sent = own_export(box, monkeypatch)
    assert imported(box, sent)["attempts"] == 0
    with Sandbox(tmp_path / "other", upstream.url) as other:
        assert imported(other, sent)["attempts"] == 2
        copy = other.json("show", "forkmind:2")
        assert copy["request"]["messages"] == HISTORY
        assert copy["parentId"] == other.json("show", "forkmind:1")["id"]
        assert imported(box, own_export(other, monkeypatch))["attempts"] == 0
