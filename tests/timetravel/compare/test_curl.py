"""The command that the dashboard copies, run by real shells."""

import json
import subprocess

import pytest

from tests.support import need, user
from tests.support.sandbox import CHAT

AWKWARD = "it's \"$HOME\" `id` $(id) !! %s %d \\n \\c \\\\ \n\nEOF\n\t\0 @file naïve ☕ '\"'\"' "


def copy_and_run(box, ref, shell, headers=None, **variables):
    """Runs the command as if it were pasted, and returns what it printed."""
    need("curl", "curl")
    command = box.http("GET", f"/api/ui/curl/{ref}", None, headers).json
    env = {**box.env, **variables}
    return subprocess.run([need(shell, shell)], input=command.encode(), env=env, capture_output=True, check=True).stdout


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_large_and_awkward_body_is_sent_again_byte_for_byte(box, upstream, shell):
    body = json.dumps({"model": "m", "messages": [user(AWKWARD * 3000)]}, ensure_ascii=False, separators=(",", ":"))
    assert len(body) > 128 << 10
    recorded = box.start().http("POST", CHAT, body.encode())
    copy_and_run(box, recorded.id, shell, API_KEY="a key")
    assert upstream.seen[1].body == body.encode()
    assert upstream.seen[1].headers["authorization"] == "Bearer a key"


@pytest.mark.parametrize("path", [CHAT, "/v1/messages"])
def test_a_call_to_the_mock_goes_to_this_server_with_its_token(box, path):
    token = box.env["FORKMIND_TOKEN"] = "made-up-token"
    signed = {"x-forkmind-token": token}
    recorded = box.start().chat(user("hi"), path=f"/p/mock{path}", headers=signed)
    command = box.http("GET", f"/api/ui/curl/{recorded.id}", None, signed).json
    assert f"curl {box.url}/p/mock{path}" in command
    assert token not in command
    assert copy_and_run(box, recorded.id, "sh", signed) == recorded.body
