"""Several server processes on one listening socket. One that dies is replaced, and all end with their parent."""

import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from forkmind.errors import ForkMindError, InputError

log = logging.getLogger("forkmind")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TOO_SOON_S = 5


def _work(serve: Callable[[], None], parent_alive: int) -> None:
    def end_with_parent() -> None:
        os.read(parent_alive, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    try:
        os.setsid()  # So that Ctrl-C arrives once, from the parent.
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        threading.Thread(target=end_with_parent, daemon=True).start()
        serve()
    except BaseException as error:
        log.error("%s", error) if isinstance(error, ForkMindError) else traceback.print_exc()
        os._exit(1)
    os._exit(0)


def run_workers(
    count: int, serve: Callable[[], None], on_started: Callable[[], None], on_stop: Callable[[], None]
) -> None:
    """Call it with no thread running and no database connection open."""
    if not hasattr(os, "fork"):
        raise InputError("--workers needs fork(2), which Windows lacks. Start several servers on their own ports.")
    (alive, held), started, stopping = os.pipe(), dict[int, float](), False

    def start() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        if not stopping:
            if not (pid := os.fork()):
                os.close(held)
                _work(serve, alive)
            started[pid] = time.monotonic()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)

    def stop(number: int, _: object) -> None:
        nonlocal stopping
        stopping = True
        on_stop()
        for pid in started:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    for number in _SIGNALS:
        signal.signal(number, stop)
    for _ in range(count):
        start()
    on_started()
    while started:
        pid, status = os.wait()
        if (since := started.pop(pid, None)) is not None and not stopping:
            log.error("A worker ended with %d, and is replaced.", os.waitstatus_to_exitcode(status))
            time.sleep(1 if time.monotonic() - since < _TOO_SOON_S else 0)
            start()
