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


def can_detect_group_signals() -> bool:
    return sys.platform == "linux" and Path("/proc/self/status").exists() and bool(shutil.which("cat", path=os.defpath))


class GroupSignalDetector:
    """Keeps an idle process in this process's group, and learns from it which signals the whole group got."""

    def __init__(self, numbers: Collection[int]) -> None:
        self._numbers = numbers
        self._seen: set[int] = set()
        self._idle = self._start_idle_process()

    def _start_idle_process(self) -> "subprocess.Popen[bytes]":
        """It inherits the blocked signals, and waits for input that never comes."""
        old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._numbers)
        try:
            return subprocess.Popen(["cat"], env={}, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)

    def _pending_signals(self) -> set[int]:
        status = Path(f"/proc/{self._idle.pid}/status").read_text()
        hex_digits = status.partition("ShdPnd:")[2].split()[0]
        bits = int(hex_digits, 16)  # The lowest is signal 1.
        return {number for number in self._numbers if bits & (1 << (number - 1))}

    def _collect(self) -> None:
        """Note the idle process's pending signals. Only a new process forgets them, so it is then replaced."""
        pending = self._pending_signals()
        has_died = self._idle.poll() is not None
        if pending or has_died:
            self._seen |= pending
            replacement = self._start_idle_process()
            self.close()
            self._idle = replacement

    def went_to_group(self, number: int) -> bool:
        """Whether the whole group got this signal. Ask once for each signal that this process gets."""
        self._collect()
        seen = number in self._seen
        self._seen.discard(number)
        return seen

    def nothing_came(self) -> None:
        """Say that this process waited and got no signal. So those seen earlier were for the idle process alone."""
        self._seen.clear()
        self._collect()

    def close(self) -> None:
        with self._idle:
            self._idle.kill()
