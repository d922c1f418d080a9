"""Running pytest as a user does."""

import json
import subprocess
import sys
from dataclasses import dataclass
from xml.etree import ElementTree

from forkmind.providers import mock
from tests.support import forked
from tests.support.upstream import Answer


@dataclass
class PytestResult:
    """What a run of pytest printed, and how each test ended."""

    out: str
    passed: set
    failed: dict  # Each test's messages.


def as_mock(seen):
    answer = mock.answer(seen.method, seen.path.partition("?")[0], seen.body)
    return Answer(list(answer._chunks), answer.status, dict(answer.headers) | {"x-request-id": str(id(seen))})


def run_pytest(box, *args, plugins=(), code=0, installed=False, **env):
    """Run pytest in the project. Other plugins are loaded only when named, since importing them is slow.

    It runs in a process forked with ForkMind imported, unless `installed` asks for a new Python.
    """
    report = box.home / "report.xml"
    report.unlink(missing_ok=True)
    unused = ("no:cacheprovider", "no:unraisableexception")  # The second collects garbage five times at the end.
    loaded = [f"-p{name}" for name in ("forkmind.pytest_plugin", *unused, *plugins)]
    words = [*loaded, f"--junitxml={report}", *args]
    env = box.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": str(box.home)} | env
    if installed:
        done = subprocess.run([sys.executable, "-m", "pytest", *words], cwd=box.dir, env=env, capture_output=True)
    else:
        # A fork has missed the start-up module that spares it garbage collection.
        words.append("-ptests.support.startup.sitecustomize")
        done = forked.run(words, cwd=box.dir, env=env, stdin=b"", program="pytest")
    ran = PytestResult(out=(done.stdout + done.stderr).decode(), passed=set(), failed={})
    assert done.returncode == code, ran.out
    if not report.exists():
        return ran
    for case in ElementTree.parse(report).iter("testcase"):
        messages = [child.text or "" for child in case if child.tag in ("failure", "error")]
        if messages:
            ran.failed[case.get("name")] = ran.failed.get(case.get("name"), "") + "".join(messages)
        elif case.find("skipped") is None:
            ran.passed.add(case.get("name"))
    return ran


def recordings(box):
    return {path.name: path.read_bytes() for path in box.dir.glob("recordings/*/*")}


def calls_of(data):
    return json.loads(data)["calls"]
