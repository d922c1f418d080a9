"""Running a program as if ForkMind were not there: same terminal, same signals, same exit code."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from forkmind.capture.launch.group_signals import GroupSignalDetector, can_witness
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
    """The exit code, or minus the signal that ended the program."""
    child: subprocess.Popen[bytes] | None = None
    witness: GroupSignalDetector | None = None
    received: list[int] = []

    def forward(number: int, _: object) -> None:
        if witness:
            received.append(number)
            signal.raise_signal(signal.SIGCHLD)  # Ends the wait in `_watch`.
        elif child is None:
            received.append(number)
        elif not (number in _FROM_KEYBOARD and owns_terminal()):  # The terminal told the child too.
            child.send_signal(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that we were told to ignore, as by nohup, stays ignored in the child.
    handled = [n for n in _FORWARDED if on_main_thread and signal.getsignal(n) != signal.SIG_IGN]
    with ExitStack() as undo:
        for number in handled:
            undo.callback(signal.signal, number, signal.signal(number, forward))
        if handled and can_witness():
            witness = undo.enter_context(closing(GroupSignalDetector(handled)))
        early, received = received, []
        child = _start(command, env=env, cwd=cwd, close_fds=False, stdout=2 if stdout_to_stderr else None)
        on_start(child.pid)
        for number in early if witness else (*early, *received):
            child.send_signal(number)
        if witness:
            _watch(child, witness, received)
        return child.wait()


def shell_code(status: int) -> int:
    """128 plus the signal, for a program that one ended."""
    return 128 - status if status < 0 else status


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


def _watch(child: "subprocess.Popen[bytes]", witness: GroupSignalDetector, received: list[int]) -> None:
    """Until it ends, passes on those of the signals received that it did not get itself."""
    waited = {signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, waited)
    try:
        while child.poll() is None:
            while received:
                number = received.pop(0)
                if not (witness.went_to_group(number) and _is_in_our_group(child)):
                    child.send_signal(number)
            _follow_suspension(child)
            if signal.sigtimedwait(waited, 0.2) is None and not received:
                witness.nothing_came()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow_suspension(child: "subprocess.Popen[bytes]") -> None:
    """A program in raw mode suspends itself on Ctrl-Z, and a shell with job control waits for us to do so."""
    with suppress(OSError):
        stop = os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOHANG)
        if stop and stop.si_status == signal.SIGTSTP and owns_terminal() and os.getpgid(os.getppid()) != os.getpgrp():
            os.kill(os.getpid(), signal.SIGTSTP)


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
