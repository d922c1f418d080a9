"""Other calls to the provider in a test's recording."""

import json

from tests.pytest_plugin.support import recordings, run_pytest
from tests.support.other_calls import KEY, Provider

SUITE = """
import os, pathlib, httpx, pytest
from tests.support.other_calls import KEY, call_everything

pytestmark = pytest.mark.forkmind

def embed(forkmind, text):
    headers = {"authorization": f"Bearer {KEY}"}
    return httpx.post(forkmind.openai_base_url + "/embeddings", json={"input": text}, headers=headers).json()

def test_sdks(forkmind):
    learnt = call_everything(os.environ["FORKMIND_OPENAI_UPSTREAM"])
    if not forkmind.offline:
        pathlib.Path("learnt").write_text(learnt)
    assert learnt == pathlib.Path("learnt").read_text()
    assert forkmind.turns[1].text == "The long answer"

def test_private(forkmind, tmp_path):
    assert embed(forkmind, f"{tmp_path}/notes.txt holds {KEY}" + " and more" * 2000)["data"]

def test_changed(forkmind):
    embed(forkmind, "new" if forkmind.offline else "old")

def test_damaged(forkmind):
    embed(forkmind, "a")
"""


def test_other_calls_are_saved_for_review_and_served_offline(box, upstream):
    upstream.script = Provider()
    (box.dir / "test_others.py").write_text(SUITE)
    run_pytest(box, "--forkmind-record")
    private = recordings(box)["test_private.json"].decode()
    [embedding] = json.loads(private)["otherCalls"]
    assert embedding["request"]["input"].startswith("‹tmp_path›/notes.txt holds ‹credential›")
    assert ", 0.5]\n" in private  # A vector takes one line.
    assert [name for name, data in recordings(box).items() if KEY.encode() in data] == []

    upstream.reset()
    damaged = box.dir / "recordings/test_others/test_damaged.json"
    damaged.write_text(damaged.read_text().replace('"POST"', "7"))
    ran = run_pytest(box, code=1)
    assert ran.passed == {"test_sdks", "test_private"}
    assert 'differs from the recorded one at input\n  old: "old"\n  new: "new"' in ran.failed["test_changed"]
    assert "otherCalls[0].method" in ran.failed["test_damaged"]
    assert "did not make" not in ran.out
    assert upstream.seen == []
