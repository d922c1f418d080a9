"""Threads across a fork.

Only the forking thread survives a fork. So every other must be an idle worker of a pool that can be reset.
"""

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


def wait_for_idle_pools(ignore_threads: Sequence[str], patience_s: float) -> list[Any]:
    """Wait until every other thread is an idle worker, and return their pools for `reset_pools`.

    Raises BranchError when a thread stays busy.
    """
    if threading.current_thread() is not threading.main_thread():
        raise BranchError(
            f"This is the worker thread {threading.current_thread().name}, and MainThread, "
            f"which is busy waiting for it, "
            "would not exist in a child. Branch from the main thread: in LangGraph, between steps and not in a tool."
        )
    ignored_patterns = (*_HARMLESS, *ignore_threads)
    deadline = time.monotonic() + patience_s
    were_idle = False
    while True:
        frames = sys._current_frames()
        others = _other_threads(frames, ignored_patterns)
        busy = [thread for thread in others if not _is_idle(thread, frames.get(thread.ident or 0))]
        if not others:
            return []
        if were_idle and not busy:  # They are looked at twice, since a worker may just have taken its work.
            return [_pool_of(thread) for thread in others]
        were_idle = not busy
        if busy and time.monotonic() > deadline:
            raise _refusal(busy, frames)
        for thread in busy:
            _release_stream_waiter(frames.get(thread.ident or 0))
        time.sleep(_LOOK_AGAIN_S)


def reset_pools(pools: list[Any]) -> None:
    """Make pools forget their threads, after a fork. Each then starts new ones as it needs them."""
    for pool in pools:
        if not pool:  # The executor has been collected.
            continue
        if _is_anyio(pool):
            pool.workers.clear()
            pool.idle_workers.clear()
        else:
            pool._threads = set()
            pool._work_queue = queue.SimpleQueue()
            pool._idle_semaphore = threading.Semaphore(0)


def _other_threads(frames: dict[int, FrameType], ignored_patterns: Sequence[str]) -> list[threading.Thread]:
    """Return the threads that run beside the main one, but for those whose name or class is ignored."""
    others = []
    for thread in threading.enumerate():
        if thread is threading.main_thread() or thread.ident not in frames:
            continue
        names = (thread.name, type(thread).__name__)
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in ignored_patterns for name in names):
            others.append(thread)
    return others


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield a frame and its callers, innermost first."""
    while frame:
        yield frame
        frame = frame.f_back


def _module_of(thread: Any) -> str | None:
    """Return the module of the code that a thread was started to run."""
    code = getattr(thread, "_target", None) or type(thread)
    return getattr(code, "__module__", None)


def _executor_of(thread: Any) -> Any:
    """Return the ThreadPoolExecutor that a thread works for, or None."""
    if _module_of(thread) != "concurrent.futures.thread":
        return None
    weak_reference = thread._args[0]
    return weak_reference()


def _is_anyio(thread: Any) -> bool:
    return hasattr(thread, "idle_workers")


def _pool_of(thread: Any) -> Any:
    """Return what holds a worker's pool. Each of AnyIO's workers holds the pool's lists itself."""
    return thread if _is_anyio(thread) else _executor_of(thread)


def _is_idle(thread: Any, frame: FrameType | None) -> bool:
    if _is_anyio(thread):
        return thread in thread.idle_workers
    executor = _executor_of(thread)
    waits_for_work = frame is not None and frame.f_code.co_name == "_worker"
    return executor is not None and waits_for_work and executor._work_queue.empty()


def _release_stream_waiter(innermost: FrameType | None) -> None:
    """Wake the worker that a streaming LangGraph parks on its queue for the whole run. It parks another later."""
    for frame in _stack(innermost):
        if frame.f_code.co_name == "wait" and frame.f_globals.get("__name__") == "langgraph._internal._queue":
            frame.f_locals["self"]._count.release()


def _frame_to_show(innermost: FrameType) -> FrameType:
    """Return the innermost frame outside the standard library, or else the innermost of all."""
    for frame in _stack(innermost):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in sys.stdlib_module_names:
            return frame
    return innermost


def _describe(thread: threading.Thread, innermost: FrameType | None) -> str:
    if innermost is None:
        return thread.name
    frame = _frame_to_show(innermost)
    return f"{thread.name} (in {frame.f_code.co_name}, {Path(frame.f_code.co_filename).name}:{frame.f_lineno})"


def _refusal(busy: list[threading.Thread], frames: dict[int, FrameType]) -> BranchError:
    listed = "; ".join(_describe(thread, frames.get(thread.ident or 0)) for thread in busy)
    remedy = (
        "Let them finish first. If no child needs them, name them in `ignore_threads` or FORKMIND_LIVE_IGNORE_THREADS."
    )
    # aiosqlite's thread never finishes, and a child would wait for it.
    if any(_module_of(thread) == "aiosqlite.core" for thread in busy):
        remedy = (
            "Close aiosqlite's connections. In place of AsyncSqliteSaver, use InMemorySaver or a synchronous graph."
        )
    return BranchError(f"These threads are busy, and would not exist in a child: {listed}. {remedy}")
