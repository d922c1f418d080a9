"""How the time and memory of `explain` grow from a run of 250 steps to one of 1,000."""

import random
import time
import tracemalloc

from bench.common import Figure, median_ratio, sandbox, scaled
from tests.support import system
from tests.support.agents import Agent, recorded_run

GROWTH = 4
MAX_RATIO = 6  # Reading every request whole would take 16 times as much.
ROUNDS = 5
RESULT_BYTES = 1_000


def record(box, steps):
    """The system prompt has a clock, so no two requests start alike."""
    chance = random.Random(1)
    with recorded_run(box) as recorder:
        agent = Agent(recorder, "Read every page.")
        for page in range(steps):
            agent.messages[0] = system(f"It is minute {page}. Read with care.")
            agent.calls(("read", {"page": page})).gets(chance.randbytes(RESULT_BYTES // 2).hex())


def cpu_s(project):
    start = time.process_time()
    project.explain()
    return time.process_time() - start


def peak_mb(project):
    tracemalloc.start()
    project.explain()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def measure():
    steps = scaled(250, least=5)
    with sandbox() as short_box, sandbox() as long_box:
        record(short_box, steps)
        record(long_box, steps * GROWTH)
        short, long = short_box.open(), long_box.open()
        long_times, short_times = zip(*[(cpu_s(long), cpu_s(short)) for _ in range(ROUNDS)], strict=True)
        ratio = median_ratio(long_times, short_times)
        yield Figure(f"{GROWTH} times the steps: CPU", ratio, f"{min(long_times):.2f} s", at_most=MAX_RATIO)
        long_mb = peak_mb(long)
        yield Figure(
            f"{GROWTH} times the steps: memory", long_mb / peak_mb(short), f"{long_mb:.0f} MB", at_most=MAX_RATIO
        )
