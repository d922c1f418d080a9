"""Each example runs with its real library, through a real proxy. Only the model is scripted."""

import itertools
import re
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

from forkmind.wire.dialects import dialect_at
from forkmind.wire.neutral import Text, ToolCall, Usage
from tests.support import ROOT, encode, need
from tests.support.shell import forking_in_shells
from tests.support.upstream import SSE, Answer

EXAMPLES = ROOT / "examples/integrations"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
DIALECTS = {
    "langchain_agent.py": "chat",
    "openai_agents_sdk.py": "responses",
    "pydantic_ai_agent.py": "chat",
    "langchain-agent.js": "chat",
    "vercel-ai.js": "responses",
}


class Weather:
    """Asks for each city of the question in turn, then repeats what the tool said.

    The branch's first call is refused once, so each library's own retry has to name the parent again.
    """

    def __init__(self):
        self._ids = itertools.count()
        self._refused = False

    def __call__(self, seen):
        dialect = dialect_at(seen.path)
        body = seen.json
        question, *rest = body.get("messages") or body["input"]
        cities = re.findall("Oslo|Lima|Cairo", str(question))
        if cities == ["Cairo"] and not self._refused:
            self._refused = True
            headers = {"content-type": "application/json", "retry-after-ms": "1"}
            return Answer([encode({"error": {"message": "Overloaded"}})], 503, headers)
        tool_messages = [message for message in rest if "output" in message or "tool_call_id" in message]
        results = [message.get("output") or message["content"] for message in tool_messages]
        number = next(self._ids)
        parts = [Text(" and ".join(results))]
        if waiting := cities[len(results) :]:
            parts = [Text("Checking."), ToolCall(f"call_{number}", "temperature", {"city": waiting[0]})]
        response = dialect.renderer.response(f"r{number}", body["model"], parts, Usage(input=10, output=3))
        if body.get("stream"):
            return Answer(list(dialect.renderer.events(response)), headers=SSE)
        return Answer([encode(response)])


def output(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def node_examples(tmp_path_factory, worker_id):
    """A copy of the Node examples with their packages, installed once for all workers."""
    npm = need("Node.js", "npm")
    shared = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        shared = shared.parent
    folder = shared / "node-examples"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "installed").exists():
            shutil.copytree(EXAMPLES / "node", folder, ignore=lambda *_: ["node_modules"], dirs_exist_ok=True)
            # npm alone keeps the user's environment, which names its registry and its cache.
            output(
                [npm, "ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-update-notifier"], cwd=folder
            )
            (folder / "installed").touch()
    return folder


@pytest.mark.timeout(600)
@pytest.mark.parametrize("example", DIALECTS)
def test_a_tool_loop_is_a_chain_and_the_branch_starts_at_the_chosen_node(box, upstream, request, example):
    if example.endswith(".js"):
        command = [need("Node.js", "node"), request.getfixturevalue("node_examples") / example]
    else:
        command = [sys.executable, EXAMPLES / example]
    upstream.script = Weather()
    box.start()
    env = {**box.env, **NO_TELEMETRY, "FORKMIND_PROXY": box.url, "OPENAI_API_KEY": "test-key"}
    printed = output(command, cwd=box.dir, env=env)

    ids = re.findall(r"\b[0-9a-f]{12}\b", printed)
    oslo, lima, both, cairo, last = ids
    assert printed == f"{oslo} > {lima} > {both} 4 C and 19 C\n{cairo} > {last} 28 C\n"
    assert sorted(node.id for node in box.open().nodes()) == sorted(ids)
    nodes = [box.node(node_id) for node_id in ids]
    assert [node["parentId"] for node in nodes] == [None, oslo, lima, oslo, cairo]
    assert [node["id"] for node in nodes if node["meta"]["parentRule"] == "header"] == [cairo]
    assert "Oslo" not in str(nodes[3]["request"]), "content alone could have given the branch its parent"
    assert [[(call["name"], call["args"]) for call in node["turn"]["toolCalls"]] for node in nodes] == [
        [("temperature", {"city": city})] if city else [] for city in ("Oslo", "Lima", None, "Cairo", None)
    ]
    assert [node["turn"]["text"] for node in nodes] == ["Checking.", "Checking.", "4 C and 19 C", "Checking.", "28 C"]
    statuses = [[attempt["status"] for attempt in node["attempts"]] for node in nodes]
    assert statuses == [[200], [200], [200], [503, 200], [200]]
    assert {node["dialect"] for node in nodes} == {DIALECTS[example]}
    assert {node["turn"]["state"] for node in nodes} == {"complete"}
    assert {seen.headers["authorization"] for seen in upstream.seen} == {"Bearer test-key"}
    assert [name for seen in upstream.seen for name in seen.headers if name.startswith("x-forkmind")] == []


def test_the_curl_example_in_the_docs_branches(box):
    need("curl", "curl")
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/integrations.md").read_text(), re.M | re.S)
    (script,) = [block for block in blocks if "curl" in block]
    with forking_in_shells(box):
        printed = output(["sh", "-ec", script], cwd=box.dir, env=box.env)
    project = box.open()
    root = project.node("HEAD~1")
    branch = project.node("HEAD")
    assert root.parent_id is None
    assert root.children == [branch.id]
    assert branch.meta.parent_rule == "header"
    assert branch.turn.text == "[mock] You said: How warm is Cairo?"
    assert branch.turn.text in printed


def test_the_lock_file_holds_no_download_addresses():
    assert '"resolved"' not in (EXAMPLES / "node/package-lock.json").read_text()
