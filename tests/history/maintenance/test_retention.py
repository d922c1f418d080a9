"""Removing, pruning, purging, redacting and backing up: what must go, and what must stay."""

import json
import random
import sqlite3
import threading
from contextlib import closing

import pytest

import forkmind
from forkmind import InputError, StoreError
from forkmind.history import clock
from forkmind.store.packing import unpack
from tests.support import assistant, system, user
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT, Sandbox
from tests.support.upstream import DONE, completion, delta

CANARY = "zqžx-canary"
LONG = f"{CANARY} " + "padding that compresses " * 40
both = pytest.mark.both_engines


def holds(data):
    return "zqž".encode() in data or b"zq\\u017e" in data


def traces(box):
    """Where the canary still is: in any file, any decompressed value, or the index's terms."""
    places = {path.name for path in box.store.rglob("*") if path.is_file() and holds(path.read_bytes())}
    with closing(sqlite3.connect(box.store / "history.db")) as raw:
        tables = raw.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'trigrams'").fetchall()
        for (table,) in tables:
            values = [value for row in raw.execute(f"SELECT * FROM {table}") for value in row]
            if any(holds(decompressed(value)) for value in values):
                places.add(table)
        (free_pages,) = raw.execute("PRAGMA freelist_count").fetchone()
    if free_pages:
        places.add("free pages")
    return places


def decompressed(value):
    if not isinstance(value, bytes):
        return str(value).encode()
    try:
        return unpack(value)
    except StoreError:  # It is a hash, or something else that is stored as it is.
        return value


def hits(project, text):
    return [hit.id for hit in project.search(text).items]


@pytest.mark.parametrize("how", ["rm", "attempt", "run", "age", "purge", "chat"])
def test_removed_text_is_really_gone(box, project, how):
    box.configure_project("mirror_json = true")
    with Recorder(box, "r1") as record:
        opening = [user("shared")]
        if how != "attempt":
            opening.append(user(LONG))
        doomed = record.chat(*opening, reply=LONG, calls=[("c1", CANARY, {"a": CANARY})]).node_id
    cutoff = clock.to_datetime(clock.now_us())
    with Recorder(box) as record:
        kept = record.chat(user("shared"), reply="fine").node_id
    if how == "chat":
        project.remove(doomed)
        project.sessions.create("s")
        doomed = project.sessions.chat("s", LONG, provider="mock").turn.node_id
    (box.store / "nodes/by-hand.json").write_text(
        json.dumps({"id": doomed, "request": {"a": CANARY}}, ensure_ascii=False)
    )
    table = "attempts" if how == "attempt" else "blobs"
    assert {"passages", "trigram_terms", table} < traces(box)
    match how:
        case "attempt":
            project.remove(f"{doomed}@1")
        case "run":
            project.prune(run="r1")
        case "age":
            project.prune(older_than=cutoff)
        case "purge":
            box.cli("context", "save", "--from-node", doomed, "--purge")
        case _:
            project.remove(doomed)
    assert traces(box) == set()
    assert [node.id for node in box.open().nodes()] == [kept]
    assert hits(project, "shared") == [kept]
    assert hits(project, "fine") == [kept]
    assert project.verify().ok
    assert (box.store / f"nodes/{kept}.json").exists()
    if how == "chat":
        assert project.sessions.context("s").turns == []


def test_a_node_of_npm_forkmind_does_not_come_back(box):
    (box.store / "nodes").mkdir(parents=True)
    node = {"id": "abcdef012345", "timestamp": "2026-01-01T00:00:00Z", "request": {"messages": [user(CANARY)]}}
    (box.store / "nodes/abcdef012345.json").write_text(json.dumps(node, ensure_ascii=False))
    assert "Would remove 1 node" in box.cli("rm", "abcdef", code=2).err
    assert traces(box)
    box.cli("rm", "abcdef", "--yes")
    assert list(box.open().nodes()) == []
    assert traces(box) == set()


