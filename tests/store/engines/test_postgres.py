"""A history in PostgreSQL: shared by servers, away for a while, and never mixed up with a folder's own."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import psycopg
import pytest
from sqlalchemy import NullPool, create_engine

from forkmind import InputError
from forkmind.errors import DatabaseAwayError
from forkmind.history.maintenance.backup import back_up
from forkmind.history.maintenance.verify import verify
from forkmind.store.database import Database
from forkmind.store.raw_sql import rows
from tests.support import assistant, eventually, has_ended, user
from tests.support.postgres import PASSWORD, make_old_schema, pgbouncer
from tests.support.recording import Recorder
from tests.support.sandbox import CURL, Sandbox


@pytest.fixture
def hosts(tmp_path, upstream, postgres):
    """Two projects that share nothing but a database."""
    with Sandbox(tmp_path / "a", upstream.url) as a, Sandbox(tmp_path / "b", upstream.url) as b:
        a.env["FORKMIND_DATABASE_URL"] = b.env["FORKMIND_DATABASE_URL"] = postgres.new_database()
        yield a, b


def converse(servers, opening, turns, messages=None):
    """Take turns on the servers. Returns the new nodes' ids, and the messages to go on from."""
    messages = messages or [user(opening)]
    ids = []
    for turn in range(turns):
        reply = servers[turn % len(servers)].chat(*messages, stream=turn % 3 == 0)
        assert reply.status == 200
        ids.append(reply.id)
        messages += [assistant("OK"), user(f"{opening} {len(messages)}")]
    return ids, messages


def test_servers_that_start_together_share_everything(hosts):
    with ThreadPoolExecutor(4) as pool:
        a, b = pool.map(lambda pair: pair[0].start(*pair[1]), zip(hosts, [(), ("--workers", "2")], strict=True))
        watching = b.send("GET", "/api/stream").getresponse()
        chains = [ids for ids, _ in pool.map(lambda number: converse([a, b], f"Zürich \0 {number}", 8), range(4))]
    for ids in chains:
        assert [b.node(node_id)["parentId"] for node_id in ids] == [None, *ids[:-1]]
    events = (json.loads(line[6:])["id"] for line in watching if line.startswith(b"data: "))
    assert {next(events) for _ in range(32)} == {node_id for ids in chains for node_id in ids}
    watching.close()
    assert len(b.get("/api/search?q=Z%C3%9CRICH")["items"]) == 32
    a.http("POST", "/api/spaces", {"name": "shared"})
    a.cli("run", "--name", "there", "--", "true")
    assert b.get("/api/spaces/shared")["name"] == "shared"
    assert b.get("/api/runs/there")["exitCode"] == 0
    assert not [*a.store.glob("history.db*"), *b.store.glob("history.db*")]

    doomed, _ = psutil.Process(b.process.pid).children()
    doomed.kill()
    eventually(lambda: "is replaced" in b.log)
    eventually(lambda: len(psutil.Process(b.process.pid).children()) == 2)
    workers = psutil.Process(b.process.pid).children()
    assert b.get("/health")["ok"]
    b.kill()
    eventually(lambda: all(map(has_ended, workers)))


@pytest.mark.parametrize("fault", ["stopped", "frozen"])
def test_a_database_that_is_away_costs_no_call(hosts, postgres, fault):
    a = hosts[0].start()
    before, messages = converse([a], "hello", 2)
    watching, pulse = (a.send("GET", path).getresponse() for path in ("/api/stream", "/api/ui/pulse"))
    with getattr(postgres, fault)():
        during, messages = converse([a], "hello", 2, messages)
        assert len(list(a.store.glob("spool/*.json"))) == 2
    ids = [*before, *during, *converse([a], "hello", 1, messages)[0]]
    eventually(lambda: a.get("/health")["ok"] and not list(a.store.glob("spool/*.json")))
    assert [hosts[1].open().node(node_id).parent_id for node_id in ids] == [None, *ids[:-1]]
    with watching, pulse:
        events = (json.loads(line[6:])["id"] for line in watching if line.startswith(b"data: "))
        assert {next(events) for _ in range(3)} == set(ids[2:])
        assert any(b'"cursor":5' in line for line in pulse)
    assert PASSWORD not in a.log
    assert "Traceback" not in a.log


