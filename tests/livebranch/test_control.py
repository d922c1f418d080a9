"""Steering live agents from outside: the commands, `Control` and the HTTP routes."""

import json
import re
import signal
import stat
import sys

from forkmind.livebranch.control import Control
from forkmind.store.database import Database
from tests.livebranch.background import in_background
from tests.livebranch.conftest import IMPORTS, LIVE_RUN
from tests.support import eventually

STEPS = ("--", sys.executable, "steps.py")


def go(place, name):
    (place.dir / f"out/go-{name}").touch()
    return place.said(name or "control")


def test_a_whole_fan_out_from_outside(place, kind):
    control = Control(Database(place.store))
    with in_background(place, *LIVE_RUN, *STEPS) as source:
        place.said("started")
        snapshot = place.cli("live", "branch", "n").out.split()[0]
        assert go(place, None) == "none: second"
        assert source.stdout.read() == b"none: second\n"
        assert source.wait() == 0
    place.cli("live", "spawn", snapshot, "--hint", "a=A", "--hint", "b=B")
    assert [child.name for child in control.spawn(snapshot, {}, 2)] == ["child-1", "child-2"]
    place.cli("live", "hint", "b", "steered")
    place.cli("live", "exec", "a", "--", "sh", "-c", "echo by hand >> plan.txt")
    control.spawn(control.branch("a").id, {"grandchild": "G"})
    assert [go(place, name) for name in ("a", "b", "grandchild")] == ["A: second", "steered: second", "G: second"]
    assert control.kill("child-1").state == "killed"
    control.remove("child-2")
    assert [agent.state for agent in control.wait(snapshot).agents] == ["finished", "finished", "finished", "killed"]
    assert (
        place.cli("live", "exec", "a", "--", "sh", "-c", 'cat "$FORKMIND_WORKSPACE/plan.txt"').out
        == "shared\nby hand\na\n"
    )
    assert control.log("b") == "steered: second\n"
    shown = place.cli("live", "diff", "a", "b").out
    assert all(text in shown for text in ("-by hand\n-a\n+b", "new/a", "[-A-]{+steered+}"))
    assert [file.path for file in control.diff("control", "b").files] == ["new/b", "plan.txt"]

    assert (place.dir / "work/plan.txt").read_text() == "shared\n"
    eventually(lambda: not control.is_running("grandchild"))
    place.cli("live", "keep", "grandchild")
    conflict = place.cli("live", "keep", "b", code=1).err
    assert "plan.txt" in conflict
    assert "--force" in conflict
    assert (place.dir / "work/plan.txt").read_text() == "shared\nby hand\ngrandchild\n"
    assert [path.name for path in place.dir.glob("work/new/*")] == ["grandchild"]
    place.cli("live", "rm", "n")
    assert control.families() == []
    assert list(place.store.glob("results/*/files")) == []


def test_over_http_processes_need_the_token(place):
    place.start()
    token_file = place.home / ".config/forkmind/token"
    body = {"name": "n", "command": STEPS[1:], "workspace": "work"}
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    for path, methods in place.get("/openapi.json")["paths"].items():
        for method in (method for method in methods if path.startswith("/api/live") and method != "get"):
            assert (
                place.http(
                    method.upper(), path.replace("{", "").replace("}", ""), body, {"x-forkmind-token": "no"}
                ).status
                == 401
            )
    cookie = place.http("GET", re.search(r"/sign-in\?\S+", place.log)[0]).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert token_file.read_text().strip() not in cookie

    def call(method, path, body=None):
        reply = place.http(method, f"/api/live{path}", body, {"cookie": cookie.partition(";")[0]})
        assert reply.status == 200, reply.body
        return reply.json

    assert place.http("POST", "/api/live", body, {"x-forkmind-token": token_file.read_text().strip()}).status == 200
    snapshot = call("POST", "/agents/n/branch")["id"]
    call("POST", f"/snapshots/{snapshot}/spawn", {"hints": {"a": "A"}})
    call("POST", "/agents/a/hint", {"text": "H"})
    go(place, "a")
    eventually(lambda: place.get("/api/live/snapshots")[0]["agents"][1]["state"] == "finished")
    assert call("POST", "/agents/a/exec", {"command": ["cat", "new/a"]}) == {"exitCode": 0, "output": "H: second"}
    assert call("GET", "/agents/a/log") == {"log": "H: second\n"}
    assert call("POST", "/agents/n/kill")["state"] == "killed"
    assert len(call("GET", "/diff?a=n&b=a")["files"]) == len(call("POST", "/agents/a/keep")["changed"]) == 2
    assert call("DELETE", "/n") == []


def test_an_agent_without_a_safe_point_is_not_waited_for_for_ever(place):
    place.cli("live", "run", "--name", "n", "--detach", "--", "sleep", "600")
    error = place.cli("live", "branch", "n", "--timeout", "0.1", code=1).err
    assert "branch_point" in error
    assert "--timeout" in error
    assert "already" in place.cli("live", "run", "--name", "n", "--", "true", code=2).err
    place.cli("live", "rm", "n")


def test_an_empty_file_is_compared_and_a_missing_log_followed(place):
    place.python(IMPORTS + "me = live.branch({'a': None}, 'work')\nme.name and (me.workspace / 'empty').touch()")
    assert place.json("live", "diff", "control", "a")["files"] == [{"path": "empty", "patch": "Only B has it."}]
    assert place.cli("live", "logs", "control", "--follow").out == ""


def test_a_suspended_run_does_not_hang_other_commands(place):
    program = IMPORTS + "live.branch({'a': None}, 'work')\nprint(flush=True)\ntime.sleep(600)"
    with in_background(place, "run", "--", sys.executable, "-c", program) as source:
        source.stdout.readline()
        eventually(lambda: len(place.json("runs")["items"]) == 2)  # So that it does not stop in mid-write.
        source.send_signal(signal.SIGSTOP)
        try:
            with in_background(place, "live", "ls", "--json") as listing:
                listing.wait(30)
                assert json.load(listing.stdout) == []
        finally:
            source.kill()
