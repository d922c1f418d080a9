"""Processor time of an unrelated pytest suite with the plugin, against the same suite without it."""

import resource
import statistics
import subprocess
import sys

from bench.common import Figure, sandbox

MODULES, ROUNDS = 20, 9


def _seconds(box, *flags):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    env = box.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-m", "pytest", *flags], cwd=box.dir, env=env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure():
    with sandbox() as box:
        for number in range(MODULES):
            (box.dir / f"test_{number}.py").write_text("def test_it():\n    assert True\n")
        pairs = [(_seconds(box, "-p", "forkmind.pytest_plugin"), _seconds(box)) for _ in range(ROUNDS + 1)][1:]
    loaded, plain = (statistics.median(seconds) * 1000 for seconds in zip(*pairs, strict=True))
    ratio = statistics.median(one / other for one, other in pairs)
    yield Figure(f"a suite of {MODULES} modules", ratio, f"{loaded:.0f} ms against {plain:.0f}", 1.05)
