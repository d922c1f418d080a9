"""The tutorial, typed command by command: each one prints what the page says that it prints."""

import re
import subprocess

from tests.docs.test_pages import blocks
from tests.support import ROOT

FAILING_COMMAND = "forkmind test"
IDS_AND_TIMES = r"\b[0-9a-f]{12}\b(@\d+)?|\d\d:\d\d:\d\d|[+-]?[\d.,]+ m?s\b"
BLAME_PROGRESS = ("forkmind: Searching ", "forkmind: step ")


def steps():
    """Yield each command of the tutorial, with the output that the page shows for it."""
    transcript = "".join(blocks("tutorial.md", "console"))
    for step in re.split(r"^\$ ", transcript, flags=re.M)[1:]:
        command, _, output = step.partition("\n")
        yield command, output


def comparable(output):
    """Return the output's lines, without blame's progress or what differs between runs: ids, times and padding."""
    lines = re.sub(IDS_AND_TIMES, "…", output).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip() and not line.startswith(BLAME_PROGRESS)]


def test_each_command_prints_what_the_tutorial_shows(box):
    (box.dir / "examples").symlink_to(ROOT / "examples")
    del box.env["FORKMIND_DIR"]  # The tutorial makes a store of its own.
    box.env["COLUMNS"] = "120"
    folder = box.dir
    for command, shown in steps():
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        script = f"exec 2>&1; {command}"
        done = subprocess.run(["sh", "-c", script], cwd=folder, env=box.env, capture_output=True, text=True)
        assert comparable(done.stdout.replace(str(box.dir), "…")) == comparable(shown), command
        assert done.returncode == (1 if command == FAILING_COMMAND else 0), command
    assert (folder / ".forkmind/regressions/invoices.json").exists()


def test_the_first_output_in_the_readme_is_the_tutorials():
    checked_lines = comparable("".join(blocks("tutorial.md", "console")))
    [quick_start] = [block for block in blocks("README.md", "text") if "Lost for good" in block]
    assert [line for line in comparable(quick_start) if line not in checked_lines] == []
