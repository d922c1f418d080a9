"""Processor time of `log` and `show` on a small store, against a Python that only imports SQLAlchemy."""

import resource
import statistics
import subprocess
import sys

from bench.common import Figure, median_ratio, peer, sandbox
from tests.support import user
from tests.support.sandbox import COMMAND

NODES = 20
ROUNDS = 9
# Like ForkMind, it spends no time on collecting garbage, while it imports or as it exits.
IMPORT_SQLALCHEMY = "import gc; gc.disable(); import sqlalchemy.dialects.sqlite; gc.freeze()"
TARGETS = {"log": 1.7, "show": 1.7, "log --limit 50": None}  # An option makes Typer load pydantic.


def _seconds(box, *command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=box.dir, env=box.env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _record_nodes(box):
    box.start()
    for number in range(NODES):
        assert box.chat(user(f"Question {number}")).status == 200
    box.stop()


def measure():
    with peer("talking") as provider, sandbox(provider) as box:
        _record_nodes(box)
        del box.env["PYTHONPATH"]  # The tests' own start-up code is no part of a command.
        for words, target in TARGETS.items():
            ours = []
            bare = []
            for _ in range(ROUNDS + 1):
                ours.append(_seconds(box, COMMAND, *words.split()))
                bare.append(_seconds(box, sys.executable, "-c", IMPORT_SQLALCHEMY))
            del ours[0], bare[0]  # The first round only warms the caches.
            detail = f"{statistics.median(ours) * 1000:.0f} ms against {statistics.median(bare) * 1000:.0f}"
            yield Figure(words, median_ratio(ours, bare), detail, at_most=target)
