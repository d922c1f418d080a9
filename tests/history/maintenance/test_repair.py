"""Exporting, verifying, recording into and repairing a damaged store."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from forkmind import ForkMindError, InputError, StoreError
from forkmind.history.files import salvage
from forkmind.history.maintenance.repair import repair
from forkmind.store.database import Database
from forkmind.store.engines import sqlite_files
from tests.support import assistant, user
from tests.support.damage import PAGE_BYTES, pages_of, zero_first, zero_page
from tests.support.recording import Recorder
from tests.support.sandbox import CURL

NODES = 30
_built = {}


def _build(box):
    """Thirty calls, of which the last has a reply of several pages."""
    noise = random.Random(0)
    with Recorder(box) as record:
        first = record.chat(user("zebra"), reply="stripes").node_id
        for number in range(NODES - 2):
            record.chat(user(f"question {number} {noise.randbytes(60).hex()}"))
        record.chat(user("long"), reply=noise.randbytes(9000).hex())
    with closing(box.open()) as project:
        project.tag("first", first)


@pytest.fixture
def store(box):
    if not _built:
        _build(box)
        _built.update({name: (box.store / name).read_bytes() for name in ("history.db", "store.json")})
    box.store.mkdir(exist_ok=True)
    for name, data in _built.items():
        (box.store / name).write_bytes(data)
    return box.store


def repaired(store):
    with closing(Database(store)) as database:
        return repair(database)


def exported_nodes(box):
    box.cli("export", "saved.jsonl", code=1)
    records = map(json.loads, (box.dir / "saved.jsonl").read_text().splitlines())
    return [record for record in records if "id" in record]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("sqlite_schema", "internal"),
        ("alembic_version", "leaf"),
        ("counters", "leaf"),
        ("nodes", "internal"),
        ("attempts", "internal"),
        ("nodes_key", "leaf"),
        ("blobs_digest", "leaf"),
        ("links", "leaf"),
        ("trigrams_data", "leaf"),
        ("passages", "overflow"),
    ],
)
def test_a_page_without_history_in_it_costs_nothing(box, store, name, kind):
    zero_first(store, name, kind)
    assert len(exported_nodes(box)) == NODES


@pytest.mark.parametrize("table", ["nodes", "attempts", "blobs"])
def test_a_page_of_history_costs_only_its_own_rows(box, store, table):
    rows = zero_first(store, table)
    assert NODES > len(exported_nodes(box)) >= NODES - rows


def test_damage_inside_a_long_reply_costs_that_attempt(box, store):
    last_page, _ = pages_of(store, "attempts", "overflow")[-1]
    zero_page(store, last_page)
    assert len(exported_nodes(box)) == NODES - 1


@pytest.mark.parametrize("size", [0, 1, 35 * PAGE_BYTES + 100])
def test_a_file_cut_short_is_damage_and_is_never_written_to(box, store, size):
    os.truncate(store / "history.db", size)
    before = (store / "history.db").read_bytes()
    assert "forkmind repair" in box.cli("verify", code=1).out
    assert "damaged" in box.cli("doctor", code=1).out
    box.cli("export", "saved", code=1)
    kept = Path(repaired(store).kept)
    assert (kept / "history.db").read_bytes() == before
    box.cli("verify")


def test_doctor_fails_a_store_that_still_opens(box, store):
    zero_first(store, "links")
    box.cli("doctor", code=1)


def test_a_program_runs_on_a_cut_store_and_its_calls_are_kept(box, store):
    box.cli("export", box.home / "exported", "--format", "nodes")
    (box.home / "exported/nodes").rename(box.store / "nodes")
    os.truncate(store / "history.db", 2 * PAGE_BYTES)
    box.cli("run", "--name", "later", "--", "sh", "-c", CURL)
    assert len(exported_nodes(box)) == 1
    repaired(store)
    assert len(box.open().steps("later").items) == 1


def test_what_is_derived_is_worked_out_again(box, store):
    with closing(sqlite3.connect(store / "history.db")) as raw, raw:
        [(tokens,)] = raw.execute("SELECT sum(input_tokens) FROM attempts")
        raw.execute("UPDATE attempts SET input_tokens = 999, state = 'error'")
    zero_first(store, "links")
    zero_first(store, "passages")
    assert repaired(store).lost == []
    project = box.open()
    first = project.node("first")
    assert [hit.id for hit in project.search("zebra").items] == [first.id]
    assert project.stats(state="complete").totals.attempts == NODES
    assert project.stats().totals.input_tokens == tokens
    with Recorder(box) as record:
        assert record.chat(user("zebra"), assistant("stripes"), user("more")).parent_id == first.id


def test_what_is_lost_is_named(box, store):
    with closing(box.open()) as project:
        first = project.node("first").id
    zero_first(store, "attempts")
    lost = repaired(store).lost
    assert f"node {first}: its attempts are gone" in lost
    assert "tag first: its node is gone" in lost


def test_attempts_keep_their_cursors(store):
    def seqs():
        with closing(sqlite3.connect(store / "history.db")) as raw:
            return raw.execute("SELECT seq, id FROM attempts ORDER BY seq").fetchall()

    before = seqs()
    rows = zero_first(store, "attempts")
    repaired(store)
    assert seqs() == before[rows:]


@pytest.fixture
def with_log(box, store):
    """The store of a killed server: its last call is only in the log."""
    with Recorder(box) as record:
        record.chat(user("only in the log"))
        shutil.copy(store / "history.db-wal", box.dir / "log")
    (store / "history.db").write_bytes(_built["history.db"])
    shutil.copy(box.dir / "log", store / "history.db-wal")
    return store


@pytest.mark.parametrize("name", ["sqlite_schema", "tags"])
def test_the_log_is_read_but_not_moved_into_a_damaged_file(box, with_log, name):
    (box.dir / "history.db").write_bytes(_built["history.db"])
    zero_page(with_log, pages_of(box.dir, name)[0][0])
    before = (with_log / "history.db").read_bytes()
    box.cli("verify", code=1)
    assert len(exported_nodes(box)) == NODES + 1
    assert (with_log / "history.db").read_bytes() == before


@pytest.mark.parametrize("step", ["keep_old_files", "replace_database", "finish_replacing"])
def test_a_repair_that_is_cut_off_loses_nothing(with_log, monkeypatch, step):
    def fail(folder, *_):
        if step == "finish_replacing":
            (folder / "history.db-wal").unlink()
        raise OSError("power cut")

    with monkeypatch.context() as patch:
        patch.setattr(sqlite_files, step, fail)
        with pytest.raises(ForkMindError, match="power cut"):
            repaired(with_log)
    assert repaired(with_log).nodes == NODES + 1


def test_a_store_that_is_in_use_is_not_replaced(box, store):
    with Recorder(box) as record:
        record.chat(user("recording"))
        with pytest.raises(StoreError, match="Stop the servers"):
            repaired(store)
        record.chat(user("still recording"))
    assert repaired(store).nodes == NODES + 2


def test_nothing_is_written_to_a_store_during_its_repair(store, monkeypatch):
    def rebuild(damaged, new):
        with pytest.raises(StoreError, match="being rewritten"), Database(store).write():
            pass
        return salvage.rebuild(damaged, new)

    monkeypatch.setattr("forkmind.history.maintenance.repair.rebuild", rebuild)
    assert repaired(store).nodes == NODES


def test_postgresql_is_told_what_to_do(tmp_path):
    pytest.importorskip("psycopg")
    with pytest.raises(InputError, match="forkmind export"):
        repair(Database(tmp_path, "postgresql://127.0.0.1:1/history"))


@pytest.fixture
def with_space(box):
    """A space with two checkpoints, and a session with one turn. The project is closed."""
    with closing(box.open()) as project:
        project.spaces.create("trip")
        project.sessions.create("plans", "trip")
        project.sessions.chat("plans", "Where to?", provider="mock", model="m")
        for title in ("Paris", "Rome"):
            project.checkpoints.create("plans", {"title": title})
    return box.store


def test_spaces_and_sessions_outlive_the_loss_of_the_schema(box, with_space):
    def contents():
        with closing(box.open()) as project:
            return project.spaces.show("trip"), project.sessions.get("plans"), project.sessions.turns("plans")

    before = contents()
    zero_page(with_space, 1)
    box.open().repair()
    assert contents() == before


@pytest.mark.parametrize(
    ("table", "loss"),
    [
        ("spaces", "the name of a space"),
        ("sessions", "the name and the settings of a session"),
        ("checkpoints", "the head of branch main in space trip"),
        ("turns", "turn 1 of session plans"),
    ],
)
def test_a_space_and_a_session_outlive_the_loss_of_a_part(box, with_space, table, loss):
    zero_first(with_space, table)
    assert loss in repaired(with_space).lost[0]
    project = box.open()
    [space] = project.spaces.list().items
    [session] = project.sessions.list().items
    assert project.spaces.show(space.name)
    assert project.sessions.chat(session.name, "And then?", provider="mock", model="m")


def test_a_run_whose_record_is_lost_keeps_its_calls(box):
    box.cli("run", "--", "sh", "-c", CURL)
    zero_first(box.store, "runs")
    repaired(box.store)
    project = box.open()
    [run] = project.runs().items
    assert len(project.steps(run.id).items) == 1


@pytest.mark.both_engines
def test_only_sqlite_takes_in_node_files_when_verifying(box):
    box.cli("init")
    (box.store / "nodes").mkdir(parents=True)
    node = {"id": "0123456789ab", "timestamp": "2026-01-01T00:00:00Z", "request": {"messages": [user("hi")]}}
    (box.store / "nodes" / "0123456789ab.json").write_text(json.dumps(node))
    assert box.json("verify")["nodes"] == (0 if box.settings().database_url else 1)


def test_the_command_repairs_once_the_server_has_stopped(box, store):
    zero_first(store, "tags")
    box.start()
    box.chat(user("meanwhile"))
    assert "Stop the servers" in box.cli("repair", code=1).err
    box.stop()
    lost, rebuilt, _ = box.cli("repair").out.splitlines()
    assert lost == "Lost any records in the unreadable parts of these tables: tags."
    assert rebuilt == f"Rebuilt the store with {NODES + 1} nodes and {NODES + 1} attempts."
