import json
import os
import shutil
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]


def need(what, *programs):
    """The path of the first that is installed. Without one a user's test skips, and CI's fails."""
    if found := next(filter(None, map(shutil.which, programs)), None):
        return found
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
        f"{what} is not on PATH. Install it to run this test."
    )
    return None


def cases(kind):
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
    """The first true value of `condition`."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def has_ended(process):
    """A process can be reaped between any two questions about it."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
