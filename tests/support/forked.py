"""Runs the `forkmind` command, or pytest, in a process that is forked with its imports already done.

It is a real process, with its own environment, signals, file descriptors and exit status. Only Python's start-up is
skipped. The fork comes from multiprocessing's fork server, since a test's own process has threads and open databases.
"""

import atexit
import functools
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import forkserver, reduction
from pathlib import Path
from unittest import mock

import pytest

from forkmind.cli import main
from tests.support import ROOT
from tests.support.quick import skip_if_quick

_CONTEXT = multiprocessing.get_context("forkserver")
_STARTING = threading.Lock()
_ENTRY_POINTS = {"forkmind": main, "pytest": pytest.main}


class ForkedCommand:
    """A running command, with the part of `subprocess.Popen` that tests use. The streams are open files."""

    def __init__(self, args, *, cwd, env, stdin, stdout, stderr, program="forkmind"):
        self.args = args
        descriptors = [_Descriptor(stream.fileno()) for stream in (stdin, stdout, stderr)]
        command = (program, args, cwd, env, descriptors)
        self._process = _CONTEXT.Process(target=_become_command, args=command, daemon=True)
        with _STARTING:
            _start_fork_server()
            self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        # multiprocessing reads the status from a pipe, and reads every other process's too when it starts one.
        with _STARTING:
            return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        if not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run(args, *, cwd, env, stdin, program="forkmind"):
    """Returns what `subprocess.run` would, once the command has ended and its output is closed."""
    skip_if_quick()
    their_stdin, our_stdin = _pipe()
    our_stdout, their_stdout = _pipe()
    our_stderr, their_stderr = _pipe()
    with their_stdin, their_stdout, their_stderr:
        streams = {"stdin": their_stdin, "stdout": their_stdout, "stderr": their_stderr}
        command = ForkedCommand(args, cwd=cwd, env=env, program=program, **streams)
    with our_stdout, our_stderr, ThreadPoolExecutor(3) as pool:
        try:
            pool.submit(_write_and_close, our_stdin, stdin)
            stdout = pool.submit(our_stdout.read)
            stderr = pool.submit(our_stderr.read)
            return subprocess.CompletedProcess(args, command.wait(), stdout.result(), stderr.result())
        finally:
            command.kill()  # It still runs if the test timed out.


def _pipe():
    reading_end, writing_end = os.pipe()
    return os.fdopen(reading_end, "rb"), os.fdopen(writing_end, "wb")


def _write_and_close(stream, data):
    with suppress(BrokenPipeError), stream:
        stream.write(data)


class _Descriptor:
    """A file descriptor that multiprocessing duplicates into the new process."""

    def __init__(self, number):
        self._number = number

    def __reduce__(self):
        return _receive_descriptor, (reduction.DupFd(self._number),)


def _receive_descriptor(duplicate):
    return duplicate.detach()


@functools.cache
def _start_fork_server():
    """Starts it with a clean environment, since libraries read theirs as they are imported."""
    _CONTEXT.set_forkserver_preload(["tests.support.preloaded"])
    with mock.patch.dict(os.environ, {"LANG": "C.UTF-8", "PYTHONPATH": str(ROOT)}, clear=True):
        forkserver.ensure_running()


def _become_command(program, args, cwd, env, descriptors):
    """Runs in the new process."""
    for standard, received in enumerate(descriptors):
        os.dup2(received, standard)
        os.close(received)
    # The inherited stream objects remember what kind of file they were opened on.
    text = {"encoding": "utf-8", "errors": "surrogateescape", "newline": "\n", "closefd": False}
    sys.stdin = sys.__stdin__ = os.fdopen(0, "r", **text)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", **text)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", buffering=1, **text)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None  # So that TMPDIR is read again.
    sys.argv = [str(Path(sys.executable).with_name(program)), *args]
    try:
        sys.exit(_ENTRY_POINTS[program]())
    finally:
        atexit._run_exitfuncs()  # multiprocessing leaves by `os._exit`.
