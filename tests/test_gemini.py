"""Gemini's calls through a proxy, and what can then be done with them."""

import asyncio
import json
import sys
import urllib.request
from contextlib import closing

import pytest

from forkmind import Edit, RouteAssertions, RunOptions
from forkmind.capture.launch.embedded_proxy import embedded_proxy, new_run
from forkmind.history.files.opening import open_database
from forkmind.offload.handles import HANDLE
from forkmind.providers import mock
from tests.support import encode
from tests.support.gemini import PATH, call, model, response, result, user
from tests.support.upstream import SSE, Answer, completion, event, says

KEY = "made-up-key-0123456789"
STREAM = "/v1/models/gemini-2.5-flash:streamGenerateContent?alt=sse"
CALLS = [{**call("Oslo"), "thoughtSignature": "c2ln"}, call("Rome")]
FIRST = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [user("Weather?")],
    "tools": [{"functionDeclarations": [{"name": "weather"}, {"name": "clock"}]}],
}
SECOND = {**FIRST, "contents": [user("Weather?"), model(*CALLS), user(result("snow"), result("sun"))]}
PROGRAM = """
import os, urllib.request
for method in ("generateContent", "countTokens"):
    url = f"{os.environ['GOOGLE_GEMINI_BASE_URL']}/v1/models/m:{method}?key={os.environ['GEMINI_API_KEY']}"
    print(urllib.request.urlopen(url, b'{"contents":[{"parts":[{"text":"Hi"}]}]}').read())
"""


@pytest.fixture(autouse=True)
def _gemini(upstream):
    def answer(seen):
        if "/chat/" in seen.path:
            return says()(seen)
        if ":countTokens" in seen.path:
            return Answer([b'{"totalTokens":7}'])
        if ":stream" in seen.path:
            first, last = ("Good", "bye") if "/other:" in seen.path else ("Hel", "lo")
            return Answer([event(response(first, finish=None)), event(response(last))], headers=SSE)
        if "tools" in seen.json and len(seen.json["contents"]) == 1:
            return Answer([encode(response(*CALLS))])
        return Answer([encode(response("Snowy" if b"snow" in seen.body else "Fine"))])

    upstream.script = answer


@pytest.fixture
def record(box):
    """Sends requests to one path as a run, and returns the ids of their nodes."""

    def send(path, *requests):
        node_ids = []
        run = new_run(None, [], str(box.dir))
        with (
            closing(open_database(box.settings())) as database,
            embedded_proxy(box.settings(), database, run, {}, []) as proxy,
        ):
            for request in requests:
                with urllib.request.urlopen(proxy.url + path, encode(request)) as reply:
                    reply.read()
                    node_ids.append(reply.headers["x-forkmind-node-id"])
        return node_ids

    return send


