"""Recording the calls to a provider that are no turns."""

import gzip
import os
import sqlite3
from contextlib import chdir, closing
from unittest import mock

import pytest

import forkmind
from forkmind.history.read.conversations import tree_of
from forkmind.history.read.other_calls import other_calls_of
from forkmind.store.database import Database
from tests.support import encode
from tests.support.other_calls import EMBEDDER, KEY, Provider, call_everything, response
from tests.support.upstream import SSE, Answer, event

EMBED = {"model": EMBEDDER, "input": "a"}
BACKGROUND = {"model": "gpt-4o", "input": "Think", "background": True}
GPT_4O_COST = 100 * 2.5e-6 + 20 * 10e-6


def totals(box):
    return box.json("stats")["totals"]


@pytest.mark.both_engines
def test_record_keeps_each_call_of_the_sdks_and_counts_what_it_spent(box, upstream):
    upstream.script = Provider()
    with chdir(box.dir), mock.patch.dict(os.environ, box.env, clear=True), forkmind.record() as run:
        call_everything(upstream.url)

    settings = box.settings()
    with closing(Database(settings.store_dir, settings.database_url)) as database:
        calls = [call.meta for call in other_calls_of(database, run.id)]
    sent = [seen.path.removeprefix("/v1") for seen in upstream.seen if seen.path != "/v1/responses"]
    assert [call.path.removeprefix("/v1") for call in calls] == sent
    assert [call.after_step for call in calls[-3:]] == [0, 2, 2]
    assert KEY not in repr(calls)

    [listed] = box.json("runs")["items"]
    assert listed["totals"] == totals(box)
    assert listed["totals"]["attempts"] == 3
    assert listed["totals"]["incomplete"] == 0
    assert listed["totals"]["inputTokens"] == 2 * 1000 + 2 * 5 + 4 * 100
    assert listed["totals"]["outputTokens"] == 2 * 2 + 4 * 20
    assert listed["totals"]["unpriced"] == 0
    assert listed["totals"]["cost"] == pytest.approx(2000 * 0.02e-6 + 2 * (5 * 1.5e-6 + 2 * 2e-6) + 4 * GPT_4O_COST)
    assert box.json("stats", "--model", EMBEDDER)["totals"]["inputTokens"] == 2000


@pytest.mark.parametrize("path", ["/v2/chat", "/v2/embed"])
def test_a_call_to_cohere_is_kept_as_unpriced(served, path):
    served.upstream.always(Answer([encode({"usage": {"billed_units": {"input_tokens": 5}}})]))
    before = totals(served)
    served.http("POST", f"/p/openai{path}", {"model": "command-a"})
    assert totals(served)["unpriced"] == before["unpriced"] + 1


def test_a_poll_completes_its_node_once_and_later_turns_continue_from_it(served):
    served.upstream.script = Provider()
    root = served.http("POST", "/v1/responses", {"model": "gpt-4o", "input": "Begin"})
    before = totals(served)
    begun = served.http("POST", "/v1/responses", BACKGROUND | {"previous_response_id": root.json["id"]})
    served.http("GET", f"/v1/responses/{begun.json['id']}")
    assert served.node(begun.id)["turn"]["state"] == "incomplete"

    for _ in range(2):
        served.http("GET", f"/v1/responses/{begun.json['id']}")
    node = served.node(begun.id)
    assert node["turn"]["text"] == "The long answer"
    assert node["meta"]["cost"] == pytest.approx(GPT_4O_COST)
    assert len(node["attempts"]) == 1
    assert totals(served)["inputTokens"] == before["inputTokens"] + 100
    with closing(Database(served.store)) as database:
        assert tree_of(database, begun.id).id == root.id

    reference = {"type": "item_reference", "id": node["response"]["output"][0]["id"]}
    history = [reference, {"role": "user", "content": "More"}]
    child = served.http("POST", "/v1/responses", {"model": "gpt-4o", "input": history})
    assert served.node(child.id)["parentId"] == begun.id


def test_a_stream_that_broke_is_completed_by_its_resumption(served):
    opening = event({"type": "response.created", "response": response("resp_s", "queued")})
    words = event({"type": "response.output_text.delta", "item_id": "msg_resp_s", "delta": "Half of it"})
    served.upstream.always(Answer([opening, words], headers=SSE))
    begun = served.http("POST", "/v1/responses", BACKGROUND | {"stream": True})
    ending = event({"type": "response.completed", "response": response("resp_s", "completed", "Whole")})
    served.upstream.always(Answer([ending], headers=SSE))
    assert served.http("GET", "/v1/responses/resp_s?stream=true&starting_after=1").body == ending
    assert served.node(begun.id)["turn"]["text"] == "Whole"
    served.cli("verify")


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (Answer([encode({"error": {"message": "Busy"}})], status=503), "incomplete"),
        (Answer([encode(response("resp_f", "cancelled"))]), "incomplete"),
        (Answer([encode(response("resp_f", "failed"))]), "error"),
    ],
)
def test_only_a_final_answer_ends_a_background_call(served, answer, state):
    served.upstream.always(response("resp_f", "queued"))
    begun = served.http("POST", "/v1/responses", BACKGROUND | {"input": f"{answer}"})
    served.upstream.always(answer)
    served.http("GET", "/v1/responses/resp_f")
    assert served.node(begun.id)["turn"]["state"] == state


def test_compressed_bodies_pass_unchanged_and_are_counted(served):
    before = totals(served)
    answer = gzip.compress(encode({"usage": {"total_tokens": 7}}))
    request = gzip.compress(encode({"model": "unlisted", "input": "a"}))
    served.upstream.always(Answer([answer], headers={"content-encoding": "gzip"}))
    assert served.http("POST", "/v1/embeddings", request, {"content-encoding": "gzip"}).body == answer
    assert served.upstream.seen[0].body == request
    assert totals(served)["inputTokens"] == before["inputTokens"] + 7
    assert totals(served)["unpriced"] == before["unpriced"] + 1


def test_a_quoted_key_reaches_the_client_but_not_the_store(served):
    served.upstream.always(Answer([encode({"error": {"message": f"Bad key {KEY}"}})], status=401))
    reply = served.http("GET", f"/v1/models?key={KEY}", None, {"authorization": f"Bearer {KEY}"})
    assert KEY.encode() in reply.body
    with closing(sqlite3.connect(served.store / "history.db")) as connection:
        stored = b"".join(connection.execute("SELECT record, body FROM other_calls ORDER BY id DESC").fetchone())
    assert b"Bad key [credential]" in stored
    assert KEY.encode() not in stored


def test_calls_that_were_answered_under_a_locked_store_survive_a_kill(box, upstream):
    upstream.script = Provider()
    box.start().http("POST", "/v1/embeddings", EMBED)
    begun = box.http("POST", "/v1/responses", BACKGROUND)
    box.http("GET", f"/v1/responses/{begun.json['id']}")
    with closing(sqlite3.connect(box.store / "history.db")) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert box.http("GET", f"/v1/responses/{begun.json['id']}").status == 200
        box.kill()
    assert len(list(box.store.glob("spool/*.json"))) == 1
    assert totals(box)["inputTokens"] == 1100
    assert totals(box)["cost"] == pytest.approx(1000 * 0.02e-6 + GPT_4O_COST)
