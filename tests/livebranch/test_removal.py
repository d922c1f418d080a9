"""However a fan-out ends, no process or file is left. The `place` fixture checks that."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from forkmind.livebranch.control import Control
from forkmind.store.database import Database
from tests.livebranch.conftest import IMPORTS, LIVE_RUN, processes_of
from tests.support import eventually


@pytest.mark.parametrize("ending", ["interrupt", "kill the front", "kill the supervisor", "kill forkmind run"])
def test_nothing_is_left_behind(place, ending):
    control = Control(Database(place.store))
    (place.dir / "held.py").write_text(
        "import subprocess\nfrom forkmind import live\n"
        "if live.branch({'own': None}, 'work').name:\n    subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "import steps\n"
    )
    start = ("run", "--name", "n") if ending == "kill forkmind run" else LIVE_RUN
    with place.spawn(*start, "--", sys.executable, "held.py", stderr=subprocess.DEVNULL) as source:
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
    for number in range(1500):
        (place.dir / f"work/{number}").mkdir()
    program = IMPORTS + "live.branch(dict.fromkeys('abcd'), 'work')\ntime.sleep(600)"
    place.cli("live", "run", "--name", "n", "--detach", "--", sys.executable, "-c", program)
    temporary = Path(place.env["TMPDIR"])
    eventually(lambda: next(temporary.glob(f"forkmind-live-*/{copying}"), None))
    Control(Database(place.store)).remove("n")
    assert list(temporary.glob("forkmind-*")) == []
