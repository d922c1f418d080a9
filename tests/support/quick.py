"""The `--quick` option, which `make check` uses: it skips every test that starts a program.

Programs take most of the suite's time. A test is skipped at the moment that it would start one, so new tests need no
marker. The server of the `served` fixture does not count, since a whole module shares it.
"""

import subprocess
import threading
from contextlib import contextmanager
from unittest import mock

import pytest

_skipping = threading.Event()


@contextmanager
def skipping_programs():
    """Within this, `subprocess` and `skip_if_quick` skip the test."""
    start = subprocess.Popen.__init__

    def skip_or_start(process, *args, **options):
        skip_if_quick()
        start(process, *args, **options)

    _skipping.set()
    with mock.patch.object(subprocess.Popen, "__init__", skip_or_start):
        yield
    _skipping.clear()


def skip_if_quick():
    """Call this before starting a program other than through `subprocess`."""
    # On another thread a skip would be an error, or be lost.
    if _skipping.is_set() and threading.current_thread() is threading.main_thread():
        pytest.skip("It starts a program, which --quick leaves out.")
