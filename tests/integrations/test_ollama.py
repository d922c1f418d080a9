"""Ollama's own client, recorded and sent again. The upstream stands for Ollama, and answers as the mock does."""

from contextlib import closing

import ollama
import pytest
from msgspec import structs

import forkmind
from forkmind.history.files.opening import open_database
from forkmind.history.read.runs import find_run
from forkmind.store.runs import put_run
from forkmind.wire.jsontext import dumps
from tests.pytest_plugin.support import as_mock, run_pytest
from tests.support import encode
from tests.support.sandbox import CURL
from tests.support.upstream import Answer

PROMPT_WITH_CONTEXT = '{"model": "qwen3", "prompt": "Hi", "stream": false, "context": [50505, 60606]}'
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
ollama.list(), ollama.show("qwen3")
'''


def as_ollama(seen):
    if seen.path == "/api/embed":
        return Answer([encode({"model": "nomic", "embeddings": [[0.5]], "prompt_eval_count": 4}) + b"\n"])
    if seen.path in ("/api/show", "/api/pull"):
        return Answer([encode({"template": "t", "model_info": {}})])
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
    tokens_by_call = {call.target.rpartition("/")[2]: call.input_tokens for call in project.other_calls("last").items}
    assert tokens_by_call == {"embed": 4, "tags": None, "show": None}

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
    box.start()
    with ollama.Client(host=f"{box.url}/p/ollama") as client:
        assert client.list().models[0].model == "qwen3"
    with ollama.Client(host=box.url) as client:
        assert client.generate("qwen3", "Hi").response == "[mock] You said: Hi"
    assert box.get("/api/tags")["items"] == []


def test_a_run_without_a_model_call_says_what_it_saw(box):
    done = box.python("import ollama; ollama.pull('qwen3'); ollama.embed('nomic', 'a'); exit(3)", code=3)
    assert "1 other call: POST /api/embed." in done.err
    assert "without recording them: POST /api/pull." in done.err
    assert "exited with code 3" in done.err
    assert "--http" in done.err


def test_a_redacted_export_has_no_context_tokens(box, upstream):
    upstream.script = lambda seen: Answer([encode({"response": "Yes.", "done": True, "context": [70707, 80808]})])
    box.cli("run", "--", "sh", "-c", f"curl -sf $OLLAMA_API_BASE/api/generate -d '{PROMPT_WITH_CONTEXT}'")
    [node] = [line for line in box.cli("export", "--redact").out.splitlines() if "Yes." in line]
    assert "80808" not in node
    assert "60606" not in node


@pytest.mark.parametrize(("is_from_release", "is_redirected"), [(True, False), (False, True)])
def test_an_offline_rerun_leaves_alone_what_its_run_did(box, upstream, is_from_release, is_redirected):
    box.env["OLLAMA_HOST"] = upstream.url
    command = ["sh", "-c", f"{CURL} >/dev/null; echo $OLLAMA_HOST"]
    box.cli("run", "--", *command)
    if is_from_release:
        with closing(open_database(box.settings())) as database, database.write() as connection:
            run = structs.replace(find_run(connection, "last"), redirects_native_clients=False)
            put_run(connection, run.id, run.name, run.started_us, dumps(run))
    box.cli("rerun", "last", "--offline")
    rerun_of_rerun = box.cli("rerun", "last", "--offline")
    assert ("/p/ollama" in rerun_of_rerun.out) == is_redirected
    assert ("their calls are live" in rerun_of_rerun.err) != is_redirected


def test_a_tests_first_recording_format_leaves_ollama_alone(box, upstream):
    box.configure_user("")
    box.env["OLLAMA_HOST"] = upstream.url.replace("127.0.0.1", "localhost")  # Not the address of the other providers.
    test = "import ollama, pytest\n@pytest.mark.forkmind\ndef test_hi(): ollama.generate('qwen3', 'Hi')"
    (box.dir / "test_old.py").write_text(test)
    recording = box.dir / "recordings/test_old/test_hi.json"
    recording.parent.mkdir(parents=True)
    recording.write_text('{"formatVersion": 1, "calls": []}')
    assert run_pytest(box).passed == {"test_hi"}
    assert upstream.seen[-1].path == "/api/generate"
