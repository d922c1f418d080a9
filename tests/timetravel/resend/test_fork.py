"""Forks: each kind of edit, translation between dialects, keys, and the command and routes."""

import asyncio
import itertools
import json
import sys
import threading
from functools import partial

from forkmind import Edit
from forkmind.cli.options import open_store
from forkmind.timetravel.edit.dispatch import run_blocking
from forkmind.timetravel.resend.fork import fork as fork_node
from tests.support.recording import Recorder
from tests.support.upstream import says
from tests.timetravel.support import actions


def test_a_fork_is_a_sibling_and_a_failed_branch_loses_no_other(record, project, upstream, dialect):
    first, second, *_ = record(dialect)
    together = threading.Barrier(3, timeout=20)
    script = upstream.script

    def answer_once_all_have_arrived(seen):
        together.wait()
        return script(seen)

    upstream.script = answer_once_all_have_arrived
    fork = project.fork(second, Edit(hint="Be bold."), Edit(model="retired"), Edit(system="Be slow."))
    bold, retired, slow = actions(fork)
    assert bold == ["refund"]
    assert "no such model" in retired
    assert slow == ["charge"]
    assert not fork.ok
    nodes = list(map(project.node, fork.nodes))
    assert [node.parent_id for node in nodes] == [first] * 3
    assert [node.meta.fork_of for node in nodes] == [second] * 3
    assert set(project.node(first).children) == {second, *fork.nodes}


def test_an_unchanged_request_adds_attempts(record, project, dialect):
    second = record(dialect)[1]
    assert project.fork(second, Edit(model="m"), samples=5).nodes == [second] * 5
    node = project.node(second)
    assert [attempt.turn.state for attempt in node.attempts] == ["complete"] * 6
    assert [attempt.fork_of for attempt in node.attempts] == [None] * 6


def test_a_bare_input_and_odd_tokens_count_as_unchanged(box, project):
    with Recorder(box) as recorder:
        node = recorder.call("/v1/responses", rb'{"input":"caf\u00e9","temperature":1e0}', {}).node_id
    assert project.fork(node).nodes == [node]


def test_a_fork_works_inside_an_event_loop(record, project):
    first = record("chat")[0]

    async def notebook():
        return project.fork(first, Edit(provider="mock")).branches[0].provider

    assert asyncio.run(notebook()) == "mock"


def test_the_command_fans_out_side_by_side(box, record, upstream):
    second = record("chat")[1]
    flags = ["--hint", "bold=Be bold.", "--hint", "slow=Be slow.", "--set", "temperature=0.5"]
    lines = box.cli("fork", second[:6], *flags).out.splitlines()
    assert "bold" in lines[0]
    assert "slow" in lines[0]
    assert lines[2].index("refund") < lines[2].index("charge")
    fork = box.json("fork", second, *flags, "--model", "m", "--model", "retired", code=1)
    assert [branch["name"] for branch in fork["branches"]] == ["bold, m", "bold, retired", "slow, m", "slow, retired"]
    assert [box.open().node(node).request["model"] for node in fork["nodes"]] == ["m", "retired"] * 2
    assert upstream.seen[0].json["temperature"] == 0.5


def test_the_request_can_be_edited_in_an_editor_or_from_a_file(box, record, upstream):
    first = record("chat")[0]
    (box.dir / "editor.py").write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[2])\n"
        "file.write_text(file.read_text().replace('Settle', sys.argv[1]))"
    )
    (box.dir / "prompt.txt").write_bytes("Sé breve.\r\nSí.".encode("utf-16"))
    box.env |= {"EDITOR": f"{sys.executable} editor.py Cancel", "TMPDIR": str(box.home)}
    box.cli("fork", first, "--edit", "--system-file", "prompt.txt")
    assert upstream.seen[0].json["messages"][0]["content"] == "Sé breve.\nSí."
    assert b"Cancel A-1." in upstream.seen[0].body
    box.env["EDITOR"] = f"{sys.executable} editor.py '\"oops'"
    stderr = box.cli("fork", first, "--edit", code=2).err
    [kept] = box.home.glob("forkmind-request-*")
    assert str(kept) in stderr
    assert "oops" in kept.read_text()
    assert len(upstream.seen) == 1


def test_forking_over_http(box, record):
    third = record("responses", "previous_response_id")[2]
    request = box.start().get(f"/api/node/{third}/request")
    edits = [{"request": request, "messages": {"-1": "EDITED"}}]
    fork = box.http("POST", "/api/fork", {"ref": third, "edits": edits, "samples": 2}).json
    assert fork["ok"]
    assert "EDITED" in json.dumps(box.node(fork["nodes"][1])["request"])
    for bad in ({"ref": third, "samples": 101}, {"ref": third, "edits": [{"sytem": "x"}]}, []):
        assert box.http("POST", "/api/fork", bad).status == 400


def test_each_sample_has_its_own_ref_though_the_first_ends_last(box, record, project, upstream):
    source = record("chat")[0]
    arrivals = itertools.count()
    another_has_ended = threading.Event()

    def hold_the_first(seen):
        if next(arrivals) == 0:
            another_has_ended.wait(20)
        return says()(seen)

    upstream.script = hold_the_first
    work = partial(
        fork_node, ref=source, edits=[Edit(hint="x")], samples=2, on_branch=lambda *_: another_has_ended.set()
    )
    with open_store(box.settings()) as database:
        branches = run_blocking(box.settings(), database, None, work).branches
    assert [project.node(branch.ref).meta.id for branch in branches] == [branch.attempt_id for branch in branches]
