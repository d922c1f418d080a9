"""Forks: each kind of edit, translation between dialects, keys, and the command and routes."""

import asyncio
import itertools
import json
import sys
import threading

import pytest

import forkmind
from forkmind import Edit
from tests.support import user
from tests.support.recording import Recorder
from tests.support.strict import IMAGE, PATHS, TOOLS
from tests.support.upstream import Answer, Upstream, completion


def actions(fork):
    """For each branch, the tools that it called, or else its error."""
    return [[call.name for call in branch.turn.tool_calls] or branch.turn.error for branch in fork.branches]


def test_a_fork_is_a_sibling_and_a_failed_branch_loses_no_other(record, project, upstream, dialect):
    first, second, *_ = record(dialect)
    together = threading.Barrier(3, timeout=20)
    script = upstream.script

    def answer_once_all_have_arrived(seen):
        together.wait()
        return script(seen)

    upstream.script = answer_once_all_have_arrived
    fork = project.fork(second, Edit(hint="Be bold."), Edit(model="retired"), Edit(system="Be slow."))
    bold, retired, slow = actions(fork)
    assert bold == ["refund"]
    assert "no such model" in retired
    assert slow == ["charge"]
    assert not fork.ok
    nodes = list(map(project.node, fork.nodes))
    assert [node.parent_id for node in nodes] == [first] * 3
    assert [node.meta.fork_of for node in nodes] == [second] * 3
    assert set(project.node(first).children) == {second, *fork.nodes}


def test_an_unchanged_request_adds_attempts(record, project, dialect):
    second = record(dialect)[1]
    assert project.fork(second, Edit(model="m"), samples=5).nodes == [second] * 5
    node = project.node(second)
    assert [attempt.turn.state for attempt in node.attempts] == ["complete"] * 6
    assert [attempt.fork_of for attempt in node.attempts] == [None] * 6


def test_a_bare_input_and_odd_tokens_count_as_unchanged(box, project):
    with Recorder(box) as recorder:
        node = recorder.call("/v1/responses", rb'{"input":"caf\u00e9","temperature":1e0}', {}).node_id
    assert project.fork(node).nodes == [node]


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


def test_a_fork_works_inside_an_event_loop(record, project):
    first = record("chat")[0]

    async def notebook():
        return project.fork(first, Edit(provider="mock")).branches[0].provider

    assert asyncio.run(notebook()) == "mock"


def test_the_command_fans_out_side_by_side(box, record, upstream):
    second = record("chat")[1]
    flags = ["--hint", "bold=Be bold.", "--hint", "slow=Be slow.", "--set", "temperature=0.5"]
    lines = box.cli("fork", second[:6], *flags).out.splitlines()
    assert "bold" in lines[0]
    assert "slow" in lines[0]
    assert lines[2].index("refund") < lines[2].index("charge")
    fork = box.json("fork", second, *flags, "--model", "m", "--model", "retired", code=1)
    assert [branch["name"] for branch in fork["branches"]] == ["bold, m", "bold, retired", "slow, m", "slow, retired"]
    assert [box.open().node(node).request["model"] for node in fork["nodes"]] == ["m", "retired"] * 2
    assert upstream.seen[0].json["temperature"] == 0.5


def test_the_request_can_be_edited_in_an_editor_or_from_a_file(box, record, upstream):
    first = record("chat")[0]
    (box.dir / "editor.py").write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[2])\n"
        "file.write_text(file.read_text().replace('Settle', sys.argv[1]))"
    )
    (box.dir / "prompt.txt").write_bytes("Sé breve.\r\nSí.".encode("utf-16"))
    box.env |= {"EDITOR": f"{sys.executable} editor.py Cancel", "TMPDIR": str(box.home)}
    box.cli("fork", first, "--edit", "--system-file", "prompt.txt")
    assert upstream.seen[0].json["messages"][0]["content"] == "Sé breve.\nSí."
    assert b"Cancel A-1." in upstream.seen[0].body
    box.env["EDITOR"] = f"{sys.executable} editor.py '\"oops'"
    stderr = box.cli("fork", first, "--edit", code=2).err
    [kept] = box.home.glob("forkmind-request-*")
    assert str(kept) in stderr
    assert "oops" in kept.read_text()
    assert len(upstream.seen) == 1


def test_forking_over_http(box, record):
    third = record("responses", "previous_response_id")[2]
    request = box.start().get(f"/api/node/{third}/request")
    edits = [{"request": request, "messages": {"-1": "EDITED"}}]
    fork = box.http("POST", "/api/fork", {"ref": third, "edits": edits, "samples": 2}).json
    assert fork["ok"]
    assert "EDITED" in json.dumps(box.node(fork["nodes"][1])["request"])
    for bad in ({"ref": third, "samples": 101}, {"ref": third, "edits": [{"sytem": "x"}]}, []):
        assert box.http("POST", "/api/fork", bad).status == 400