def test_a_run_is_recorded_without_its_key_and_rerun_offline(box, upstream):
    box.env["GEMINI_API_KEY"] = KEY
    (box.dir / "ask.py").write_text(PROGRAM)
    recorded = box.cli("run", "--", sys.executable, "ask.py")
    assert upstream.seen[0].path == f"/v1/models/m:generateContent?key={KEY}"
    assert not [path for path in box.store.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

    del box.env["GEMINI_API_KEY"]
    assert box.cli("rerun", "last", "--offline").out == recorded.out
    assert len(upstream.seen) == 2


def test_calls_without_ids_are_linked_priced_and_explained(record, box, project):
    first, second = record(PATH, FIRST, SECOND)
    assert project.node(second).parent_id == first
    assert project.node(second).meta.cost == pytest.approx((100 * 0.3 + 15 * 2.5) / 1e6)
    assert [hit.id for hit in project.search("Snowy").items] == [second]
    assert "weather (2 calls)" in box.cli("explain").out


def test_a_reply_that_is_sent_back_in_fragments_is_linked_and_replayed(record, project, upstream):
    later = [user("Hi"), model("Hel"), model("lo"), user("And?")]
    first, second = record(STREAM, {"contents": later[:1]}, {"contents": later})
    assert project.node(second).parent_id == first

    assert project.replay(first, Edit(model="other")).error is None
    assert upstream.seen[-1].path == "/v1/models/other:streamGenerateContent?alt=sse"
    assert upstream.seen[-1].json["contents"] == [user("Hi"), model("Goodbye"), user("And?")]


def test_a_fork_changes_one_result_and_keeps_the_signature(record, box, upstream):
    box.env["GOOGLE_API_KEY"] = KEY
    [node_id] = record(PATH, SECOND)
    box.open().fork(node_id, Edit(results={"@2": "rain"}))
    assert upstream.seen[-1].json["contents"][1:] == [model(*CALLS), user(result("snow"), result("rain"))]
    assert upstream.seen[-1].headers["x-goog-api-key"] == KEY


def test_another_model_gets_the_placeholder_signature(record, project, upstream):
    [node_id] = record(PATH, SECOND)
    project.fork(node_id, Edit(model="other"), key="ya29.made-up")
    assert upstream.seen[-1].json["contents"][1]["parts"][0]["thoughtSignature"] == "skip_thought_signature_validator"
    assert upstream.seen[-1].headers["authorization"] == "Bearer ya29.made-up"


def test_a_streamed_chat_call_is_forked_to_gemini(record, project, upstream):
    request = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    [node_id] = record("/v1/chat/completions", request)
    assert project.fork(node_id, Edit(provider="gemini", model="other")).ok
    assert upstream.seen[-1].path == "/v1beta/models/other:streamGenerateContent?alt=sse"
    assert upstream.seen[-1].json == {"contents": [user("Hi")]}


def test_a_pinned_call_is_sent_as_it_was(record, box, upstream):
    [node_id] = record(PATH, SECOND)
    box.cli("regression", "pin", node_id, "--name", "snow", "--contains", "Snowy")
    box.cli("regression", "run")
    assert [seen.path for seen in upstream.seen] == [PATH, PATH]
    assert upstream.seen[-1].json == SECOND


def test_a_route_that_takes_a_detour_gets_the_result_of_its_own_call(record, project, upstream):
    _, last = record(PATH, FIRST, SECOND)
    project.trajectories.pin(last, "any", RouteAssertions(sequence="none"))
    replies = iter([response(call("Rome")), response("Fine")])
    upstream.script = lambda seen: Answer([encode(next(replies))])
    project.trajectories.run()
    assert upstream.seen[-1].json["contents"][1:] == [model(call("Rome")), user(result("sun"))]


def test_a_result_from_another_dialect_names_its_function_in_a_detour(record, project, upstream):
    asked = {"role": "user", "content": "Weather?"}
    calling = completion(None, [("c", "weather", {"city": "Rome"})])
    later = [asked, calling["choices"][0]["message"], {"role": "tool", "tool_call_id": "c", "content": "sun"}]
    replies = iter([calling, completion(), response(call("Rome"), call("Rome")), response("Fine")])
    upstream.script = lambda seen: Answer([encode(next(replies))])
    _, last = record("/v1/chat/completions", {"model": "m", "messages": [asked]}, {"model": "m", "messages": later})
    project.trajectories.pin(last, "any", RouteAssertions(sequence="none"))
    project.trajectories.run(RunOptions(edit=Edit(provider="gemini", model="other")))
    assert [part["functionResponse"]["name"] for part in upstream.seen[-1].json["contents"][-1]["parts"]] == [
        "weather"
    ] * 2


def test_blame_finds_the_result_behind_an_answer(record, box):
    [node_id] = record(PATH, SECOND)
    report = box.json("blame", node_id, "--contains", "Snowy", "--yes")
    assert [cause["text"] for cause in report["causes"]] == ["snow"]


def test_a_capsule_gives_its_messages_back_in_either_dialect(record, project):
    [node_id] = record(PATH, SECOND)
    capsule = project.capsules.save_node(node_id)
    own = project.capsules.messages(capsule.id, dialect="gemini")
    assert own.system == FIRST["systemInstruction"]
    assert own.messages[:3] == SECOND["contents"]
    as_chat = project.capsules.messages(capsule.id, dialect="chat").messages
    assert [message["role"] for message in as_chat[:5]] == ["system", "user", "assistant", "tool", "tool"]


def test_offloading_keeps_a_result_an_object(box, upstream):
    turns = [message for page in range(22) for message in (model(call(str(page))), user(result(f"{page} ab " * 900)))]
    (box.dir / "long.json").write_bytes(encode({"contents": [user("Read."), *turns]}))
    box.cli("run", "--offload-at", 15_000, "--", "sh", "-c", f"curl -sf $GOOGLE_GEMINI_BASE_URL{PATH} -d @long.json")
    [part] = upstream.seen[-1].json["contents"][2]["parts"]
    assert HANDLE.match(part["functionResponse"]["response"]["result"])


def test_the_mock_calls_a_tool(record, project):
    [node_id] = record(f"/p/mock{STREAM}", FIRST)
    assert [made.name for made in project.node(node_id).turn.tool_calls] == ["weather"]


def test_the_mock_streams_an_array_unless_it_is_asked_for_events():
    answer = mock.answer("POST", STREAM.removesuffix("?alt=sse"), encode(FIRST))
    assert dict(answer.headers)["content-type"] == "application/json"
    [reply] = json.loads(asyncio.run(answer.read()))
    assert reply["candidates"][0]["finishReason"] == "STOP"


def test_a_system_prompt_in_snake_case_is_searched_and_explained(record, project):
    record(PATH, {"system_instruction": {"parts": [{"text": "Be laconic."}]}, "contents": [user("Hi")]})
    assert project.search("laconic").items
    assert [share.name for share in project.explain("last").shares if share.kind == "system"] == ["Be laconic."]


def test_explain_names_a_reply_that_reached_the_token_limit(record, project, upstream):
    upstream.script = lambda seen: Answer([encode(response("It was a dark", finish="MAX_TOKENS"))])
    record(PATH, {"contents": [user("Tell all.")]})
    assert [finding.kind for finding in project.explain("last").findings] == ["truncated"]
