"""Exporting new attempts while a server runs."""

import subprocess
import sys
import threading
from contextlib import closing

import pytest

from forkmind.errors import InputError, StoreError
from forkmind.history.files.opening import open_database
from forkmind.telemetry import follower
from forkmind.telemetry.exporter import Exporter
from forkmind.telemetry.live import exporting
from tests.support import eventually, user
from tests.support.recording import Recorder
from tests.support.upstream import Answer


@pytest.fixture
def database(box, monkeypatch):
    monkeypatch.setattr(follower, "_EVERY_S", 0.02)
    with closing(open_database(box.settings())) as opened:
        yield opened


def say(box, text):
    with Recorder(box) as recorder:
        return recorder.chat(user(text)).node_id


def test_a_server_exports_what_is_new_and_a_restart_loses_nothing(box, receiver):
    say(box, "from before the export was set up")
    box.env |= {"FORKMIND_OTLP_ENDPOINT": receiver.url}
    ids = [box.start().chat(user("private"), stream=True).id]
    eventually(lambda: receiver.spans)
    ids.append(box.chat(user("just before the end")).id)
    box.stop()
    assert receiver.nodes == ids
    assert b"private" not in receiver.requests[0].body
    assert receiver.spans[0].attributes["gen_ai.response.time_to_first_chunk"] > 0
    ids.append(say(box, "while no server ran"))
    box.env["FORKMIND_OTLP_CONTENT"] = "1"
    box.start().stop()
    assert receiver.nodes == ids
    assert b"while no server ran" in receiver.requests[-1].body


def test_without_an_endpoint_nothing_is_loaded(box):
    program = """
import os, pathlib, sys, threading
from forkmind.settings import load_settings
from forkmind.telemetry.live import Database, exporting
settings = load_settings(pathlib.Path.cwd(), os.environ)
with exporting(settings, Database(settings.store_dir)):
    print(threading.active_count(), "opentelemetry" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=box.dir, env=box.env) == b"1 False\n"


def test_it_makes_no_store_and_refuses_a_bad_setting(box, database, receiver):
    box.env["FORKMIND_OTLP_ENDPOINT"] = receiver.url
    with exporting(box.settings(), database):
        pass
    assert not box.store.exists()
    box.env["FORKMIND_OTLP_CONTENT"] = "maybe"
    with pytest.raises(InputError, match="FORKMIND_OTLP_CONTENT"), exporting(box.settings(), database):
        pass


def test_exporters_that_share_a_store_send_each_attempt_once(box, database, receiver):
    box.env["FORKMIND_OTLP_ENDPOINT"] = receiver.url
    settings = box.settings()
    with exporting(settings, database), exporting(settings, database), Recorder(box) as recorder:
        ids = [recorder.chat(user(str(number))).node_id for number in range(60)]
    assert receiver.nodes == ids


def test_it_catches_up_after_the_receiver_and_the_store_were_down(box, database, upstream, caplog, monkeypatch):
    def down():
        raise StoreError("The store is away.")

    box.env["FORKMIND_OTLP_ENDPOINT"] = upstream.url
    upstream.always(Answer([b""], 503))
    with exporting(box.settings(), database):
        node = say(box, "hi")
        eventually(lambda: len(upstream.seen) > 1)
        assert caplog.text.count("answered 503") == 1
        with monkeypatch.context() as patch:
            patch.setattr(database, "read", down)
            eventually(lambda: "The store is away" in caplog.text)
            upstream.reset(lambda seen: Answer([b""]))
        eventually(lambda: "caught up" in caplog.text)
    [request] = upstream.seen
    assert node.encode() in request.body


def test_the_lease_of_an_exporter_that_hangs_runs_out(box, database, upstream, monkeypatch):
    stuck, other = (
        follower.Follower(database, Exporter(box.settings(), database, upstream.url, "", content=False)) for _ in "ab"
    )
    say(box, "hi")
    release = threading.Event()

    def hold_the_first_request(seen):
        if len(upstream.seen) == 1:
            release.wait(30)
        return Answer([b""])

    upstream.script = hold_the_first_request
    thread = threading.Thread(target=stuck.catch_up)
    thread.start()
    eventually(lambda: upstream.seen)
    assert other.catch_up()
    assert len(upstream.seen) == 1
    later = follower.now_us() + 60_000_000
    monkeypatch.setattr(follower, "now_us", lambda: later)
    assert not other.catch_up()
    assert len(upstream.seen) == 2
    release.set()
    thread.join()
    assert not stuck.catch_up()
    assert len(upstream.seen) == 2


@pytest.mark.both_engines
def test_workers_export_each_attempt_once_and_give_the_same_counts(box, receiver):
    box.env["FORKMIND_OTLP_ENDPOINT"] = receiver.url
    box.start("--workers", "2")
    ids = [box.chat(user(str(number))).id for number in range(20)]
    counted = b'forkmind_attempts_total{model="m",provider="openai",state="complete"} 20.0'
    assert all(counted in box.http("GET", "/metrics").body for _ in range(10))
    box.stop()
    assert receiver.nodes == ids


def test_a_bad_endpoint_is_refused_before_any_worker_starts(box):
    box.env["FORKMIND_OTLP_ENDPOINT"] = "collector"
    assert "FORKMIND_OTLP_ENDPOINT is not an http" in box.cli("start", "--workers", "2", code=2).err
