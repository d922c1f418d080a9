"""A user's own price holds on each way into the store."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from forkmind.capture.recorder import commit_process
from forkmind.history.files.opening import open_database
from tests.support import user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox

OWN_PRICE = "[prices.m]\ninput = 1000\noutput = 10000"
DOLLARS = pytest.approx(0.04)


def test_a_spooled_call_has_it(box):
    box.configure_project(OWN_PRICE)
    with Recorder(box) as recorder:
        recorder.chat(user("warm"))
        with closing(sqlite3.connect(box.store / "history.db", isolation_level=None, timeout=30)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            node_id = recorder.chat(user("spooled")).node_id
            assert list(box.store.glob("spool/*.json"))
    assert box.open().node(node_id).meta.cost == DOLLARS


def test_the_commit_process_has_it(box, tmp_path, upstream, monkeypatch):
    box.configure_project(OWN_PRICE)
    with Recorder(box) as recorder:
        attempt = recorder.chat(user("shipped"))
    attempt.meta.cost = None
    monkeypatch.setattr(commit_process, "_BUSY_CALLS", 1)
    monkeypatch.setattr("os.environ", box.env)

    async def commit_in(folder):
        process = commit_process.CommitProcess(folder, box.settings().prices)
        process.start_if_busy(open_calls=0)
        try:
            while not await process.commit([attempt]):  # noqa: ASYNC110 - Nothing signals that it has started.
                await asyncio.sleep(0.02)
        finally:
            await process.close()

    with Sandbox(tmp_path / "other", upstream.url) as other:
        open_database(other.settings()).close()
        asyncio.run(commit_in(other.store))
        assert other.open().node(attempt.node_id).meta.cost == DOLLARS
