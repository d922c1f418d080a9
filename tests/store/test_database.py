"""Making, opening and refusing a store's database and folder."""

import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine

from forkmind.store import schema
from forkmind.store.database import Database
from forkmind.store.migrations import upgrade
from forkmind.store.rows import AttemptRow, NodeRow
from tests.support import forked, user
from tests.support.recording import Recorder


@pytest.mark.both_engines
def test_the_migrations_build_the_declared_schema(box):
    with closing(Database(box.store, box.settings().database_url)) as database, database.write() as connection:
        options = {"include_name": lambda name, kind, parents: not (name or "").startswith("trigram")}
        options["version_table"] = "forkmind_version" if database.is_remote else "alembic_version"
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION
    assert NodeRow._fields == tuple(schema.nodes.c.keys())
    assert AttemptRow._fields == tuple(schema.attempts.c.keys())


def test_a_new_sqlite_store_is_what_the_migrations_would_build(tmp_path):
    def contents(path):
        with closing(sqlite3.connect(path)) as raw:
            statements = raw.execute("SELECT sql FROM sqlite_master WHERE sql > ''")
            definitions = sorted("".join(sql.split()) for (sql,) in statements)
            return definitions, raw.execute("SELECT * FROM counters, alembic_version").fetchall()

    with create_engine(f"sqlite:///{tmp_path}/migrated.db", poolclass=NullPool).begin() as connection:
        upgrade(connection)
    with closing(Database(tmp_path)) as database, database.write():
        pass
    assert contents(tmp_path / "history.db") == contents(tmp_path / "migrated.db")


def newer_folder(store):
    (store / "store.json").write_text('{"formatVersion": 99, "id": "x"}')


def newer_schema(store):
    with closing(sqlite3.connect(store / "history.db")) as raw, raw:
        raw.execute("UPDATE alembic_version SET version_num = '9999'")


@pytest.mark.parametrize("make_newer", [newer_folder, newer_schema])
def test_a_store_from_a_newer_version_is_refused_untouched(box, make_newer):
    box.cli("init")
    make_newer(box.store)
    before = {path: path.read_bytes() for path in box.store.iterdir()}
    for command in (["log"], ["start"], ["run", "--", "true"], ["init"]):
        assert "Upgrade ForkMind" in box.cli(*command, code=1).err
    assert {path: path.read_bytes() for path in box.store.iterdir()} == before


def test_a_file_that_is_no_database_is_named_and_left(box):
    box.store.mkdir()
    (box.store / "history.db").write_bytes(b"not a database" * 100)
    assert "history.db" in box.cli("log", code=1).err
    assert "not a database" in box.cli("doctor", code=1).out
    assert (box.store / "history.db").read_bytes() == b"not a database" * 100


@pytest.mark.both_engines
def test_processes_that_start_together_make_one_store(box, engine, request):
    if engine == "postgres":
        box.env["FORKMIND_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()  # It has no tables yet.
    with ThreadPoolExecutor(4) as pool:
        starting = [pool.submit(forked.run, ["init"], cwd=box.dir, env=box.env, stdin=b"") for _ in range(4)]
    assert [done.result().stderr for done in starting if done.result().returncode] == []
    assert box.open().verify().ok


def test_the_first_write_does_not_disturb_a_read_of_the_empty_store(tmp_path):
    with closing(Database(tmp_path / "store")) as database, database.read() as reading:
        with database.write():
            pass
        assert reading.exec_driver_sql("SELECT count(*) FROM nodes").scalar() == 0


def test_a_store_deleted_while_recording_is_made_again(box):
    with Recorder(box) as record:
        record.chat(user("before"))
        shutil.rmtree(box.store)
        after = record.chat(user("after")).node_id
    assert [node.id for node in box.open().nodes()] == [after]


def test_git_sees_only_what_is_made_to_be_committed(box):
    box.cli("init")
    for name in ("config.toml", "regressions/a.json", "nodes/a.json", "spool/a.json"):
        (box.store / name).parent.mkdir(exist_ok=True)
        (box.store / name).touch()
    subprocess.run(["git", "init", "-q"], cwd=box.dir, env=box.env, check=True)
    seen = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=box.store, env=box.env, text=True
    )
    assert seen.split() == [".gitignore", "config.toml", "regressions/a.json"]
