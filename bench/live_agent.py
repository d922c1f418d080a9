"""The agent that bench/live.py runs. Its heap is small strings in lists, which a collector would touch."""

import json
import os
import sys
import time
from pathlib import Path

import psutil
from openai import OpenAI

from forkmind import live

ROUNDS = 9
CHILDREN = 100


def ask(text):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="m", messages=messages).choices[0].message.content


def bare_fork_ms():
    started = time.perf_counter()
    pid = os.fork()
    if pid == 0:
        os._exit(0)
    taken = (time.perf_counter() - started) * 1000
    os.waitpid(pid, 0)
    return taken


client = OpenAI(max_retries=0)
ask("warm")
heap = [[f"{row} {column}".ljust(207) for column in range(16)] for row in range(1 << 17)]
assert psutil.Process().memory_info().rss > 512 << 20
measured = {"bare": [], "plain": [], "workspace": [], "copy": []}
for _ in range(ROUNDS):
    for name, workspace in (("plain", None), ("workspace", "work")):
        measured["bare"].append(bare_fork_ms())
        started = time.perf_counter()
        branch = live.branch({"one": None}, workspace)
        if branch.name:  # This is the child.
            sys.exit()
        measured[name].append((time.perf_counter() - started) * 1000 - branch.copy_ms)  # Timed from outside.
        if workspace:
            measured["copy"].append(branch.copy_ms)
        branch.wait()

branch = live.branch({f"c{number}": f"hint {number}" for number in range(CHILDREN)}, "work")
if branch.name:
    right = ask(f"I am {branch.name}") == f"{branch.hint}: I am {branch.name}"
    Path(f"ready-{branch.name}").touch()
    while len(list(Path().glob("ready-*"))) < CHILDREN:  # All are alive when each is measured.
        time.sleep(0.5)
    print(json.dumps([right, psutil.Process().memory_full_info().uss / (1 << 20)]))
else:
    right, private = zip(*(json.loads(child.log.read_text()) for child in branch.wait().values()), strict=True)
    print(json.dumps({**measured, "right": sum(right), "private": private}))
