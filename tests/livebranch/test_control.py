import json
import os
import re
import signal
import stat
import subprocess
import sys

import pytest

from forkmind.livebranch.control import Control
from forkmind.livebranch.workspaces import KeepConflictError, changes, copy_tree, keep
from forkmind.store.database import Database
from tests.livebranch.conftest import processes_of
from tests.support import eventually, need

RUN = ("live", "run", "--name", "n", "--workspace", "work")
STEPS = ("--", sys.executable, "steps.py")


def go(place, name):
    (place.dir / f"out/go-{name}").touch()
    return place.said(name or "control")


def test_a_whole_fan_out_from_outside(place, kind):
    control = Control(Database(place.store))
    with place.spawn(*RUN, *STEPS, stdout=subprocess.PIPE) as source:
        place.said("started")
        snapshot = place.cli("live", "branch", "n").out.split()[0]
        assert (go(place, None), source.stdout.read(), source.wait()) == ("none: second", b"none: second\n", 0)
    place.cli("live", "spawn", snapshot, "--hint", "a=A", "--hint", "b=B")
    assert [one.name for one in control.spawn(snapshot, {}, 2)] == ["child-1", "child-2"]
    place.cli("live", "hint", "b", "steered")
    place.cli("live", "exec", "a", "--", "sh", "-c", "echo by hand >> plan.txt")
    control.spawn(control.branch("a").id, {"grandchild": "G"})
    assert [go(place, name) for name in ("a", "b", "grandchild")] == ["A: second", "steered: second", "G: second"]
    assert control.kill("child-1").state == "killed"
    control.remove("child-2")
    assert [one.state for one in control.wait(snapshot).agents] == ["finished", "finished", "finished", "killed"]
    assert (
        place.cli("live", "exec", "a", "--", "sh", "-c", 'cat "$FORKMIND_WORKSPACE/plan.txt"').out
        == "shared\nby hand\na\n"
    )
    assert control.log("b") == "steered: second\n"
    shown = place.cli("live", "diff", "a", "b").out
    assert all(text in shown for text in ("-by hand\n-a\n+b", "new/a", "[-A-]{+steered+}"))
    assert [one.path for one in control.diff("control", "b").files] == ["new/b", "plan.txt"]

    assert (place.dir / "work/plan.txt").read_text() == "shared\n"
    eventually(lambda: not control.is_running("grandchild"))
    place.cli("live", "keep", "grandchild")
    assert "plan.txt" in place.cli("live", "keep", "b", code=1).err
    assert ((place.dir / "work/plan.txt").read_text(), [one.name for one in place.dir.glob("work/new/*")]) == (
        "shared\nby hand\ngrandchild\n",
        ["grandchild"],
    )
    place.cli("live", "rm", "n")
    assert (control.families(), list(place.store.glob("results/*/files"))) == ([], [])


@pytest.mark.parametrize("ending", ["interrupt", "kill the front", "kill the supervisor", "kill forkmind run"])
def test_nothing_is_left_behind(place, ending):
    """The fixture checks that."""
    control = Control(Database(place.store))
    (place.dir / "held.py").write_text(
        "import subprocess\nfrom forkmind import live\n"
        "if live.branch({'own': None}, 'work').name:\n    subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "import steps\n"
    )
    start = ("run", "--name", "n") if ending == "kill forkmind run" else RUN
    with place.spawn(*start, "--", sys.executable, "held.py", stderr=subprocess.DEVNULL) as source:
        eventually(lambda: "sleep" in [one.info["name"] for one in processes_of(place)])
        control.spawn(control.branch("n").id, {"a": None})
        if ending == "kill the supervisor":
            os.kill(control.families()[0].pid, signal.SIGKILL)
        else:
            source.send_signal(signal.SIGINT if ending == "interrupt" else signal.SIGKILL)
        assert source.wait(30) != 0


def test_over_http_processes_need_the_token(place):
    place.start()
    token_file, body = place.home / ".config/forkmind/token", {"name": "n", "command": STEPS[1:], "workspace": "work"}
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
    assert "HttpOnly" in cookie and token_file.read_text().strip() not in cookie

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
    assert "branch_point" in place.cli("live", "branch", "n", "--timeout", "0.1", code=1).err
    assert "already" in place.cli("live", "run", "--name", "n", "--", "true", code=2).err
    place.cli("live", "rm", "n")


def test_reruns_fan_out_in_any_language(place, upstream, kind):
    curl, place.env["FORKMIND_TOKEN"] = need("curl", "curl"), "a-token-that-the-proxy-supplies"
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "%s"}]})
    ask = f"{curl} -s $OPENAI_BASE_URL/chat/completions -d '{body}'"
    place.cli("run", "--", "sh", "-c", f'{ask % "one"}; {ask % "two"} > "${{FORKMIND_WORKSPACE:-work}}/answer"')
    found = place.json("rerun", "last", "--live-from", "2", "--hint", "a=A", "--hint", "b=B", "--workspace", "work")
    assert [(one["name"], one["answer"], one["calls"]) for one in found["agents"]] == [
        ("control", "none: two", 1),
        ("a", "A: two", 1),
        ("b", "B: two", 1),
    ]
    assert (
        len(upstream.seen),
        found["agents"][1]["workspace"],
        "none: two" in (place.dir / "work/answer").read_text(),
    ) == (4, kind, True)
    place.cli("live", "keep", "b")
    assert json.loads((place.dir / "work/answer").read_text())["choices"][0]["message"]["content"] == "B: two"


def test_keep_carries_every_kind_of_change_and_follows_no_link(tmp_path):
    origin, base, child, elsewhere = (tmp_path / name for name in ("origin", "base", "child", "elsewhere"))
    for folder in (origin / "to-file", origin / "sub", elsewhere):
        folder.mkdir(parents=True)
    for name in ("gone", "script", "to-folder", "to-file/inner"):
        (origin / name).write_text(name)
    (origin / "link").symlink_to(origin / "script")
    for copy in (base, child):
        copy_tree(origin, copy, tmp_path, origin)
    assert (child / "link").resolve() == child / "script"
    script = (
        "rm -r gone to-folder to-file; mkdir to-folder empty; echo x | tee to-file to-folder/x sub/x; chmod +x script"
    )
    subprocess.run(["sh", "-c", script], cwd=child, env={"PATH": os.defpath}, check=True, capture_output=True)
    changed = changes(base, child, tmp_path, origin)
    (origin / "sub").rmdir()
    (origin / "sub").symlink_to(elsewhere)
    with pytest.raises(KeepConflictError, match="sub"):
        keep(changed, child, origin, force=True)
    assert (origin / "gone").exists() and not list(elsewhere.iterdir())
    (origin / "sub").unlink()
    keep(changed, child, origin, force=False)
    assert changes(child, origin, tmp_path, origin) == keep(changed, child, origin, force=False) == []
