"""Importing someone else's file, which must not change what the store has."""

import pytest

from forkmind.errors import InputError
from forkmind.history.clock import now_us
from tests.support.received import node, receive, run, workspace

MINE = node("mine", "my answer", attempt="own1", run="mine", tags=["good"])
MY_ID = MINE.attempts[0].node_id


@pytest.fixture
def owner(box):
    receive(box, run("mine", "bug"), MINE, trust=True)
    return box


@pytest.mark.both_engines
def test_a_run_is_marked_and_a_taken_name_gets_a_number(owner):
    [first] = receive(owner, run(received=False), node()).received
    assert (first.name, first.sent_as, first.steps) == ("bug-2", "bug", 1)
    again = owner.cli("import", owner.home / "sent.forkmind")
    assert again.out == "Imported 0 nodes, 0 attempts and 0 runs.\n"
    assert "forkmind steps bug-2" in again.err
    marks = {listed["name"]: listed["received"] for listed in owner.json("runs")["items"]}
    assert marks == {"bug": False, "bug-2": True}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (run("mine", command=["other"]), "another run here has the id"),
        (run("bug"), "already stands for another run"),
        (run("late", started_us=now_us() * 2), "in the future"),
        (node("other", attempt="call2", cost=-5.0), "the cost of one of its calls"),
        (node("other", attempt="call2", cost=1e308), "the cost of one of its calls"),
        (node("other", attempt="call2", duration_ms=1e308), "over a year"),
        (run("odd", name="two\nlines"), "impossible name"),
        (run("odd", ignore=["x"] * 101), "over the limit"),
        (node("other", attempt="own1"), "another call here has the id"),
        (node("other", attempt="call2", node_id=MY_ID), "already stands for another node"),
        (node("other", attempt="call2", node_id="good"), "already stands for another node"),
    ],
)
def test_one_bad_record_takes_back_the_whole_file(owner, record, reason):
    before = owner.cli("export").out
    with pytest.raises(InputError, match=f"Nothing was imported.*{reason}"):
        receive(owner, run(), node(), workspace({"a": "stored at once"}), record)
    assert owner.cli("export").out == before


@pytest.mark.both_engines
def test_a_file_changes_no_run_answer_or_name_that_is_here(owner):
    transfer = receive(
        owner,
        run("mine", "renamed"),
        node("a new step", attempt="call1", run="mine", step=2),
        node("mine", "their answer", attempt="call2", run=None, started_us=9, upstream="http://127.0.0.1:9"),
        node("tagged", attempt="call3", run=None, tags=["good", "bug:1", MY_ID[:6], "free"]),
    )
    assert transfer.received[0].is_own
    assert transfer.received[0].steps == 1
    for ref in (MY_ID, MY_ID[:6], "good", "bug:1"):
        assert "my answer" in owner.cli("show", ref).out
    assert "tagged" in owner.cli("show", "free").out
    assert owner.json("fork", MY_ID, "-m", "again")["branches"][0]["status"] == 200


def test_plain_json_cannot_pass_for_a_shared_file(owner, other):
    disguised = owner.home / "plain.forkmind"
    owner.cli("export", disguised, "--format", "jsonl")
    assert "--trust" in other.cli("import", disguised, code=2).err
    assert other.json("import", disguised, "--trust")["runs"] == 1
