"""Saving and restoring 10 MB against 1 MB, per byte."""

import statistics
import time

from bench.common import Figure, Prose, sandbox
from tests.support import user


def _seconds(capsules, items, title):
    started = time.perf_counter()
    saved = capsules.save(items, title)
    middle = time.perf_counter()
    assert capsules.messages(saved.id).messages == items
    return middle - started, time.perf_counter() - middle


def measure():
    text = Prose()(1_600_000)
    shapes = {
        "one item": lambda size: [user(text[:size])],
        "2 KB items": lambda size: [user(text[at : at + 2000]) for at in range(0, size, 2000)],
    }
    with sandbox() as box:
        capsules = box.open().capsules
        for name, items in shapes.items():
            rounds = [
                (*_seconds(capsules, items(10**6), f"{n}"), *_seconds(capsules, items(10**7), f"{n}")) for n in range(5)
            ]
            times = [statistics.median(column) for column in zip(*rounds, strict=True)]
            for verb, small, large in zip(("save", "restore"), times[:2], times[2:], strict=True):
                yield Figure(f"{verb}, {name}", large / small / 10, f"{large:.2f} s for 10 MB", at_most=1.5)
