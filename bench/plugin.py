"""Processor time of an unrelated pytest suite with the plugin, against the same suite without it."""

import resource
import statistics
import subprocess
import sys

from bench.common import Figure, median_ratio, sandbox

MODULES = 20
ROUNDS = 9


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
        loaded = []
        plain = []
        for _ in range(ROUNDS + 1):
            loaded.append(_seconds(box, "-p", "forkmind.pytest_plugin"))
            plain.append(_seconds(box))
    del loaded[0], plain[0]  # The first round only warms the caches.
    detail = f"{statistics.median(loaded) * 1000:.0f} ms against {statistics.median(plain) * 1000:.0f}"
    yield Figure(f"a suite of {MODULES} modules", median_ratio(loaded, plain), detail, at_most=1.05)
