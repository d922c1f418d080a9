"""The masks that came with a shared run. A stranger wrote these regular expressions, so they get only so much time."""

import logging
import time
from collections.abc import Sequence

from forkmind.errors import InputError
from forkmind.masking.patterns import compile_pattern

log = logging.getLogger("forkmind")

_START_SECONDS = 1.0
_SECONDS_PER_CHARACTER = 2e-6  # What each text adds to the time that is left. A plain pattern takes far less.


class ReceivedMasks:
    """Applies the masks until they have used up their time. Without them a request can only fail to match."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._seconds_left = _START_SECONDS
        self._patterns = []
        for pattern in patterns:
            started = time.thread_time()
            try:
                self._patterns.append(compile_pattern(pattern))
            except InputError:
                log.warning("The run's mask %a cannot be used, and is left out.", pattern[:80])
            self._seconds_left -= time.thread_time() - started
            if self._seconds_left <= 0:
                self._give_up()
                return

    def apply(self, text: str, mask: str) -> str:
        self._seconds_left += len(text) * _SECONDS_PER_CHARACTER
        masked = text
        for pattern in self._patterns:
            started = time.thread_time()
            try:
                masked = pattern.sub(lambda match: mask if match[0] else "", masked, timeout=max(self._seconds_left, 0))
            except (TimeoutError, MemoryError):
                self._give_up()
                return text
            self._seconds_left -= time.thread_time() - started
            if len(masked) > len(mask) * len(text):  # A mask that matches in masks grows with each pattern.
                self._give_up()
                return text
        return masked

    def _give_up(self) -> None:
        self._patterns = []
        log.warning("The masks that came with the run take too long, and are left out. Give masks of your own.")
