import json
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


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