def test_a_store_moves_between_engines_whole(box, project, record, hosts):
    record("chat")
    project.tag("kept")
    project.spaces.create("s")
    project.sessions.create("one", "s")
    project.sessions.chat("one", "hi", provider="mock")
    project.checkpoints.create("one", {"title": "t"})
    box.cli("run", "--", "true")
    there, back = hosts
    exported = box.cli("export").stdout
    there.cli("import", stdin=exported)
    there.cli("backup", back.store)
    del back.env["FORKMIND_DATABASE_URL"]
    assert there.cli("export").stdout == exported
    assert back.cli("export").stdout == exported
    hits = project.search("SETTLED").items
    assert hits != []
    assert there.open().search("SETTLED").items == hits
    assert back.open().search("SETTLED").items == hits


@pytest.mark.parametrize(
    ("spoil", "code", "says"),
    [("mysql://", 2, "not a PostgreSQL URL"), ("postgresql://x", 1, "password authentication")],
)
def test_a_bad_url_is_explained_without_its_password(box, postgres, spoil, code, says):
    box.env["FORKMIND_DATABASE_URL"] = postgres.url("postgres").replace("postgresql://", spoil)
    message = box.cli("log", code=code).err
    assert says in message
    assert PASSWORD not in message


def test_a_newer_schema_is_refused(hosts):
    hosts[0].cli("init")
    with psycopg.connect(hosts[0].env["FORKMIND_DATABASE_URL"]) as connection:
        connection.execute("UPDATE forkmind_version SET version_num = '9999'")
    assert "Upgrade ForkMind" in hosts[0].cli("log", code=1).err


@pytest.fixture
def url(box, postgres):
    """The URL of an empty database, which `box` uses."""
    box.env["FORKMIND_DATABASE_URL"] = postgres.new_database()
    return box.env["FORKMIND_DATABASE_URL"]


def execute(url, sql):
    with psycopg.connect(url) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def record_and_search(box):
    with Recorder(box) as record:
        record.chat(user("a needle"))
    return box.json("search", "needle")["items"]


def test_everything_works_behind_a_pooler_that_keeps_no_session(box, url, tmp_path):
    with pgbouncer(url) as pooled_url:
        box.env["FORKMIND_DATABASE_URL"] = pooled_url
        messages = []
        ids = []
        with Recorder(box) as record:
            for turn in range(12):  # A driver prepares a statement once it has seen it a few times.
                messages.append(user(f"question {turn}"))
                ids.append(record.chat(*messages).node_id)
                messages.append(assistant("OK"))
        project = box.open()
        assert [project.node(node_id).parent_id for node_id in ids] == [None, *ids[:-1]]
        assert box.json("verify")["problems"] == []
        assert len(project.search("question").items) == 12
        assert all(node_id in box.cli("export").out for node_id in ids)
        box.cli("backup", tmp_path / "backup")
        assert project.remove(ids[6], recursive=True).nodes == 6


@pytest.mark.parametrize(
    "query", ["pgbouncer=true", "pgbouncer=true&sslmode=disable", "sslmode=disable&pgbouncer=true"]
)
def test_a_url_may_say_that_it_leads_to_a_pooler(box, url, query):
    box.env["FORKMIND_DATABASE_URL"] = f"{url}?{query}"
    assert box.json("log")["items"] == []


def test_a_connection_that_is_lost_is_no_damage(box, url):
    with pgbouncer(url) as pooled_url:
        database = Database(box.store, pooled_url)
        assert verify(database).ok
    with closing(database), pytest.raises(DatabaseAwayError):
        verify(database)


