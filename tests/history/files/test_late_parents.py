"""A call whose parent could not be looked up gets the right one when it is stored."""

from contextlib import contextmanager

import pytest

from forkmind.errors import DatabaseAwayError
from forkmind.history.files.late_parents import GUESSED_PARENT
from forkmind.store.database import Database
from tests.support import assistant, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox

FIRST = [user("one")]
SECOND = [*FIRST, assistant("OK"), user("two")]
THIRD = [*SECOND, assistant("OK"), user("three")]
FOURTH = [*THIRD, assistant("OK"), user("four")]


@contextmanager
def failing(*methods):
    def fail(*_, **__):
        raise DatabaseAwayError("The database is away.")

    with pytest.MonkeyPatch.context() as patch:
        for method in methods:
            patch.setattr(Database, method, fail)
        yield


def record_elsewhere(box, messages):
    with Recorder(box) as record:
        return record.chat(*messages).node_id


@pytest.mark.both_engines
def test_a_failed_look_up_makes_no_root(box, caplog):
    first = record_elsewhere(box, FIRST)
    with Recorder(box) as record, failing("read"):
        second = record.chat(*SECOND).node_id
        third = record.chat(*THIRD).node_id
    project = box.open()
    assert project.node(second).parent_id == first
    assert project.node(third).parent_id == second
    assert GUESSED_PARENT not in box.cli("export").out
    assert box.json("verify")["problems"] == []
    assert caplog.text.count("Parents are guessed") == 1


@pytest.mark.both_engines
def test_an_ancestor_in_memory_is_not_kept_as_the_parent(box):
    with Recorder(box) as record:
        record.chat(*FIRST)
        second = record_elsewhere(box, SECOND)
        with failing("read"):
            third = record.chat(*THIRD).node_id
    assert box.open().node(third).parent_id == second


def test_spooled_calls_are_placed_too_and_keep_their_place_in_an_export(box, tmp_path, upstream):
    ids = [record_elsewhere(box, FIRST)]
    record = Recorder(box)
    with failing("read", "write"), record:
        ids += [record.chat(*messages).node_id for messages in (SECOND, THIRD)]
    ids.append(record_elsewhere(box, FOURTH))
    with Sandbox(tmp_path / "other", upstream.url) as other:
        other.cli("import", stdin=box.cli("export").stdout)
        assert [other.open().node(node_id).parent_id for node_id in ids] == [None, *ids[:-1]]


def test_a_root_that_is_still_a_guess_says_so(box):
    with Recorder(box) as record, failing("read"):
        record.chat(*SECOND)
    assert GUESSED_PARENT in box.cli("export").out


def test_a_later_call_does_not_become_the_parent(box):
    record = Recorder(box)
    with failing("read", "write"), record:
        second = record.chat(*SECOND).node_id
    spool = box.store / "spool"
    set_aside = spool.rename(box.store / "aside")
    record_elsewhere(box, FIRST)
    set_aside.replace(spool)
    assert box.open().node(second).parent_id is None


def test_an_id_that_is_stored_already_does_not_become_ambiguous(box):
    with Recorder(box) as record:
        root = record.chat(*SECOND).node_id
    record_elsewhere(box, FIRST)
    with Recorder(box) as record, failing("read"):
        record.chat(*SECOND)
    assert box.open().node(root).parent_id is None
