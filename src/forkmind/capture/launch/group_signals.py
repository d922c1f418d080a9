"""Telling a signal to the whole process group, such as Ctrl-C, from one to this process alone. Linux only.

A signal does not say where it was sent. So an idle member of the group keeps them blocked, and /proc shows what is
pending for it. The kernel signals a group's newest members first.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path


def can_witness() -> bool:
    return sys.platform == "linux" and Path("/proc/self/status").exists() and bool(shutil.which("cat", path=os.defpath))


class GroupSignalDetector:
    def __init__(self, numbers: Collection[int]) -> None:
        self._numbers, self._seen = numbers, set[int]()
        self._idle = self._start()

    def _start(self) -> "subprocess.Popen[bytes]":
        before = signal.pthread_sigmask(signal.SIG_BLOCK, self._numbers)
        try:
            return subprocess.Popen(["cat"], env={}, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _collect(self) -> None:
        mask = int(Path(f"/proc/{self._idle.pid}/status").read_text().partition("ShdPnd:")[2].split()[0], 16)
        pending = {one for one in self._numbers if mask >> (one - 1) & 1}
        if pending or self._idle.poll() is not None:  # Only a new process forgets them.
            self._seen |= pending
            following = self._start()
            self.close()
            self._idle = following

    def went_to_group(self, number: int) -> bool:
        """Ask once for each signal that this process gets."""
        self._collect()
        seen = number in self._seen
        self._seen.discard(number)
        return seen

    def nothing_came(self) -> None:
        """What it had seen before that wait was sent to it alone."""
        self._seen.clear()
        self._collect()

    def close(self) -> None:
        with self._idle:
            self._idle.kill()
