"""Edits, translations and destinations, each as a fork sends it."""

import itertools

import pytest

import forkmind
from forkmind import Edit
from tests.support import user
from tests.support.recording import Recorder
from tests.support.strict import IMAGE, PATHS, TOOLS
from tests.support.upstream import Answer, Upstream, completion
from tests.timetravel.support import actions


@pytest.mark.parametrize(
    ("edit", "gone", "new"),
    [
        (Edit(system="NEW"), "Be careful.", "NEW"),
        (Edit(system=""), "Be careful.", "Settle"),
        (Edit(message="NEW"), "Settle A-1.", "NEW"),
        (Edit(messages={-1: "EDITED"}), "charge done", "EDITED"),
        (Edit(results={"call_0": "EDITED"}), "verify done", "EDITED"),
        (Edit(set={"temperature": 0}, unset=["tools.3"]), "refund", '"temperature":0'),
        (Edit(model="other"), '"m"', '"other"'),
    ],
)
def test_each_edit_changes_its_part_and_is_accepted(record, project, upstream, dialect, edit, gone, new):
    fork = project.fork(record(dialect)[2], edit)
    sent = upstream.seen[0].body.decode()
    assert fork.ok, actions(fork)
    assert gone not in sent
    assert new in sent
    assert IMAGE in sent
    assert "lookup done" in sent


def test_results_that_share_an_id_are_named_by_place_and_keep_their_images(box, project, upstream):
    image = {"type": "image", "source": {}}
    results = [
        {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": text}, image]} for text in "ab"
    ]
    with Recorder(box) as recorder:
        node = recorder.call("/v1/messages", {"messages": [user([result]) for result in results]}, {}).node_id
    with pytest.raises(forkmind.InputError, match="@1 or @2"):
        project.fork(node, Edit(results={"c": "new"}))
    project.fork(node, Edit(results={"@1": "new"}))
    sent = [message["content"][0]["content"] for message in upstream.seen[0].json["messages"]]
    assert sent == [[{"type": "text", "text": text}, image] for text in ("new", "b")]


def test_only_thinking_that_follows_an_edit_is_dropped(record, project, upstream):
    fork = project.fork(record("messages")[2], Edit(results={"call_0": "EDITED"}))
    replies = upstream.seen[0].json["messages"][1::2]
    assert [reply["content"][0]["type"] for reply in replies] == ["thinking", "tool_use"]
    assert "reasoning was left out" in fork.notes[0]


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(PATHS, 2)))
def test_history_is_translated(record, project, upstream, source, target):
    fork = project.fork(record(source)[3], Edit(dialect=target))
    [seen] = upstream.seen
    node = project.node(fork.nodes[0])
    assert seen.path == PATHS[target]
    assert node.dialect == target
    assert node.turn.text == "You are welcome.", actions(fork)
    carried = ["Be careful.", "Settle A-1.", IMAGE, "Checking.", "verify done", "charge done", "500", *TOOLS]
    assert [text for text in carried if text not in seen.body.decode()] == []
    assert ("reasoning (3 times)" in " ".join(fork.notes)) == (source != "chat")


def test_a_translation_mends_ids_and_reports_what_it_loses(box, record, project, upstream):
    calls = [("functions.verify:0", "verify", {}), ("", "lookup", {})]
    results = [{"role": "tool", "tool_call_id": call_id, "content": f"{name} done"} for call_id, name, _ in calls]
    upload = {"type": "file", "file": {"file_id": "file-1"}}
    history = [user([{"type": "text", "text": "a"}, upload]), completion("", calls)["choices"][0]["message"], *results]
    with Recorder(box) as recorder:
        node = recorder.chat(*history, temperature=1.5, seed=1, stop="x", stream=True, stream_options={}).node_id
    fork = project.fork(node, Edit(provider="anthropic", hint="Be bold."))
    assert actions(fork) == [["refund"]]
    assert upstream.seen[0].json["stop_sequences"] == ["x"]
    assert "`seed`" in fork.notes[0]
    assert "an uploaded file" in fork.notes[0]
    assert "temperature above 1" in fork.notes[0]


@pytest.mark.parametrize("held", ["previous_response_id", "conversation", "item_reference"])
def test_history_held_by_the_provider_is_rebuilt(record, project, upstream, held):
    fork = project.fork(record("responses", held)[3])
    assert fork.ok, actions(fork)
    assert held.encode() not in upstream.seen[0].body
    assert len(upstream.seen[0].json["input"]) == 13


@pytest.mark.parametrize("held", ["previous_response_id", "conversation", "item_reference"])
def test_missing_history_is_refused(record, project, upstream, held):
    last = record("responses", held, skip=1)[-1]
    with pytest.raises(forkmind.ForkMindError, match="did not record"):
        project.fork(last)
    assert upstream.seen == []
    assert project.fork(last, Edit(request={"model": "m", "input": "anew"})).ok


@pytest.mark.parametrize(
    "edit",
    [
        Edit(messages={9: "x"}),
        Edit(results={"no": "x"}),
        Edit(set={"model.x": 1}),
        Edit(set={"a..b": 1}),
        Edit(request={}),
        Edit(model=""),
        Edit(messages={"1": "x"}),
        Edit(provider="no"),
        Edit(set={"messages": 1}),
    ],
)
def test_one_bad_edit_sends_nothing(record, project, upstream, edit):
    with pytest.raises(forkmind.InputError):
        project.fork(record("chat")[1], Edit(), edit)
    assert upstream.seen == []


def test_keys_go_only_where_they_belong(box, upstream):
    def key_sent(server, node, edit=None, key=None):
        box.open().fork(node, edit or Edit(), key=key)
        return server.seen[-1].headers.get("authorization") or server.seen[-1].headers.get("x-api-key")

    with Upstream() as stranger:
        ours = box.start().chat(user("a")).id
        theirs = box.chat(user("b"), headers={"x-forkmind-upstream": stranger.url}).id
        assert key_sent(upstream, ours) is None
        box.env |= {"OPENAI_API_KEY": "usual", "ANTHROPIC_API_KEY": "claude"}
        assert key_sent(upstream, ours) == "Bearer usual"
        assert key_sent(upstream, ours, Edit(provider="anthropic")) == "claude"
        assert key_sent(stranger, ours, Edit(upstream=stranger.url)) is None
        box.env["FORKMIND_API_KEY"] = "general"
        assert key_sent(upstream, ours) == "Bearer general"
        assert key_sent(stranger, ours, Edit(upstream=stranger.url)) == "Bearer general"
        assert key_sent(stranger, theirs) is None
        assert key_sent(stranger, theirs, key="given") == "Bearer given"
        box.stop()
        asked = {"ref": ours, "edits": [{"upstream": stranger.url}]}
        box.start().http("POST", "/api/fork", asked)
        box.http("POST", "/api/fork", asked, {"authorization": "Bearer own"})
        assert [seen.headers.get("authorization") for seen in stranger.seen[-2:]] == [None, "Bearer own"]
        stranger.always(Answer([b"{}"], 401))
        assert "No key was sent" in box.cli("fork", theirs, code=1).err


def test_a_fork_keeps_azures_path_version_and_header(box, upstream):
    node = box.start().chat(user("a"), path="/openai/deployments/old/chat/completions?api-version=1").id
    box.open().fork(node, Edit(model="new"), key="k")
    assert upstream.seen[1].path == "/openai/deployments/new/chat/completions?api-version=1"
    assert upstream.seen[1].headers["api-key"] == "k"
