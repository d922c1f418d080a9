"""Reruns of real programs: what is served, what goes live, and what is refused."""

import gzip
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from forkmind import Edit, ForkMindError
from forkmind.timetravel.compare.inspection import as_curl
from tests.support import ROOT, cases, encode, user
from tests.support.strict import Support
from tests.support.upstream import SSE, Answer, Upstream, answer_of, completion, delta, says

AGENTS = Path(__file__).with_name("agents")
SLOW_IMPORTS = {
    "graph_agent.py": ["langchain.agents", "langchain_openai", "openai.resources"],
    "sdk_agent.py": ["agents", "openai.resources"],
    "loop.py": ["tests.support.strict", "urllib.request"],
}
CLIENTS = cases("clients")
SEND = """
import http.client, json, os
for path, request in json.load(open("calls.json")):
    connection = http.client.HTTPConnection(os.environ["FORKMIND_PROXY"][7:])
    connection.request("POST", path, json.dumps(request))
    reply = connection.getresponse()
    try:
        print(reply.status, reply.getheader("x-should-retry"), reply.read())
    except http.client.IncompleteRead as cut:
        print("cut", cut.partial)
"""


def will_send(box, *texts, **fields):
    calls = [("/v1/chat/completions", {"model": "gpt-4o", "messages": [user(text)], **fields}) for text in texts]
    (box.dir / "calls.json").write_text(json.dumps(calls))


def summary(done):
    return json.loads(done.out)


@pytest.fixture
def warm(box):
    """Returns the command of an agent whose slow imports are done once for all its runs."""
    python = [sys.executable, AGENTS / "warm.py"]
    servers = []

    def command_of(name, *arguments):
        serve = [*python, "serve", *SLOW_IMPORTS[name]]
        servers.append(subprocess.Popen(serve, cwd=box.dir, env=box.env, stdout=subprocess.PIPE))
        assert servers[-1].stdout.readline() == b"ready\n"
        return [*python, AGENTS / name, *arguments]

    yield command_of
    for server in servers:
        with server:
            server.kill()


@pytest.mark.parametrize("program", [["graph_agent.py"], ["sdk_agent.py"], ["sdk_agent.py", "held"]], ids=" ".join)
def test_a_real_agent_reruns_offline_and_live_from_the_middle(box, upstream, warm, program):
    def effects():
        log = box.dir / "effects.txt"
        text = log.read_text()
        log.unlink()
        return sorted(text.split())

    model = Support()
    held = {}

    def provider(seen):
        """Holds responses, as OpenAI does."""
        body = {name: value for name, value in seen.json.items() if name != "include"}
        if "input" in body:
            body["input"] = [*held.get(body.pop("previous_response_id", None), []), *body["input"]]
        answer = model(SimpleNamespace(path=seen.path, json=body, body=encode(body), headers=seen.headers))
        response = json.loads(answer.chunks[0])
        held[response.get("id")] = [*body.get("input", []), *response.get("output", [])]
        return answer

    upstream.script = provider
    box.env |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "OPENAI_API_KEY": "k"}
    recorded = box.cli("run", "--name", "base", *warm(*program)).out
    assert recorded == "Your order is settled.\n"
    assert effects() == ["charge", "lookup", "verify"]
    assert len(upstream.seen) == 3

    del box.env["OPENAI_API_KEY"]
    offline = box.cli("rerun", "base", "--offline")
    assert offline.out == recorded
    assert effects() == ["charge", "lookup", "verify"]
    assert len(upstream.seen) == 3
    assert "3 steps served · 0 live" in offline.err
    assert "side effects happen again" in offline.err

    box.env["OPENAI_API_KEY"] = "k"
    assert "1 step served · 2 live" in box.cli("rerun", "base", "--live-from", 2, "--hint", "Be bold.").err
    assert effects() == ["lookup", "refund", "verify"]
    assert len(upstream.seen) == 5
    for seen in upstream.seen[3:]:
        assert seen.body.count(b"Be bold.") == 1
        assert seen.json.get("previous_response_id") is None
    project = box.open()
    assert [bool(step.served_from) for step in project.lineage("HEAD").items] == [True, False, False]


