"""Export, import and the JSON mirror, including npm ForkMind's node files."""

import hashlib
import json
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import forkmind
from tests.support import ROOT, assistant, encode, forked, user
from tests.support.contents import contents
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT
from tests.support.upstream import completion


@pytest.mark.parametrize("target", ["all.jsonl", "folder"])
def test_an_export_reads_back_without_loss(full, other, tmp_path, target):
    written = full.export_to(tmp_path / target)
    copy = other.open()
    assert copy.import_from(tmp_path / target) == written
    assert written.nodes == full.stats().nodes
    assert contents(copy) == contents(full)
    assert copy.verify().ok
    assert copy.import_from(tmp_path / target).attempts == 0
    full.export_to(tmp_path / "a.jsonl")
    copy.export_to(tmp_path / "b.jsonl")
    assert sorted((tmp_path / "a.jsonl").read_bytes().split(b"\n")) == sorted(
        (tmp_path / "b.jsonl").read_bytes().split(b"\n")
    )
    with Recorder(other) as record:
        assert record.chat(user("flip"), assistant("tails"), user("?")).parent_id == full.search("tails").items[0].id


def test_export_pipes_into_import(box, full, other):
    other.cli("import", stdin=box.cli("export").stdout)
    assert contents(other.open()) == contents(full)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_an_export_saved_by_another_program_still_imports(full, other, tmp_path, encoding):
    path = tmp_path / "all.jsonl"
    full.export_to(path)
    path.write_bytes(("\n" + path.read_bytes().decode()).replace("\n", " \r\n\r\n").encode(encoding))
    assert other.open().import_from(path).skipped == []
    assert contents(other.open()) == contents(full)


def test_bad_lines_are_named_and_the_rest_imported(box, full, other):
    lines = box.cli("export").stdout.split(b"\n")
    escaping = lines[3].replace(b'{"id":"', b'{"id":"../', 1)
    lines[1:4] = [lines[1][:50], lines[2].replace(b'"formatVersion":1', b'"formatVersion":2'), escaping]
    errors = other.cli("import", stdin=b"\n".join(lines), code=1).err
    assert "line 2: it is not valid JSON" in errors
    assert "line 3: it was written by a newer" in errors
    assert "line 4" in errors
    assert other.open().stats().nodes == full.stats().nodes - 3


def test_an_export_replaces_only_an_export(box, full, other, tmp_path):
    backup = tmp_path / "backup.jsonl"
    assert full.export_to(backup) == full.export_to(backup)
    assert "not an export" in box.cli("export", "--format", "jsonl", box.store / "history.db", code=2).err
    assert "no history" in other.cli("export", backup, code=2).err
    assert full.verify().ok
    assert backup.stat().st_size


def test_an_edited_or_empty_export_is_not_passed_over(box, full):
    edited = box.cli("export").stdout.replace(b'"flip"', b'"flop"', 1)
    assert "no longer matches" in box.cli("import", stdin=edited, code=1).err
    assert "empty" in box.cli("import", code=2).err


def with_sorted_keys(export, **layout):
    records = [json.loads(line) for line in export.split(b"\n") if line]
    return "\n".join(json.dumps(record, sort_keys=True, **layout) for record in records).encode()


def lineage(project):
    return {node.id: (node.parent_id, node.request, node.response, len(node.attempts)) for node in project.nodes()}


@pytest.mark.parametrize("layout", [{}, {"indent": 2, "ensure_ascii": True}, {"indent": 0}])
def test_an_export_whose_keys_were_sorted_imports_with_its_lineage(box, full, other, layout):
    export = with_sorted_keys(box.cli("export").stdout, **layout)
    other.cli("import", stdin=export)
    copy = other.open()
    assert lineage(copy) == lineage(full)
    assert copy.verify().ok
    assert box.cli("import", stdin=export).out.startswith("Imported 0 nodes, 0 attempts")
    with Recorder(other) as record:
        assert record.chat(user("flip"), assistant("tails"), user("?")).parent_id == full.search("tails").items[0].id


def test_a_sorted_export_of_an_earlier_release_imports(box, other):
    export = (ROOT / "tests/cases/stores/2/export.jsonl").read_bytes()
    box.cli("import", stdin=export)
    other.cli("import", stdin=with_sorted_keys(export))
    assert lineage(other.open()) == lineage(box.open())


def test_respelled_strings_and_numbers_are_no_edit(box, other):
    with Recorder(box) as record:
        record.call(CHAT, '{"temperature":1.0,"messages":["é"]}'.encode(), b"{}")
    export = box.cli("export").stdout.replace(b":1.0,", b":1,", 1).replace("é".encode(), b"\\u00e9")
    assert other.cli("import", stdin=export).out.startswith("Imported 1 node")


def test_sorting_does_not_hide_an_edit(box, full, other):
    edited = with_sorted_keys(box.cli("export").stdout).replace(b'"flip"', b'"flop"', 1)
    assert "no longer matches" in other.cli("import", stdin=edited, code=1).err


def test_an_export_saves_what_is_not_damaged(box, full, tmp_path):
    with closing(sqlite3.connect(box.store / "history.db")) as raw, raw:
        raw.execute("UPDATE attempts SET body = x'01' WHERE seq = 1")
    report = full.export_to(tmp_path / "all.jsonl")
    assert report.nodes == full.stats().nodes - 1
    assert len(report.skipped) == 1


