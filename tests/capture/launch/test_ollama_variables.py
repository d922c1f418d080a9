"""Where a run sends the calls of Ollama's clients. Nothing is started, so no address here is ever reached."""

import pytest
from ollama._client import _parse_host

from forkmind.capture.launch.environment import plan_redirection
from forkmind.capture.launch.ollama import host_url
from forkmind.providers.registry import Registry

DEFAULT_CHAT = "http://127.0.0.1:11434/api/chat"


def plan_for(box, provider=None, upstream=None):
    return plan_redirection(box.settings(), box.dir, provider, upstream)


def url_of_call(box, plan, variable, path="/api/chat"):
    """Returns where the proxy sends a call whose client adds this path to the variable."""
    route, _, rest = (plan.paths[variable] + path).removeprefix("/p/").partition("/")
    provider = plan.overrides.get(route) or Registry(box.settings()).named(route)
    return provider.parts._replace(path=provider.whole_path(f"/{rest}")).geturl()


@pytest.mark.parametrize("host", ["gpu", ":8080", "0.0.0.0", "[::1]:9", "gpu:1/llm/", "https://gpu:8/llm"])
def test_the_host_is_read_as_the_client_reads_it(host):
    assert host_url(host) == _parse_host(host)


@pytest.mark.parametrize(
    ("variable", "value", "path", "expected"),
    [
        ("OLLAMA_HOST", "gpu:9", "/api/chat", "http://gpu:9/api/chat"),
        ("OLLAMA_HOST", "gpu:9", "/api/tags", "http://gpu:9/api/tags"),
        ("OLLAMA_HOST", "gpu:9", "/v1/chat/completions", "http://gpu:9/v1/chat/completions"),
        ("OLLAMA_HOST", "http://gpu:9/api", "/api/chat", "http://gpu:9/api/api/chat"),
        ("OLLAMA_API_BASE", "", "/api/chat", DEFAULT_CHAT),
        ("OLLAMA_API_BASE", "http://gpu:9/api/chat", "/api/show", "http://gpu:9/api/show"),
        ("OLLAMA_BASE_URL", "http://gpu:9/v1/", "/chat/completions", "http://gpu:9/v1/chat/completions"),
        ("OLLAMA_BASE_URL", "http://gpu:9", "/api/chat", "http://gpu:9/api/chat"),
    ],
)
@pytest.mark.parametrize("provider", [None, "groq"])
def test_a_call_goes_where_it_would_have(box, variable, value, path, expected, provider):
    box.env[variable] = value
    assert url_of_call(box, plan_for(box, provider), variable, path) == expected


def test_each_variable_keeps_its_own_server(box):
    box.env |= {"OLLAMA_HOST": "one:9", "OLLAMA_API_BASE": "http://two:9"}
    plan = plan_for(box)
    assert url_of_call(box, plan, "OLLAMA_HOST") == "http://one:9/api/chat"
    assert url_of_call(box, plan, "OLLAMA_API_BASE") == "http://two:9/api/chat"
    assert "OLLAMA_BASE_URL" not in plan.paths


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://gpu:9", "http://gpu:9/api/chat"),
        ("http://gpu:11434/v1", "http://gpu:11434/api/chat"),
        ("https://gateway.example/v1", DEFAULT_CHAT),
        ("https://api.anthropic.com", DEFAULT_CHAT),
    ],
)
def test_an_upstream_takes_the_calls_only_if_it_may_be_ollama(box, url, expected):
    assert url_of_call(box, plan_for(box, upstream=url), "OLLAMA_HOST") == expected


def test_the_mock_takes_the_calls_when_it_is_chosen(box):
    assert plan_for(box, "mock").paths["OLLAMA_HOST"] == "/p/mock"


@pytest.mark.parametrize("variable", ["OLLAMA_HOST", "OLLAMA_API_BASE", "OLLAMA_BASE_URL"])
def test_a_server_in_dotenv_is_not_hidden(box, variable):
    (box.dir / ".env").write_text(f"{variable}=http://gpu:9\n")
    plan = plan_for(box)
    assert variable not in plan.paths
    assert "Export it" in plan.notes[0]


def test_a_host_that_is_no_address_does_not_stop_a_run(box):
    box.env["OLLAMA_HOST"] = "a:b"
    assert "not an address" in plan_for(box).notes[0]
