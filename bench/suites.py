"""How the processor time and peak memory of pinning and testing grow from 100 scenarios to 3,000."""

import json

from bench.common import Figure, Prose, Skipped, peer, sandbox, scaled
from bench.longruns import GNU_TIME, usage_of
from tests.support.agents import Agent, recorded_run
from tests.support.sandbox import COMMAND

GROWTH = 10
FURTHER_GROWTH = 3  # From a size at which the caches are full.
MAX_CPU_RATIO = 12  # Linear is 10, and quadratic is 100.
MAX_MEMORY_RATIO = 1.25
PIN = ("trajectory", "pin", "--run", "base", "--name", "orders")
TEST = ("test", "orders", "--replace", "Be careful.", "Be bold.", "--model", "one", "--model", "two")


def record(box, scenarios):
    """Each has three turns of 150 words, under its own system prompt of 300 words from one template."""
    prose = Prose()
    rules = prose(300)
    with recorded_run(box, "base") as recorder:
        for number in range(scenarios):
            agent = Agent(recorder, prose(150), prompt=f"You serve customer {number}. Be careful. {rules}")
            agent.says(prose(20)).hears(prose(150)).says(prose(20)).hears(prose(150)).says(prose(20))


def usages(upstream_url, scenarios):
    """What each command takes on a suite of this size."""
    with sandbox(upstream_url) as box:
        record(box, scenarios)
        pin = usage_of(box, COMMAND, *PIN, "--json")
        assert len(json.loads(pin.output)["new"]) == scenarios
        pin_again = usage_of(box, COMMAND, *PIN, "--json")
        assert len(json.loads(pin_again.output)["updated"]) == scenarios
        test = usage_of(box, COMMAND, *TEST, "--json")
        assert [variant["passed"] for variant in json.loads(test.output)["variants"]] == [scenarios] * 2
    return {"pin --run": pin, "pin --run, again": pin_again, "test": test}


def measure():
    if not GNU_TIME.exists():
        yield Skipped("suites", "Install GNU time.")
        return
    scenarios = scaled(100, least=2)
    counts = (1, scenarios, scenarios * GROWTH, scenarios * GROWTH * FURTHER_GROWTH)
    with peer("talking") as upstream_url:
        least, small, large, largest = [usages(upstream_url, count) for count in counts]
    for command in least:
        # Starting up costs the same at any size, and would make a quadratic time look better than it is.
        start_up_s = least[command].cpu_s
        small_s = max(small[command].cpu_s - start_up_s, 0.01)
        large_s = large[command].cpu_s - start_up_s
        detail = f"{small_s:.2f} s to {large_s:.2f} s, after {start_up_s:.2f} s for one scenario"
        yield Figure(f"{command}: CPU", large_s / small_s, detail, at_most=MAX_CPU_RATIO)
        yield memory_figure(f"{command}: memory", small[command], large[command])
        yield memory_figure(f"{command}: memory, beyond that", large[command], largest[command])


def memory_figure(name, smaller, larger):
    detail = f"{smaller.peak_mb:.0f} MB to {larger.peak_mb:.0f} MB"
    return Figure(name, larger.peak_mb / smaller.peak_mb, detail, at_most=MAX_MEMORY_RATIO)
