"""No call fails and none that was acknowledged is lost, whatever happens to the store or the process."""

import http.client
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from tests.support import assistant, encode, eventually, has_ended, user
from tests.support.sandbox import CHAT, CURL, Sandbox, refusing_port
from tests.support.upstream import DONE, SSE, Answer, delta


@contextmanager
def under_load(box, label):
    """Yields the ids that clients have been given in full so far."""
    acknowledged = []
    stop = threading.Event()

    def work(worker):
        for number in range(20_000):
            try:
                reply = box.chat(user(f"{label} {worker} {number}"), stream=number % 2 == 0)
            except (OSError, http.client.HTTPException):
                return
            if reply.body.endswith(DONE) or not reply.cut:
                acknowledged.append(reply.id)
            if stop.is_set():
                return

    with ThreadPoolExecutor(8) as pool:
        working = pool.map(work, range(8))
        try:
            yield acknowledged
        finally:
            stop.set()
            list(working)


def stored_ids(box):
    with box.open() as project:
        assert project.verify().ok
        return {node.id for node in project.nodes()}


@pytest.mark.parametrize("calls", [1, 40, 250])
def test_nothing_acknowledged_is_lost_to_kill_9(box, calls):
    with under_load(box.start(), "kill") as acknowledged:
        eventually(lambda: len(acknowledged) >= calls)
        box.kill()
    assert stored_ids(box) >= set(acknowledged)


def commit_process_of(box):
    """The server's commit process, if it has one. Libraries start short-lived children too."""
    with suppress(psutil.Error):
        for child in psutil.Process(box.process.pid).children():
            if "forkmind.capture.recorder.commit_process" in child.cmdline():
                return child
    return None


@pytest.fixture
def eager(box):
    """A server that starts its commit process at once, rather than under load."""
    (box.home / "sitecustomize.py").write_text(
        "from forkmind.capture.recorder import commit_process\ncommit_process._BUSY_CALLS = 1"
    )
    box.env["PYTHONPATH"] = str(box.home)
    return box.start()


@pytest.mark.parametrize("victim", ["server", "commit process"])
def test_nothing_is_lost_when_a_busy_server_or_its_commit_process_is_killed(eager, victim):
    with under_load(eager, "busy") as acknowledged:
        commit_process = eventually(lambda: commit_process_of(eager))
        eventually(lambda: any(file.path.endswith("history.db") for file in commit_process.open_files()))
        so_far = len(acknowledged)
        eventually(lambda: len(acknowledged) > so_far + 50)
        if victim == "server":
            eager.kill()
        else:
            commit_process.kill()
            so_far = len(acknowledged)
            eventually(lambda: len(acknowledged) > so_far + 50)
    eventually(lambda: has_ended(commit_process))
    assert stored_ids(eager) >= set(acknowledged)


def test_two_processes_share_one_history(box, tmp_path, upstream):
    with Sandbox(tmp_path, upstream.url) as twin:
        servers = [box.start(), twin.start()]
        with under_load(box, "one") as first, under_load(twin, "two") as second:
            history = [user("shared")]
            chain = []
            for turn in range(10):
                chain.append(servers[turn % 2].chat(*history).id)
                history += [assistant("OK"), user("go on")]
    assert [step.id for step in box.open().lineage(chain[-1]).items] == chain
    assert stored_ids(box) == {*first, *second, *chain}


@contextmanager
def locked(box):
    with closing(sqlite3.connect(box.store / "history.db", isolation_level=None, timeout=30)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        yield


def test_a_locked_store_delays_only_the_last_bytes_and_loses_nothing(box, upstream):
    box.start().chat(user("warm"))
    upstream.always(Answer([delta("early", "stop") + DONE], headers=SSE))
    with locked(box):
        response = box.send("POST", CHAT, {"messages": [user("a")]}).getresponse()
        assert b"early" in response.readline()
        assert not list(box.store.glob("spool/*.json"))
        assert response.read().endswith(DONE)
        assert list(box.store.glob("spool/*.json"))
        child = box.chat(user("a"), assistant("early"), user("b")).id
        health = box.get("/health")
        assert health["ok"] is False
        assert health["store"]["waiting"] == 2
        assert "locked" in box.log
        box.kill()
    assert box.open().node(child).parent_id == response.getheader("x-forkmind-node-id")
    assert not list(box.store.glob("spool/*"))
    assert len(stored_ids(box)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process's files")
def test_a_full_disk_costs_no_call_and_is_reported(box):
    box.start().chat(user("warm"))
    server = psutil.Process(box.process.pid)
    big = "x" * 5000
    server.rlimit(psutil.RLIMIT_FSIZE, (4096, psutil.RLIM_INFINITY))  # Room for the log, and for no record.
    first = box.chat(user(big))
    second = box.chat(user(big), assistant("OK"), user("b"))
    assert first.status == 200
    assert second.status == 200
    assert second.json["choices"][0]["message"]["content"] == "OK"
    health = box.get("/health")
    assert health["ok"] is False
    assert health["store"]["waiting"] == 2
    assert "Recording is delayed" in box.log
    server.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    eventually(lambda: box.get("/health")["ok"])
    assert box.node(second.id)["parentId"] == first.id
    assert len(stored_ids(box)) == 3


def test_calls_succeed_where_no_store_can_be_made(box):
    box.store.write_text("a file is in the way")
    assert box.start().chat(user("a"), assistant("b"), user("c")).status == 200
    assert not box.get("/health")["ok"]
    box.stop()
    assert "NOT recorded" in box.log
    assert "NOT recorded: 1." in box.cli("run", "sh", "-c", CURL).err


def test_stopping_records_a_stream_in_flight(box, upstream):
    def chunks():
        yield delta("so far")
        upstream.seen[0].wait_for_hang_up()

    upstream.always(Answer(chunks(), headers=SSE))
    box.configure_project("shutdown_grace_s = 1")
    response = box.start().send("POST", CHAT, {"messages": [user("a")]}).getresponse()
    response.readline()
    box.stop()
    turn = box.open().node("HEAD").turn
    assert turn.state == "incomplete"
    assert turn.text == "so far"


def test_credentials_are_never_stored_or_logged(box, upstream):
    secret = "canary-4f9d2c7e1b"
    box.configure_project("mirror_json = true")
    headers = {"authorization": f"Bearer {secret}", "x-api-key": secret, "cookie": secret, "x-unheard-of": secret}
    box.start().chat(user("a"), headers=headers, path=f"{CHAT}?key={secret}")
    upstream.always(Answer([encode({"error": {"message": f"Bad key {secret}"}})], 401))
    assert secret.encode() in box.chat(user("b"), headers={"api-key": secret}).body
    with refusing_port() as port:
        box.chat(user("c"), headers={"x-forkmind-upstream": f"http://me:{secret}@127.0.0.1:{port}/v1?key={secret}"})
    box.stop()
    box.env["MY_API_KEY"] = secret
    box.cli("run", "--", "true", secret, "--api-key", "other-canary", "Authorization: Bearer third-canary")
    assert "canary" not in box.cli("export").out + box.log
    assert not [path for path in box.store.rglob("*") if path.is_file() and b"canary" in path.read_bytes()]
