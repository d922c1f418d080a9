"""Damage that nobody has noticed yet must cost neither new calls nor an earlier copy of the history."""

import os
import random

import pytest

from tests.support import user
from tests.support.damage import pages_of, zero_first, zero_page
from tests.support.recording import Recorder

# Long enough to be stored in groups. Only the first message needs pages of its own.
HISTORY = [user(random.Random(0).randbytes(9000).hex()), *(user(f"note {number}") for number in range(40))]


@pytest.fixture
def recorded(box):
    with Recorder(box) as record:
        record.chat(*HISTORY, user("first"))
    return box


def damage_first_message(store):
    """SQLite does not notice this, since the last page of a long value points to no other."""
    last_page, _ = pages_of(store, "blobs", "overflow")[-1]
    zero_page(store, last_page)


@pytest.mark.parametrize("question", ["second", "first"], ids=["new node", "stored node"])
def test_a_call_that_repeats_a_damaged_message_waits_for_the_repair(recorded, question):
    damage_first_message(recorded.store)
    with Recorder(recorded) as record:
        node_id = record.chat(*HISTORY, user(question), reply="A new reply.").node_id
    assert "not stored yet" in recorded.cli("runs").err
    assert recorded.json("repair")["attempts"] == 1
    assert "A new reply." in recorded.cli("show", node_id).out
    recorded.cli("verify")


@pytest.mark.parametrize("name", ["nightly.forkmind", "nightly.jsonl"])
def test_a_damaged_store_is_not_exported_over_an_earlier_export(recorded, name):
    recorded.cli("export", name)
    whole = (recorded.dir / name).read_bytes()
    damage_first_message(recorded.store)
    assert "another name" in recorded.cli("export", name, code=2).err
    assert (recorded.dir / name).read_bytes() == whole
    recorded.cli("repair")
    assert recorded.json("import", name)["nodes"] == 1


@pytest.mark.parametrize("damage", [damage_first_message, lambda store: zero_first(store, "blobs")])
def test_a_damaged_store_does_not_pass_for_a_backup(recorded, damage):
    damage(recorded.store)
    assert "The copy is damaged" in recorded.cli("backup", recorded.home / "backup", code=1).err
    assert not (recorded.home / "backup").exists()


def test_a_server_on_a_cut_store_says_what_to_do(recorded):
    os.truncate(recorded.store / "history.db", 0)
    message = recorded.cli("start", code=1).err
    assert "did not start" in message
    assert "`forkmind repair`" in message
