import json
import re

import pytest

from tests.support import assistant, user
from tests.support.recording import Recorder


def next_event(stream):
    fields = dict(line.rstrip().split(b": ", 1) for line in iter(stream.readline, b"\n"))
    return json.loads(fields[b"data"]), fields[b"id"].decode()


def test_the_graph_has_npm_forkminds_shape(box):
    assert box.start().get("/api/graph") == {"nodes": []} and not box.store.exists()
    root = box.chat(user("x" * 100_000)).id
    child = box.chat(user("x" * 100_000), assistant("OK"), user("b")).id
    first, second = box.get("/api/graph")["nodes"]
    assert (first["id"], first["parentId"], first["children"], second["parentId"]) == (root, None, [child], root)
    assert first == box.node(root) and re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", first["timestamp"])
    assert first["meta"].keys() >= {"provider", "upstream", "stream", "status"}


def test_the_stream_carries_other_processes_nodes_and_resumes(box):
    stream = box.start().send("GET", "/api/stream").getresponse()
    with Recorder(box) as record:
        made = [record.chat(user(text)).node_id for text in "abc"]
    node, cursor = next_event(stream)
    box.stop()
    resumed = box.start().send("GET", "/api/stream?after=0", headers={"last-event-id": cursor}).getresponse()
    # In the order of storing, which on a slow disk is not that of the calls: one may wait in the spool.
    assert sorted([node["id"], *(next_event(resumed)[0]["id"] for _ in range(2))]) == sorted(made)


def test_lists_tags_and_totals(box):
    with Recorder(box, "run1") as record:
        made = [record.chat(user(f"needle {n}")).node_id for n in range(3)][::-1]
    box.start()
    for path in ("/api/nodes?run=last&", "/api/search?q=NEEDLE&", "/api/runs/run1/steps?"):
        first = box.get(f"{path}limit=2")
        rest = box.get(f"{path}cursor={first['nextCursor']}")
        assert ([item["id"] for item in first["items"] + rest["items"]], rest["nextCursor"]) == (made, None)
    assert box.get("/api/runs")["items"] == [box.get("/api/runs/named-run1")]
    assert box.http("PUT", "/api/tags/good", {"ref": made[1]}).json == {"name": "good", "nodeId": made[1]}
    assert box.get("/api/tags")["items"][0]["nodeId"] == box.node("good")["id"] == made[1]
    assert (box.http("DELETE", "/api/tags/good").status, box.http("DELETE", "/api/tags/good").status) == (200, 404)
    assert box.get("/api/stats")["totals"]["inputTokens"] == 30 and box.http("POST", "/api/verify").json["ok"]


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
    assert (reply.status, reply.json["error"]) == (status, error) and reply.json["message"]


def test_openapi_describes_what_is_returned(served):
    document, node = served.get("/openapi.json"), served.node(served.chat(user("a")).id)
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= schemas.keys()
    assert schemas["Node"]["properties"].keys() == node.keys()
    assert "Node" in json.dumps(document["paths"]["/api/node/{ref}"]["get"]["responses"]["200"])