@pytest.mark.parametrize("edit", [Edit(hint="Be bold"), Edit(system="Be bold", model="other")])
def test_edits_apply_from_their_step_and_the_result_reruns_too(box, upstream, capfd, warm, dialect, edit):
    upstream.script = Support()
    box.env["PYTHONPATH"] += f":{ROOT}"
    recorded = box.cli("run", "--name", "base", *warm("loop.py", dialect)).out.splitlines()
    project = box.open()
    steered = project.rerun("base", live_from=2, edit=edit)
    lines = capfd.readouterr().out.splitlines()
    assert steered.ok
    assert steered.served == 1
    assert steered.live == 3
    assert lines[0] == recorded[0]
    assert "refund done" in lines[1]
    nodes = [step.id for step in project.lineage("HEAD").items]
    assert ["Be bold" in json.dumps(project.node(node).request) for node in nodes] == [False, True, True, True]
    if dialect == "messages":  # Served thinking stays under a hint, and live thinking under a new prompt.
        assert upstream.seen[-1].body.count(b'"signature"') == (1 if edit.hint else 2)
    again = project.rerun(steered.run, offline=True)
    assert again.served == 4
    assert capfd.readouterr().out.splitlines() == lines
    assert project.node("HEAD").id == nodes[-1]
    assert again.input_tokens_saved == sum(project.node(f"{node}@1").turn.input_tokens for node in nodes)


def test_served_steps_are_the_recorded_bytes_in_order_and_cost_nothing(box, upstream):
    answers = [
        Answer([b'{"error":"busy"}'], 429),
        Answer([encode(completion("heads", model="gpt-4o"))]),
        Answer([delta("tai")], headers=SSE, cut=True),
        Answer([b"  " + encode(completion("other", model="gpt-4o"))]),
    ]
    upstream.script = lambda seen: answers.pop(0)
    will_send(box, "flip", "flip", "flip", "another")
    recorded = box.python(SEND, "--name", "base").out.splitlines()
    will_send(box, "another", "flip", "flip", "flip")
    done = box.cli("rerun", "base", "--offline", "--json")
    assert done.err.splitlines()[1:5] == [recorded[3], *recorded[:3]]
    project = box.open()
    report = summary(done)
    assert project.diff("base", "last").first_difference is None
    base = project.run("base")
    rerun = project.run("last")
    assert base.totals.cost
    assert base.totals.unpriced == 1  # The stream that was cut.
    assert report["costSaved"] is None
    assert report["inputTokensSaved"] == 20
    assert rerun.rerun_of == base.id
    assert rerun.totals.cost == 0
    assert rerun.totals.input_tokens == 0
    assert project.node("HEAD@4").meta.served_from == project.node("HEAD@1").meta.id


def test_a_compressed_recording_is_decoded_for_a_client_that_cannot(box, upstream):
    upstream.always(Answer([gzip.compress(encode(completion("zipped")))], headers={"content-encoding": "gzip"}))
    will_send(box, "a")
    box.python(SEND)
    assert '"content":"zipped"' in box.cli("rerun", "last", "--offline").out


