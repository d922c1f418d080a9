"""Stopping a program that keeps sending a request which the rerun refuses. Some agents would retry for minutes."""

import hashlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.history.records import NewAttempt

log = logging.getLogger("forkmind")

REFUSALS_BEFORE_STOP = 4  # The official SDKs try a request three times, and a program may go on after that.
_GRACE_S = 3
_POLL_S = 0.02


class RepeatStopper(Hook, Companion):
    """Counts the refusals of each request, and ends the program and its children when one has had too many."""

    def __init__(self) -> None:
        self._refusals: Counter[bytes] = Counter()
        self._launch: Launch | None = None
        self._stopping: threading.Thread | None = None

    @property
    def stopped(self) -> bool:
        return self._stopping is not None

    @contextmanager
    def around(self, launch: Launch, proxy: EmbeddedProxy) -> Iterator[None]:
        self._launch = launch
        try:
            yield
        finally:
            self._launch = None
            if self._stopping:
                self._stopping.join()

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if call.labels.unsent:
            self.note_refusal(call.path.encode() + call.content)

    def note_refusal(self, request: bytes) -> None:
        """Count a refusal. `request` is whatever tells this request from others."""
        key = hashlib.sha256(request).digest()
        self._refusals[key] += 1
        pid = self._launch.pid if self._launch else None
        if self._refusals[key] < REFUSALS_BEFORE_STOP or self.stopped or pid is None:
            return
        log.warning("The program has sent a refused request %s times, so it is being stopped.", REFUSALS_BEFORE_STOP)
        self._stopping = threading.Thread(target=end_process_tree, args=(pid,), name="forkmind-stop")
        self._stopping.start()


def end_process_tree(pid: int) -> None:
    """Ask the program and all below it to end, and then kill what has not. The agent may be a launcher's child."""
    import psutil

    try:
        program = psutil.Process(pid)
        processes = [program, *program.children(recursive=True)]
    except psutil.Error:
        return

    def has_ended(process: psutil.Process) -> bool:
        # Waiting for the program here would take its exit code away from whoever started it.
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True

    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + _GRACE_S
    while time.monotonic() < deadline and not all(map(has_ended, processes)):
        time.sleep(_POLL_S)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
