"""What a server stores for a user carries that user's name, whichever route it came by."""

import json

import pytest

from tests.support import eventually, traces, user
from tests.support.blamed import CAUSE, record_refund, refunds_with
from tests.support.upstream import says
from tests.support.users import SERVERS_TOKEN, as_user, new_token

OPERATOR = as_user(SERVERS_TOKEN)


@pytest.fixture
def ada(box):
    box.env["FORKMIND_TOKEN"] = SERVERS_TOKEN
    return as_user(new_token(box, "ada", "member"))


def post(box, path, body, headers):
    reply = box.http("POST", path, body, headers)
    assert reply.status in (200, 202), reply.body
    return reply.json


def listed(box, path):
    return box.http("GET", path, None, OPERATOR).json["items"]


def calls_by_author(box):
    stats = box.http("GET", "/api/stats", None, OPERATOR).json
    return {entry["author"]: entry["totals"]["attempts"] for entry in stats["authors"]}


@pytest.mark.both_engines
def test_the_token_alone_decides_the_author_of_a_call(box, upstream, ada):
    bob = as_user(new_token(box, "bob", "recorder"))
    upstream.script = says("Paris")
    node = box.start("--workers", "2").chat(user("capital?"), headers=ada).id
    box.chat(user("capital?"), headers={**bob, "x-forkmind-author": "ada"})
    box.chat(user("posing"), headers=bob, author="ada", user="ada")
    box.chat(user("shared"), headers=OPERATOR)
    assert calls_by_author(box) == {"bob": 2, "ada": 1, None: 1}
    assert [row["ref"] for row in listed(box, "/api/nodes?author=ada")] == [f"{node}@1"]
    assert [hit["ref"] for hit in listed(box, "/api/search?q=capital&author=ada")] == [f"{node}@1"]
    assert listed(box, "/api/search?q=posing&author=ada") == []
    assert listed(box, "/api/nodes?author=a%00") == []
    assert box.http("GET", "/api/ui/authors", None, ada).json == ["ada", "bob"]

    upstream.always({"model": "embedder", "data": [], "usage": {"prompt_tokens": 1000}})
    post(box, "/v1/embeddings", {"model": "embedder", "input": "x"}, ada)
    stats = box.http("GET", "/api/stats?author=ada", None, ada).json
    assert stats["totals"]["inputTokens"] == 1010
    box.stop()


def test_calls_that_a_route_causes_belong_to_who_asked(box, upstream, ada):
    node = record_refund(box)
    upstream.script = refunds_with(CAUSE)
    box.start()
    recorded = box.http("GET", "/api/stats", None, ada).json["totals"]["attempts"]
    post(box, "/api/fork", {"ref": node, "edits": [{"model": "other"}]}, ada)
    post(box, "/api/replay", {"fromNodeId": node, "leafId": node, "model": "third"}, ada)
    post(box, "/api/regressions", {"ref": node, "name": "refund"}, ada)
    post(box, "/api/regressions/run", {}, ada)
    post(box, "/api/tests/run", {}, ada)
    sent_before_blame = len(upstream.seen)
    options = {"tool": ["refund"], "maxCalls": 12}
    job = post(box, "/api/blame/jobs", {"ref": node, "options": options}, ada)
    eventually(lambda: box.http("GET", f"/api/blame/jobs/{job['id']}", None, OPERATOR).json["state"] != "running")

    assert calls_by_author(box) == {"ada": len(upstream.seen), None: recorded}
    assert len(upstream.seen) > sent_before_blame
    eventually(lambda: len(listed(box, "/api/runs?author=ada")) == 2)
    assert len(listed(box, "/api/ui/runs?author=ada")) == 2


def test_chats_checkpoints_and_traces_carry_the_tokens_name(box, upstream, ada):
    bob = as_user(new_token(box, "bob", "member"))
    upstream.script = says("Noted.")
    box.start()
    post(box, "/api/spaces", {"name": "shop"}, ada)
    post(box, "/api/sessions", {"name": "design", "space": "shop"}, ada)
    reply = post(box, "/api/sessions/design/chat", {"message": "hi", "provider": "openai", "model": "m"}, bob)
    assert reply["session"]["author"] == "ada"
    assert reply["turn"]["author"] == "bob"

    claimed = {"session": "design", "author": "ada"}
    first = post(box, "/api/checkpoints", {**claimed, "fields": {"title": "One"}}, bob)
    assert first["author"] == "bob"
    assert post(box, f"/api/checkpoints/{first['id']}/fork", {"name": "side"}, bob)["author"] == "bob"
    ours = post(box, "/api/checkpoints", {**claimed, "author": "ci", "fields": {"title": "One"}}, OPERATOR)
    assert ours["author"] == "ci"
    theirs = post(box, "/api/checkpoints", {"session": "side", "fields": {"title": "Two"}}, ada)
    assert (
        post(box, "/api/checkpoints/merge", {"a": ours["id"], "b": theirs["id"], "author": "ada"}, bob)["author"]
        == "bob"
    )
    assert [row["id"] for row in listed(box, "/api/checkpoints?author=ada")] == [theirs["id"]]
    assert [row["name"] for row in listed(box, "/api/sessions?author=ada")] == ["design"]

    upstream.script = says(json.dumps({"title": "Drafted"}))
    box.http("POST", "/api/checkpoints/draft", {"session": "design"}, bob)
    assert calls_by_author(box) == {"bob": len(upstream.seen)}

    for number, headers in ((2, ada), (1, bob)):
        export = traces.export(traces.span(number, traces.chat(f"question {number}", "answer")))
        post(box, "/v1/traces", export, {**headers, "content-type": "application/json"})
    [run] = listed(box, "/api/runs")
    assert run["author"] == "ada"
    assert [step["author"] for step in listed(box, f"/api/runs/{run['id']}/steps")] == ["ada", "bob"]
