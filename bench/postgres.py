"""Calls a second of one and of two servers on PostgreSQL, as a share of one on SQLite. Needs wrk."""

import statistics
from contextlib import ExitStack

import pytest

from bench.common import Figure, Skipped, peer, sandbox, scaled
from bench.load import assert_stored, load, need_wrk, openings
from tests.support.postgres import Postgres

ROUNDS, SECONDS = scaled(4), scaled(3)


def measure():
    need_wrk()
    with ExitStack() as stack:
        try:
            postgres = stack.enter_context(Postgres())
        except pytest.skip.Exception:
            yield Skipped("PostgreSQL", "Install it with your package manager.")
            return
        provider = stack.enter_context(peer("talking"))
        setups = {"SQLite": [stack.enter_context(sandbox(provider)).start()]}
        for name, count in (("one server", 1), ("two servers", 2)):
            url, setups[name] = postgres.new_database(), [stack.enter_context(sandbox(provider)) for _ in range(count)]
            for box in setups[name]:
                box.env["FORKMIND_DATABASE_URL"] = url
                box.start()
        acknowledged = {name: [] for name in setups}

        def rate(name, body, seconds):
            calls_per_second, ids = load([box.url for box in setups[name]], body, seconds)
            acknowledged[name] += ids
            return calls_per_second

        for size, body in openings().items():
            rounds = [{name: rate(name, body, seconds) for name in setups} for seconds in (1, *[SECONDS] * ROUNDS)][1:]
            for name in setups:
                share = statistics.median(one[name] / one["SQLite"] for one in rounds)
                rates = sorted(one[name] for one in rounds)
                detail = f"{statistics.median(rates):,.0f} a second, from {rates[0]:,.0f} to {rates[-1]:,.0f}"
                yield Figure(f"{size}, {name}", share, detail)
        for name, boxes in setups.items():
            for box in boxes:
                box.stop()
            assert_stored(boxes[0], acknowledged[name])
            assert (boxes[0].store / "history.db").exists() == (name == "SQLite")
            yield Figure(f"calls acknowledged and found stored, {name}", len(acknowledged[name]))
