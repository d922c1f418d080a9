"""Time per served step in a 300-step run against a 30-step run, and the time to compare long texts."""

import json
import statistics
import sys
import time

from bench.common import Figure, Prose, sandbox
from forkmind.timetravel.textdiff import diff_text

# With a window, every request has the same size. Prints the seconds that each call took.
AGENT = """
import http.client, json, os, sys, time
steps, window = map(int, sys.argv[1:])
connection, history, seconds = http.client.HTTPConnection(os.environ["FORKMIND_PROXY"][7:]), [], []
for step in range(steps):
    history.append({"role": "user", "content": f"question {step} " * 60})
    body = json.dumps({"model": "m", "messages": history[-window:]})
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body)
    history.append(json.load(connection.getresponse())["choices"][0]["message"])
    seconds.append(time.perf_counter() - started)
print(seconds)
"""


def _per_step(steps, window):
    with sandbox() as box:
        box.python(AGENT, "--name", "base", "--provider", "mock", args=[steps, window])
        runs = [json.loads(box.cli("rerun", "base", "--offline").out) for _ in range(3)]
    return statistics.median(seconds for run in runs for seconds in run)


def _diff_seconds(old, new):
    started = time.perf_counter()
    diff_text(old, new)
    return time.perf_counter() - started


def measure():
    for name, window, target in (("requests of one size", 9, 1.3), ("requests that grow", sys.maxsize, None)):
        short = _per_step(30, window)
        long = _per_step(300, window)
        yield Figure(name, long / short, f"{long * 1000:.1f} ms against {short * 1000:.1f}", at_most=target)
    prose = Prose()
    words = prose(30_000).split()
    edited = ["changed" if n % 200 == 0 else word for n, word in enumerate(words)]
    for name, other in (("150 words changed", edited), ("nothing alike", prose(30_000).split())):
        yield Figure(f"diff of 200 KB, {name}, in seconds", _diff_seconds(" ".join(words), " ".join(other)))
