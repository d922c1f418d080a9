"""However a fan-out ends, no process or file is left. The `place` fixture checks that."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from forkmind.livebranch.control import Control
from forkmind.store.database import Database
from tests.livebranch.background import in_background
from tests.livebranch.conftest import IMPORTS, LIVE_RUN, processes_of
from tests.support import eventually, has_ended


@pytest.mark.parametrize("ending", ["interrupt", "kill the front", "kill the supervisor", "kill forkmind run"])
def test_nothing_is_left_behind(place, ending):
    control = Control(Database(place.store))
    (place.dir / "held.py").write_text(
        "import subprocess\nfrom forkmind import live\n"
        "if live.branch({'own': None}, 'work').name:\n    subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "import steps\n"
    )
    start = ("run", "--name", "n") if ending == "kill forkmind run" else LIVE_RUN
    with in_background(place, *start, "--", sys.executable, "held.py") as source:
        eventually(lambda: "sleep" in [process.info["name"] for process in processes_of(place)])
        control.spawn(control.branch("n").id, {"a": None})
        if ending == "kill the supervisor":
            os.kill(control.families()[0].pid, signal.SIGKILL)
        else:
            source.send_signal(signal.SIGINT if ending == "interrupt" else signal.SIGKILL)
        assert source.wait(30) != 0


@pytest.mark.parametrize("copying", ["*/base", "*/*/copy"])
def test_removal_in_the_middle_of_a_copy_leaves_nothing(place, copying):
    place.env["FORKMIND_LIVE_WORKSPACES"] = "copy"
    for number in range(600):
        (place.dir / f"work/{number}").mkdir()
    program = IMPORTS + "live.branch(dict.fromkeys('abcd'), 'work')\ntime.sleep(600)"
    place.cli("live", "run", "--name", "n", "--detach", "--", sys.executable, "-c", program)
    temporary = Path(place.env["TMPDIR"])
    eventually(lambda: next(temporary.glob(f"forkmind-live-*/{copying}"), None))
    Control(Database(place.store)).remove("n")
    assert list(temporary.glob("forkmind-*")) == []


WITH_TOOLS = """
import json, pathlib
name = live.branch({'a': None}, 'work').name or 'parent'
own_environment = {'TMPDIR': os.environ['TMPDIR']}
pids = {
    'agent': os.getpid(),
    'plain': subprocess.Popen(['sleep', '600']).pid,
    'orphan': int(subprocess.check_output('sleep 600 >/dev/null & echo $!', shell=True, start_new_session=True)),
    'unmarked': subprocess.Popen(['/bin/sleep', '600'], env=own_environment, start_new_session=True).pid,
}
partial = pathlib.Path('out', name)
partial.write_text(json.dumps(pids))
partial.rename(f'out/{name}.json')
time.sleep(600)
"""


def processes_named(place, name):
    return {role: psutil.Process(pid) for role, pid in place.said(name).items()}


def survivors(processes):
    return [role for role, process in processes.items() if not has_ended(process)]


def test_killing_an_agent_ends_its_tools_and_nothing_of_its_branches(place):
    control = Control(Database(place.store))
    place.cli(*LIVE_RUN, "--detach", "--", sys.executable, "-c", IMPORTS + WITH_TOOLS)
    parent = processes_named(place, "parent")
    child = processes_named(place, "a")
    control.kill("n")
    eventually(lambda: not survivors(parent))
    assert survivors(child) == list(child)
    control.kill("a")
    eventually(lambda: not survivors(child))
    assert control.families()[0].snapshots[0].can_spawn
    control.remove("n")


@pytest.mark.parametrize("start", [("run",), LIVE_RUN])
def test_a_parent_that_is_killed_from_outside_leaves_no_tool(place, start):
    with in_background(place, *start, "--", sys.executable, "-c", IMPORTS + WITH_TOOLS) as front:
        parent = processes_named(place, "parent")
        place.said("a")
        parent.pop("unmarked").kill()  # Nothing leads to it once its agent is gone.
        parent["agent"].kill()
        front.wait(30)
    eventually(lambda: not survivors(parent))
    if start == LIVE_RUN:
        place.cli("live", "rm", "n")
