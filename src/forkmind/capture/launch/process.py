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

from forkmind.capture.launch import windows
from forkmind.capture.launch.group_signals import GroupSignalDetector, can_detect_group_signals
from forkmind.errors import ForkMindError

_FORWARDED_NAMES = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FORWARDED = tuple(getattr(signal, name) for name in _FORWARDED_NAMES if hasattr(signal, name))
_FROM_KEYBOARD = tuple(getattr(signal, name) for name in ("SIGINT", "SIGQUIT") if hasattr(signal, name))
_WATCH_INTERVAL_S = 0.2


class CannotRunError(ForkMindError):
    """A program could not be started. The exit code is the one that a shell gives."""

    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        remedy = "Check its name and PATH." if missing else "Check that it is executable, or name its interpreter."
        super().__init__(f"Cannot run {program!r}: {error.strerror}. {remedy}")
        self.exit_code = 127 if missing else 126


def find_program(program: str, env: Mapping[str, str], cwd: Path) -> None:
    """Raise if there is no such program, so that a mistyped name leaves no empty run behind."""
    if not ((cwd / program).exists() or shutil.which(program, path=env.get("PATH"))):
        raise CannotRunError(program, FileNotFoundError(errno.ENOENT, "there is no such program"))


def run_process(
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    *,
    stdin: int | None = None,
    stdout: int | None = None,
    stderr: int | None = None,
    on_start: Callable[[int], None] = lambda pid: None,
) -> int:
    """Run a program to its end, and pass on our signals. Returns its exit code, or minus the signal that ended it."""
    child: subprocess.Popen[bytes] | None = None
    detector: GroupSignalDetector | None = None
    received: list[int] = []  # Signals that are still to be passed on.

    def forward(number: int, _: object) -> None:
        if detector:
            received.append(number)
            signal.raise_signal(signal.SIGCHLD)  # Ends the wait in `_watch`.
        elif child is None:
            received.append(number)
        elif not (number in _FROM_KEYBOARD and owns_terminal()):  # The terminal told the child too.
            child.send_signal(number)

    handled = _signals_to_forward()
    with ExitStack() as undo:
        for number in handled:
            old_handler = signal.signal(number, forward)
            undo.callback(signal.signal, number, old_handler)
        if handled and can_detect_group_signals():
            detector = undo.enter_context(closing(GroupSignalDetector(handled)))

        # Signals from before the start cannot have reached the child, wherever they were sent.
        before_start = received
        received = []
        child = _start(command, env=env, cwd=cwd, close_fds=False, stdin=stdin, stdout=stdout, stderr=stderr)
        on_start(child.pid)
        for number in before_start:
            child.send_signal(number)

        if detector:
            _watch(child, detector, received)
        else:
            for number in received:  # These came while it was starting.
                child.send_signal(number)
        return child.wait()


def _signals_to_forward() -> list[int]:
    if threading.current_thread() is not threading.main_thread():  # Only that one can set handlers.
        return []
    # A signal that we were told to ignore, as by nohup, stays ignored in the child.
    return [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]


def shell_code(status: int) -> int:
    """The exit code that a shell would show. If a signal ended the program, that is 128 plus its number."""
    return 128 - status if status < 0 else status


def _start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    try:
        if sys.platform == "win32":
            return subprocess.Popen(windows.command_line(command, options["env"], options["cwd"]), **options)
        try:
            return subprocess.Popen(command, **options)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
        return subprocess.Popen(["/bin/sh", "-c", 'exec "$@"', "sh", *command], **options)  # A script without `#!`.
    except OSError as error:
        raise CannotRunError(command[0], error) from error


def _watch(child: "subprocess.Popen[bytes]", detector: GroupSignalDetector, received: list[int]) -> None:
    """Wait for the child to end. Meanwhile, pass on each signal in `received` that it did not get itself."""
    waited = {signal.SIGCHLD}
    old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, waited)
    try:
        while child.poll() is None:
            while received:
                number = received.pop(0)
                child_got_it = detector.went_to_group(number) and _is_in_our_group(child)
                if not child_got_it:
                    child.send_signal(number)
            _follow_suspension(child)
            timed_out = signal.sigtimedwait(waited, _WATCH_INTERVAL_S) is None
            if timed_out and not received:
                detector.nothing_came()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)


def _follow_suspension(child: "subprocess.Popen[bytes]") -> None:
    """Suspend this process if the child has suspended itself.

    A program in raw mode does that on Ctrl-Z, and a shell with job control then waits for us to do the same.
    """
    with suppress(OSError):
        stop = os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WNOHANG)
        if stop is None or stop.si_status != signal.SIGTSTP or not owns_terminal():
            return
        has_job_control = os.getpgid(os.getppid()) != os.getpgrp()
        if has_job_control:
            os.kill(os.getpid(), signal.SIGTSTP)


def _is_in_our_group(child: "subprocess.Popen[bytes]") -> bool:
    return child.returncode is None and os.getpgid(child.pid) == os.getpgrp()


def owns_terminal() -> bool:
    """Whether this process is in its terminal's foreground group, which gets Ctrl-C."""
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
