"""Waits at a safe point for a file named after it, and then does what that says."""

import time
from pathlib import Path

from common import OUT, ask, say

from forkmind import live

ask("first")
say("started", True)
while not (OUT / f"go-{(me := live.branch_point()).name}").exists():
    time.sleep(0.01)
reply = ask("second")
if me.name:
    with (me.workspace / "plan.txt").open("a") as plan:
        plan.write(f"{me.name}\n")
    Path(me.workspace, "new").mkdir(exist_ok=True)
    Path(me.workspace, "new", me.name).write_text(reply)
print(reply)
say(me.name, reply)
