"""What `diff` and `keep` say of a fan-out, also after a child was kept or removed."""

import sys

import pytest

from forkmind.livebranch.control import Control
from forkmind.livebranch.workspaces import CopiesGoneError
from forkmind.store.database import Database
from tests.livebranch.conftest import LIVE_RUN

AGENT = """
from common import ask
from forkmind import live

ask("first")
me = live.branch({"a": "A", "b": "B"})
for question in ("second", "third", "fourth")[: 3 if me.name else 2]:
    ask(question)
(me.workspace / "plan.txt").write_text(f"{me.name or 'control'}\\n")
if me.name:
    (me.workspace / me.name).write_text("new\\n")
else:
    me.wait()
"""


def patches(diff):
    return {file.path: file.patch for file in diff.files}


def test_a_diff_stays_true_through_keep_and_remove(place):
    place.configure_user("[prices.m]\ninput = 2\noutput = 10\n")
    (place.dir / "agent.py").write_text(AGENT)
    place.cli(*LIVE_RUN, "--", sys.executable, "agent.py")
    control = Control(Database(place.store))
    try:
        [before] = control.fan_outs()
        compared = before.agents[:2]
        calls = control.diff("control", "a").calls
        assert [figures.input_tokens for figures in calls.figures] == [20, 30]
        assert [figures.cost for figures in calls.figures] == [agent.cost for agent in compared]
        assert calls.deltas.cost == pytest.approx(50e-6)
        assert calls.deltas.output_tokens == 3
        assert [calls.a, calls.b] == [f"{agent.node}@1" for agent in compared]
        assert [agent.ref for agent in compared] == [calls.a, calls.b]
        assert before.shared_ref == f"{before.snapshot.node}@1"
        assert [agent.can_keep for agent in before.agents] == [False, True, True]
        assert not control.families()[0].agents[0].has_log

        files = patches(control.diff("control", "a"))
        for child in ("a", "b"):
            control.keep(child, force=True)
            assert control.fan_outs()[0].agents[0].changed == before.agents[0].changed
            assert patches(control.diff("control", "a")) == files
        (place.dir / "work/b").write_text("changed again\n")
        assert [change.path for change in control.fan_outs()[0].agents[0].changed] == ["b", "plan.txt"]
    finally:
        control.remove("n")

    gone = "The content cannot be shown, because the saved files were removed."
    assert patches(control.diff("a", "b")) == {
        "a": f"Only A has it. {gone}",
        "b": f"Only B has it. {gone}",
        "plan.txt": f"They differ. {gone}",
    }
    [after] = control.fan_outs()
    assert not any(agent.can_keep for agent in after.agents)
    assert not after.snapshot.can_spawn
    with pytest.raises(CopiesGoneError, match="was removed"):
        control.keep("a", force=True)
