"""A project with agents to branch, which checks afterwards that they left nothing behind."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from forkmind.livebranch.workspaces import why_not_overlay
from tests.support import encode, eventually, need
from tests.support.upstream import Answer, completion

AGENTS = Path(__file__).with_name("agents")
IMPORTS = "import os, subprocess, time\nfrom forkmind import live\n"  # For an agent that a test writes out.
LIVE_RUN = ("live", "run", "--name", "n", "--workspace", "work")


def whose(seen):
    """Answers with the hint that the request has, and its last user message."""
    messages = seen.json["messages"]
    *earlier, content = [message["content"] for message in messages if message["role"] == "user"]
    if isinstance(content, list):
        last_message, hint = [part["text"] for part in content]
    elif earlier and messages[-2]["role"] == "tool":
        last_message, hint = earlier[-1], content
    else:
        last_message, hint = content, "none"
    return Answer([encode(completion(f"{hint}: {last_message}"))])


@pytest.fixture
def place(box, upstream, tmp_path):
    """A project with the test agents and a workspace. Afterwards, nothing of any agent may be left."""
    upstream.script = whose
    shutil.copytree(AGENTS, box.dir, dirs_exist_ok=True)
    for folder in (box.dir / "work", box.dir / "out", tmp_path / "tmp"):
        folder.mkdir()
    (box.dir / "work/plan.txt").write_text("shared\n")
    box.env["TMPDIR"] = str(tmp_path / "tmp")
    box.said = lambda name: json.loads(
        eventually(lambda: next((box.dir / "out").glob(f"{name}.json"), None)).read_text()
    )
    box.agent = lambda name, *args, code=0: box.cli("run", "--", sys.executable, f"{name}.py", *args, code=code)
    yield box
    box.kill()
    try:
        eventually(lambda: not processes_of(box) and not list((tmp_path / "tmp").glob("forkmind-*")), 15)
    finally:
        for process in processes_of(box):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert not list(box.store.glob("live/*"))


def processes_of(box):
    """Find a test's processes, by the temporary folder that this test gave them."""
    return [
        process
        for process in psutil.process_iter(["environ", "name"])
        if (process.info["environ"] or {}).get("TMPDIR") == box.env["TMPDIR"]
    ]


@pytest.fixture(params=["overlay", "copy"])
def kind(request, place):
    if request.param == "copy":
        place.env["FORKMIND_LIVE_WORKSPACES"] = "copy"
    elif reason := why_not_overlay({}):
        need(f"An overlay mount in a user namespace ({reason})")
    return request.param
