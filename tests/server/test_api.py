"""The HTTP API's routes for the history, its errors and its OpenAPI document."""

import json
import re

import pytest

from tests.support import assistant, user
from tests.support.recording import Recorder


def next_event(stream):
    """Read one server-sent event, and return its node and its id."""
    lines = iter(stream.readline, b"\n")
    fields = dict(line.rstrip().split(b": ", 1) for line in lines)
    return json.loads(fields[b"data"]), fields[b"id"].decode()


def test_the_graph_has_npm_forkminds_shape(box):
    assert box.start().get("/api/graph") == {"nodes": []}
    assert not box.store.exists()

    root_id = box.chat(user("x" * 100_000)).id
    child_id = box.chat(user("x" * 100_000), assistant("OK"), user("b")).id
    root, child = box.get("/api/graph")["nodes"]
    assert root["id"] == root_id
    assert root["parentId"] is None
    assert root["children"] == [child_id]
    assert child["parentId"] == root_id
    assert root == box.node(root_id)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", root["timestamp"])
    assert root["meta"].keys() >= {"provider", "upstream", "stream", "status"}


def test_the_stream_carries_other_processes_nodes_and_resumes(box):
    stream = box.start().send("GET", "/api/stream").getresponse()
    with Recorder(box) as record:
        node_ids = [record.chat(user(text)).node_id for text in "abc"]
    first, cursor = next_event(stream)
    box.stop()

    resumed = box.start().send("GET", "/api/stream?after=0", headers={"last-event-id": cursor}).getresponse()
    second, _ = next_event(resumed)
    third, _ = next_event(resumed)
    # They come in the order of storing, which on a slow disk is not that of the calls: one may wait in the spool.
    assert sorted([first["id"], second["id"], third["id"]]) == sorted(node_ids)


def test_lists_tags_and_totals(box):
    with Recorder(box, "run1") as record:
        node_ids = [record.chat(user(f"needle {number}")).node_id for number in range(3)]
    box.start()

    for path in ("/api/nodes?run=last&", "/api/search?q=NEEDLE&", "/api/runs/run1/steps?"):
        first_page = box.get(f"{path}limit=2")
        last_page = box.get(f"{path}cursor={first_page['nextCursor']}")
        listed_ids = [item["id"] for item in first_page["items"] + last_page["items"]]
        assert listed_ids == node_ids[::-1], path
        assert last_page["nextCursor"] is None, path
    assert box.get("/api/runs")["items"] == [box.get("/api/runs/named-run1")]

    tagged_id = node_ids[1]
    assert box.http("PUT", "/api/tags/good", {"ref": tagged_id}).json == {"name": "good", "nodeId": tagged_id}
    assert box.get("/api/tags")["items"][0]["nodeId"] == tagged_id
    assert box.node("good")["id"] == tagged_id
    assert box.http("DELETE", "/api/tags/good").status == 200
    assert box.http("DELETE", "/api/tags/good").status == 404

    assert box.get("/api/stats")["totals"]["inputTokens"] == 30
    assert box.http("POST", "/api/verify").json["ok"]


@pytest.mark.parametrize(
    ("method", "path", "status", "error"),
    [
        ("GET", "/api/node/000000000000", 404, "node not found"),
        ("GET", "/api/node/a@b", 400, "bad input"),
        ("GET", "/api/nodes?limit=many", 400, "bad input"),
        ("GET", "/api/nodes?limit=1001", 400, "bad input"),
        ("GET", "/api/search?q=", 400, "bad input"),
        ("GET", "/api/stream?after=-1", 400, "bad input"),
        ("PUT", "/api/tags/good", 400, "bad input"),
        ("GET", "/api/nothing", 404, "not found"),
    ],
)
def test_errors_say_what_is_wrong(served, method, path, status, error):
    reply = served.http(method, path)
    assert reply.status == status
    assert reply.json["error"] == error
    assert reply.json["message"]


def test_openapi_describes_what_is_returned(served):
    document = served.get("/openapi.json")
    node = served.node(served.chat(user("a")).id)
    schemas = document["components"]["schemas"]
    referenced = re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))
    assert set(referenced) <= schemas.keys()
    assert schemas["Node"]["properties"].keys() == node.keys()
    assert "Node" in json.dumps(document["paths"]["/api/node/{ref}"]["get"]["responses"]["200"])
