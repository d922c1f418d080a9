"""One store as it grows to 1,000,000 nodes: disk, and query time against a store that stays at 10,000."""

import time

from bench.common import Figure, sandbox, scaled
from bench.queries import compare, endless_attempts, grow

SIZES = [scaled(10_000, least=20) * factor for factor in (1, 10, 100)]
PER_COMMIT = 500


def measure():
    source = endless_attempts()
    stored = 0
    with sandbox() as reference, sandbox() as box:
        grow(reference, endless_attempts(), SIZES[0], PER_COMMIT)
        for size in SIZES:
            started = time.perf_counter()
            grow(box, source, size - stored, PER_COMMIT)
            seconds = time.perf_counter() - started
            yield Figure(f"{size:,}: nodes filled a second", (size - stored) / seconds, f"{seconds:.0f} s")
            stored = size
            with reference.open() as small, box.open() as large:
                started = time.perf_counter()
                stats = large.stats()
                yield Figure(f"{size:,}: stats, in seconds", time.perf_counter() - started)
                assert stats.nodes == size, stats
                yield Figure(f"{size:,}: KB a node", stats.disk_bytes / size / 1e3, f"{stats.disk_bytes / 1e6:,.1f} MB")
                for name, short, long in compare(small, large):
                    detail = f"{long * 1000:.2f} ms against {short * 1000:.2f}"
                    yield Figure(f"{size:,}: {name.rstrip('*')}", long / short, detail)
