"""Removal beside half-written files, calls in flight and a disk that is nearly full."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from forkmind import StoreError
from forkmind.files import atomic_file
from forkmind.history.maintenance import retention
from forkmind.store.engines.sqlite import DiskFullError, Sqlite
from tests.support import assistant, user
from tests.support.recording import Recorder
from tests.support.upstream import says


@pytest.fixture
def secret(box):
    with Recorder(box) as record:
        return record.chat(user("zebra-canary")).node_id


@pytest.mark.parametrize("criterion", [{"older_than": "30d"}, {"max_size": "1GB"}])
def test_a_half_written_spool_file_goes(box, project, secret, criterion):
    (box.store / "spool").mkdir(exist_ok=True)
    partial = box.store / "spool" / ".a.json.0123abcd.partial"
    partial.write_text('{"request": "zebra-can')
    project.prune(**criterion)
    assert not partial.exists()


def test_a_write_under_way_is_left_to_finish(box, project, secret):
    (box.store / "spool").mkdir(exist_ok=True)
    with atomic_file(box.store / "spool" / "a.json") as stream:
        stream.write(b"whole")
        notes = project.remove(secret).notes
    assert (box.store / "spool" / "a.json").read_bytes() == b"whole"
    assert "still being written" in notes[0]


def test_a_call_in_flight_that_continues_the_node_is_named(box, upstream, project):
    box.start()
    parent = box.chat(user("zebra-canary")).id
    arrived = threading.Event()
    removed = threading.Event()

    def answer_late(seen):
        arrived.set()
        removed.wait(30)
        return says()(seen)

    upstream.script = answer_late
    with ThreadPoolExecutor() as pool:
        child = pool.submit(box.chat, user("zebra-canary"), assistant("OK"), user("more"))
        arrived.wait(30)
        notes = project.remove(parent).notes
        removed.set()
    assert child.result().id in notes[-1]


def test_a_failure_after_the_removal_is_a_note(box, secret, monkeypatch):
    def scrub(self):
        raise StoreError("disk I/O error")

    monkeypatch.setattr(Sqlite, "scrub", scrub)
    assert "disk I/O error" in box.cli("rm", secret, "--yes").err


def test_pruning_needs_no_room_for_a_copy(box, project, secret, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1))
    removal = project.prune(max_size=0)
    assert removal.nodes == 1
    assert "no room to rewrite" in removal.notes[0]
    assert b"zebra-canary" not in (box.store / "history.db").read_bytes()


def test_a_file_is_rewritten_beside_itself_when_two_copies_do_not_fit(box, project, secret, monkeypatch):
    monkeypatch.setattr(Sqlite, "_rewrite_in_place", lambda self: False)
    assert project.remove(secret).notes == []
    assert project.verify().ok


def test_a_removal_too_large_for_the_disk_goes_in_portions(box, project, monkeypatch):
    history = []
    with Recorder(box, "r1") as record:
        for number in range(7):
            record.chat(*history, user(f"step {number}"))
            history += [user(f"step {number}"), assistant("OK")]
    erase = retention.erase

    def erase_two_at_most(connection, folder, attempts, node_seqs):
        if len(attempts) > 2:
            raise DiskFullError("full")
        return erase(connection, folder, attempts, node_seqs)

    monkeypatch.setattr(retention, "erase", erase_two_at_most)
    removal = project.prune(run="r1")
    assert (removal.nodes, removal.runs, removal.notes) == (7, 1, [])
