"""Stopping reruns: when they have spent what they may, or when the user has had enough."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.capture.launch.companions import Companion, Launch
from forkmind.capture.launch.embedded_proxy import EmbeddedProxy
from forkmind.errors import InputError
from forkmind.history.records import NewAttempt
from forkmind.timetravel.rerun.playback import refuse
from forkmind.timetravel.rerun.repeat_stopper import end_process_tree

_INTERRUPTED = "The reruns were interrupted."
_POLL_S = 0.05


class RerunControl:
    """The spending and the stop signal of any number of reruns. Any thread may use it."""

    def __init__(self, *, max_calls: int | None = None, max_cost: float | None = None) -> None:
        if (max_calls is not None and max_calls < 0) or (max_cost is not None and not max_cost >= 0):
            raise InputError("A limit on calls or on cost must be 0 or more.", options=("max_calls", "max_cost"))
        self.calls = 0
        self.cost = 0.0
        self.stopped_because: str | None = None
        self.interrupted = threading.Event()
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._lock = threading.Lock()

    def interrupt(self) -> None:
        """End the programs and the checks that are running, and let no more calls go out."""
        self.stopped_because = _INTERRUPTED
        self.interrupted.set()

    def admit_call(self) -> str | None:
        """Count a call that is about to go upstream, or say why it may not."""
        with self._lock:
            if self.stopped_because:
                return self.stopped_because
            if self._max_calls is not None and self.calls >= self._max_calls:
                self.stopped_because = f"The limit of {self._max_calls} live calls was reached."
            elif self._max_cost is not None and self.cost >= self._max_cost:
                self.stopped_because = f"The limit of ${self._max_cost:g} was reached."
            else:
                self.calls += 1
            return self.stopped_because

    def add_cost(self, cost: float) -> None:
        with self._lock:
            self.cost += cost

    @contextmanager
    def watching(self, pid_of: Callable[[], int | None]) -> Iterator[None]:
        """During the block, an interruption ends the process that `pid_of` names once it has started."""
        has_ended = threading.Event()

        def watch() -> None:
            while not has_ended.wait(_POLL_S):
                if self.interrupted.is_set() and (pid := pid_of()):
                    end_process_tree(pid)
                    return

        watcher = threading.Thread(target=watch, name="forkmind-interrupt", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            has_ended.set()
            watcher.join()


class ControlledRerun(Hook, Companion):
    """Holds one execution to a control. As a hook, it stands after those that answer from the recording."""

    def __init__(self, control: RerunControl) -> None:
        self.refusal: str | None = None
        self._control = control

    def around(self, launch: Launch, proxy: EmbeddedProxy) -> AbstractContextManager[None]:
        return self._control.watching(lambda: launch.pid)

    async def before_send(self, call: Call) -> None:
        if not call.answer and (reason := self._control.admit_call()):
            self.refusal = reason
            refuse(call, reason)

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        if attempt and attempt.meta.cost:
            self._control.add_cost(attempt.meta.cost)
