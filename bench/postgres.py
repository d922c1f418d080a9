"""Calls a second of one and of two servers on PostgreSQL, as a share of one on SQLite. Needs wrk."""

import statistics
from contextlib import ExitStack

import pytest

from bench.common import Figure, Skipped, median_ratio, peer, sandbox, scaled
from bench.load import assert_stored, load, need_wrk, openings
from tests.support.postgres import Postgres

ROUNDS = scaled(4)
SECONDS = scaled(3)


def measure():
    need_wrk()
    with ExitStack() as stack:
        try:
            postgres = stack.enter_context(Postgres())
        except pytest.skip.Exception:
            yield Skipped("PostgreSQL", "Install it with your package manager.")
            return
        provider = stack.enter_context(peer("talking"))
        setups = {"SQLite": [stack.enter_context(sandbox(provider)).start(installed=True)]}
        for name, count in (("one server", 1), ("two servers", 2)):
            url = postgres.new_database()
            setups[name] = [stack.enter_context(sandbox(provider)) for _ in range(count)]
            for box in setups[name]:
                box.env["FORKMIND_DATABASE_URL"] = url
                box.start(installed=True)
        acknowledged = {name: [] for name in setups}

        def rate(name, body, seconds):
            calls_per_second, ids = load([box.url for box in setups[name]], body, seconds)
            acknowledged[name] += ids
            return calls_per_second

        for size, body in openings().items():
            for name in setups:
                rate(name, body, seconds=1)  # To warm up.
            rates = {name: [] for name in setups}
            for _ in range(ROUNDS):
                for name in setups:
                    rates[name].append(rate(name, body, SECONDS))
            for name, own in rates.items():
                detail = f"{statistics.median(own):,.0f} a second, from {min(own):,.0f} to {max(own):,.0f}"
                yield Figure(f"{size}, {name}", median_ratio(own, rates["SQLite"]), detail)
        for name, boxes in setups.items():
            for box in boxes:
                box.stop()
            assert_stored(boxes[0], acknowledged[name])
            assert (boxes[0].store / "history.db").exists() == (name == "SQLite")
            yield Figure(f"calls acknowledged and found stored, {name}", len(acknowledged[name]))
