"""The tutorial, typed command by command: each one prints what the page says that it prints."""

import re
import subprocess
import sys

import pytest

from tests.docs.test_pages import blocks
from tests.support import ROOT

MODEL_URL_ON_PAGE = "http://127.0.0.1:8400"
FAILING_COMMAND = "forkmind trajectory run --system-file prompt-friendlier.txt"
IDS_AND_TIMES = r"\b[0-9a-f]{12}\b|\d\d:\d\d:\d\d|[+-]?[\d.,]+ m?s\b"


@pytest.fixture
def model_url(box):
    """The tutorial's scripted model, on a free port."""
    command = [sys.executable, ROOT / "examples/support_agent/scripted_model.py", "0"]
    with subprocess.Popen(command, env=box.env, stdout=subprocess.PIPE, text=True) as model:
        yield model.stdout.readline().split()[-1]
        model.terminate()


def steps():
    """Yield each command of the tutorial, with the output that the page shows for it."""
    transcript = "".join(blocks("tutorial.md", "console"))
    for step in re.split(r"^\$ ", transcript, flags=re.M)[1:]:
        command, _, output = step.partition("\n")
        yield command, output


def comparable(output):
    """Return the output's lines, without what differs between runs: ids, times, and the padding around them."""
    masked = re.sub(IDS_AND_TIMES, "…", output)
    return [" ".join(line.split()) for line in masked.splitlines() if line.strip()]


def test_each_command_prints_what_the_tutorial_shows(box, model_url):
    (box.dir / "examples").symlink_to(ROOT / "examples")
    del box.env["FORKMIND_DIR"]  # The tutorial makes a store of its own.
    folder = box.dir
    for command, shown in steps():
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        script = command.replace(MODEL_URL_ON_PAGE, model_url) + " 2>&1"
        done = subprocess.run(["sh", "-c", script], cwd=folder, env=box.env, capture_output=True, text=True)
        printed = done.stdout.replace(model_url, MODEL_URL_ON_PAGE).replace(str(box.dir), "…")
        assert comparable(printed) == comparable(shown), command
        assert done.returncode == (1 if command == FAILING_COMMAND else 0), command
    assert (folder / ".forkmind/trajectories/pays.json").exists()
