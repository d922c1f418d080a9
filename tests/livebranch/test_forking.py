"""What a child inherits across the fork, and when a fork is refused."""

import hashlib
import json
import os
import random
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from forkmind.wire.dialects import dialect_at
from forkmind.wire.neutral import Text, Usage
from tests.livebranch.background import in_background
from tests.livebranch.conftest import IMPORTS, whose
from tests.support import encode, eventually, need
from tests.support.sandbox import COMMAND
from tests.support.upstream import Answer, Upstream, completion


def test_children_inherit_open_files_and_databases_and_then_share_nothing(place, kind):
    big = random.Random(1).randbytes(2 << 20)
    (place.dir / "work/big").write_bytes(big)
    assert "output of a" not in place.agent("files").err
    for name in ("control", "a", "b"):
        report = place.said(name)
        assert report["big"] == hashlib.sha256(big[10:]).hexdigest()
        assert report["mapped"] == name[0]
        assert report["scratch"] == f"kept {name}"
        assert report["rows"] == [["OLD", name.upper()]] * 3
        assert (report["workspace"] == str(place.dir / "work")) == (kind == "overlay" or name == "control")
    control = place.said("control")
    assert control["left"] == [True] * 4
    assert control["outcomes"] == {
        "a": [True, 0, "HINT-a: second"],
        "b": [True, 0, "HINT-b: second"],
        "crash": [False, 134, ""],
        "three": [False, 3, ""],
    }
    assert [(place.dir / name).read_text() for name in ("work/notes", "log", "exits")] == [
        "before control",
        "once ",
        "x",
    ]

    [folder] = place.store.glob("results/*")
    project = place.open()
    assert (folder / "files/a/notes").read_text() == "before a"
    assert (folder / "a.log").read_text() == "output of a\n"
    [line] = map(json.loads, (folder / "a.jsonl").read_text().splitlines())
    about = json.loads((folder / "branch.json").read_text())
    assert project.node(line["node"]).parent_id == about["node"] == project.node("HEAD~1").id
    assert len(project.node(about["node"]).children) == 3
    assert project.run("a").branch_of == about["source"]
    assert about["pauseMs"] > 0
    assert "| none: second | HINT-a: second | HINT-b: second |" in (folder / "summary.md").read_text()
    assert kind in place.cli("doctor").out.replace("copies", "copy").replace("copy-on", "")


