"""A rerun's edit reaches its provider in a form that is accepted."""

import sys

from forkmind import Edit
from tests.support import encode
from tests.support.upstream import Answer, says

PROGRAM = """
import json, os, sys, urllib.request
url = os.environ["OPENAI_BASE_URL"].removesuffix("/v1") + sys.argv[1]
body = {"model": "old", "temperature": 0, "seed": 1, "messages": [{"role": "user", "content": "Hi."}]}
headers = {"content-type": "application/json", "openai-project": os.environ.get("PROJECT", "a")}
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
"""


def record(box, upstream, path="/v1/chat/completions"):
    upstream.script = says()
    (box.dir / "program.py").write_text(PROGRAM)
    box.cli("run", "--name", "base", sys.executable, "program.py", path)


def test_a_rerun_on_another_model_is_fitted_and_says_so(box, upstream):
    record(box, upstream)
    done = box.cli("rerun", "base", "--model", "gpt-5")
    assert "temperature" not in upstream.seen[-1].json
    assert "gpt-5 would refuse `temperature`" in done.err


def test_a_rerun_of_an_offline_rerun_goes_to_the_originals_upstream(box, upstream):
    upstream.script = says()
    (box.dir / "program.py").write_text(PROGRAM)
    chosen = f"{upstream.url}/chosen/v1"
    box.cli("run", "--name", "base", "--upstream", chosen, sys.executable, "program.py", "/v1/chat/completions")
    project = box.open()
    offline = project.rerun("base", offline=True)
    assert project.rerun(offline.run, live_from=1).live == 1
    assert upstream.seen[-1].path == "/chosen/v1/chat/completions"


def test_a_rerun_names_the_parameter_that_was_refused(box, upstream):
    record(box, upstream)
    upstream.always(Answer([encode({"error": {"message": "No.", "param": "seed"}})], 400))
    assert "The provider refused `seed`" in box.cli("rerun", "base", "--model", "new", code=1).err


def test_a_call_matches_whatever_its_account(box, upstream):
    record(box, upstream)
    box.env["PROJECT"] = "b"
    assert box.open().rerun("base", offline=True).served == 1


def test_an_edited_call_keeps_the_path_that_the_client_chose(box, upstream):
    record(box, upstream, "/openai/deployments/old/chat/completions")
    box.open().rerun("base", edit=Edit(model="new"))
    assert '"originalPath":"/openai/deployments/old/chat/completions"' in box.cli("export").out


def test_a_rerun_on_another_deployment_reruns_too(box, upstream):
    record(box, upstream, "/openai/deployments/old/chat/completions")
    project = box.open()
    run = project.rerun("base", edit=Edit(model="new")).run
    for _ in range(2):
        again = project.rerun(run, offline=True)
        assert again.served == 1
        run = again.run
