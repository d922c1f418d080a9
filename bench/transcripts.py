"""How the time and memory of importing a Claude Code session grow, from one of 20 compactions to one of 80."""

import itertools
import random
import time
import tracemalloc

from bench.common import Figure, sandbox, scaled
from tests.support.transcripts import append_lines

GROWTH = 4
CALLS_BETWEEN_COMPACTIONS = 50
RESULT_BYTES = 20_000


def session(compactions):
    """Each line follows the one before it, but for the first after a compaction."""
    chance = random.Random(1)
    numbers = itertools.count()

    def line(kind, block, *, is_root=False):
        number = next(numbers)
        links = {"uuid": f"u{number}", "parentUuid": None if is_root else f"u{number - 1}"}
        message = {"id": f"m{number}", "role": kind, "model": "m", "content": [block], "stop_reason": "tool_use"}
        return {"type": kind, "sessionId": "long", "message": message, **links}

    for compaction in range(compactions):
        yield line("user", {"type": "text", "text": f"Summary {compaction}"}, is_root=True)
        for page in range(CALLS_BETWEEN_COMPACTIONS):
            call_id = f"call_{compaction}_{page}"
            content = chance.randbytes(RESULT_BYTES // 2).hex()
            yield line("assistant", {"type": "tool_use", "id": call_id, "name": "Read", "input": {"page": page}})
            yield line("user", {"type": "tool_result", "tool_use_id": call_id, "content": content})


def import_cost(compactions):
    """The seconds of CPU, the peak of traced memory in MB, and the file's size in MB."""
    with sandbox() as box:
        path = append_lines(box.dir / "long.jsonl", *session(compactions))
        project = box.open()
        tracemalloc.start()
        start = time.process_time()
        project.import_from(path)
        cpu_s = time.process_time() - start
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return cpu_s, peak / 1e6, path.stat().st_size / 1e6


def measure():
    compactions = scaled(20)
    import_cost(1)  # So that loading modules counts for neither.
    short_s, short_mb, _ = import_cost(compactions)
    long_s, long_mb, file_mb = import_cost(compactions * GROWTH)
    yield Figure(f"{GROWTH} times the session: CPU", long_s / short_s, at_most=6)
    detail = f"{long_mb:.0f} MB for a file of {file_mb:.0f} MB"
    yield Figure(f"{GROWTH} times the session: memory", long_mb / short_mb, detail, at_most=2)
