"""What a run's summary, `show` and Python say that offloading saved, against a run that was made without it."""

import pytest

from forkmind.history.records import Offloaded
from tests.support import user
from tests.support.page_reader import AGENT, PRICES, CachingProvider, page_of
from tests.support.recording import Recorder
from tests.support.upstream import Answer


def read_pages(box, upstream, name, steps, *flags, model="m"):
    upstream.script = CachingProvider()
    return box.python(AGENT, "--name", name, *flags, args=(steps, model))


def test_the_saving_is_close_to_the_difference_between_two_runs(box, upstream):
    box.configure_project(PRICES)
    read_pages(box, upstream, "plain", 45)
    summary = read_pages(box, upstream, "short", 45, "--offload-at", 25_000).err
    project = box.open()
    plain, short = (project.run_details(name).run.totals for name in ("plain", "short"))
    savings = project.offload_savings("short")

    assert savings.tokens_saved == pytest.approx(plain.input_tokens - short.input_tokens, rel=0.02)
    assert savings.cost_saved == pytest.approx(plain.cost - short.cost, abs=plain.cost * 0.01)
    assert savings.peak_tokens_without == pytest.approx(project.node("plain:45").turn.input_tokens, rel=0.02)
    assert project.offload_savings("plain") is None
    assert f"about {savings.tokens_saved:,} fewer input tokens" in summary
    assert "saved, cache writes included" in summary
    assert "saved, cache writes included" in box.cli("show", "short").out
    assert box.json("show", "short")["offloadSavings"]["costSaved"] == savings.cost_saved

    shown = box.cli("show", "short:45").out
    assert f"items in capsules {savings.capsules[0]}" in shown
    assert "result of call_0: (offloaded) [capsule" in shown
    assert box.json("show", "short:45")["meta"]["offloaded"]["capsules"] == savings.capsules
    assert box.json("steps", "short")["items"][0]["offloaded"] is None

    box.start()
    assert box.get("/api/offload-savings?run=short")["tokensSaved"] == savings.tokens_saved
    assert box.get("/api/offload-savings?run=plain") is None


def test_a_run_that_ends_soon_after_a_batch_is_told_that_it_cost_more(box, upstream):
    box.configure_project(PRICES)
    summary = read_pages(box, upstream, "short", 18, "--offload-at", 5000).err
    assert "MORE" in summary
    assert box.open().offload_savings("short").cost_saved < 0


def test_without_a_price_no_money_is_claimed_and_the_run_can_be_checked_as_recorded(box, upstream):
    summary = read_pages(box, upstream, "short", 18, "--offload-at", 5000, model="unlisted").err
    assert "the price is unknown" in summary
    project = box.open()
    assert project.offload_savings("short").cost_saved is None

    provider = CachingProvider()
    too_long = Answer([b'{"error":{"message":"Too long."}}'], status=400)
    upstream.reset(lambda seen: too_long if page_of(seen) == 17 and b"[capsule" not in seen.body else provider(seen))
    report = project.check_offload("short")
    assert report.skipped == [18]
    assert len(report.steps) == report.eligible - 1 > 0
    assert report.changed.count == 0
    assert sum(b"[capsule" in seen.body for seen in upstream.seen) == len(report.steps)


def test_a_batch_is_charged_for_writing_the_cache_again(box):
    box.configure_project("[prices.m]\ninput = 10\noutput = 0\ncache_read = 1\ncache_write = 12.5\n")
    mark = Offloaded(items=1, new_items=1, capsules=["c"], tokens=5000, tokens_before=12_000)
    messages = []
    with Recorder(box, "r") as recorder:
        for read, written, offloaded in [(0, 10_000, None), (10_000, 1000, None), (1000, 6000, mark)]:
            messages.append(user(f"Go on after {len(messages)}."))
            usage = {"input_tokens": 0, "output_tokens": 1}
            usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            reply = {"role": "assistant", "content": [{"type": "text", "text": f"Read {read}."}]}
            response = {**reply, "type": "message", "model": "m", "stop_reason": "end_turn", "usage": usage}
            recorder.call("/v1/messages", {"model": "m", "messages": messages}, response, offloaded=offloaded)
            messages.append(reply)

    savings = box.open().offload_savings("r")
    assert savings.tokens_saved == 5000
    assert savings.cost_saved == pytest.approx(((11_000 + 1000 * 12.5) - (1000 + 6000 * 12.5)) / 1e6)
