import itertools

import pytest

import forkmind
from forkmind import Edit, ToolCall
from forkmind.timetravel.pairing import pair_calls
from tests.support import assistant, cases, system, user
from tests.support.recording import Recorder
from tests.support.strict import PATHS
from tests.support.upstream import answer_of

CLIENTS = cases("clients")


@pytest.mark.parametrize(
    "edit", [Edit(system="Reverse"), Edit(hint="Reverse"), Edit(message="Reverse", set={"stream": True})]
)
def test_recorded_results_answer_the_new_calls_in_any_order(record, project, upstream, dialect, edit):
    path = record(dialect)
    made = project.replay(path[0], edit)
    assert (made.error, made.diverged_at, made.path) == (None, None, path)
    nodes = list(map(project.node, made.nodes))
    assert [(node.parent_id, node.meta.replay_of) for node in nodes] == list(
        zip([None, *made.nodes], path, strict=False)
    )
    assert [seen.body.count(b"Reverse") for seen in upstream.seen] == [1] * 4
    last = upstream.seen[-1].body
    assert last.index(b"lookup done") < last.index(b"verify done") and b'"call_0"' not in last
    assert nodes[-1].turn.text == "You are welcome."


def test_a_replay_from_the_middle_keeps_what_came_before(record, project, upstream, dialect):
    path = record(dialect)
    made = project.replay(path[1], Edit(results={"call_0": "EDITED"}), to=path[2])
    assert (made.error, len(made.nodes), project.node(made.nodes[0]).parent_id) == (None, 2, path[0])
    assert all(b"EDITED" in seen.body and b'"call_0"' in seen.body for seen in upstream.seen)


@pytest.mark.parametrize(
    ("prompt", "ignore_args", "diverged"),
    [("Be bold", False, 2), ("Be bold", True, 2), ("Be cheap", False, 2), ("Be cheap", True, None)],
)
def test_another_action_stops_the_replay(record, project, upstream, dialect, prompt, ignore_args, diverged):
    made = project.replay(record(dialect)[0], Edit(system=prompt), ignore_args=ignore_args)
    assert (made.diverged_at, len(made.nodes), len(upstream.seen)) == (diverged, diverged or 4, diverged or 4)
    assert [call.name for call in made.expected or []] == ["charge"] * bool(diverged)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(PATHS, 2)))
def test_a_replay_in_another_dialect(record, project, upstream, source, target):
    made = project.replay(record(source)[0], Edit(dialect=target, model="other", hint="Reverse"))
    assert (made.error, made.diverged_at, made.steps[-1].turn.text) == (None, None, "You are welcome.")
    assert [(seen.path, seen.json["model"]) for seen in upstream.seen] == [(PATHS[target], "other")] * 4


@pytest.mark.parametrize("held", ["previous_response_id", "conversation", "item_reference"])
def test_a_replay_never_touches_history_held_by_the_provider(record, project, upstream, held):
    made = project.replay(record("responses", held)[0], Edit(system="Reverse"))
    assert (made.error, len(made.nodes)) == (None, 4)
    assert not any(held.encode() in seen.body for seen in upstream.seen)


@pytest.mark.parametrize("name", CLIENTS)
def test_real_clients_paths_replay_with_new_call_ids(box, project, upstream, name):
    calls = CLIENTS[name]["calls"]
    with Recorder(box) as recorder:
        by_id = {recorder.call(call["path"], call["request"], call["body"].encode()).node_id: call for call in calls}
    path = [step.id for step in project.lineage("HEAD").items]
    old_ids = [call.id for node in path for call in project.node(node).turn.tool_calls]

    def renamed(call):
        body = call["body"]
        for old in old_ids:
            body = body.replace(f'"{old}"', f'"new_{old}"')
        return answer_of({**call, "body": body})

    answers = iter([renamed(by_id[node]) for node in path])
    upstream.script = lambda seen: next(answers)
    made = project.replay(path[0], Edit(system="NEW PROMPT"), to=path[-1])
    assert (made.error, made.diverged_at, len(made.nodes)) == (None, None, len(path))
    last = upstream.seen[-1].body.decode()
    answered = [
        old for old in old_ids if old in {call.id for node in path[:-1] for call in project.node(node).turn.tool_calls}
    ]
    assert "NEW PROMPT" in last and answered
    assert [(last.count(f'"new_{old}"'), last.count(f'"{old}"')) for old in answered] == [(2, 0)] * len(answered)


