"""Attempts as spans, and sending them with `forkmind otlp`."""

import json
import subprocess
import sys
from contextlib import closing

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from forkmind.errors import ForkMindError
from forkmind.history.clock import parse_moment
from forkmind.history.files.opening import open_database
from forkmind.store.listing import Filter
from forkmind.telemetry.exporter import Exporter
from tests.support import assistant, eventually, user
from tests.support.recording import Recorder
from tests.support.sandbox import refusing_port
from tests.support.upstream import Answer


def export(box, url, content=False):
    with closing(open_database(box.settings())) as database:
        exporter = Exporter(box.settings(), database, url, "ENDPOINT", content=content)
        exporter.send_all(0, Filter())
    return exporter


def test_a_span_says_what_happened_and_not_what_was_said(box, project, receiver):
    with Recorder(box) as recorder:
        attempt = recorder.chat(user("private ask"), reply="private reply", model="gpt-4o", temperature=1, max_tokens=7)
        recorder.chat(user("private again"), reply="you said private", status=429)
    box.env |= {"OTEL_SERVICE_NAME": "agents", "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a%20b"}
    assert box.json("otlp", receiver.url) == {"endpoint": f"{receiver.url}/v1/traces", "spans": 2, "rejected": 0}
    good, bad = receiver.spans
    meta = box.json("show", attempt.node_id)["meta"]
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.temperature": 1.0,
        "gen_ai.request.max_tokens": 7,
        "gen_ai.response.id": "c1",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 3,
        "server.address": "127.0.0.1",
        "forkmind.node.id": attempt.node_id,
        "forkmind.cost.usd": meta["cost"],
    }
    assert {name: good.attributes.get(name, "absent") for name in expected} == expected
    assert good.raw.name == "chat gpt-4o"
    assert good.raw.kind == good.raw.SPAN_KIND_CLIENT
    assert good.raw.status.code == 0
    assert good.raw.start_time_unix_nano // 10**6 == parse_moment(meta["timestamp"]) // 1000
    assert good.raw.end_time_unix_nano - good.raw.start_time_unix_nano == round(meta["durationMs"] * 1e6)
    assert bad.attributes["error.type"] == "429"
    assert bad.raw.status.code == bad.raw.status.STATUS_CODE_ERROR
    assert good.resource == {"service.name": "agents"}
    [request] = receiver.requests
    assert request.headers["X-Team"] == "a b"
    assert b"private" not in request.body