def test_a_miss_shows_the_difference_and_goes_live_or_fails(box, upstream):
    will_send(box, "same", "at 10:00 sharp", trace={"id": 1})
    box.python(SEND, "--name", "base")
    will_send(box, "same", "at 11:30 sharp", "same", trace={"id": 1})
    offline = box.cli("rerun", "base", "--offline", code=1)
    assert [line[:9] for line in offline.out.splitlines()] == ["200 None ", "400 false", "400 false"]
    assert 'at messages.0.content\n  old: "at 10:00 sharp"\n  new: "at 11:30 sharp"' in offline.err
    assert "more often than the recording" in offline.err
    assert len(upstream.seen) == 2
    assert summary(box.cli("rerun", "last", "--json"))["live"] == 2  # A refusal is no answer to serve.
    will_send(box, "same", "at 11:30 sharp", trace={"id": 2})
    box.cli("rerun", "base", "--offline", "--ignore", r"\d+:\d+", code=1)
    box.cli("rerun", "base", "--offline", "--ignore", r"\d+:\d+", "--ignore-field", "trace.id")
    box.configure_project("[rerun]\nignore = ['\\d+:\\d+']\nignore_fields = ['trace']")
    box.cli("rerun", "base", "--offline")


def test_neither_a_miss_nor_a_curl_command_shows_a_credential_of_the_body(box):
    def server(token):
        return [{"type": "url", "name": "desk", "authorization_token": token}]

    will_send(box, "a", mcp_servers=server("made0up1first2token"))
    box.python(SEND)
    will_send(box, "a", mcp_servers=server("made0up1second2token"))
    missed = box.cli("rerun", "last", "--offline", "--json", code=1)
    assert summary(missed)["misses"][0]["difference"]["new"] == "[another credential]"
    assert "made0up1" not in missed.out + missed.err
    command = as_curl(box.open()._database, "HEAD", "http://127.0.0.1:1")
    assert '"authorization_token":"[credential]"' in command


def test_a_parent_named_in_a_rerun_is_the_reruns_own_attempt(box):
    program = """
import http.client, json, os
def ask(text, **headers):
    connection = http.client.HTTPConnection(os.environ["FORKMIND_PROXY"][7:])
    body = json.dumps({"messages": [{"role": "user", "content": text}]})
    connection.request("POST", "/v1/chat/completions", body, headers)
    reply = connection.getresponse()
    reply.read()
    return reply.getheader("x-forkmind-node-id")
ask("b", **{"x-forkmind-parent": ask("a")})
"""
    box.python(program)
    box.cli("rerun", "last", "--live-from", "2")
    project = box.open()
    child = project.node("HEAD")
    served = project.node(child.parent_id).attempts[-1]
    assert served.served_from
    assert child.attempts[-1].parent_attempt == served.id


def test_a_saving_is_what_the_served_answers_cost(box, upstream):
    upstream.always({**completion(), "model": "gpt-4o"})
    will_send(box, "a", "b")
    box.python(SEND, "--name", "base")
    cost = box.open().run("base").totals.cost
    assert cost > 0
    assert box.json("rerun", "base", "--offline")["costSaved"] == cost


def test_a_saving_is_unknown_if_one_served_answer_has_no_price(box, upstream):
    upstream.script = lambda seen: Answer([encode({**completion(), "model": seen.json["model"]})])
    calls = [("/v1/chat/completions", {"model": model, "messages": [user("a")]}) for model in ("gpt-4o", "own")]
    (box.dir / "calls.json").write_text(json.dumps(calls))
    box.python(SEND)
    assert box.open().node("HEAD").meta.cost is None
    assert box.open().node(box.open().log().items[-1].ref).meta.cost > 0
    assert box.json("rerun", "last", "--offline")["costSaved"] is None


def test_a_conversation_held_by_the_provider_is_matched_and_rebuilt_turn_by_turn(box, upstream):
    def will_open_with(first):
        calls = [("/v1/responses", {"conversation": "c", "input": text}) for text in (first, "b")]
        (box.dir / "calls.json").write_text(json.dumps(calls))

    def rerun(first, *flags):
        """The messages of each request that went live."""
        will_open_with(first)
        upstream.seen.clear()
        box.cli("rerun", "base", *flags)
        return [[item["content"] for item in seen.json["input"]] for seen in upstream.seen]

    upstream.always({"output": [{"type": "message", "role": "assistant", "content": "OK"}]})
    will_open_with("a")
    box.python(SEND, "--name", "base")
    assert rerun("a", "--offline") == []
    assert rerun("changed", "--json") == [["changed"], ["changed", "OK", "b"]]
    assert rerun("a", "--live-from", 2) == [["a", "OK", "b"]]
    assert rerun("a", "--live-from", 1) == [["a"], ["a", "OK", "b"]]


