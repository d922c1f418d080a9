"""Taking spans at POST /v1/traces."""

import gzip
import json
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support import user
from tests.support.traces import chat, export, span
from tests.support.upstream import Answer, completion

JSON = {"content-type": "application/json"}
PROTOBUF = {"content-type": "application/x-protobuf"}
GZIP = {"content-encoding": "gzip"}

AGENT = """
import sys
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

upstream, forkmind = sys.argv[1:]
tracing = TracerProvider()
tracing.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{forkmind}/v1/traces", compression=Compression.Gzip)))
Agent.instrument_all(InstrumentationSettings(tracer_provider=tracing))

def weather(city: str) -> str:
    return "rain"

model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=f"{upstream}/v1", api_key="made-up"))
Agent(model, name="forecaster", instructions="Be brief.", tools=[weather]).run_sync("Oslo?")
"""


def post(server, *spans, service="shop"):
    return server.http("POST", "/v1/traces", export(*spans, service=service), JSON)


def attempts(server):
    return server.get("/api/stats")["totals"]["attempts"]


def test_a_trace_may_come_in_several_batches_and_twice(served):
    before = attempts(served)
    first, second = span(1, chat("a", "b"), trace=7), span(2, chat("a", "b", "c", "d"), trace=7)
    assert post(served, first, service="batches").json == {}
    packed = gzip.compress(json.dumps(export(first, second, service="batches")).encode())
    assert served.http("POST", "/v1/traces", packed, JSON | GZIP).json == {}
    assert attempts(served) == before + 2
    assert served.node("batches:2")["parentId"] == served.node("batches:1")["id"]
    assert served.upstream.seen == []


def test_a_call_that_two_libraries_traced_counts_once_when_each_span_is_a_batch(served):
    before = attempts(served)
    outer = span(1, chat("as the framework saw it", "b"), trace=9)
    post(served, span(2, chat("as it was sent", "b"), trace=9, parentSpanId=outer["spanId"]))
    post(served, outer)
    assert attempts(served) == before + 1


def test_spans_without_content_are_rejected_with_the_remedy_in_both_encodings(served):
    answer = post(served, span(1, {"gen_ai.operation.name": "chat"}), span(2, {"http.route": "/"})).json
    assert answer["partialSuccess"]["rejectedSpans"] == "1"
    assert "CAPTURE_MESSAGE_CONTENT" in answer["partialSuccess"]["errorMessage"]
    assert "CAPTURE_MESSAGE_CONTENT" in served.log

    request = ExportTraceServiceRequest()
    bare = request.resource_spans.add().scope_spans.add().spans.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    bare.attributes.add(key="gen_ai.operation.name").value.string_value = "chat"
    reply = served.http("POST", "/v1/traces", request.SerializeToString(), PROTOBUF)
    assert reply.headers["content-type"] == "application/x-protobuf"
    assert ExportTraceServiceResponse.FromString(reply.body).partial_success.rejected_spans == 1


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"{", JSON, 400, "not JSON"),
        (b"[]", JSON, 400, "resourceSpans"),
        (b"\xff\xff", PROTOBUF, 400, "not OTLP protobuf"),
        (b"{}", JSON | GZIP, 400, "cannot be decompressed"),
        (gzip.compress(b"")[:10], PROTOBUF | GZIP, 400, "stops before its end"),
        (b"{}", {"content-type": "text/plain"}, 415, "Content-Type"),
        (gzip.compress(bytes(1 << 20)) * 21, JSON | GZIP, 413, "over 20 MiB"),
        (b"{}", JSON | {"origin": "https://elsewhere.example"}, 403, "forbidden"),
    ],
    ids=["json", "shape", "protobuf", "gzip", "cut", "type", "size", "origin"],
)
def test_a_bad_export_is_refused(served, body, headers, status, words):
    reply = served.http("POST", "/v1/traces", body, headers)
    assert reply.status == status
    assert words in reply.body.decode()


@pytest.mark.parametrize("flags", [(), ("--content",)])
def test_a_server_takes_its_own_export_without_counting_it(served, flags):
    served.chat(user("mine"))
    before = attempts(served)
    report = served.json("otlp", served.url, *flags)
    assert (report["spans"], report["rejected"]) == (before, 0)
    assert attempts(served) == before


def test_a_call_that_was_both_proxied_and_traced_counts_once(served):
    before = attempts(served)
    post(served, span(1, {**chat("a", "b"), "server.address": "localhost", "server.port": served.port}, trace=8))
    assert attempts(served) == before


def test_pydantic_ais_spans_give_the_requests_that_it_sent(served):
    fields = {"created": 1, "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}}
    replies = iter([completion(None, [("call_1", "weather", {"city": "Oslo"})], **fields), completion(**fields)])
    served.upstream.script = lambda seen: Answer([json.dumps(next(replies)).encode()])
    command = [sys.executable, "-c", AGENT, served.upstream.url, served.url]
    subprocess.run(command, cwd=served.dir, env=served.env, check=True, timeout=120)
    first, second = served.node("forecaster:1"), served.node("forecaster:2")
    sent = served.upstream.seen[1].json
    assert second["parentId"] == first["id"]
    assert [message["content"] for message in second["request"]["messages"]] == ["Be brief.", "Oslo?", None, "rain"]
    assert second["request"]["messages"][-1] == sent["messages"][-1]
    assert second["request"]["tools"][0]["function"]["parameters"] == sent["tools"][0]["function"]["parameters"]
    assert second["response"]["usage"]["prompt_tokens"] == 10
