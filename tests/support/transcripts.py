"""Writing the files of a coding agent, and reading what their import stored."""

import json
from datetime import UTC, datetime

from msgspec import to_builtins


def at(second):
    return f"2025-01-01T00:00:{second:02}.000Z"


def now():
    return datetime.now(UTC).isoformat()


def append_lines(path, *lines):
    """Add to a JSONL file. A string is written as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        for line in lines:
            file.write((line if isinstance(line, str) else json.dumps(line)) + "\n")
    return path


def calls_of(box, run):
    """The run's steps, each as `show` gives it."""
    project = box.open()
    numbers = range(1, len(project.steps(run).items) + 1)
    return [to_builtins(project.node(f"{run}:{number}")) for number in numbers]


def parents(calls):
    """The number of each call's parent among the calls, from 1, or None."""
    numbers = {call["id"]: number for number, call in enumerate(calls, 1)}
    return [numbers.get(call["parentId"]) for call in calls]
