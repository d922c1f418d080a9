"""The proxy relays bytes unchanged, and records what it relayed."""

import gzip
import http.client
import json
import secrets
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import zstandard

from tests.support import assistant, cases, encode, eventually, user
from tests.support.sandbox import CHAT, refusing_port
from tests.support.upstream import DONE, SSE, Answer, answer_of, completion, delta, event

WIRE = cases("wire")
LIMIT = 64 << 20


@pytest.mark.parametrize("name", WIRE)
def test_replies_are_relayed_unchanged_and_recorded(served, name):
    case = WIRE[name]
    for size in (5, 1 << 20):
        served.upstream.always(answer_of(case, size))
        reply = served.http("POST", case["path"], {**case["request"], "user": f"{name} {size}"})
        assert reply.status == case["status"]
        assert reply.body == case["body"].encode()
        assert reply.cut == case["cut"]
        succeeded = reply.status == 200
        assert ("x-forkmind-node-id" in reply.headers) == succeeded
        assert ("x-forkmind-failed-node-id" in reply.headers) != succeeded
        node = served.node(reply.id)
        expected = dict(case["expect"])
        assert all(json.dumps(kept)[1:-1] in json.dumps(node["response"]) for kept in expected.pop("keeps"))
        assert {key: node["turn"][key] for key in expected} == expected


def test_headers_pass_but_for_hop_by_hop_and_our_own(served):
    theirs = {"retry-after": "7", "set-cookie": "a=b", "keep-alive": "timeout=1", "x-forkmind-node-id": "forged"}
    served.upstream.always(Answer([b"{}"], 429, theirs))
    kept = {"authorization": "Bearer k", "anthropic-beta": "b", "accept-encoding": "br", "x-novel": "1"}
    dropped = {"connection": "x-mine", "x-mine": "1", "proxy-authorization": "p", "x-forkmind-anything": "1"}
    body = b'{ "messages" : [] }'
    for _ in range(2):  # The second call must not carry the first one's cookie.
        reply = served.http("POST", "/v1/messages?beta=true&q=%2F+", body, kept | dropped)
        seen = served.upstream.seen[-1]
        assert seen.path == "/v1/messages?beta=true&q=%2F+"
        assert seen.body == body
        assert {k: v for k, v in seen.headers.items() if k not in ("host", "content-length")} == kept
    assert reply.headers.keys() == {"retry-after", "set-cookie", "transfer-encoding", "x-forkmind-failed-node-id"}
    meta = served.node(reply.id)["meta"]
    assert meta["query"] == "beta=true"
    assert meta["headers"] == {"anthropic-beta": "b"}


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/models"),
        ("POST", "/v1/embeddings"),
        ("POST", "/v1/traces/ingest"),
        ("POST", "/v1/messages/count_tokens"),
        ("POST", "/v1/messages/batches"),
        ("POST", "/v1/responses/compact"),
        ("DELETE", "/v1/responses/resp_1"),
        ("POST", "/v1/threads/t/messages"),
        ("GET", "/v1/chat/completions"),
    ],
)
def test_other_paths_pass_through_and_are_no_attempts(served, method, path):
    before = served.get("/api/stats")["totals"]["attempts"]
    reply = served.http(method, path, {} if method == "POST" else None)
    assert reply.json == completion()
    assert served.upstream.seen[0].path == path
    assert served.upstream.seen[0].method == method
    assert served.get("/api/stats")["totals"]["attempts"] == before


@pytest.mark.parametrize("path", ["/v1/metrics", "/v1/logs/", "/v1/v1/traces", "/p/openai/v1/traces"])
def test_an_opentelemetry_export_is_not_relayed(served, path):
    reply = served.http("POST", path, {"resourceSpans": []})
    assert reply.status == 404
    assert b"not an OpenTelemetry collector" in reply.body
    assert served.upstream.seen == []


def test_azure_deployments_are_recorded(served):
    path = "/openai/deployments/prod/chat/completions?api-version=2024-10-21"
    meta = served.node(served.chat(user("azure"), path=path).id)["meta"]
    assert served.upstream.seen[0].path == f"{meta['path']}?{meta['query']}" == path


def test_a_redirect_is_the_clients_to_follow(served):
    served.upstream.always(Answer([], 307, {"location": "/elsewhere", "content-length": "0"}))
    assert served.chat(user("moved")).status == 307
    assert len(served.upstream.seen) == 1


def test_compressed_bodies_pass_as_they_are_and_are_read(served):
    zipped = gzip.compress(delta("zipped", "stop") + DONE)
    served.upstream.always(Answer([zipped[:20], zipped[20:]], headers={"content-encoding": "gzip"}))
    request = {"model": "m", "messages": [user("squeezed")]}
    body = zstandard.compress(encode(request))
    reply = served.http("POST", CHAT, body, {"content-encoding": "zstd"})
    assert served.upstream.seen[0].body == body
    assert reply.body == zipped
    node = served.node(reply.id)
    assert node["request"] == request
    assert node["turn"]["text"] == "zipped"


