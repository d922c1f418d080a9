"""What the tests share. This module has the small helpers, and its neighbours have the servers and the sandbox."""

import json
import os
import shutil
import time
from pathlib import Path

import psutil
import pytest

from tests.support.quick import skip_if_quick

ROOT = Path(__file__).parents[2]


def need(what, *programs):
    """Returns the path of the first program that is installed. Without one a user's test skips, and CI's fails."""
    skip_if_quick()
    for program in programs:
        if path := shutil.which(program):
            return path
    message = f"{what} is not on PATH. Install it to run this test."
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    raise pytest.skip.Exception(message)


def cases(kind):
    """Returns the JSON files in `tests/cases/KIND`, parsed, by name."""
    return {path.stem: json.loads(path.read_bytes()) for path in sorted((ROOT / "tests/cases" / kind).glob("*.json"))}


def encode(value):
    return value if isinstance(value, bytes) else json.dumps(value, separators=(",", ":")).encode()


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def system(text):
    return {"role": "system", "content": text}


def eventually(condition, patience_s=30):
    """Waits for `condition` to return a true value, and returns that."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def has_ended(process):
    """Whether a psutil process is gone or a zombie. It can be reaped between any two questions about it."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