def test_what_the_client_changed_between_steps_is_kept(box, project, upstream):
    with Recorder(box) as recorder:
        first = recorder.chat(system("Triage."), user("a"), reply="old").node_id
        recorder.chat(system("Specialist."), user("a"), assistant("old"), user("b"), model="big")
    project.replay(first, Edit(message="c"))
    assert upstream.seen[1].json == {
        "model": "big",
        "messages": [system("Specialist."), user("c"), assistant("OK"), user("b")],
    }


def test_a_change_to_a_message_is_made_once_and_a_quoted_reply_stops_the_replay(box, project, upstream):
    with Recorder(box) as recorder:
        first = recorder.chat(user("one")).node_id
        second = recorder.chat(user("one"), assistant("OK"), user("two"), reply="cats").node_id
        recorder.chat(user("Translate: cats"), parent=second)
    made = project.replay(first, Edit(set={"messages.-1.content": "EDIT"}))
    assert upstream.seen[-1].json["messages"] == [user("EDIT"), assistant("OK"), user("two")]
    assert made.diverged_at == 2 and "quotes the old reply" in made.notes[0]


def test_the_default_path_is_the_programs_and_a_stranger_is_refused(record, project):
    path = record("chat")
    fork = project.fork(path[1], Edit(hint="x")).nodes[0]
    assert project.replay(path[0], Edit(model="other")).path == path
    with pytest.raises(forkmind.InputError, match="does not descend"):
        project.replay(path[2], to=fork)


@pytest.mark.parametrize(
    ("recorded", "new", "loose", "twins"),
    [
        ([{"n": 1}, {"n": 2}], [{"n": 2}, {"n": 1.0}], False, [1, 0]),
        ([{"n": 1}], [{"n": True}], False, None),
        ([{"n": 1}], [{"n": 1}, {"n": 1}], True, None),
        ([{"n": 1}, {"n": 2}], [{"n": 1}], True, None),
        ([{"n": 1, "why": "a"}, {"n": 2, "why": "b"}], [{"n": 2, "why": "c"}, {"n": 1, "why": "d"}], True, [1, 0]),
    ],
)
def test_pairing(recorded, new, loose, twins):
    assert pair_calls(*([ToolCall("", "t", args) for args in side] for side in (recorded, new)), loose) == twins


def test_replaying_over_http_and_from_the_command(box, record):
    first, _, _, last = record("chat")
    request = box.start().node(first)["request"]
    request["messages"][0] = system("Reverse")
    request["temperature"] = 0
    made = box.http("POST", "/api/replay", {"fromNodeId": first, "leafId": last, "request": request, "model": "x"}).json
    end = box.node(made["nodes"][3])["request"]
    assert (made["divergedAt"], end["model"], end["temperature"], end["messages"][0]) == (
        None,
        "x",
        0,
        system("Reverse"),
    )
    assert box.http("POST", "/api/replay", {}).json["error"] == "fromNodeId (existing) and request are required"
    failed = box.http("POST", "/api/replay", {"fromNodeId": first, "model": "retired"})
    assert (failed.status, len(failed.json["nodes"]), failed.json["divergedAt"]) == (502, 1, None)
    said = box.cli("replay", first, "--system", "Be bold").out
    assert "Diverged at step 2/4" in said and "recorded: charge(" in said and "now:      refund(" in said
    assert box.json("replay", first, "--model", "retired", code=1)["error"].startswith("Step 1 failed")
