"""Processor time, peak memory and file size of each command on a run of 100 and of 1,000 steps."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import long_agent
from bench.common import Figure, Skipped, peer, sandbox, scaled
from tests.support.sandbox import COMMAND

GNU_TIME = Path("/usr/bin/time")
MAX_MEMORY_MB = 200
MAX_RESEND_CPU = 2  # Times that of recording.
MAX_FILE_SIZE = {"text": 3, "screenshots": 1.2}  # Times the run's content.

TEST = """
import pytest
import long_agent

@pytest.mark.forkmind
def test_agent(forkmind):
    long_agent.run(forkmind.openai_base_url, {steps}, {kind!r})
"""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What one command took, with the programs that it started. The peak is that of the largest process."""

    cpu_s: float
    peak_mb: float
    output: str


def usage_of(box, *command):
    report = box.home / "usage"
    timed = [GNU_TIME, "-o", report, "-f", "%U %S %M", *map(str, command)]
    done = subprocess.run(timed, cwd=box.dir, env=box.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-1000:]
    user_s, system_s, peak_kb = map(float, report.read_text().split())
    return Usage(cpu_s=user_s + system_s, peak_mb=peak_kb / 1024, output=done.stdout)


class LongRun:
    """One recorded run, and the commands that are measured on it."""

    def __init__(self, box, steps, kind):
        self._box = box
        self._steps = steps
        self._kind = kind
        agent = [sys.executable, long_agent.__file__, steps, kind]
        self._recording = usage_of(box, COMMAND, "run", "--name", "long", "--", *agent)
        self._root, *_, self._leaf = self._recording.output.split()

    def figures(self):
        box = self._box
        yield from self._usage_figures("recording", self._recording)
        yield self._size_figure("recording", box.store, at_most=None)

        packed = box.dir / "all.forkmind"
        yield from self._measure("export", "export", packed)
        yield self._size_figure("export", packed, at_most=MAX_FILE_SIZE[self._kind])
        with sandbox() as other:
            yield from self._usage_figures("import", usage_of(other, COMMAND, "import", packed))

        yield from self._measure("pin", "trajectory", "pin", self._leaf, "--name", "long")
        yield self._size_figure("pin", box.store / "trajectories", at_most=MAX_FILE_SIZE[self._kind])
        yield from self._measure("rerun", "rerun", "long", "--offline")
        yield from self._replay_figures()
        yield from self._measure("trajectory run", "trajectory", "run", max_cpu=MAX_RESEND_CPU)
        yield from self._plugin_figures()

    def _replay_figures(self):
        path = [self._root, "--to", self._leaf]
        usage = usage_of(self._box, COMMAND, "replay", *path, "--system", "Be brief.", "--json")
        assert len(json.loads(usage.output)["nodes"]) == self._steps
        yield from self._usage_figures("replay", usage, MAX_RESEND_CPU)

    def _plugin_figures(self):
        box = self._box
        (box.dir / "long_agent.py").write_text(Path(long_agent.__file__).read_text())
        (box.dir / "test_agent.py").write_text(TEST.format(steps=self._steps, kind=self._kind))
        box.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        pytest = [sys.executable, "-m", "pytest", "-p", "forkmind.pytest_plugin"]
        yield from self._usage_figures("pytest recording", usage_of(box, *pytest, "--forkmind-record"))
        yield self._size_figure("pytest recording", box.dir / "recordings", at_most=MAX_FILE_SIZE[self._kind])
        yield from self._usage_figures("pytest offline", usage_of(box, *pytest))

    def _measure(self, name, *words, max_cpu=None):
        return self._usage_figures(name, usage_of(self._box, COMMAND, *words), max_cpu)

    def _usage_figures(self, name, usage, max_cpu=None):
        ratio = usage.cpu_s / self._recording.cpu_s
        yield Figure(self._label(name, "CPU"), ratio, f"{usage.cpu_s:.1f} s", at_most=max_cpu)
        yield Figure(self._label(name, "MB"), usage.peak_mb, at_most=MAX_MEMORY_MB)

    def _size_figure(self, name, path, at_most):
        files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
        size = sum(file.stat().st_size for file in files)
        step_bytes = long_agent.TEXT_BYTES + (long_agent.SCREENSHOT_BYTES if self._kind == "screenshots" else 0)
        ratio = size / (self._steps * step_bytes)
        return Figure(self._label(name, "size"), ratio, f"{size / 1e6:.1f} MB", at_most=at_most)

    def _label(self, name, measure):
        return f"{self._steps:,} steps, {self._kind}: {name}, {measure}"


def measure():
    if not GNU_TIME.exists():
        yield Skipped("longruns", "Install GNU time.")
        return
    for kind in ("text", "screenshots"):
        for steps in (100, 1_000):
            with peer("calling") as upstream_url, sandbox(upstream_url) as box:
                yield from LongRun(box, scaled(steps, least=5), kind).figures()