@both
def test_what_other_nodes_share_stays_and_can_be_found(box, project):
    history = [
        message for number in range(40) for message in (user(f"question {number}"), assistant(f"answer {number}"))
    ]
    with Recorder(box) as record:
        first = record.chat(system("the rules"), *history, user("first")).node_id
        child = record.chat(system("the rules"), *history, user("first"), assistant("OK"), user("child")).node_id
        other = record.chat(system("the rules"), *history, user("other")).node_id
    before = project.node(other)
    with pytest.raises(InputError, match="recursive"):
        project.remove(first)
    assert project.remove(first, recursive=True, dry_run=True).nodes == 2
    assert hits(project, "answer 17") == [first]
    project.remove(first, recursive=True)
    assert project.node(other) == before
    assert hits(project, "answer 17") == [other]
    assert hits(project, "child") == []
    assert project.verify().ok
    assert child not in [node.id for node in project.nodes()]


@both
def test_pruning_a_run_spares_what_is_tagged_shared_or_continued(box, project):
    with Recorder(box, "r1") as record:
        tagged, shared, continued, alone = (record.chat(user(text)).node_id for text in "abcd")
    with Recorder(box, "r2") as record:
        record.chat(user("b"))
        child = record.chat(user("c"), assistant("OK"), user("more")).node_id
    project.tag("keep", tagged)
    removal = project.prune(run="r1")
    assert removal.nodes == 1
    assert removal.attempts == 2
    assert removal.kept == 2
    assert {node.id: len(node.attempts) for node in project.nodes()} == dict.fromkeys(
        (tagged, shared, continued, child), 1
    )
    assert project.prune(run="r2").runs == 1
    assert [run.id for run in project.runs().items] == ["r1"]
    assert hits(project, "d") == []
    assert project.verify().notes == []
    assert alone != tagged


@both
def test_a_fork_outlives_the_root_that_it_came_from(box, project, record):
    root = record("chat")[0]
    [fork] = project.fork(root, forkmind.Edit(message="Other.")).nodes
    project.remove(root, recursive=True)
    assert [conversation["id"] for conversation in box.start().get("/api/ui/conversations")["items"]] == [fork]


@both
def test_max_size_removes_the_oldest_and_not_much_more(box, project):
    with Recorder(box) as record:
        ids = [record.chat(user(random.Random(number).randbytes(8000).hex())).node_id for number in range(60)]
    project.tag("keep", ids[0])
    engine = project._database.engine
    limit = engine.data_bytes() // 2
    assert 20 < project.prune(max_size=limit, dry_run=True).nodes < 40
    assert project.stats().nodes == 60
    project.prune(max_size=f"{limit / 1000}kB")
    left = [node.id for node in project.nodes()]
    assert left == [ids[0], *ids[1 - len(left) :]]
    assert 0.8 * limit < engine.data_bytes() <= limit
    assert "still takes" in project.prune(max_size=0).notes[-1]
    assert project.stats().nodes == 1


def test_a_redacted_export_hides_secrets_however_they_are_split_and_imports(box, project, tmp_path, upstream):
    key = "sk-proj-" + "A1b2" * 8
    box.env["MY_API_KEY"] = "odd-format-value"
    prompt = f"{key} postgres://me:hunter22@db odd-format-value ACME-1234 task-list-of-many-things-to-do"
    with Recorder(box) as record:
        root = record.chat(
            user(prompt), calls=[("c", "set", {"password": "two words here", "env": f"a\n{key}"})]
        ).node_id
        request = {"model": "m", "stream": True, "messages": [user("next")]}
        record.call(CHAT, request, delta(key[:12]) + delta(key[12:]) + delta(finish="stop") + DONE, parent=root)
        record.call(CHAT, request, delta(key[:12]) + delta(key[12:]), parent=root)
    exported = box.cli("export", "--redact", "--redact-pattern", r"ACME-\d+").stdout
    assert [
        secret for secret in ("A1b2", "hunter22", "odd-format", "ACME", "two words") if secret.encode() in exported
    ] == []
    with Sandbox(tmp_path / "other", upstream.url) as other:
        other.cli("import", stdin=exported)
        there = other.open()
        assert there.node(root).request["messages"] == [
            user("[redacted] postgres://me:[redacted]@db [redacted] [redacted] task-list-of-many-things-to-do")
        ]
        assert [(attempt.turn.state, attempt.turn.text) for attempt in there.node("HEAD").attempts] == [
            ("complete", "[redacted]"),
            ("incomplete", ""),
        ]
        assert there.verify().ok
        assert there.node("HEAD").parent_id == root


