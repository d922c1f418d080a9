"""Ollama's own client, recorded and sent again. The upstream stands for Ollama, and answers as the mock does."""

import ollama
import pytest
from ollama._client import _parse_host

import forkmind
from forkmind.capture.launch.environment import plan_redirection
from forkmind.capture.launch.ollama_host import host_url
from forkmind.providers.registry import Registry
from tests.pytest_plugin.support import as_mock
from tests.support import encode
from tests.support.upstream import Answer

PROGRAM = '''
import ollama

def weather(city: str):
    """Tell the weather."""

messages = [{"role": "user", "content": "Is it wet in Oslo?"}]
for part in ollama.chat("qwen3", messages, tools=[weather], stream=True):
    if part.message.tool_calls:
        messages += [part.message, {"role": "tool", "tool_name": "weather", "content": "heavy rain"}]
print(ollama.chat("qwen3", messages, tools=[weather]).message.content)
print("".join(part.response for part in ollama.generate("qwen3", "Say hi", stream=True)))
print(ollama.embed("nomic", "rain").embeddings)
'''


def as_ollama(seen):
    if seen.path == "/api/embed":
        return Answer([encode({"model": "nomic", "embeddings": [[0.5]], "prompt_eval_count": 4}) + b"\n"])
    if seen.path == "/api/tags":
        return Answer([encode({"models": [{"model": "qwen3"}]})])
    answer = as_mock(seen)
    # Newer servers give a call an id, which the client drops.
    chunks = [chunk.replace(b'[{"function":{', b'[{"id":"call_1","function":{"index":0,') for chunk in answer.chunks]
    return Answer(chunks, status=answer.status, headers={"content-type": answer.headers["content-type"]})


@pytest.fixture
def box(box, upstream):
    upstream.script = as_ollama
    box.configure_user(f'[providers.ollama]\nurl = "{upstream.url}/v1"')
    return box


@pytest.fixture
def steps(box, upstream, monkeypatch):
    """The ids of a tool call, the answer after it and a generated text, recorded in this process."""
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(box.dir)
    with forkmind.record("here"), ollama.Client(host=upstream.url) as client:
        messages = [{"role": "user", "content": "Is it wet in Oslo?"}]
        tools = [{"type": "function", "function": {"name": "weather"}}]
        messages += [client.chat("qwen3", messages, tools=tools).message, {"role": "tool", "content": "heavy rain"}]
        client.chat("qwen3", messages, tools=tools)
        client.generate("qwen3", "Say hi", system="Be brief.")
    return [step.id for step in reversed(box.open().steps("here").items)]


def test_a_program_is_recorded_and_rerun(box, upstream):
    recorded = box.python(PROGRAM)
    assert recorded.out == "[mock] The tool returned: heavy rain\n[mock] You said: Say hi\n[[0.5]]\n"
    project = box.open()
    call, answer, generated = reversed(project.steps("last").items)
    assert answer.parent_id == call.id
    assert project.node(generated.id).dialect == "ollama-generate"
    assert project.run("last").totals.output_tokens > 0
    [embedding] = project.other_calls("last").items
    assert embedding.input_tokens == 4

    upstream.seen.clear()
    rerun = box.cli("rerun", "last", "--live-from", "3", "--hint", "Loudly.")
    assert rerun.out == recorded.out.replace("Say hi", "Say hi Loudly.")
    assert upstream.seen[0].json["prompt"] == "Say hi\n\nLoudly."


def test_a_prompt_is_forked_as_a_text(box, upstream, steps):
    box.cli("fork", steps[2], "--message", "Say bye", "--system", "Be kind.")
    assert upstream.seen[-1].path == "/api/generate"
    assert upstream.seen[-1].json["prompt"] == "Say bye"
    assert upstream.seen[-1].json["system"] == "Be kind."


def test_a_replay_keeps_the_result(box, upstream, steps):
    box.cli("replay", steps[0], "--model", "llama3.2")
    assert upstream.seen[-1].json["model"] == "llama3.2"
    assert upstream.seen[-1].json["messages"] == upstream.seen[1].json["messages"]


def test_a_replay_is_translated(box, upstream, steps):
    box.cli("replay", steps[0], "--provider", "anthropic", "--model", "m")
    _, reply, result = upstream.seen[-1].json["messages"]
    assert result["content"][0]["tool_use_id"] == reply["content"][0]["id"]


def test_a_result_is_named_by_its_place(box, upstream, steps):
    box.cli("fork", steps[1], "--result", "@1=sun")
    assert upstream.seen[-1].json["messages"][-1] == {"role": "tool", "content": "sun"}


def test_a_server_keeps_its_own_routes(box, upstream):
    box.configure_user(f'[providers.ollama]\nurl = "{upstream.url}"')
    box.start()
    with ollama.Client(host=f"{box.url}/p/ollama") as client:
        assert client.list().models[0].model == "qwen3"
    with ollama.Client(host=box.url) as client:
        assert client.generate("qwen3", "Hi").response == "[mock] You said: Hi"
    assert box.get("/api/tags")["items"] == []


def test_a_run_without_a_model_call_says_what_it_saw(box):
    done = box.python("import ollama; ollama.list(); ollama.embed('nomic', 'a')")
    assert "1 other call: POST /api/embed." in done.err
    assert "without recording them: GET /api/tags." in done.err
    assert "--http" in done.err


@pytest.mark.parametrize("host", ["gpu", ":8080", "0.0.0.0", "[::1]:9", "gpu:1/llm/", "https://gpu:8/llm"])
def test_the_host_is_read_as_the_client_reads_it(host):
    assert host_url(host) == _parse_host(host)


@pytest.mark.parametrize("provider", [None, "groq"])
def test_the_users_host_stays_the_upstream(box, provider):
    box.env["OLLAMA_HOST"] = "127.0.0.1:9"
    plan = plan_redirection(box.settings(), box.dir, provider, None)
    assert plan.overrides["ollama-host"].url == "http://127.0.0.1:9"


def test_the_mock_takes_the_calls_when_it_is_chosen(box):
    assert plan_redirection(box.settings(), box.dir, "mock", None).paths["OLLAMA_HOST"] == "/p/mock"


def test_a_host_in_dotenv_is_not_hidden(box):
    (box.dir / ".env").write_text("OLLAMA_HOST=127.0.0.1:9\n")
    plan = plan_redirection(box.settings(), box.dir, None, None)
    assert "OLLAMA_HOST" not in plan.paths
    assert "Export it" in plan.notes[0]


def test_a_host_that_is_no_address_does_not_stop_a_run(box):
    box.env["OLLAMA_HOST"] = "a:b"
    assert "not an address" in plan_redirection(box.settings(), box.dir, None, None).notes[0]


def test_the_users_provider_wins_over_a_built_in_one_at_its_host(box):
    box.configure_user('[providers.mine]\nurl = "https://api.deepseek.com"\nkey_env = "MINE"')
    assert Registry(box.settings()).at("https://api.deepseek.com/v1", "A test", "openai").key_env == "MINE"
