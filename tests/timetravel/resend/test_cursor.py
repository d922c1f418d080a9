"""A replay sends what the client sent, whatever the client's habits."""

import re
import shutil

import pytest

from forkmind import Edit, RouteAssertions
from forkmind.wire.dialects import dialect_named
from forkmind.wire.neutral import ToolCall, ToolResult, text_of
from tests.support import assistant, encode, user
from tests.support.recording import Recorder
from tests.support.sandbox import Sandbox
from tests.support.strict import PATHS
from tests.support.upstream import Answer, completion
from tests.timetravel.resend.clients import FORMATS, habits_of, requests_of, script

SEEDS = range(24)
CLIENTS_OWN = r"own_[a-z]+\d|of arg\d+|cache_control"


def record_path(box, dialect, requests, responses):
    path = []
    with Recorder(box) as recorder:
        for request, response in zip(requests, responses, strict=True):
            path.append(recorder.call(PATHS[dialect], request, response, parent=path[-1] if path else None).node_id)
    return path


def answer_with(upstream, responses):
    answers = iter(responses)
    upstream.reset(lambda seen: Answer([encode(next(answers))]))


def responses_of(dialect, seed, era):
    return [FORMATS[dialect].response(said) for said in script(seed, era)]


def record_client(box, dialect, seed):
    requests = requests_of(dialect, seed, script(seed, "old"))
    return requests, record_path(box, dialect, requests, responses_of(dialect, seed, "old"))


def check_sent(dialect, seed, sent, recorded, clients_own=CLIENTS_OWN):
    """Check a request that follows new replies against the one that followed the old."""
    where = f"seed {seed}: {sorted(habits_of(seed))}"
    text = encode(sent).decode()
    recorded_text = encode(recorded).decode()
    assert sorted(re.findall(clients_own, text)) == sorted(re.findall(clients_own, recorded_text)), where
    assert not re.findall(r"old\d", text), where
    for said in re.findall(r"(?:Answer |Thought |ws_|srv_)old\d", recorded_text):
        assert said.replace("old", "new") in text, where

    open_calls = {}
    for message in dialect_named(dialect).messages(sent):
        for part in message.parts:
            if isinstance(part, ToolCall):
                assert part.id not in open_calls, where
                open_calls[part.id] = part.args["a"]
            elif isinstance(part, ToolResult):
                assert text_of(part.parts) == f"of {open_calls.pop(part.call_id)}", where
    assert not open_calls, where


def test_with_the_same_answers_every_request_is_the_recorded_one(box, project, upstream, dialect):
    for seed in SEEDS:
        requests, path = record_client(box, dialect, seed)
        answer_with(upstream, responses_of(dialect, seed, "old"))
        project.replay(path[0], to=path[-1])
        assert [seen.json for seen in upstream.seen] == requests, f"seed {seed}"


def test_with_other_answers_the_clients_own_stays_and_each_result_follows_its_call(box, project, upstream, dialect):
    for seed in SEEDS:
        requests, path = record_client(box, dialect, seed)
        answer_with(upstream, responses_of(dialect, seed, "new"))
        project.replay(path[0], to=path[-1])
        for seen, recorded in zip(upstream.seen, requests, strict=True):
            check_sent(dialect, seed, seen.json, recorded)


@pytest.mark.parametrize("era", ["old", "new"])
def test_a_trajectory_on_a_clean_clone_does_the_same(box, project, upstream, dialect, era, tmp_path):
    recorded = {}
    for seed in SEEDS[:8]:
        recorded[seed], path = record_client(box, dialect, seed)
        project.trajectories.pin(path[-1], f"seed{seed}")
    with Sandbox(tmp_path / "clone", upstream.url) as clone:
        shutil.copytree(box.store / "trajectories", clone.store / "trajectories")
        answers = {seed: iter(responses_of(dialect, seed, era)) for seed in recorded}
        upstream.reset(lambda seen: Answer([encode(next(answers[int(re.search(rb"Task (\d+)", seen.body)[1])]))]))
        clone.open().trajectories.run()
    for seed, requests in recorded.items():
        sent = [seen.json for seen in upstream.seen if f'"Task {seed}"'.encode() in seen.body]
        if era == "old":
            assert sent == requests
            continue
        for request, recorded_request in zip(sent, requests, strict=True):
            # A test's file does not say which fields of a reasoning item were the model's.
            check_sent(dialect, seed, request, recorded_request, CLIENTS_OWN.replace("own_", "own_(?!field)"))