@pytest.mark.parametrize("style", ["threads", "asyncio"])
def test_warm_connections_never_mix_answers(place, upstream, style):
    def repeat(seen):
        dialect = dialect_at(seen.path)
        text = " ".join(part.text for message in dialect.messages(seen.json) for part in message.parts)
        return Answer([encode(dialect.renderer.response("r", "m", [Text(text)], Usage(input=1, output=1)))])

    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(place.dir / "ca.pem")
    upstream.script = repeat
    place.env |= {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k", "FORKMIND_TOKEN": "t" * (style == "asyncio")}
    with Upstream(repeat, tls) as secure:
        place.agent("clients", style, f"{secure.url}/v1/chat/completions")
    assert len({id(seen.connection) for seen in secure.seen}) == 3  # Each process kept one alive.
    for name, hint in ((None, ""), ("a", " HINT-a"), ("b", " HINT-b")):
        assert place.said(name or "control") == [
            [f"{name} {n}{hint}", f"{name} {n}{hint}", f"{name} {n}"] for n in range(5)
        ]


def test_unsafe_forks_are_refused_with_their_reason(place, upstream):
    def slowly(seen):
        (place.dir / "arrived").touch()
        place.said("control")
        return whose(seen)

    upstream.script = slowly
    place.agent("unsafe")
    reasons = {
        "name": "cannot name",
        "workspace": "not a folder",
        "uvloop": "uvloop",
        "worker": "tool_0",
        "transaction": "busy.db",
        "thread": "poller",
        "call": "in flight",
        "aiosqlite": "InMemorySaver",
    }
    refusals = place.said("control")
    assert refusals.keys() == reasons.keys()
    for name, reason in reasons.items():
        assert reason in refusals[name]


def test_without_a_supervisor_it_says_how_to_start(box):
    program = "from forkmind import live; print(live.branch_point().name); live.branch({'a': 'b'})"
    done = subprocess.run([sys.executable, "-c", program], env=box.env, capture_output=True, text=True)
    assert done.stdout == "None\n"
    assert "forkmind run" in done.stderr


def test_a_langgraph_agent_with_a_sqlite_checkpointer_is_branched_unchanged(place, upstream):
    upstream.script = lambda seen: (
        whose(seen) if b"found" in seen.body else Answer([encode(completion("", [("c1", "lookup", {"order": "1"})]))])
    )
    place.env["OPENAI_API_KEY"] = "k"
    with in_background(place, "live", "run", "--name", "g", "--", sys.executable, "graph.py") as source:
        eventually((place.dir / "effects").exists, 90)
        snapshot = place.json("live", "branch", "g")["id"]
        assert json.loads(source.stdout.read())[-1] == "none: Settle it."
        assert source.wait() == 0
    place.cli("live", "spawn", snapshot, "--hint", "a=A", "--hint", "b=B", "--wait")
    for name in "ab":
        assert json.loads(place.cli("live", "logs", name).out) == [
            "Settle it.",
            "",
            "found",
            f"{name.upper()}: Settle it.",
        ]
    assert (place.dir / "effects").read_text() == "lookup\n"
    assert len(upstream.seen) == 4
    place.cli("live", "rm", "g")


def test_an_unprivileged_user_gets_overlays_and_no_new_rights(place, kind):
    """Root becomes nobody, in a mount namespace where the folders that lead to Python and to this test are open."""
    (place.dir / "mine.py").write_text(
        "import os\nfrom common import *\nfrom forkmind import live\n"
        "os.chmod('work/plan.txt', 0o444)\n"
        "me = live.branch(HINTS, 'work')\n(me.workspace / 'own').write_text(str(me.name))\n"
        "say(me.name, [os.geteuid(), str(me.workspace), os.listdir(me.workspace), "
        "os.access(me.workspace / 'plan.txt', os.W_OK, effective_ids=True), ask('hi')])\n"
    )
    command = [COMMAND, "run", "--", sys.executable, "mine.py"]
    if os.geteuid() == 0:
        root = place.dir.parent
        subprocess.run(["chown", "-R", "65534:65534", root], check=True)
        needed = [
            str(path) for path in (Path(sys.base_prefix).resolve(), Path(__file__).parents[2], Path(sys.prefix), root)
        ]
        command = [
            need("unshare", "unshare"),
            "--mount",
            sys.executable,
            Path(__file__).with_name("as_nobody.py"),
            json.dumps(needed),
            *command,
        ]
    done = subprocess.run(command, cwd=place.dir, env=place.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    user, workspace, names, writable, reply = place.said("a")
    assert user != 0
    assert sorted(names) == ["own", "plan.txt"]
    assert writable is False
    assert reply == "HINT-a: hi"
    assert (workspace == str(place.dir / "work")) == (kind == "overlay")
    assert (place.dir / "work/own").read_text() == "None"


def test_a_snapshot_that_dies_at_once_is_not_waited_for(place):
    program = "os.register_at_fork(after_in_child=os.abort)\nprint(live.branch({'a': 'A'}).wait(30)['a'].ok)"
    assert place.python(IMPORTS + program).out == "False\n"


def test_a_long_hint_does_not_stop_a_child_from_running_programs(place):
    program = (
        "me = live.branch({'a': 'h' * 200_000})\n"
        "print(subprocess.call(['true']), len(me.hint)) if me.name else print(me.wait()['a'].log.read_text(), end='')"
    )
    assert place.python(IMPORTS + program).out == "0 200000\n"
