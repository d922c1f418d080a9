"""Runs the `forkmind` command in the test's own process, which saves the second that its imports take.

The command sees what a new process would see, and everything that it changes is put back. The environment, the
working directory and the standard streams belong to the whole process, so only the main thread may do this.
"""

import asyncio
import atexit
import gc
import io
import logging
import os
import sys
import tempfile
import threading
import warnings
from contextlib import ExitStack, chdir, contextmanager
from subprocess import CompletedProcess
from unittest import mock

from forkmind.cli import main

_HIDDEN_BY_DEFAULT = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


def is_possible():
    """Whether this is the main thread, with no event loop running. Commands start loops of their own."""
    if threading.current_thread() is not threading.main_thread():
        return False
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return True
    return False


def run(args, *, cwd, env, stdin):
    """Returns what `subprocess.run` would. An exception that the command does not handle reaches the test."""
    stdout = io.BytesIO()
    stderr = io.BytesIO()
    with ExitStack() as stack:
        stack.enter_context(chdir(cwd))
        stack.enter_context(mock.patch.dict(os.environ, env, clear=True))
        stack.enter_context(mock.patch.object(tempfile, "tempdir", None))  # So that TMPDIR is read again.
        stack.enter_context(mock.patch.object(sys, "argv", ["forkmind", *args]))
        stack.enter_context(_standard_stream("stdin", io.BufferedReader(io.BytesIO(stdin))))
        stack.enter_context(_standard_stream("stdout", stdout))
        stack.enter_context(_standard_stream("stderr", stderr))
        stack.enter_context(_default_logging_and_warnings())
        # `main` tunes the garbage collector for a short life.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        stack.callback(atexit.unregister, gc.freeze)
        code = _exit_code_of_main()
    return CompletedProcess(args, code, stdout.getvalue(), stderr.getvalue())


def _exit_code_of_main():
    try:
        main()
    except SystemExit as ending:
        return ending.code or 0
    return 0


@contextmanager
def _standard_stream(name, buffer):
    stream = io.TextIOWrapper(buffer, encoding="utf-8", errors="surrogateescape", newline="\n", write_through=True)
    with mock.patch.object(sys, name, stream):
        yield
    if not stream.closed:
        stream.detach()  # Or the buffer would be closed with it.


@contextmanager
def _default_logging_and_warnings():
    """Sets pytest's collectors aside, so that logs and warnings go to stderr as they do for a user."""

    def show_warning(message, category, filename, lineno, file=None, line=None):
        sys.stderr.write(warnings.formatwarning(message, category, filename, lineno, line))

    with mock.patch.object(logging.root, "handlers", []), warnings.catch_warnings():
        warnings.showwarning = show_warning
        for category in _HIDDEN_BY_DEFAULT:
            warnings.simplefilter("ignore", category)
        yield
