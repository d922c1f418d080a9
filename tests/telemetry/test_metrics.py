"""The Prometheus metrics at /metrics."""

import threading
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from forkmind.history.files.opening import open_database
from forkmind.telemetry import metrics
from tests.support import eventually, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import Answer, completion, says


def flat(families):
    return {
        (sample.name.removeprefix("forkmind_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def scrape(box):
    reply = box.http("GET", "/metrics")
    assert reply.status == 200
    assert reply.headers["content-type"].startswith("text/plain")
    return flat(text_string_to_metric_families(reply.body.decode()))


def test_metrics_count_what_happened_since_the_start(box, upstream):
    with Recorder(box) as recorder:
        recorder.chat(user("earlier"))
    box.start()
    assert scrape(box) == {("calls_in_flight",): 0, ("spooled_records",): 0, ("lost_records",): 0, ("store_up",): 1}
    odd = 'a"b\\c\nd'
    box.chat(user("streamed"), stream=True, model=odd)
    upstream.always(completion(model="gpt-4o"))
    cost = sum(box.node(box.chat(user(text), model="gpt-4o").id)["meta"]["cost"] for text in "ab")
    upstream.always(Answer([b"{}"], 500))
    box.chat(user("fails"))
    seen = scrape(box)
    assert {key[1:]: value for key, value in seen.items() if key[0] == "attempts_total"} == {
        (odd, "openai", "complete"): 1,
        ("gpt-4o", "openai", "complete"): 2,
        ("m", "openai", "error"): 1,
    }
    assert [seen["tokens_total", "gpt-4o", "openai", kind] for kind in ("input", "output")] == [20, 6]
    assert seen["cost_dollars_total", "gpt-4o", "openai"] == pytest.approx(cost)
    assert cost > 0
    assert seen["attempt_duration_seconds_count", "gpt-4o", "openai"] == 2
    assert seen["first_token_seconds_count", odd, "openai"] == 1
    assert scrape(box) == seen

    release = threading.Event()

    def answer_when_released(call):
        release.wait(30)
        return says()(call)

    upstream.script = answer_when_released
    with closing(box.send("POST", CHAT, {"model": "m", "messages": [user("slow")]})):
        eventually(lambda: scrape(box)["calls_in_flight",] == 1)
        release.set()
        eventually(lambda: scrape(box)["calls_in_flight",] == 0)


def test_it_answers_while_the_store_is_down(box):
    box.start()
    box.store.mkdir(exist_ok=True)
    (box.store / "history.db").write_bytes(b"not a database" * 100)
    assert box.chat(user("hi")).status == 200
    seen = scrape(box)
    assert seen["store_up",] == 0
    assert seen["spooled_records",] == 1


def test_label_sets_are_bounded_and_workers_agree(box, monkeypatch):
    monkeypatch.setattr(metrics, "_BATCH", 7)
    with closing(open_database(box.settings())) as database, Recorder(box) as recorder:
        often = metrics.AttemptMetrics(database, 0)
        once = metrics.AttemptMetrics(database, 0)
        for number in range(metrics.MAX_PAIRS + 5):
            recorder.chat(user("hi"), model=f"m{number}")
            if number % 40 == 0:
                often.collect()
        seen = flat(once.collect()[0])
        assert seen == flat(often.collect()[0])
    assert sum(key[0] == "attempts_total" for key in seen) == metrics.MAX_PAIRS + 1
    assert seen["attempts_total", "other", "other", "complete"] == 5
