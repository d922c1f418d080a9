"""Only the forking thread survives a fork. So every other must be idle, and one whose pool can be reset."""

import fnmatch
import queue
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from forkmind.livebranch.agent.link import BranchError

# Threads that nothing waits for, or that start again by themselves after a fork.
_HARMLESS = ("TMonitor", "Otel*")
_LOOK_AGAIN_S = 0.001


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _module_of(thread: Any) -> str | None:
    """That of the code which the thread was started to run."""
    return getattr(getattr(thread, "_target", None) or type(thread), "__module__", None)


def _executor_of(thread: Any) -> Any:
    return thread._args[0]() if _module_of(thread) == "concurrent.futures.thread" else None


def _is_anyio(thread: Any) -> bool:
    return hasattr(thread, "idle_workers")


def _is_idle(thread: Any, frame: FrameType | None) -> bool:
    if _is_anyio(thread):
        return thread in thread.idle_workers
    executor = _executor_of(thread)
    waits = frame is not None and frame.f_code.co_name == "_worker"
    return executor is not None and waits and executor._work_queue.empty()


def _release_stream_waiter(frame: FrameType | None) -> None:
    """A streaming LangGraph parks a worker on its queue for the whole run, and parks another when it is woken."""
    for one in _stack(frame):
        if one.f_code.co_name == "wait" and one.f_globals.get("__name__") == "langgraph._internal._queue":
            one.f_locals["self"]._count.release()


def _described(thread: threading.Thread, frame: FrameType | None) -> str:
    own = (
        one
        for one in _stack(frame)
        if one.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names
    )
    at = next(own, frame)
    return (
        f"{thread.name} (in {at.f_code.co_name}, {Path(at.f_code.co_filename).name}:{at.f_lineno})"
        if at
        else thread.name
    )


def _refusal(busy: list[threading.Thread], frames: dict[int, FrameType]) -> BranchError:
    named = "; ".join(_described(one, frames.get(one.ident or 0)) for one in busy)
    remedy = (
        "Let them finish first. If no child needs them, name them in `ignore_threads` or FORKMIND_LIVE_IGNORE_THREADS."
    )
    if any(_module_of(one) == "aiosqlite.core" for one in busy):  # It never finishes, and a child would wait for it.
        remedy = (
            "Close aiosqlite's connections. In place of AsyncSqliteSaver, use InMemorySaver or a synchronous graph."
        )
    return BranchError(f"These threads are busy, and would not exist in a child: {named}. {remedy}")


def idle_workers(ignored: Sequence[str], patience_s: float) -> list[Any]:
    """Waits for pools to finish their work. Raises when any other thread stays."""
    if threading.current_thread() is not threading.main_thread():
        raise BranchError(
            f"This is the worker thread {threading.current_thread().name}, and MainThread, "
            f"which is busy waiting for it, "
            "would not exist in a child. Branch from the main thread: in LangGraph, between steps and not in a tool."
        )
    deadline, quiet = time.monotonic() + patience_s, False
    while True:
        frames, patterns = sys._current_frames(), (*_HARMLESS, *ignored)
        others = [
            one
            for one in threading.enumerate()
            if one is not threading.main_thread() and one.ident in frames
            if not any(fnmatch.fnmatchcase(name, it) for it in patterns for name in (one.name, type(one).__name__))
        ]
        busy = [one for one in others if not _is_idle(one, frames.get(one.ident or 0))]
        if not others or (quiet and not busy):  # Twice, since a worker may just have taken its work.
            return [one if _is_anyio(one) else _executor_of(one) for one in others]
        quiet = not busy
        if busy and time.monotonic() > deadline:
            raise _refusal(busy, frames)
        for one in busy:
            _release_stream_waiter(frames.get(one.ident or 0))
        time.sleep(_LOOK_AGAIN_S)


def reset_pools(workers: list[Any]) -> None:
    """After a fork. Each pool then starts new threads as it needs them."""
    for pool in filter(None, workers):
        if _is_anyio(pool):
            pool.workers.clear()
            pool.idle_workers.clear()
        else:
            pool._threads, pool._work_queue, pool._idle_semaphore = set(), queue.SimpleQueue(), threading.Semaphore(0)
