"""Every store and export that a release wrote still opens, and is migrated without loss."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import MetaData, NullPool, Table, create_engine, inspect

from forkmind import ForgottenError
from forkmind.store import schema
from tests.support import ROOT, assistant, forked, user
from tests.support.postgres import make_old_schema
from tests.support.recording import Recorder
from tests.support.run_data import add_whole_run, run_data_of
from tests.support.sandbox import Sandbox

STORES = ROOT / "tests/cases/stores"
SHINGLE_BLOCKS = "SELECT block FROM shingles_data WHERE length(block) > 100"  # The hashes that schema 0004 indexed.


def holds(new, old):
    """Whether the new value has all that the old one has. Later versions may add fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def records_in(export):
    return [json.loads(line) for line in export.splitlines()]


def select(box, sql):
    """The first column of a query that is put to the store's file, without ForkMind."""
    with closing(sqlite3.connect(box.store / "history.db")) as raw:
        return [row[0] for row in raw.execute(sql)]


@pytest.mark.parametrize("version", sorted(path.name for path in STORES.iterdir()))
@pytest.mark.parametrize(
    ("engine", "source"), [("sqlite", "store.zip"), ("sqlite", "export.jsonl"), ("postgres", "export.jsonl")]
)
def test_what_a_release_wrote_opens_whole_and_can_be_continued(box, version, source):
    saved = STORES / version
    if source == "store.zip":
        shutil.unpack_archive(saved / source, box.store)
    else:
        box.cli("import", saved / source)
    assert holds(records_in(box.cli("export").stdout), records_in((saved / "export.jsonl").read_bytes()))
    project = box.open()
    assert project.verify().ok
    [hit] = project.search("CONTINUE ME").items
    with Recorder(box) as record:
        assert record.chat(user("continue me"), assistant("go on"), user("now")).parent_id == hit.id


def copy_into_released_schema(store, url):
    """Fill an empty PostgreSQL database with a SQLite store's rows, in the tables of schema 0004."""
    source = create_engine(f"sqlite:///{store}/history.db", poolclass=NullPool)
    target = create_engine(url.replace("://", "+psycopg://"), poolclass=NullPool)
    with source.connect() as reading, target.begin() as writing:
        make_old_schema(writing, "0004")
        writing.execute(schema.counters.delete())
        for name in schema.metadata.tables.keys() & inspect(writing).get_table_names():
            table = Table(name, MetaData(), autoload_with=writing)
            if rows := reading.execute(table.select()).mappings().all():
                writing.execute(table.insert(), rows)


@pytest.mark.both_engines
def test_the_third_store_is_migrated_and_then_holds_whole_runs(box, engine, tmp_path, request):
    if engine == "postgres":
        box.env["FORKMIND_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
        shutil.unpack_archive(STORES / "3/store.zip", tmp_path / "released")
        copy_into_released_schema(tmp_path / "released", box.env["FORKMIND_DATABASE_URL"])
    else:
        shutil.unpack_archive(STORES / "3/store.zip", box.store)
    add_whole_run(box, "whole")
    assert run_data_of(box, "whole")["input"] == b"piped-whole"
    project = box.open()
    assert project.verify().ok
    assert project.prune(run="whole").workspaces == 1
    assert holds(records_in(box.cli("export").stdout), records_in((STORES / "3/export.jsonl").read_bytes()))


def test_every_kind_of_record_of_the_second_store_opens(tmp_path, upstream):
    """`beside.zip` has what lies outside a store: throwaway keys, a bundle, and a test with its recording."""
    with Sandbox(tmp_path, upstream.url) as box:
        shutil.unpack_archive(STORES / "2/store.zip", box.store)
        shutil.unpack_archive(STORES / "2/beside.zip", box.home)
        project = box.open()
        capsules = project.capsules
        by_title = {capsule.title: capsule.id for capsule in project.capsules.list().capsules}
        assert capsules.messages(by_title["private"]).messages == [user("東京 " * 2000)]
        assert capsules.digest(by_title["public"]).source_node_ids == [project.node("kept").id]
        with pytest.raises(ForgottenError):
            capsules.save([user("gone")], "forgotten")
        bundle = json.loads((box.home / "bundle.json").read_text())
        assert capsules.import_bundle(bundle, "throwaway passphrase").id == by_title["private"]
        assert [replica.reachable for replica in capsules.replicas()] == [False]

        assert project.regressions.run().ok
        assert project.trajectories.run().ok
        assert project.spaces.show("shop").checkpoints[-1].decisions == ["a", "b"]
        assert [project.sessions.context(name).mode for name in ("one", "two")] == ["MOUNTED", "HEAD"]
        assert project.search("was spooled").items
        assert project.run("child").branch_of
        assert [file["path"] for file in box.json("live", "diff", "control", "child")["files"]] == ["plan.txt"]
        done = forked.run(["-q"], cwd=box.home, env=box.env, stdin=b"", program="pytest")
        assert b"1 passed" in done.stdout


def test_the_third_store_loses_its_shingle_index_and_finds_the_same(tmp_path, upstream):
    with Sandbox(tmp_path, upstream.url) as box:
        shutil.unpack_archive(STORES / "3/store.zip", box.store)
        assert select(box, "SELECT version_num FROM alembic_version") == ["0004"]
        assert select(box, SHINGLE_BLOCKS)
        assert "next_to_shingle" in select(box, "SELECT name FROM facts")

        project = box.open()
        for phrase in ("the harbour light", "lighthouse", "line 1199 of many", "привет мир"):
            assert len(project.search(phrase).items) == 1
        assert project.search("the lighthouse of many").items == []
        assert project.verify().ok
        assert select(box, "SELECT name FROM sqlite_master WHERE name LIKE 'shingles%'") == []
        assert "next_to_shingle" not in select(box, "SELECT name FROM facts")


def test_removal_from_the_third_store_leaves_nothing_of_its_shingle_index_in_the_files(tmp_path, upstream):
    def blocks_left():
        files = b"".join(path.read_bytes() for path in box.store.glob("history.db*"))
        return [start for start in block_starts if start in files]

    with Sandbox(tmp_path, upstream.url) as box:
        shutil.unpack_archive(STORES / "3/store.zip", box.store)
        block_starts = [block[:64] for block in select(box, SHINGLE_BLOCKS)]  # The rest may be on another page.
        assert blocks_left()

        box.open().prune(older_than="0s")
        assert blocks_left() == []
        assert select(box, "PRAGMA freelist_count") == [0]
        assert select(box, "SELECT term FROM trigram_terms") == []
