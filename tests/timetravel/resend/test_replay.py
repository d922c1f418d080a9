"""Replays: recorded results answer the same calls again, and anything else stops the replay."""

import itertools

import pytest

import forkmind
from forkmind import Edit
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
    replay = project.replay(path[0], edit)
    assert replay.error is None
    assert replay.diverged_at is None
    assert replay.path == path
    nodes = list(map(project.node, replay.nodes))
    assert [node.parent_id for node in nodes] == [None, *replay.nodes[:-1]]
    assert [node.meta.replay_of for node in nodes] == path
    assert [seen.body.count(b"Reverse") for seen in upstream.seen] == [1] * 4
    last = upstream.seen[-1].body
    assert last.index(b"lookup done") < last.index(b"verify done")
    assert b'"call_0"' not in last
    assert nodes[-1].turn.text == "You are welcome."


@pytest.mark.parametrize("edit", [Edit(), Edit(system="Other"), Edit(hint="Another"), Edit(dialect="messages")])
def test_a_replay_of_a_hinted_replay_has_the_hint_once_in_each_step(record, project, upstream, dialect, edit):
    hinted = project.replay(record(dialect)[0], Edit(hint="Reverse"))
    upstream.seen.clear()
    replay = project.replay(hinted.nodes[0], edit, to=hinted.nodes[-1])
    assert replay.error is None
    assert [seen.body.count(b"Reverse") for seen in upstream.seen] == [1] * 4
    assert not any("rewritten" in note for note in replay.notes)


def test_a_replay_of_a_twice_hinted_path_has_each_hint_once(record, project, upstream, dialect):
    once = project.replay(record(dialect)[0], Edit(hint="Reverse"))
    twice = project.replay(once.nodes[0], Edit(hint="Another"), to=once.nodes[-1])
    upstream.seen.clear()
    project.replay(twice.nodes[0], Edit(system="Other"), to=twice.nodes[-1])
    assert [(seen.body.count(b"Reverse"), seen.body.count(b"Another")) for seen in upstream.seen] == [(1, 1)] * 4


def test_a_replay_of_a_hinted_replay_leaves_no_filler_reply_behind(record, project, upstream):
    hinted = project.replay(record("chat")[0], Edit(hint="Reverse", model="mistral-large"))
    first_lengths = [len(seen.json["messages"]) for seen in upstream.seen]
    upstream.seen.clear()
    project.replay(hinted.nodes[0], Edit(system="Other"), to=hinted.nodes[-1])
    assert [len(seen.json["messages"]) for seen in upstream.seen] == first_lengths


def test_a_replay_from_the_middle_keeps_what_came_before(record, project, upstream, dialect):
    path = record(dialect)
    replay = project.replay(path[1], Edit(results={"call_0": "EDITED"}), to=path[2])
    assert replay.error is None
    assert len(replay.nodes) == 2
    assert project.node(replay.nodes[0]).parent_id == path[0]
    for seen in upstream.seen:
        assert b"EDITED" in seen.body
        assert b'"call_0"' in seen.body


@pytest.mark.parametrize(
    ("prompt", "ignore_args", "diverged"),
    [("Be bold", False, 2), ("Be bold", True, 2), ("Be cheap", False, 2), ("Be cheap", True, None)],
)
def test_another_action_stops_the_replay(record, project, upstream, dialect, prompt, ignore_args, diverged):
    replay = project.replay(record(dialect)[0], Edit(system=prompt), ignore_args=ignore_args)
    assert replay.diverged_at == diverged
    assert len(replay.nodes) == (diverged or 4)
    assert len(upstream.seen) == (diverged or 4)
    assert [call.name for call in replay.expected or []] == (["charge"] if diverged else [])


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(PATHS, 2)))
def test_a_replay_in_another_dialect(record, project, upstream, source, target):
    replay = project.replay(record(source)[0], Edit(dialect=target, model="other", hint="Reverse"))
    assert replay.error is None
    assert replay.diverged_at is None
    assert replay.steps[-1].turn.text == "You are welcome."
    assert [seen.path for seen in upstream.seen] == [PATHS[target]] * 4
    assert [seen.json["model"] for seen in upstream.seen] == ["other"] * 4


@pytest.mark.parametrize("held", ["previous_response_id", "conversation", "item_reference"])
def test_a_replay_never_touches_history_held_by_the_provider(record, project, upstream, held):
    replay = project.replay(record("responses", held)[0], Edit(system="Reverse"))
    assert replay.error is None
    assert len(replay.nodes) == 4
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
    replay = project.replay(path[0], Edit(system="NEW PROMPT"), to=path[-1])
    assert replay.error is None
    assert replay.diverged_at is None
    assert len(replay.nodes) == len(path)
    last = upstream.seen[-1].body.decode()
    answered_ids = [call.id for node in path[:-1] for call in project.node(node).turn.tool_calls]
    assert "NEW PROMPT" in last
    assert answered_ids
    for old in answered_ids:
        assert last.count(f'"new_{old}"') == 2
        assert f'"{old}"' not in last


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
    replay = project.replay(first, Edit(set={"messages.-1.content": "EDIT"}))
    assert upstream.seen[-1].json["messages"] == [user("EDIT"), assistant("OK"), user("two")]
    assert replay.diverged_at == 2
    assert "quotes the old reply" in replay.notes[0]


def test_the_default_path_is_the_programs_and_a_stranger_is_refused(record, project):
    path = record("chat")
    fork = project.fork(path[1], Edit(hint="x")).nodes[0]
    assert project.replay(path[0], Edit(model="other")).path == path
    with pytest.raises(forkmind.InputError, match="does not descend"):
        project.replay(path[2], to=fork)


def test_replaying_over_http_and_from_the_command(box, record):
    first, _, _, last = record("chat")
    request = box.start().node(first)["request"]
    request["messages"][0] = system("Reverse")
    request["temperature"] = 0
    replay = box.http(
        "POST", "/api/replay", {"fromNodeId": first, "leafId": last, "request": request, "model": "x"}
    ).json
    end = box.node(replay["nodes"][3])["request"]
    assert replay["divergedAt"] is None
    assert end["model"] == "x"
    assert end["temperature"] == 0
    assert end["messages"][0] == system("Reverse")
    assert box.http("POST", "/api/replay", {}).json["error"] == "fromNodeId (existing) and request are required"
    failed = box.http("POST", "/api/replay", {"fromNodeId": first, "model": "retired"})
    assert failed.status == 502
    assert len(failed.json["nodes"]) == 1
    assert failed.json["divergedAt"] is None
    stdout = box.cli("replay", first, "--system", "Be bold").out
    assert "Diverged at step 2/4" in stdout
    assert "recorded: charge(" in stdout
    assert "now:      refund(" in stdout
    assert box.json("replay", first, "--model", "retired", code=1)["error"].startswith("Step 1 failed")
