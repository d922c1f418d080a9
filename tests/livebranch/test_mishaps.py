"""Things going wrong around a fan-out. The `place` fixture checks that each leaves nothing behind."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from forkmind.livebranch.control import Control
from forkmind.livebranch.workspaces import KeepConflictError, changes, copy_tree, keep
from forkmind.store.database import Database
from tests.support import eventually

START = "import os, subprocess, time\nfrom forkmind import live\n"


def test_a_snapshot_that_dies_at_once_is_not_waited_for(place):
    program = "os.register_at_fork(after_in_child=os.abort)\nprint(live.branch({'a': 'A'}).wait(30)['a'].ok)"
    assert place.python(START + program).out == "False\n"


def test_a_long_hint_does_not_stop_a_child_from_running_programs(place):
    program = (
        "me = live.branch({'a': 'h' * 200_000})\n"
        "print(subprocess.call(['true']), len(me.hint)) if me.name else print(me.wait()['a'].log.read_text(), end='')"
    )
    assert place.python(START + program).out == "0 200000\n"


def test_an_empty_file_is_compared_and_a_missing_log_followed(place):
    place.python(START + "me = live.branch({'a': None}, 'work')\nme.name and (me.workspace / 'empty').touch()")
    assert place.json("live", "diff", "control", "a")["files"] == [{"path": "empty", "patch": "Only B has it."}]
    assert place.cli("live", "logs", "control", "--follow").out == ""


def test_a_suspended_run_does_not_hang_other_commands(place):
    program = START + "live.branch({'a': None}, 'work')\nprint(flush=True)\ntime.sleep(600)"
    with place.spawn("run", "--", sys.executable, "-c", program, stdout=subprocess.PIPE) as source:
        source.stdout.readline()
        eventually(lambda: len(place.json("runs")["items"]) == 2)  # So that it does not stop in mid-write.
        source.send_signal(signal.SIGSTOP)
        try:
            listing = place.spawn("live", "ls", "--json", stdout=subprocess.PIPE)
            assert json.loads(listing.communicate(timeout=30)[0]) == []
        finally:
            source.kill()


@pytest.mark.parametrize("copying", ["*/base", "*/*/copy"])
def test_removal_in_the_middle_of_a_copy_leaves_nothing(place, copying):
    place.env["FORKMIND_LIVE_WORKSPACES"] = "copy"
    for number in range(1500):
        (place.dir / f"work/{number}").mkdir()
    program = START + "live.branch(dict.fromkeys('abcd'), 'work')\ntime.sleep(600)"
    place.cli("live", "run", "--name", "n", "--detach", "--", sys.executable, "-c", program)
    temporary = Path(place.env["TMPDIR"])
    eventually(lambda: next(temporary.glob(f"forkmind-live-*/{copying}"), None))
    Control(Database(place.store)).remove("n")
    assert list(temporary.glob("forkmind-*")) == []


def test_a_workspace_that_holds_its_own_copies_is_refused(place):
    place.cli("live", "run", "--name", "n", "--workspace", "..", "--detach", "--", sys.executable, "steps.py")
    try:
        assert "TMPDIR" in place.cli("live", "branch", "n", code=2).err
    finally:
        place.cli("live", "rm", "n")


def test_keep_spares_a_store_that_the_child_never_saw(tmp_path):
    origin, base, child = (tmp_path / name for name in ("origin", "base", "child"))
    (origin / "sub/.forkmind").mkdir(parents=True)
    for copy in (base, child):
        copy_tree(origin, copy, tmp_path, origin)
    shutil.rmtree(child / "sub")
    with pytest.raises(KeepConflictError, match=r"sub/\.forkmind"):
        keep(changes(base, child, tmp_path, origin), child, origin, force=False)
    assert (origin / "sub/.forkmind").exists()
