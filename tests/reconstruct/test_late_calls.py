"""Calls whose spans arrive after those of the calls that followed them."""

from contextlib import closing

import pytest

from forkmind.history.files.opening import open_database
from forkmind.history.read.nodes import node_rows
from forkmind.telemetry.collector import Collector
from tests.support.sandbox import Sandbox
from tests.support.traces import chat, export, span

TEXTS = ("apple", "banana", "cherry", "damson", "elder", "fennel")


def send(box, *numbers, trace=1):
    """Send these calls of one conversation, each in a batch of its own."""
    with closing(open_database(box.settings(), to_record=True)) as database:
        collector = Collector(box.settings(), database)
        for number in numbers:
            call = span(number, chat(*TEXTS[: 2 * number]), trace=trace)
            collector.collect(export(call, service=f"shop{trace}"), lambda span: False)


def links(box, run="shop1"):
    nodes = [box.json("show", f"{run}:{step}") for step in (1, 2, 3)]
    return [(node["id"], node["parentId"]) for node in nodes]


@pytest.mark.both_engines
def test_late_calls_give_the_run_that_calls_in_order_give(box, tmp_path, upstream):
    send(box, 3, 1, 2)
    with Sandbox(tmp_path / "other", upstream.url) as in_order:
        send(in_order, 1, 2, 3)
        assert links(box) == links(in_order)
    with closing(open_database(box.settings())) as database:
        assert len(list(node_rows(database))) == 3


def test_a_call_that_moves_keeps_its_tag_and_is_still_found(box):
    send(box, 3)
    box.cli("tag", "good", "shop1:1")
    send(box, 2)
    moved_id = box.json("show", "shop1:2")["id"]
    assert box.json("show", "good")["id"] == moved_id
    assert moved_id in box.cli("search", "fennel").out
    assert "banana" in box.cli("search", "banana").out


def test_a_call_that_was_forked_keeps_its_node(box):
    send(box, 2)
    forked_id = box.json("show", "shop1:1")["id"]
    box.env["OPENAI_API_KEY"] = "made-up"
    box.cli("fork", "shop1:1", "--model", "other")
    send(box, 1)
    assert box.json("show", "shop1:1")["id"] == forked_id
