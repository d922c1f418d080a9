"""Branching an agent with a 512 MiB heap: its pause against a bare fork, and the memory of 100 children."""

import json
import statistics
import sys
from pathlib import Path

from bench.common import Figure, sandbox
from tests.livebranch.conftest import whose
from tests.support.upstream import Upstream


def measure():
    with Upstream(whose) as upstream, sandbox(upstream.url) as box:
        (box.dir / "work").mkdir()
        for number in range(200):
            (box.dir / f"work/{number}").write_bytes(bytes(50_000))
        box.env["OPENAI_API_KEY"] = "unused"
        measured = json.loads(box.cli("run", "--", sys.executable, Path(__file__).with_name("live_agent.py")).out)
    bare = statistics.median(measured["bare"])
    for name in ("plain", "workspace"):
        pause = statistics.median(measured[name])
        label = "pause" if name == "plain" else "pause with a workspace, less its copy"
        yield Figure(f"{label} / bare fork", pause / bare, f"{pause:.1f} ms against {bare:.1f}", at_most=2)
    yield Figure("copying 200 files of 50 KB, ms", statistics.median(measured["copy"]))
    yield Figure("children with their own right answer", measured["right"], at_least=100)
    typical = f"median {statistics.median(measured['private']):.1f}"
    yield Figure("private MiB of the largest child", max(measured["private"]), typical, at_most=20)
