"""Text that JSON can spell, but a URL or a file name cannot hold, gets the right result or a clear error."""

import pytest

from tests.support import user

HALF_A_PAIR = "\ud800"


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/openai/deployments/m/chat/completions"])
def test_a_fork_sends_a_model_with_a_lone_surrogate(served, path):
    node_id = served.chat(user(path), path=path).id
    reply = served.http("POST", "/api/fork", {"ref": node_id, "edits": [{"model": HALF_A_PAIR}]})
    assert reply.status == 200
    assert served.upstream.seen[-1].json["model"] == HALF_A_PAIR


@pytest.mark.parametrize("odd", [HALF_A_PAIR, "\0"], ids=["surrogate", "nul"])
def test_live_routes_refuse_what_no_program_can_be_given(served, odd):
    token = {"x-forkmind-token": served.settings().token_file.read_text().strip()}
    for path, body in [
        ("/api/live", {"name": "a", "command": ["true", odd]}),
        ("/api/live", {"name": "a", "command": ["true"], "workspace": odd}),
        ("/api/live/agents/a/exec", {"command": [odd]}),
    ]:
        reply = served.http("POST", path, body, token)
        assert reply.status == 400, body
        assert "does not allow" in reply.json["message"]


@pytest.mark.parametrize("route", ["/api/regressions", "/api/trajectories"])
def test_a_prompt_file_with_a_lone_surrogate_is_refused(served, route):
    body = {"ref": served.chat(user(route)).id, "name": "odd", "systemFile": HALF_A_PAIR}
    assert served.http("POST", route, body).status == 400


def test_a_test_name_with_a_lone_surrogate_is_not_found(served):
    assert served.http("POST", "/api/regressions/run", {"only": [HALF_A_PAIR]}).status == 404
