"""Spares the programs that tests start most of their garbage collection, which is slow once they import an SDK."""

import atexit
import gc

gc.set_threshold(500_000)
atexit.register(gc.freeze)  # The collections at exit take a quarter of a short program's time.
