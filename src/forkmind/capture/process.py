"""Running a program as if ForkMind were not there: same terminal, same signals, same exit code."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from forkmind.errors import ForkMindError

_NAMES = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FORWARDED = tuple(getattr(signal, name) for name in _NAMES if hasattr(signal, name))
_FROM_KEYBOARD = _FORWARDED[:2] if sys.platform != "win32" else _FORWARDED[:1]


class CannotRunError(ForkMindError):
    """With the exit code that a shell gives."""

    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        remedy = "Check its name and PATH." if missing else "Check that it is executable, or name its interpreter."
        super().__init__(f"Cannot run {program!r}: {error.strerror}. {remedy}")
        self.exit_code = 127 if missing else 126


def find_program(program: str, env: Mapping[str, str], cwd: Path) -> None:
    """Raises for a mistyped name, so that it leaves no empty run behind."""
    if not ((cwd / program).exists() or shutil.which(program, path=env.get("PATH"))):
        raise CannotRunError(program, FileNotFoundError(errno.ENOENT, "there is no such program"))


def run_process(
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    stdout_to_stderr: bool = False,
    on_start: Callable[[int], None] = lambda pid: None,
) -> int:
    """The exit code, or 128 plus the signal that ended the program."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        elif not (number in _FROM_KEYBOARD and _owns_terminal()):  # The terminal told the child too.
            child.send_signal(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that we were told to ignore, as by nohup, stays ignored in the child.
    handled = [n for n in _FORWARDED if on_main_thread and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, forward) for number in handled}
    try:
        try:
            child = subprocess.Popen(command, env=env, cwd=cwd, close_fds=False, stdout=2 if stdout_to_stderr else None)
        except OSError as error:
            raise CannotRunError(command[0], error) from error
        on_start(child.pid)
        for number in early:
            child.send_signal(number)
        if handled and sys.platform == "linux":
            _forward_unless_from_terminal(child, handled)
        code = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return 128 - code if code < 0 else code


def _forward_unless_from_terminal(child: "subprocess.Popen[bytes]", numbers: list[int]) -> None:
    """Linux says who sent a signal, so `kill -INT` is told apart from Ctrl-C."""
    waited = {*numbers, signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, waited)
    try:
        while child.poll() is None:
            sent = signal.sigtimedwait(waited, 0.2)
            # After a stop that outlasts the timeout, some Pythons return uninitialised memory and not None.
            if sent and sent.si_signo in numbers and (sent.si_code <= 0 or sent.si_signo not in _FROM_KEYBOARD):
                child.send_signal(sent.si_signo)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _owns_terminal() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
