"""Runs several server processes on one listening socket. One that dies is replaced, and all end with their parent."""

import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from forkmind.errors import ForkMindError, InputError

log = logging.getLogger("forkmind")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A worker that dies this soon after its start is replaced after a pause, so that a lasting fault does not spin.
_EARLY_DEATH_S = 5
_RESTART_PAUSE_S = 1


def run_workers(
    count: int, serve: Callable[[], None], *, on_started: Callable[[], None], on_stop: Callable[[], None]
) -> None:
    """Call `serve` in `count` forked processes, and return when a signal has ended them all.

    No thread may be running and no database connection open, since neither survives a fork.
    """
    if not hasattr(os, "fork"):
        raise InputError(
            "Several workers need fork(2), which Windows lacks. Start several servers on their own ports.",
            options=("workers",),
        )
    pool = _WorkerPool(serve, on_stop)
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, pool.stop)
    for _ in range(count):
        pool.start_worker()
    on_started()
    pool.replace_workers_until_stopped()


class _WorkerPool:
    """The worker processes, as their parent keeps track of them."""

    def __init__(self, serve: Callable[[], None], on_stop: Callable[[], None]) -> None:
        self._serve = serve
        self._on_stop = on_stop
        self._start_times: dict[int, float] = {}  # By the pid of each worker that has not been reaped.
        self._stopping = False
        # Nothing is written to this pipe. Only the parent holds its write end, so a read returns when the parent dies.
        self._pipe_read_end, self._pipe_write_end = os.pipe()

    def start_worker(self) -> None:
        # Signals wait until the worker is listed, so that `stop` cannot miss it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        if not self._stopping:
            pid = os.fork()
            if pid == 0:
                os.close(self._pipe_write_end)
                _be_worker(self._serve, self._pipe_read_end)
            self._start_times[pid] = time.monotonic()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)

    def stop(self, signal_number: int, _frame: object) -> None:
        """Handle a signal by passing it on to every worker."""
        self._stopping = True
        self._on_stop()
        for pid in self._start_times:
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)

    def replace_workers_until_stopped(self) -> None:
        while self._start_times:
            pid, status = os.wait()
            started_at = self._start_times.pop(pid, None)
            if started_at is None or self._stopping:
                continue
            log.error("A worker ended with %d, and is replaced.", os.waitstatus_to_exitcode(status))
            if time.monotonic() - started_at < _EARLY_DEATH_S:
                time.sleep(_RESTART_PAUSE_S)
            self.start_worker()


def _be_worker(serve: Callable[[], None], parent_pipe: int) -> NoReturn:
    """Serve in a process that has just been forked, and then exit without returning into the parent's code."""

    def end_with_parent() -> None:
        os.read(parent_pipe, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    try:
        os.setsid()  # So that Ctrl-C arrives once, from the parent.
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        threading.Thread(target=end_with_parent, daemon=True).start()
        serve()
    except ForkMindError as error:
        log.error("%s", error)
        os._exit(1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