@both
def test_a_backup_of_a_store_in_use_is_whole(box, project):
    capsule = project.capsules.save([user("kept")]).id
    stop = threading.Event()
    ids = []

    def write(record):
        while not stop.is_set():
            ids.append(record.chat(user(f"call {len(ids)}")).node_id)

    with Recorder(box) as record:
        first = record.chat(user("first")).node_id
        writer = threading.Thread(target=write, args=(record,))
        writer.start()
        try:
            backup = project.backup(box.home / "backup")
        finally:
            stop.set()
            writer.join()
    with pytest.raises(InputError, match="in use"):
        project.backup(box.home / "backup")
    box.env |= {"FORKMIND_DIR": backup.path, "FORKMIND_DATABASE_URL": ""}
    copy = box.open()
    assert [node.id for node in copy.nodes()] == [first, *ids[: backup.nodes - 1]]
    assert copy.verify().ok
    assert copy.capsules.verify(capsule).ok
    assert hits(copy, "FIRST") == [first]


ONE, TWO, THREE = ([user(text), assistant("OK")] for text in ("one", "two", "three"))


@pytest.mark.parametrize(
    ("calls", "left_out"),
    [
        ([ONE, ONE + TWO, ONE + TWO + THREE], []),
        ([[system("a"), *ONE], [system("b"), *ONE, *TWO]], []),
        ([[system("a"), *ONE], [system("b"), *TWO], THREE], [system("a"), *ONE, system("b"), *TWO]),
        ([ONE, ONE + TWO, TWO + THREE], ONE),
        ([ONE, ONE + TWO, [user("summary"), *THREE]], ONE + TWO),
    ],
    ids=["whole", "new system prompt", "only chained", "sliding window", "compacted"],
)
def test_a_purge_saves_what_only_earlier_calls_said(box, project, calls, left_out):
    with Recorder(box, "r1") as record:
        last = None
        for messages in calls:
            last = record.chat(*messages[:-1], parent=last).node_id
    saved = project.capsules.save_node("HEAD", purge=True)
    others = [capsule.id for capsule in project.capsules.list().capsules if capsule.id != saved.id]
    assert messages_in(project, saved.id) == calls[-1]
    expected_others = [left_out] if left_out else []
    assert [messages_in(project, capsule_id) for capsule_id in others] == expected_others
    assert project.stats().nodes == 0
    assert "removed: 1." in saved.notes[-1]
    assert all(capsule_id in saved.notes[0] for capsule_id in others)


def test_a_purge_saves_what_replies_said_and_the_client_did_not_send_back(box, project):
    with Recorder(box) as record:
        record.chat(user("write"), reply="another sample")
        record.chat(user("write"), reply="Done.", calls=[("c1", "write", {"body": "the whole file"})])
        echo = completion("Done.", [("c1", "write", {"body": "[cleared]"})])["choices"][0]["message"]
        spoken = {"role": "assistant", "audio": {"id": "a1", "transcript": "spoken words"}}
        choices = [{"message": message, "finish_reason": "stop"} for message in (spoken, assistant("second choice"))]
        record.call(CHAT, {"messages": [user("write"), echo, user("say it")]}, {"choices": choices})
    project.capsules.save_node("HEAD", purge=True)
    saved = str([project.capsules.restore(capsule.id).items for capsule in project.capsules.list().capsules])
    for text in ("another sample", "whole file", "spoken words", "second choice", "Done."):
        assert saved.count(text) == 1, text
    assert project.stats().nodes == 0


def messages_in(project, capsule_id):
    return [{"role": item["role"], "content": item["content"]} for item in project.capsules.restore(capsule_id).items]


def test_a_purge_leaves_a_node_that_no_capsule_can_hold(box, project):
    with Recorder(box) as record:
        root = record.call(CHAT, b"not JSON", {}).node_id
        record.chat(user("next"), parent=root)
    assert f"Node {root} stays" in project.capsules.save_node("HEAD", purge=True).notes[0]
    assert [node.id for node in project.nodes()] == [root]


def test_a_removal_leaves_no_trace_in_a_killed_servers_file_or_a_parents(box, project):
    box.configure_project("mirror_json = true")
    with Recorder(box) as record:
        root = record.chat(user("root")).node_id
        child = record.chat(user(CANARY), parent=root).node_id
    (box.store / "in-flight").mkdir(exist_ok=True)
    (box.store / "in-flight/killed.json").write_text(json.dumps([{"prompt": CANARY}]))
    project.remove(child)
    assert traces(box) == set()
    assert json.loads((box.store / f"nodes/{root}.json").read_text())["children"] == []