@pytest.mark.parametrize(
    "body", [b"", b"not json", b"[" * 100_000, b'{"messages":[null,{"content":{"a":1}}]}', b"\xff"]
)
@pytest.mark.parametrize("encoding", ["identity", "gzip", "unheard-of"])
def test_a_body_that_cannot_be_read_is_still_relayed(served, body, encoding):
    reply = served.http("POST", CHAT, body, {"content-encoding": encoding})
    assert served.upstream.seen[0].body == body
    assert served.node(reply.id)["turn"]["text"] == "OK"


def test_a_body_past_the_limit_is_refused_before_it_is_sent(served):
    declared = served.http("POST", "/v1/messages", b"", {"content-length": str(LIMIT + 1)})
    assert declared.status == 413
    assert declared.json["error"]["type"] == "request_too_large"
    bomb = served.http("POST", CHAT, zstandard.compress(bytes(LIMIT + 1)), {"content-encoding": "zstd"})
    assert bomb.status == 413
    assert "64 MiB" in bomb.json["error"]["message"]
    with closing(served.send("GET", "/health")) as connection:
        connection.getresponse().read()
        connection.request("POST", CHAT, (bytes(1 << 20) for _ in range(65)))
        assert connection.getresponse().status == 413
    assert served.upstream.seen == []


def test_a_reply_past_the_limit_is_relayed_whole_and_recorded_as_incomplete(served):
    served.upstream.always(Answer([b'{"a":"', *[b"x" * (1 << 20)] * 65, b'"}']))
    reply = served.chat(user("huge"))
    assert len(reply.body) == (65 << 20) + 8
    assert reply.cut is False
    newest = served.get("/api/nodes?limit=1")["items"][0]
    assert newest["id"] == reply.id
    assert newest["state"] == "incomplete"


def paused_stream(served, before, after):
    """Starts a stream that stops after `before` until the event is set."""
    go_on = threading.Event()

    def chunks():
        yield before
        assert go_on.wait(30)
        yield after

    served.upstream.always(Answer(chunks(), headers=SSE))
    connection = served.send("POST", CHAT, {"model": "m", "stream": True, "messages": [user(secrets.token_hex(4))]})
    response = connection.getresponse()
    assert response.read(len(before)) == before
    request = served.upstream.seen[-1].json["messages"]
    served.upstream.script = lambda seen: Answer([encode(completion())])
    return connection, response, go_on, request


def test_a_stream_is_not_buffered_and_can_be_a_parent_while_in_flight(served):
    _, response, go_on, _ = paused_stream(served, delta("a"), delta("b", "stop") + DONE)
    streaming = response.getheader("x-forkmind-node-id")
    child = served.chat(user("meanwhile"), headers={"x-forkmind-parent": streaming}).id
    go_on.set()
    assert response.read().endswith(DONE)
    node = served.node(streaming)
    assert node["children"] == [child]
    assert 0 <= node["meta"]["ttftMs"] < node["meta"]["durationMs"]


def test_a_client_may_go_on_from_the_finish_reason(served):
    _, response, go_on, request = paused_stream(served, delta("a", "stop"), DONE)
    child = served.chat(*request, assistant("a"), user("next")).id
    go_on.set()
    assert served.node(child)["parentId"] == response.getheader("x-forkmind-node-id")


def test_the_terminal_event_means_recorded_though_the_upstream_lingers(served):
    _, response, go_on, _ = paused_stream(served, delta("a", "stop") + DONE.rstrip() + b"\n", b"\n: bye\n")
    assert served.node(response.getheader("x-forkmind-node-id"))["turn"]["state"] == "complete"
    go_on.set()
    assert response.read() == b"\n: bye\n"


def test_a_hang_up_in_mid_stream_is_recorded_and_closes_the_upstream(served):
    connection, response, go_on, _ = paused_stream(served, delta("so far"), DONE)
    response.close()
    connection.close()
    assert served.upstream.seen[0].wait_for_hang_up()
    go_on.set()
    node = eventually(
        lambda: served.http("GET", f"/api/node/{response.getheader('x-forkmind-node-id')}").json.get("turn")
    )
    assert node["state"] == "incomplete"
    assert node["text"] == "so far"
    assert node["error"] == "The client hung up."


def test_a_hang_up_before_the_first_byte_closes_the_upstream(served):
    closed = []
    served.upstream.script = lambda seen: closed.append(seen.wait_for_hang_up())
    with closing(served.send("POST", CHAT, {"model": "impatient", "messages": []})):
        eventually(lambda: served.upstream.seen)
    assert eventually(lambda: closed) == [True]
    [node] = eventually(lambda: served.get("/api/nodes?model=impatient")["items"])
    assert node["state"] == "incomplete"
    assert node["status"] is None