def test_a_detour_finds_results_under_ids_that_the_client_made_up(box, project, upstream):
    form = FORMATS["chat"]
    echo = completion(None, [("mine", "f", {"a": 1}), ("auto", "g", {})])["choices"][0]["message"]
    histories = [[user("Go")], [user("Go"), echo, *form.results([("mine", "f"), ("auto", "g")])]]
    requests = [{"model": "m", "messages": history} for history in histories]
    path = record_path(box, "chat", requests, [completion(None, [("c", "f", {"a": 1})]), completion()])
    project.trajectories.pin(path[-1], "twice", RouteAssertions(sequence="none"))
    answer_with(upstream, [completion(None, [("x", "f", {"a": 1}), ("y", "f", {"a": 1})]), completion()])
    project.trajectories.run()
    assert upstream.seen[-1].json["messages"][2:] == form.results([("x", "f"), ("y", "f")])


def output(*items):
    return {"id": "r", "object": "response", "status": "completed", "output": list(items)}


def approval_request(request_id, name="read"):
    return {"type": "mcp_approval_request", "id": request_id, "server_label": "s", "name": name, "arguments": "{}"}


def approved(request_id):
    approval = {"type": "mcp_approval_response", "approval_request_id": request_id, "approve": True}
    return [user("Go"), approval_request(request_id), approval]


@pytest.fixture
def approval_path(box):
    requests = [{"model": "m", "input": items} for items in ([user("Go")], approved("old"))]
    return record_path(box, "responses", requests, [output(approval_request("old")), output()])


def test_an_approval_goes_to_the_same_request(project, upstream, approval_path):
    answer_with(upstream, [output(approval_request("new")), output()])
    project.replay(approval_path[0])
    assert upstream.seen[-1].json["input"] == approved("new")


def test_an_approval_never_goes_to_another_request(project, upstream, approval_path):
    answer_with(upstream, [output(approval_request("new", "delete")), output()])
    replay = project.replay(approval_path[0])
    assert replay.diverged_at == 1
    assert "mcp_approval_request" in replay.notes[0]


def searched(call_id):
    call = {"type": "tool_search_call", "id": f"tsc_{call_id}", "call_id": call_id, "execution": "client"}
    found = {"type": "tool_search_output", "call_id": call_id, "execution": "client", "tools": []}
    return [user("Go"), {**call, "arguments": {"query": "tides"}}, found]


@pytest.fixture
def search_path(box):
    requests = [{"model": "m", "input": items} for items in ([user("Go")], searched("old"))]
    return record_path(box, "responses", requests, [output(searched("old")[1]), output()])


def test_a_detour_gives_a_result_as_the_client_wrote_it(project, upstream, search_path):
    project.trajectories.pin(search_path[-1], "twice", RouteAssertions(sequence="none"))
    answer_with(upstream, [output(searched("x")[1], searched("y")[1]), output()])
    project.trajectories.run()
    assert upstream.seen[-1].json["input"][3:] == [searched("x")[2], searched("y")[2]]


def test_a_tool_search_of_the_clients_gets_the_new_id(project, upstream, search_path):
    answer_with(upstream, [output(searched("new")[1]), output()])
    project.replay(search_path[0])
    assert upstream.seen[-1].json["input"] == searched("new")


def test_a_compacted_history_is_followed_only_while_nothing_differs(box, project, upstream):
    compacted = [user("Summary"), assistant("OK"), user("More")]
    requests = [{"model": "m", "messages": history} for history in ([user("Long")], compacted)]
    path = record_path(box, "chat", requests, [completion(), completion()])
    project.replay(path[0], to=path[1])
    assert upstream.seen[-1].json["messages"] == compacted
    project.replay(path[0], Edit(message="Other"), to=path[1])
    assert upstream.seen[-1].json["messages"] == [user("Other"), *compacted[1:]]


def test_call_ids_are_refitted_where_the_recording_changes_provider(box, project, upstream):
    form = FORMATS["chat"]
    box.configure_user(f'[providers.second]\nurl = "{upstream.url}/v1"\n')
    called = completion(None, [("old", "f", {})])
    history = [user("Go"), called["choices"][0]["message"], *form.results([("old", "f")])]
    answer_with(upstream, [called, completion()])
    server = box.start()
    first = server.chat(history[0]).id
    server.chat(*history, path="/p/second/v1/chat/completions")
    called = completion(None, [("functions.f:0", "f", {})])
    called["choices"][0]["message"]["reasoning"] = "Only for the first provider."
    answer_with(upstream, [called, completion()])
    box.open().replay(first)
    _, call, result = upstream.seen[-1].json["messages"]
    assert "reasoning" not in call
    assert result["tool_call_id"].isalnum()
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
