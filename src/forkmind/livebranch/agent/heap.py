"""Finding objects in the heap, and leaving a child without running its parent's finalizers."""

import atexit
import ctypes
import gc
import io
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def instances_of(*kinds: type) -> list[Any]:
    """Visits every object, which unshares their pages. So it is used only when a descriptor says that one exists."""
    frozen = gc.get_freeze_count()
    gc.unfreeze()
    found = [one for one in gc.get_objects() if issubclass(type(one), kinds)]
    if frozen:
        gc.freeze()
    return found


def flush(streams: Iterable[Any]) -> None:
    for stream in streams:
        with suppress(Exception):
            stream.flush()


def disown_finalizers(inherited_writers: list[Any]) -> None:
    """What a child registers from now on still runs."""
    atexit._clear()
    finalize: Any = weakref.finalize
    finalize._registry.clear()
    finalize._registered_with_atexit = False
    atexit.register(_leave, inherited_writers)


def _leave(inherited_writers: list[Any]) -> None:
    """`os._exit` would lose the code of a SystemExit, so Python ends as usual, with nothing left to tear down."""
    own = [one for one in gc.get_objects() if issubclass(type(one), WRITERS)]
    flush([sys.stdout, sys.stderr, *inherited_writers, *own])
    ctypes.pythonapi.Py_IncRef(
        ctypes.py_object([*sys.modules.values(), *map(vars, filter(None, sys.modules.values()))])
    )
    gc.freeze()
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # glibc passes the status, so C libraries' handlers are skipped too.
        libc.on_exit(libc._exit, None)
    sys.modules.clear()
