"""Running a program as if ForkMind were not there: same terminal, same signals, same exit code."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from forkmind.capture.witness import Witness, can_witness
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
    received: list[int] = []
    watched = can_witness()

    def forward(number: int, _: object) -> None:
        if child is None or watched:
            received.append(number)
        elif not (number in _FROM_KEYBOARD and owns_terminal()):  # The terminal told the child too.
            child.send_signal(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that we were told to ignore, as by nohup, stays ignored in the child.
    handled = [n for n in _FORWARDED if on_main_thread and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, forward) for number in handled}
    try:
        child = _start(command, env=env, cwd=cwd, close_fds=False, stdout=2 if stdout_to_stderr else None)
        on_start(child.pid)
        if handled and watched:
            _watch(child, handled, received)
        for number in received:
            child.send_signal(number)
        code = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return 128 - code if code < 0 else code


def _start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    try:
        try:
            return subprocess.Popen(command, **options)
        except OSError as error:
            if error.errno != errno.ENOEXEC or sys.platform == "win32":
                raise
        return subprocess.Popen(["/bin/sh", "-c", 'exec "$@"', "sh", *command], **options)  # A script without `#!`.
    except OSError as error:
        raise CannotRunError(command[0], error) from error


def _watch(child: "subprocess.Popen[bytes]", numbers: list[int], received: list[int]) -> None:
    """Until it ends, passes on what it did not get itself. `received` has the signals that another thread took."""
    waited = {*numbers, signal.SIGCHLD}
    with closing(Witness(numbers)) as witness:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, waited)
        try:
            while child.poll() is None:
                while received:
                    number = received.pop(0)
                    if not (witness.went_to_group(number) and _is_in_our_group(child)):
                        child.send_signal(number)
                with suppress(ChildProcessError):
                    if os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOHANG) and owns_terminal():
                        os.kill(os.getpid(), signal.SIGTSTP)  # It suspended itself, and the shell waits for us.
                sent = signal.sigtimedwait(waited, 0.2)
                # After a stop that outlasts the timeout, some Pythons return uninitialised memory and not None.
                received += [sent.si_signo] if sent and sent.si_signo in numbers else []
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _is_in_our_group(child: "subprocess.Popen[bytes]") -> bool:
    return child.returncode is None and os.getpgid(child.pid) == os.getpgrp()


def owns_terminal() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
