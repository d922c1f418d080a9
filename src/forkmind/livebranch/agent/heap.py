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
    """Find every object of these types.

    This visits all objects, which unshares their pages. So it is used only when a descriptor says that one exists.
    """
    was_frozen = gc.get_freeze_count() > 0
    gc.unfreeze()
    instances = [candidate for candidate in gc.get_objects() if issubclass(type(candidate), kinds)]
    if was_frozen:
        gc.freeze()
    return instances


def flush(streams: Iterable[Any]) -> None:
    """Flush each stream that can be flushed."""
    for stream in streams:
        with suppress(Exception):
            stream.flush()


def disown_finalizers(inherited_writers: list[Any]) -> None:
    """Forget the parent's exit handlers and finalizers. What a child registers from now on still runs."""
    atexit._clear()
    finalize: Any = weakref.finalize
    finalize._registry.clear()
    finalize._registered_with_atexit = False
    atexit.register(_exit_without_teardown, inherited_writers)


def _exit_without_teardown(inherited_writers: list[Any]) -> None:
    """Flush a child's files at its exit, and keep Python from finalizing any other object.

    `os._exit` would lose the code of a SystemExit. So Python ends as usual, but finds nothing left to tear down.
    """
    own_writers = [candidate for candidate in gc.get_objects() if issubclass(type(candidate), WRITERS)]
    flush([sys.stdout, sys.stderr, *inherited_writers, *own_writers])
    modules = list(sys.modules.values())
    namespaces = [vars(module) for module in modules if module]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([*modules, *namespaces]))  # A reference that is never given up.
    gc.freeze()
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # glibc passes the status, so C libraries' handlers are skipped too.
        libc.on_exit(libc._exit, None)
    sys.modules.clear()
