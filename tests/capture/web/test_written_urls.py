"""Model calls whose base URL is written in the program's code, under `run --http`."""

import openai
import pytest

from tests.support import user
from tests.support.upstream import Upstream, says
from tests.support.web import server_tls, web_run

QUESTION = {"model": "m", "messages": [user("hi")]}
FROM_SDK = {"user-agent": "OpenAI/Python 2.0.0"}
OWN_KEY = {"authorization": "Bearer key-in-the-code"}


@pytest.fixture
def written():
    with Upstream(says("Paris"), tls=server_tls()) as server:
        yield server


def test_they_are_steps_that_can_be_forked(box, upstream, written):
    box.env |= {"OPENAI_API_KEY": "configured-key", "FORKMIND_TOKEN": "a-token-of-the-users"}
    with web_run(box) as run, run.client() as http_client:
        sdk = openai.OpenAI(base_url=f"{written.url}/api", api_key="key-in-the-code", http_client=http_client)
        first = sdk.chat.completions.with_raw_response.create(**QUESTION)
        history = [user("hi"), {"role": "assistant", "content": "Paris"}, user("more")]
        second = sdk.chat.completions.with_raw_response.create(model="m", messages=history)
        assert run.calls() == []

    node = box.json("show", second.headers["x-forkmind-node-id"])
    assert node["parentId"] == first.headers["x-forkmind-node-id"]
    assert written.seen[0].headers["authorization"] == "Bearer key-in-the-code"
    box.cli("fork", node["id"], "--message", "other")
    assert [seen.path for seen in written.seen] == ["/api/chat/completions"] * 3
    assert "authorization" not in written.seen[2].headers
    assert upstream.seen == []


def test_each_kind_of_request_is_recorded_once_as_what_it_is(box, upstream, written):
    with web_run(box) as run:
        run.request("POST", f"{run.env['OPENAI_BASE_URL']}/chat/completions", json=QUESTION)
        run.request("POST", f"{written.url}/v1/messages", json=QUESTION)
        run.request("POST", f"{written.url}/v1/messages", json={"to": "a friend"})
        run.request("POST", f"{written.url}/v1/embeddings", json={"model": "m", "input": "hi"}, headers=FROM_SDK)
        run.get(f"{written.url}/cars/models")

        assert [call.meta.path for call in run.calls()] == ["/v1/messages", "/cars/models"]
        assert [call.meta.upstream for call in run.calls("provider")] == [f"{written.url}/v1"]

    assert len(upstream.seen) == 1
    assert box.open().run(run.id).totals.attempts == 2


def test_a_chosen_provider_gets_them_with_its_own_key(box, upstream, written):
    box.env["OPENAI_API_KEY"] = "configured-key"
    with web_run(box, provider="openai") as run:
        run.request("POST", f"{written.url}/v1/chat/completions?key=in-the-query", json=QUESTION, headers=OWN_KEY)

    assert written.seen == []
    assert upstream.seen[0].path == "/v1/chat/completions"
    assert upstream.seen[0].headers["authorization"] == "Bearer configured-key"


def test_a_chosen_upstream_does_not_get_another_hosts_key(box, upstream, written):
    with web_run(box, upstream=upstream.url) as run:
        run.request("POST", f"{written.url}/v1/chat/completions", json=QUESTION, headers=OWN_KEY)

    assert "authorization" not in upstream.seen[0].headers