def test_another_upstream_never_gets_the_providers_key(box, upstream):
    box.env["OPENAI_API_KEY"] = "for-openai"
    box.cli("run", "--name", "base", "printenv", "OPENAI_API_KEY")
    with Upstream() as stranger:
        elsewhere = ["rerun", "base", "--upstream", stranger.url]
        assert box.cli(*elsewhere).out == "forkmind-no-key\n"
        assert box.cli(*elsewhere, "--key", "given").out == "given\n"


def test_offline_passes_nothing_through_and_fails_though_the_program_goes_on(box, upstream):
    calls = [("/v1/chat/completions", {"messages": [user("a")]}), ("/v1/images/generations", {})]
    (box.dir / "calls.json").write_text(json.dumps(calls))
    box.python(SEND)
    result = summary(box.cli("rerun", "last", "--offline", "--json", code=1))
    assert result["exitCode"] == 0
    assert result["refused"] == 1
    assert "POST /v1/images/generations is not recorded" in result["failure"]
    assert len(upstream.seen) == 2


def test_offline_fails_when_nothing_was_served(box):
    will_send(box, "a")
    box.python(SEND, "--name", "base")
    will_send(box)
    assert "none of the recorded answers" in box.cli("rerun", "base", "--offline", code=1).err
    assert not box.open().rerun("base", offline=True).ok


def test_offline_does_not_start_the_program_of_a_run_without_calls(box):
    box.cli("run", "touch", "ran")
    (box.dir / "ran").unlink()
    assert "no recorded call" in box.cli("rerun", "last", "--offline", code=1).err
    with pytest.raises(ForkMindError, match="no recorded call"):
        box.open().rerun("last", offline=True)
    assert not (box.dir / "ran").exists()


def test_a_rerun_remembers_its_provider_folder_and_keys(box, upstream):
    will_send(box, "a")
    box.env["MY_TOKEN"] = "canary-12345"
    box.python(
        SEND + "import sys; print(sys.argv[1]); sys.exit(3)", "--provider", "mock", args=["canary-12345"], code=3
    )
    box.dir = box.home
    done = box.cli("rerun", "last", "--live-from", 1, code=3)
    assert "[mock]" in done.out
    assert "canary" in done.out
    assert "canary" not in done.err
    assert upstream.seen == []
    del box.env["MY_TOKEN"]
    assert "MY_TOKEN is not set" in box.cli("rerun", "last", code=2).err


def test_bad_options_run_nothing(box):
    box.cli("run", "touch", "ran")
    (box.dir / "ran").unlink()
    for flags in (["--offline", "--hint", "x"], ["--live-from", "9"], ["--ignore", "("], ["--ignore-field", "a..b"]):
        box.cli("rerun", "last", *flags, code=2)
        assert not (box.dir / "ran").exists(), flags


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_coding_agents_match_their_own_recordings(box, upstream, client):
    first, second = (CLIENTS[f"{client}-run{n}"]["calls"] for n in (1, 2))
    answers = iter(first)
    upstream.script = lambda seen: answer_of(next(answers))
    (box.dir / "calls.json").write_text(json.dumps([(call["path"], call["request"]) for call in first]))
    recorded = box.python(SEND).out
    upstream.script = says()
    (box.dir / "calls.json").write_text(json.dumps([(call["path"], call["request"]) for call in second]))
    assert box.cli("rerun", "last", "--offline").out == recorded
    assert len(box.open().lineage("HEAD").items) == len(first)