def test_content_has_one_shape_in_every_dialect(box, record, dialect, receiver):
    ids = record(dialect)
    export(box, receiver.url, content=True)
    assert receiver.nodes == ids
    first, second = (span.attributes for span in receiver.spans[:2])
    [reply] = json.loads(first["gen_ai.output.messages"])
    calls = [part for part in reply["parts"] if part["type"] == "tool_call"]
    later = [part for message in json.loads(second["gen_ai.input.messages"]) for part in message["parts"]]
    assert calls
    assert all(call in later for call in calls)
    assert [part["id"] for part in later if part["type"] == "tool_call_response"] == [call["id"] for call in calls]
    assert calls[0]["name"] in [tool["name"] for tool in json.loads(first["gen_ai.tool.definitions"])]
    official = [value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")]
    official.append("gen_ai.usage.cache_write.input_tokens")  # In the conventions, but not yet in their Python package.
    assert [name for name in first if name.startswith("gen_ai.") and name not in official] == []


def test_a_trace_is_a_run_or_else_a_conversation_and_ids_repeat(box, receiver):
    with Recorder(box, run="r1") as recorder:
        in_run = [recorder.chat(user(text)).node_id for text in ("one", "two")]
    with Recorder(box) as recorder:
        recorder.chat(user("a"), reply="b")
        recorder.chat(user("a"), assistant("b"), user("c"))
        recorder.chat(user("apart"))
    export(box, receiver.url)
    export(box, f"{receiver.url}/v1/traces")
    ids = [(span.raw.trace_id, span.raw.span_id) for span in receiver.spans]
    traces = [trace for trace, _ in ids[:5]]
    assert [traces.index(trace) for trace in traces] == [0, 0, 2, 2, 4]
    assert ids[:5] == ids[5:]
    assert len({span for _, span in ids}) == 5
    box.cli("otlp", receiver.url, "--run", "named-r1", "--since", "1h")
    assert receiver.nodes[10:] == in_run


def test_odd_and_large_requests_are_all_exported(box, receiver):
    odd = {"model": "\ud800", "messages": [user("\udfff"), 3], "max_tokens": 10**30, "temperature": "hot", "stop": [1]}
    with Recorder(box) as recorder:
        ids = [recorder.call("/v1/chat/completions", body, b"\xff").node_id for body in (odd, b"{not json", [])]
        ids += [recorder.chat(user(letter * 2_500_000)).node_id for letter in "abc"]
    export(box, receiver.url, content=True)
    assert receiver.nodes == ids
    assert len(receiver.requests) == 2


def test_follow_sends_new_attempts_until_stopped(box, receiver):
    with Recorder(box) as recorder:
        ids = [recorder.chat(user("before")).node_id]
        with box.spawn("otlp", receiver.url, "--follow", "--json", stdout=subprocess.PIPE) as process:
            try:
                eventually(lambda: receiver.spans)
                ids.append(recorder.chat(user("after")).node_id)
                eventually(lambda: receiver.nodes == ids)
            finally:
                process.terminate()
            assert json.load(process.stdout)["spans"] >= 1
    assert process.returncode == 0
    assert receiver.nodes == ids


@pytest.mark.parametrize("status", [302, 401, 503])
def test_a_refusal_or_a_redirect_is_a_failure(box, upstream, receiver, status):
    with Recorder(box) as recorder:
        recorder.chat(user("hi"))
    upstream.always(Answer([b"not today"], status, {"location": f"{receiver.url}/v1/traces"}))
    with pytest.raises(ForkMindError, match=rf"answered {status} \(not today\)"):
        export(box, upstream.url)
    assert len(upstream.seen) == 1
    assert not receiver.requests


def test_a_receiver_that_is_down_exits_1_without_its_password(box):
    with Recorder(box) as recorder:
        recorder.chat(user("hi"))
    with refusing_port() as port:
        errors = box.cli("otlp", f"http://me:secret@127.0.0.1:{port}?key=secret", code=1).err
    assert f"127.0.0.1:{port}/v1/traces" in errors
    assert "refused" in errors
    assert "secret" not in errors


def test_rejected_spans_are_reported_and_the_rest_arrive(box, upstream):
    with Recorder(box) as recorder:
        ids = [recorder.chat(user(text)).node_id for text in ("a", "x" * 9000, "c")]
    upstream.script = lambda seen: Answer([b""], 413 if len(seen.body) > 9000 else 200)
    done = box.cli("otlp", upstream.url, "--content", code=1)
    assert "Sent 2 spans" in done.out
    assert f"{ids[1]} is too large" in done.err
    assert len(ExportTraceServiceRequest.FromString(upstream.seen[-1].body).resource_spans) == 1
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})
    upstream.always(Answer([partial.SerializeToString()]))
    exporter = export(box, upstream.url)
    assert exporter.sent == 1
    assert exporter.rejected == 2


def test_an_endpoint_is_never_assumed(box, receiver):
    box.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
    assert "not an http or https URL" in box.cli("otlp", "", code=2).err


def test_without_the_extra_the_error_says_how_to_get_it(box, receiver):
    program = "import sys; sys.modules['opentelemetry.sdk'] = None; from forkmind.cli import main; main()"
    command = [sys.executable, "-c", program, "otlp", receiver.url]
    done = subprocess.run(command, cwd=box.dir, env=box.env, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install opentelemetry-sdk" in done.stderr


@pytest.mark.parametrize("name", ["cache_write", "cache_creation"])
def test_cache_writes_are_sent_under_the_current_name_and_the_earlier_one(box, receiver, name):
    request = {"model": "m", "max_tokens": 9, "messages": [user("hi")]}
    usage = {"input_tokens": 1, "output_tokens": 2, "cache_creation_input_tokens": 30}
    reply = {"type": "message", "role": "assistant", "content": [], "stop_reason": "end_turn", "usage": usage}
    with Recorder(box) as recorder:
        recorder.call("/v1/messages", request, reply)
    export(box, receiver.url)
    [span] = receiver.spans
    assert span.attributes[f"gen_ai.usage.{name}.input_tokens"] == 30
