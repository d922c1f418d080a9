"""Finding and killing the processes that agents have started: by descent, or by a mark in their environment.

psutil is imported where it is used, so that a program which is never killed does not pay for it.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process


def descendants(pids: Iterable[int]) -> "dict[int, list[Process]]":
    """Return all the processes below each of these, from one look at the system."""
    import psutil

    children = defaultdict(list)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            children[process.ppid()].append(process)
    found = {}
    for pid in pids:
        below = list(children[pid])
        for process in below:  # It grows as it is walked.
            below += children[process.pid]
        found[pid] = below
    return found


def belongs_to(process: "Process", owners: Collection[int], below: int | None = None) -> bool:
    """Return whether a process is one of `owners`, descends from one, or is in the session of one.

    With `below`, that process and its ancestors are not considered.
    """
    import psutil

    ancestor: Process | None = process
    with suppress(psutil.Error, OSError):
        while ancestor and ancestor.pid != below:
            if ancestor.pid in owners or os.getsid(ancestor.pid) in owners:
                return True
            ancestor = ancestor.parent()
    return False


def kill_all(processes: "Iterable[Process]") -> None:
    """Kill those that still run. psutil leaves alone a new process that has been given an old one's id."""
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def kill_marked(variable: str, *values: str, sparing: Collection[int] = ()) -> None:
    """Kill every process that was started with one of these values in an environment variable.

    That reaches those too that left their process group. It looks again, since they may be starting others.
    Whatever belongs to a process in `sparing` is left.
    """
    for _ in range(50):
        pids = [process.pid for process in _marked(variable, values) if not belongs_to(process, sparing)]
        if not pids:
            return
        for pid in pids:
            with suppress(OSError):
                if os.getsid(pid) == pid:
                    os.killpg(pid, signal.SIGKILL)
                else:
                    os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _marked(variable: str, values: tuple[str, ...]) -> "list[Process]":
    import psutil

    marked = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(variable) in values and process.pid != os.getpid():
                marked.append(process)
    return marked
