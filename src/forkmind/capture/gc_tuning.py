"""The garbage collector of a process that records for a long time."""

import gc

_ALLOCATIONS_PER_COLLECTION = 20_000  # At the default of 700, collecting took 8% of a call.


def tune_garbage_collector() -> None:
    """What is loaded by now lives on, so the collector need not visit it again."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
