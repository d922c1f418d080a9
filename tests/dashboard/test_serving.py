"""The dashboard without a browser: its committed build, how it is served, and the demo's history."""

import filecmp
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, assistant, need, user
from tests.support.recording import Recorder

WEB = ROOT / "web"
STATIC = ROOT / "src/forkmind/server/static"


@pytest.mark.timeout(600)
def test_the_page_is_linted_and_its_committed_types_and_bundle_are_fresh(tmp_path):
    npm = need("Node.js", "npm")

    def run(*args):
        done = subprocess.run([npm, *map(str, args)], cwd=WEB, env=os.environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    (WEB / "openapi.json").write_bytes(
        subprocess.check_output([sys.executable, "-m", "forkmind.server.openapi"], env={})
    )
    run("ci", "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier")
    run("run", "types", "--", "--check")
    run("run", "lint")
    run("run", "build", "--", "--outDir", tmp_path)
    built, committed = ({path.relative_to(root) for path in root.rglob("*.*")} for root in (tmp_path, STATIC))
    _, different, on_one_side_only = filecmp.cmpfiles(tmp_path, STATIC, built | committed, shallow=False)
    assert different == [], "run `make web`"
    assert on_one_side_only == [], "run `make web`"


def test_every_view_is_served_with_its_policy(served):
    for path in ("/", "/runs", "/runs/last", "/node/HEAD~1", "/tests", "/capsules", "/capsules/a", "/compare?a=1"):
        assert "default-src 'self'" in served.http("GET", path).headers["content-security-policy"]
    for path in ("/spaces", "/spaces/a", "/sessions/a", "/live"):
        assert "default-src 'self'" in served.http("GET", path).headers["content-security-policy"]
    assert served.http("GET", "/assets/app.js").headers["cache-control"] == "no-cache"
    assert served.get("/api/demo-status")["demo"] is False


def test_the_demo_has_its_story_finds_ollama_and_leaves_nothing(box, request):
    box.env["TMPDIR"] = str(box.home)
    demo = request.getfixturevalue("demo")
    assert demo.get("/api/demo-status") == {"demo": True, "liveForking": True, "ollamaModel": "llama3.2"}
    nodes = demo.get("/api/graph")["nodes"]
    assert {node["meta"]["provider"] for node in nodes} == {"mock", "mock-anthropic"}
    assert [429, 200] in [[attempt["status"] for attempt in node["attempts"]] for node in nodes]
    assert demo.node("failed-fix~3")["id"] == demo.node("winning-fix~3")["id"]
    one_per_model = {node["meta"]["model"]: node for node in nodes}.values()
    assert all(demo.http("POST", "/api/fork", {"ref": node["id"]}).json["ok"] for node in one_per_model)
    report = demo.http("POST", "/api/blame", {"ref": "deletes-invoices"}).json
    assert report["step"] == 39
    assert [cause["text"] for cause in report["causes"]] == [
        "Everything under /srv/exports is mirrored to cold storage every night."
    ]
    findings = demo.get("/api/explain?ref=slow-checkout")["findings"]
    assert [finding["kind"] for finding in findings] == ["bulky-result", "cache-break", "loop", "unused-tools"]
    assert list(box.home.glob("forkmind-demo-*"))
    demo.stop()
    assert list(box.dir.iterdir()) == []
    assert list(box.home.glob("forkmind-demo-*")) == []


def test_a_conversation_holds_forks_of_its_root_and_children_stored_first(box, tmp_path):
    with Recorder(box) as record:
        root = record.chat(user("a")).node_id
        record.chat(user("a"), assistant("OK"), user("b"))
        record.chat(user("a"), assistant("OK"), user("b"), assistant("OK"), user("c"))
    box.cli("fork", root, "--message", "z")
    lines = box.cli("export").stdout.splitlines()
    children_first = lines[2::-1] + lines[3:]
    for name, batches in (("together", [children_first]), ("apart", [[line] for line in children_first])):
        box.env["FORKMIND_DIR"] = str(tmp_path / name)
        for batch in batches:
            box.cli("import", stdin=b"\n".join(batch))
        [conversation] = box.start().get("/api/ui/conversations")["items"]
        assert conversation["id"] == root
        assert conversation["steps"] == 4
        box.stop()
