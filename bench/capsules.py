"""Saving and restoring 10 MB against 1 MB, per byte."""

import statistics
import time

from bench.common import Figure, Prose, sandbox
from tests.support import user


def _seconds(capsules, items, title):
    """The time to save the items as a capsule, and the time to restore them."""
    started = time.perf_counter()
    saved = capsules.save(items, title)
    middle = time.perf_counter()
    assert capsules.messages(saved.id).messages == items
    return {"save": middle - started, "restore": time.perf_counter() - middle}


def measure():
    text = Prose()(1_600_000)
    shapes = {
        "one item": lambda size: [user(text[:size])],
        "2 KB items": lambda size: [user(text[start : start + 2000]) for start in range(0, size, 2000)],
    }
    with sandbox() as box:
        capsules = box.open().capsules
        for name, items in shapes.items():
            small_rounds = []
            large_rounds = []
            for number in range(5):
                small_rounds.append(_seconds(capsules, items(10**6), title=str(number)))
                large_rounds.append(_seconds(capsules, items(10**7), title=str(number)))
            for verb in ("save", "restore"):
                small = statistics.median(seconds[verb] for seconds in small_rounds)
                large = statistics.median(seconds[verb] for seconds in large_rounds)
                yield Figure(f"{verb}, {name}", large / small / 10, f"{large:.2f} s for 10 MB", at_most=1.5)