def npm_node(node_id, parent, messages, second, reply="OK", **meta):
    request = {"model": "m", "messages": messages}
    node_id = node_id or hashlib.sha256(encode(request) + (parent or "").encode()).hexdigest()[:12]
    meta = {"provider": "openai", "upstream": "http://127.0.0.1:9", "stream": False, "status": 200, **meta}
    timestamp = f"2026-01-02T03:04:0{second}.678Z"
    fields = {"id": node_id, "parentId": parent, "timestamp": timestamp, "request": request}
    return {**fields, "response": completion(reply), "meta": meta, "children": []}


@pytest.fixture
def npm_nodes(box):
    root = npm_node(None, None, [user("first")], 1, "An octopus.")
    child = npm_node(
        "000000000001", root["id"], [user("first"), assistant("An octopus."), user("b")], 2, replayOf="x", odd=1
    )
    root["children"] = [child["id"]]
    (box.store / "nodes").mkdir(parents=True)
    (box.store / "manifest.json").write_text(json.dumps({"version": "0.1.0", "roots": [root["id"]]}))
    for node in (root, child):
        (box.store / "nodes" / f"{node['id']}.json").write_text(json.dumps(node, indent=2))
    return root, child


def test_a_store_of_npm_forkmind_opens_untouched(box, npm_nodes):
    root, child = npm_nodes
    (box.store / "nodes/ffffffffffff.json").write_text('{"id": "ffff')
    box.configure_project("mirror_json = true")
    before = {path: path.read_bytes() for path in box.store.rglob("*.json")}
    shown = box.cli("show", child["id"], "--json")
    assert "ffffffffffff.json" in shown.err
    node = json.loads(shown.out)
    assert all(node[name] == child[name] for name in ("parentId", "timestamp", "request", "response"))
    assert node["meta"]["replayOf"] == "x"
    with Recorder(box) as record:
        assert record.chat(user("first")).node_id == root["id"]
        assert record.chat(*child["request"]["messages"], assistant("OK"), user("c")).parent_id == child["id"]
    project = box.open()
    assert len(project.node(root["id"]).attempts) == 2
    [problem] = project.verify().problems
    assert "ffffffffffff" in problem
    assert [hit.id for hit in project.search("octopus").items] == [root["id"]]
    assert {path: path.read_bytes() for path in before} == before


def test_exported_files_have_npm_forkminds_layout(box, npm_nodes, tmp_path):
    box.open().export_to(tmp_path / "out")
    for node in npm_nodes:
        written = json.loads((tmp_path / "out/nodes" / f"{node['id']}.json").read_text())
        assert written.pop("forkmind")["formatVersion"] == 1
        assert written == node
    assert json.loads((tmp_path / "out/manifest.json").read_text())["roots"] == [npm_nodes[0]["id"]]


def test_two_nodes_with_one_id_are_both_kept(box, other, tmp_path):
    twins = [npm_node("abcabcabcabc", None, [user(text)], 1, text) for text in ("one", "two")]
    (tmp_path / "graph.json").write_text(json.dumps({"nodes": twins}))
    project = box.open()
    assert project.import_from(tmp_path / "graph.json").nodes == 2
    with pytest.raises(forkmind.AmbiguousRefError) as refused:
        project.node("abcabcabcabc")
    keys = str(refused.value).rpartition(": ")[2].rstrip(".").split(", ")
    assert {project.node(key).turn.text for key in keys} == {"one", "two"}
    project.export_to(tmp_path / "out")
    assert other.open().import_from(tmp_path / "out").nodes == 2


def test_the_mirror_follows_calls_and_restores_a_lost_database(box):
    box.configure_project("mirror_json = true")
    with Recorder(box, "run1") as record:
        root = record.chat(user("a")).node_id
        child = record.chat(user("a"), assistant("OK"), user("b")).node_id
        assert json.loads((box.store / f"nodes/{root}.json").read_text())["children"] == [child]
    with box.open() as project:
        before = contents(project)
    (box.store / "history.db").unlink()
    assert contents(box.open()) == before


def test_an_export_goes_through_a_link_and_into_a_pipe(box, full, tmp_path):
    real = tmp_path / "real.jsonl"
    link = tmp_path / "link.jsonl"
    link.symlink_to(real)
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    box.cli("export", link)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(forked.run, ["export", str(pipe)], cwd=box.dir, env=box.env, stdin=b"")
        assert pipe.read_bytes() == real.read_bytes()
    assert box.cli("export", "/dev/stdout").stdout == real.read_bytes()
    assert real.read_bytes() != b""
    assert link.is_symlink()
    assert pipe.is_fifo()


def test_a_reply_that_is_too_deep_stays_text(box):
    (box.store / "nodes").mkdir(parents=True)
    node = {"id": "abc", "timestamp": "2026-01-01T00:00:00Z", "request": {}, "response": '{"a":' + "[" * 3000}
    (box.store / "nodes/abc.json").write_text(json.dumps(node))
    assert box.open().node("abc").response == node["response"]


def test_a_store_that_is_not_there_is_not_verified(box):
    assert "no history" in box.cli("verify", code=2).err
