"""The agent that bench/live.py runs. Its heap is small strings in lists, which a collector would touch."""

import json
import os
import sys
import time
from pathlib import Path

import psutil
from openai import OpenAI

from forkmind import live

ROUNDS, CHILDREN = 9, 100


def ask(text):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content


def bare_fork_ms():
    started = time.perf_counter()
    if not (pid := os.fork()):
        os._exit(0)
    taken = (time.perf_counter() - started) * 1000
    os.waitpid(pid, 0)
    return taken


client = OpenAI(max_retries=0)
ask("warm")
heap = [[f"{row} {column}".ljust(207) for column in range(16)] for row in range(1 << 17)]
assert psutil.Process().memory_info().rss > 512 << 20
found = {"bare": [], "plain": [], "workspace": [], "copy": []}
for _ in range(ROUNDS):
    for name, workspace in (("plain", None), ("workspace", "work")):
        found["bare"].append(bare_fork_ms())
        started = time.perf_counter()
        if (branch := live.branch({"one": None}, workspace)).name:
            sys.exit()
        found[name].append((time.perf_counter() - started) * 1000 - branch.copy_ms)  # Timed from outside.
        found["copy"] += [branch.copy_ms] if workspace else []
        branch.wait()

branch = live.branch({f"c{number}": f"hint {number}" for number in range(CHILDREN)}, "work")
if branch.name:
    right = ask(f"I am {branch.name}") == f"{branch.hint}: I am {branch.name}"
    Path(f"ready-{branch.name}").touch()
    while len(list(Path().glob("ready-*"))) < CHILDREN:  # All are alive when each is measured.
        time.sleep(0.5)
    print(json.dumps([right, psutil.Process().memory_full_info().uss / (1 << 20)]))
else:
    right, private = zip(*(json.loads(one.log.read_text()) for one in branch.wait().values()), strict=True)
    print(json.dumps({**found, "right": sum(right), "private": private}))
