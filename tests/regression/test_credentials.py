"""Pinned tests whose requests hold a credential."""

import json
import re
import shutil

import pytest

from tests.support import assistant, encode, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox
from tests.support.upstream import Answer, Upstream, says

TOKEN = "made0up1token2for3desk"
TOOL = {"type": "mcp", "server_url": "https://desk.example/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}


@pytest.fixture
def pin(box, upstream):
    upstream.script = says("OK")

    def pinned(command="regression"):
        with Recorder(box) as recorder:
            recorder.chat(user("One"), tools=[TOOL])
            node = recorder.chat(user("One"), assistant("OK"), user("Two"), tools=[TOOL]).node_id
        said = box.cli(command, "pin", node, "--name", "desk").err
        return next(box.store.glob("*/desk.json")), said

    return pinned


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("command", ["regression", "trajectory"])
def test_the_variable_that_held_a_token_stands_for_it_also_after_an_update(box, pin, upstream, command):
    box.env["DESK"] = TOKEN
    path, said = pin(command)
    assert "DESK@desk.example" in said
    assert TOKEN not in path.read_text()
    box.cli(command, "run", "--update")
    assert upstream.seen[-1].json["tools"] == [TOOL]
    assert TOKEN not in path.read_text()
    assert "Bearer {{env:DESK}}" in path.read_text()
    box.cli(command, "run")


def test_a_token_that_no_variable_holds_gets_one_that_must_be_set(box, pin, upstream):
    _, said = pin()
    variable = re.search(r"FORKMIND_SECRET_\w+", said)[0]
    assert f"{variable} is not set" in box.cli("regression", "run", code=2).err
    assert not upstream.seen
    box.env[variable] = "a-newer-token"
    box.cli("regression", "run")
    assert upstream.seen[0].json["tools"][0]["headers"] == {"Authorization": "Bearer a-newer-token"}


def test_a_clone_needs_permission_for_a_variable_of_the_users_own(box, pin, upstream, tmp_path):
    box.env["DESK"] = TOKEN
    path, _ = pin()
    with Sandbox(tmp_path / "clone", upstream.url) as clone:
        shutil.copytree(path.parent, clone.store / "regressions")
        clone.env["DESK"] = TOKEN
        assert "DESK@desk.example" in clone.cli("regression", "run", code=2).err
        assert not upstream.seen
        clone.env["FORKMIND_ALLOW_SECRETS"] = "OTHER@other.example, DESK@desk.example"
        clone.cli("regression", "run")


@pytest.mark.parametrize("own_variable", [True, False])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("https://desk.example", "https://other.example"),
        ("https://desk.example", "https://desk-example"),
        ("Bearer {{env:", "Bearer {{env:OTHER_"),
        ("Bearer {{env:", "db://other.example/{{env:"),
    ],
)
def test_a_file_cannot_redirect_a_variable(box, pin, upstream, own_variable, old, new):
    if own_variable:
        box.env["DESK"] = TOKEN
    path, _ = pin()
    variable = re.search(r"env:(\w+)", path.read_text())[1]
    box.env |= {variable: TOKEN, f"OTHER_{variable}": "another-secret"}
    edit(path, old, new)
    box.cli("regression", "run", code=2)
    assert not upstream.seen


def test_a_file_cannot_choose_the_upstream_that_sees_a_token(box, pin):
    box.env["DESK"] = TOKEN
    path, _ = pin()
    with Upstream(says("OK")) as other:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"upstream": other.url, "route": "url"}))
        assert "only its file names" in box.cli("regression", "run", code=2).err
        assert not other.seen
        box.cli("regression", "run", "--upstream", other.url)


def test_a_variable_in_a_prompt_is_not_filled_in(box, pin, upstream):
    box.env["DESK"] = TOKEN
    path, _ = pin()
    edit(path, '"Two"', '"{{env:DESK}}"')
    box.cli("regression", "run")
    assert upstream.seen[0].json["messages"][-1]["content"] == "{{env:DESK}}"


def test_a_file_that_holds_its_token_runs_and_an_update_takes_it_out(box, pin, upstream):
    path, _ = pin()
    path.write_text(re.sub(r"\{\{env:\w+\}\}", TOKEN, path.read_text()))
    done = box.cli("regression", "run", "--update")
    assert upstream.seen[0].json["tools"] == [TOOL]
    assert TOKEN not in path.read_text()
    assert "FORKMIND_SECRET_DESK_EXAMPLE" in done.out + done.err


def test_reports_mask_a_token_that_an_error_quotes(box, pin, upstream):
    box.env["DESK"] = TOKEN
    pin()
    upstream.always(Answer([encode({"error": {"message": f"{TOKEN} has expired"}})], 424))
    done = box.cli("regression", "run", "--json", "--junit", "report.xml", code=1)
    assert TOKEN not in done.out + done.err
    assert "[credential] has expired" in (box.dir / "report.xml").read_text()
