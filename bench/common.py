"""Figures, text to record, and servers on loopback."""

import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from tests.support import ROOT
from tests.support.sandbox import Sandbox


def _scale():
    with suppress(ValueError):
        scale = float(os.environ.get("BENCH_SCALE") or 1)
        if 0 < scale <= 1:
            return scale
    sys.exit("BENCH_SCALE must be above 0 and at most 1. Try 0.02 for a smoke run.")


SCALE = _scale()


def scaled(amount, least=1):
    """A count or a number of seconds, made smaller for a smoke run."""
    return max(least, round(amount * SCALE))


def median_ratio(numerators, denominators):
    """The median of each round's ratio. A machine's speed drifts less within a round than between rounds."""
    return statistics.median(top / bottom for top, bottom in zip(numerators, denominators, strict=True))


@dataclass
class Figure:
    """One measured number, with its target if it has one."""

    name: str
    value: float
    detail: str = ""
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self):
        too_high = self.at_most is not None and self.value > self.at_most
        too_low = self.at_least is not None and self.value < self.at_least
        return not too_high and not too_low

    def __str__(self):
        target = ""
        if self.at_most is not None:
            target = f"≤ {self.at_most}"
        elif self.at_least is not None:
            target = f"≥ {self.at_least}"
        verdict = "" if self.met else "MISSED "
        return f"{self.name:<48}{self.value:8.2f}  {target:<7}{verdict}{self.detail}"


@dataclass
class Skipped:
    """A figure that could not be measured here, and why."""

    name: str
    reason: str
    met = True

    def __str__(self):
        return f"{self.name} is skipped. {self.reason}"


class Prose:
    """Made-up words with English letter frequencies, used with Zipf's frequencies."""

    def __init__(self, seed=None):
        """Another seed gives other sentences of the same words."""
        self._random = random.Random(7)
        self.words = [self.new_word(3, 9) for _ in range(20_000)]
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        if seed is not None:
            self._random.seed(seed)

    def new_word(self, shortest, longest):
        letters = "e" * 12 + "t" * 9 + "ao" * 8 + "in" * 7 + "shr" * 6 + "dl" * 4 + "cu" * 3 + "mwfgyp" * 2 + "bvk"
        return "".join(self._random.choices(letters, k=self._random.randint(shortest, longest)))

    def __call__(self, words):
        return " ".join(self._random.choices(self.words, cum_weights=self._weights, k=words))


@contextmanager
def sandbox(upstream_url="http://127.0.0.1:9"):
    """A temporary project. The default upstream is for benchmarks that hand their answers in, and so never connect."""
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder), upstream_url) as box:
        yield box


@contextmanager
def peer(*args):
    """Starts one of bench/peers.py's servers, and yields its URL."""
    with subprocess.Popen(
        [sys.executable, "-m", "bench.peers", *args], cwd=ROOT, env={}, stdout=subprocess.PIPE
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()
