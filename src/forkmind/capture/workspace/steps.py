"""Tells which step a change to a file belongs to: the last call that had begun when the change was made.

So a step has what the program did with that step's reply. A scan runs while the program goes on, and may see changes
of the next step too. Each file's own time of change tells them apart.
"""

import asyncio
import sys
import time
from bisect import bisect_right
from collections.abc import Callable

from forkmind.capture.call import Call
from forkmind.capture.hooks import Hook
from forkmind.history.records import NewAttempt

_CLOCK_REALTIME_COARSE = 5  # Linux dates files by this clock, which lags by up to one tick of 1 to 10 ms.
_LONGEST_TICK_MS = 10


class StepTimes(Hook):
    """Notes when each call begins. Other threads may ask it about steps."""

    def __init__(self, on_call: Callable[[], None]) -> None:
        self._on_call = on_call
        self._beginnings = [(0, 0)]  # Each a time in nanoseconds, and the step that began then.

    @property
    def current_step(self) -> int:
        _, step = self._beginnings[-1]
        return step

    def step_at(self, time_ns: int) -> int:
        index = bisect_right(self._beginnings, max(time_ns, 0), key=lambda beginning: beginning[0])
        _, step = self._beginnings[index - 1]
        return step

    async def before_send(self, call: Call) -> None:
        step = call.labels.step
        if step is not None and step > self.current_step:
            self._beginnings.append((time.time_ns(), step))
            self._on_call()

    async def after_commit(self, call: Call, attempt: NewAttempt | None) -> None:
        """Let the clock of files pass the call's beginning. Only an answer that took less than a tick waits."""
        if sys.platform == "linux" and call.labels.step == self.current_step:
            began_ns, _ = self._beginnings[-1]
            for _ in range(_LONGEST_TICK_MS):
                if time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) >= began_ns:
                    return
                await asyncio.sleep(0.001)