def test_pg_trgm_may_be_in_another_schema(box, postgres):
    url = box.env["FORKMIND_DATABASE_URL"] = postgres.new_database()
    execute(url, 'CREATE SCHEMA "Our Extensions"; CREATE EXTENSION pg_trgm SCHEMA "Our Extensions"')
    assert len(record_and_search(box)) == 1
    assert execute(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'Our Extensions'") == []


@pytest.mark.parametrize("revision", ["0002", "0005", "ae1027a6acf"])
def test_another_applications_revision_is_neither_read_nor_changed(box, url, revision):
    execute(url, f"CREATE TABLE alembic_version AS SELECT '{revision}' AS version_num")
    assert len(record_and_search(box)) == 1
    assert execute(url, "SELECT * FROM alembic_version") == [(revision,)]


def test_a_history_with_its_revision_under_alembics_name_is_migrated_there(box, url):
    with create_engine(url.replace("://", "+psycopg://"), poolclass=NullPool).begin() as connection:
        make_old_schema(connection, "0003")
    assert len(record_and_search(box)) == 1
    assert execute(url, "SELECT * FROM alembic_version") != [("0003",)]


def test_a_run_goes_on_while_the_database_is_away_and_only_that_database_gets_its_calls(hosts, postgres, caplog):
    host = hosts[0]
    with Recorder(host) as record:
        parent = record.chat(user("stored")).node_id
    with postgres.stopped():
        assert "Recording is delayed" in host.cli("run", "sh", "-c", f"{CURL} -H x-forkmind-parent:{parent}").err
    url = host.env["FORKMIND_DATABASE_URL"]
    for another in ("", postgres.new_database()):
        host.env["FORKMIND_DATABASE_URL"] = another
        assert host.open().stats().nodes == 0
    assert caplog.text.count("for another database") == 2
    host.env["FORKMIND_DATABASE_URL"] = url
    with closing(Database(host.store, url)) as database:
        hosts[1].env |= {"FORKMIND_DATABASE_URL": "", "FORKMIND_DIR": back_up(database, hosts[1].store).path}
    assert [project_host.open().node("HEAD").parent_id for project_host in hosts] == [parent] * 2


def test_a_folders_own_history_is_neither_shared_nor_mistaken_for_the_teams(box, hosts, caplog):
    box.configure_project("mirror_json = true")
    for where, text in ((box, "private"), (hosts[0], "shared")):
        with Recorder(where) as record:
            record.chat(user(text))
    box.env["FORKMIND_DATABASE_URL"] = hosts[0].env["FORKMIND_DATABASE_URL"]
    project = box.open()
    assert "history.db is passed over" in caplog.text
    for removal in (lambda: project.remove("HEAD"), lambda: project.prune(older_than="0s")):
        with pytest.raises(InputError, match="two histories"):
            removal()
    assert [node.request["messages"] for node in hosts[0].open().nodes()] == [[user("shared")]]


def test_a_mirror_of_the_database_does_not_become_a_second_history(hosts, caplog):
    host = hosts[0]
    host.configure_project("mirror_json = true")
    with Recorder(host) as record:
        record.chat(user("shared"))
    url = host.env.pop("FORKMIND_DATABASE_URL")
    assert host.open().stats().nodes == 0
    assert "Set FORKMIND_DATABASE_URL" in caplog.text
    hosts[1].env["FORKMIND_DATABASE_URL"] = ""
    assert hosts[1].json("import", host.store / "nodes")["nodes"] == 1
    host.env["FORKMIND_DATABASE_URL"] = url
    assert host.open().remove("HEAD").nodes == 1
    assert not list(host.store.glob("nodes/*.json"))


def test_a_run_through_a_server_that_may_share_its_database_is_warned(hosts, upstream):
    hosts[0].env["OPENAI_BASE_URL"] = f"{upstream.url}/t/token/v1"
    assert "recorded twice" in hosts[0].cli("run", "--", "true").err


@pytest.mark.parametrize("use", [Database.read, Database.write])
def test_a_connection_that_breaks_within_a_statement_is_dropped_quietly(hosts, caplog, use):
    with closing(Database(hosts[0].store, hosts[0].env["FORKMIND_DATABASE_URL"])) as database:
        with pytest.raises(DatabaseAwayError, match="terminating connection"), use(database) as connection:
            rows(connection, "SELECT pg_terminate_backend(pg_backend_pid())")
        with use(database) as connection:
            assert rows(connection, "SELECT 1") == [(1,)]
    assert caplog.text == ""