def test_a_short_body_reaches_the_client_as_a_cut(served):
    served.upstream.always(Answer([b'{"choices":['], headers={"content-length": "99"}, cut=True))
    reply = served.chat(user("short"))
    assert reply.cut is True
    assert reply.body == b'{"choices":['
    assert served.node(reply.id)["meta"]["ending"] == "cut"


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
def test_an_unreachable_upstream_is_a_502_that_names_it(served, path):
    with refusing_port() as port:
        reply = served.chat(user(path), path=path, headers={"x-forkmind-upstream": f"http://127.0.0.1:{port}"})
    assert reply.status == 502
    assert f"http://127.0.0.1:{port}{path}" in reply.json["error"]["message"]
    assert reply.json.get("type") == ("error" if path == "/v1/messages" else None)
    assert served.node(reply.headers["x-forkmind-failed-node-id"])["turn"]["state"] == "error"


def test_a_websocket_upgrade_is_told_to_fall_back(served):
    reply = served.http("GET", "/v1/responses", headers={"connection": "Upgrade", "upgrade": "websocket"})
    assert reply.status == 426
    assert served.upstream.seen == []


def test_concurrent_conversations_with_equal_replies_stay_apart(served):
    def converse(topic):
        history = [user(f"topic {topic}")]
        nodes = []
        for turn in range(5):
            nodes.append(served.chat(*history, stream=turn % 2 == 0).id)
            history += [assistant("OK"), user("go on")]
        return [step["id"] for step in served.get(f"/api/node/{nodes[-1]}/lineage")["items"]] == nodes

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(converse, range(16)))


def test_cost_counts_cached_tokens_and_unknown_is_not_zero(served):
    def cost(model, cached=0):
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": cached}}
        served.upstream.always(completion(model=model, usage=usage))
        return served.node(served.chat(user("price"), model=model).id)["meta"]["cost"]

    assert cost("gpt-4o-2024-08-06") == pytest.approx((1000 * 2.5 + 100 * 10) / 1e6)
    assert cost("gpt-4o-2024-08-06", cached=800) == pytest.approx((200 * 2.5 + 800 * 1.25 + 100 * 10) / 1e6)
    assert cost("my-own-model") is None
    assert cost("gpt-4o", cached=5000) is None


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("chunked", [False, True])
def test_an_offer_of_http2_costs_no_body(served, size, chunked):
    body = encode({"messages": [user("h2c")]})
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
    framed = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" if chunked else b"Content-Length: %d\r\n\r\n%s"
    request = head.encode() + b"HTTP2-Settings: AAMA\r\n" + framed % (len(body), body)
    with socket.create_connection(("127.0.0.1", served.port), 30) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(2):
            for at in range(0, len(request), size):
                client.sendall(request[at : at + size])
            with http.client.HTTPResponse(client) as response:
                response.begin()
                assert response.status == 200
                assert b"OK" in response.read()
    assert [(seen.body, "http2-settings" in seen.headers) for seen in served.upstream.seen] == [(body, False)] * 2


def test_a_status_that_http_lacks_is_a_502(served):
    served.upstream.always(Answer([b"{}"], 600))
    reply = served.chat(user("odd status"))
    assert reply.status == 502
    assert b"answered 600" in reply.body


def test_one_body_in_two_dialects_is_read_in_each(served):
    body = {"model": "m", "max_tokens": 9, "messages": [user("twin")]}
    [node] = {served.http("POST", f"/p/mock{path}", body).id for path in (CHAT, "/v1/messages")}
    for number, dialect in ((1, "chat"), (2, "messages")):
        attempt = served.node(f"{node}@{number}")
        assert attempt["dialect"] == dialect
        assert "twin" in attempt["turn"]["text"]
    served.open().remove(f"{node}@1")
    assert served.node(node)["dialect"] == "messages"


def test_streamed_token_ids_are_all_kept(served):
    chunks = [event({"choices": [{"delta": {"content": "a"}, "token_ids": [n]}]}) for n in (1, 1, 2)]
    served.upstream.always(Answer([*chunks, delta(finish="stop"), DONE], headers=SSE))
    assert served.node(served.chat(user("ids"), stream=True).id)["response"]["choices"][0]["token_ids"] == [1, 1, 2]


@pytest.mark.parametrize(("version", "connection"), [("1.0", "upgrade"), ("1.1", "close, upgrade")])
def test_an_offer_of_http2_on_a_connection_that_closes(served, version, connection):
    head = f"POST {CHAT} HTTP/{version}\r\nHost: localhost\r\nConnection: {connection}\r\nUpgrade: h2c\r\n"
    with socket.create_connection(("127.0.0.1", served.port), 30) as client, client.makefile("rb") as reply:
        client.sendall(f"{head}Content-Length: 2\r\n\r\n{{}}".encode())
        assert b" 200 " in reply.read()
        assert served.upstream.seen[0].body == b"{}"
