"""Blame over HTTP."""

import threading

import pytest

from tests.support import eventually
from tests.support.misled import CAUSE, held_after, misled_model, record_misled_run

OPTIONS = {"tool": ["refund"], "insteadTool": ["apologise"]}


def test_a_blame_is_estimated_run_read_again_and_pinned(box, upstream):
    body = {"ref": record_misled_run(box), "options": OPTIONS}
    upstream.script = misled_model
    box.start()

    assert box.http("POST", "/api/blame/estimate", body).json["calls"] > 0
    assert upstream.seen == []

    report = box.http("POST", "/api/blame", body, {"authorization": "Bearer sk-caller"}).json
    assert [cause["text"].strip() for cause in report["causes"]] == [CAUSE]
    assert report["calls"] == len(upstream.seen)
    assert {seen.headers["authorization"] for seen in upstream.seen} == {"Bearer sk-caller"}
    assert box.get(f"/api/blame/reports/{report['id']}") == report
    assert box.get(f"/api/blame/reports?ref={body['ref']}") == [report]

    assert box.http("POST", f"/api/blame/reports/{report['id']}/pin", {"name": "no-refund"}).status == 200
    assert box.http("POST", "/api/regressions/run").json["failed"] == 1


def test_a_job_ends_with_a_report_when_it_is_cancelled_or_its_server_stops(box, upstream):
    body = {"ref": record_misled_run(box), "options": OPTIONS}
    release = threading.Event()
    upstream.script = held_after(2, release)
    box.start()

    job_path = f"/api/blame/jobs/{box.http('POST', '/api/blame/jobs', body).json['id']}"
    eventually(lambda: len(upstream.seen) > 2)
    assert "running already" in box.http("POST", "/api/blame/jobs", body).json["message"]
    cancelled = box.http("POST", f"{job_path}/cancel").json
    assert cancelled["state"] == "cancelled"
    assert cancelled["report"]["verdict"] == "inconclusive"
    assert box.http("POST", f"{job_path}/cancel").json == cancelled
    assert box.get("/api/blame/jobs?running=true") == []

    sent = len(upstream.seen)
    assert box.http("POST", "/api/blame/jobs", body).status == 202
    eventually(lambda: len(upstream.seen) > sent)
    box.stop()
    release.set()
    assert [report["interrupted"] for report in box.start().get("/api/blame/reports")] == [True, True]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/api/blame/jobs", {"ref": "000000000000"}, 404),
        ("POST", "/api/blame/jobs", {"ref": "HEAD", "options": {"maxCalls": -1}}, 400),
        ("POST", "/api/blame", {"ref": "HEAD", "options": {"maxCals": 1}}, 400),
        ("GET", "/api/blame/jobs/job-0", None, 404),
        ("POST", "/api/blame/jobs/job-0/cancel", None, 404),
        ("GET", "/api/blame/reports?limit=0", None, 400),
        ("POST", "/api/blame/reports/none/pin", {"name": "a"}, 404),
    ],
)
def test_bad_input_is_refused(served, method, path, body, status):
    reply = served.http(method, path, body)
    assert reply.status == status
    assert reply.json["message"]


@pytest.mark.parametrize("path", ["/api/blame", "/api/blame/jobs"])
def test_a_foreign_page_cannot_start_a_blame(served, path):
    assert served.http("POST", path, {"ref": "HEAD"}, {"origin": "https://other.example"}).status == 403
