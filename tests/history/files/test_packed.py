"""The packed export: what it holds, what it costs, and which files an import refuses."""

import io
import json
import os
import random
import sqlite3
import threading
from contextlib import closing

import msgspec
import pytest
import zstandard

import forkmind
from forkmind.history.files import container, pack_pieces
from forkmind.history.files.redaction import Redactor
from tests.support import ROOT, assistant, forked, user
from tests.support.contents import contents
from tests.support.recording import Recorder
from tests.support.sandbox import CHAT

KEY = "sk-proj-" + "a1B2c3D4" * 6


def records_in(data):
    return list(container.read_records(io.BytesIO(data)))


def packed(records):
    out = io.BytesIO()
    writer = container.RecordWriter(out)
    for kind, data in records:
        writer.write(kind, data)
    writer.finish()
    return out.getvalue()


def export_of(box, code=0):
    (box.dir / "export.bin").unlink(missing_ok=True)
    box.cli("export", "--format", "packed", "export.bin", code=code)
    return (box.dir / "export.bin").read_bytes()


def converse(record, texts, **fields):
    """Records one step for each text, and returns the messages so far."""
    messages = []
    for text in texts:
        messages.append(user(text))
        record.chat(*messages, **fields)
        messages.append(assistant("OK"))
    return messages


@pytest.fixture
def pack(box):
    """The bytes of a small packed export."""
    with Recorder(box, "run1") as record:
        converse(record, ["one", "two", "three"])
    return export_of(box)


def test_a_packed_export_reads_back_without_loss(full, other, tmp_path):
    path = tmp_path / "all.forkmind"
    written = full.export_to(path)
    copy = other.open()
    assert path.is_file()
    assert copy.import_from(path, trust=True) == written
    assert written.nodes == full.stats().nodes
    assert contents(copy) == contents(full)
    assert copy.verify().ok
    assert copy.import_from(path, trust=True) == forkmind.Transfer(nodes=0, attempts=0, runs=0, skipped=[])


def test_a_packed_file_is_known_by_its_content(box, pack, other, tmp_path):
    (tmp_path / "misnamed.jsonl").write_bytes(pack)
    other.cli("import", "--trust", tmp_path / "misnamed.jsonl")
    assert other.cli("show", "HEAD", "--json").out == box.cli("show", "HEAD", "--json").out


def test_a_packed_file_imports_from_a_pipe(pack, other, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    sender = threading.Thread(target=pipe.write_bytes, args=(pack,))
    sender.start()
    assert other.open().import_from(pipe).nodes == 3
    sender.join()


def test_a_packed_export_goes_to_stdout(box, pack):
    assert forked.run(["export", "--format", "packed"], cwd=box.dir, env=box.env, stdin=b"").stdout == pack


def test_each_piece_is_held_once(box):
    texts = [random.Random(step).randbytes(100).hex() for step in range(20)]
    with Recorder(box) as record:
        converse(record, texts)
    data = export_of(box)
    unpacked = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
    assert [unpacked.count(text.encode()) for text in texts] == [1] * 20


def test_any_cut_or_altered_file_imports_nothing(pack, other, tmp_path):
    places = [*range(24, 40), *range(40, len(pack), 37), *range(len(pack) - 41, len(pack))]
    cut = [pack[:place] for place in (1, 10, *places)]
    altered = [pack[:place] + bytes([pack[place] ^ 1]) + pack[place + 1 :] for place in places]
    project = other.open()
    path = tmp_path / "bad.forkmind"
    for data in (*cut, *altered, pack + b"\n", pack + pack):
        path.write_bytes(data)
        with pytest.raises(forkmind.InputError, match="Nothing was imported"):
            project.import_from(path)
    assert project.stats().nodes == 0


def test_a_newer_version_is_refused(pack, other):
    assert "Upgrade ForkMind" in other.cli("import", stdin=pack[:24] + b"\2" + pack[25:], code=2).err


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"request": [[999]]}, "a piece that the file does not hold"),
        ({"request": [b"{}"]}, "does not match its key"),
        ({"id": "../x"}, "not a valid node"),
        ({"dialect": "morse"}, "morse"),
        ({"attempts": []}, "not a valid node"),
    ],
)
def test_a_bad_last_record_stops_all_before_it(pack, other, monkeypatch, change, reason):
    monkeypatch.setattr("forkmind.history.files.importing._BATCH_RECORDS", 1)
    *records, (kind, last) = records_in(pack)
    changed = msgspec.msgpack.encode(msgspec.msgpack.decode(last) | change)
    assert reason in other.cli("import", stdin=packed([*records, (kind, changed)]), code=2).err
    assert other.open().stats().nodes == 0


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (container, "MAX_RECORD_BYTES", 100),
        (container, "MAX_RECORDS", 8),
        (container, "MAX_UNPACKED_BYTES", 1000),
        (pack_pieces, "MAX_REQUEST_BYTES", 150),
    ],
)
def test_a_file_past_a_limit_imports_nothing(pack, other, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    assert "over the limit" in other.cli("import", stdin=pack, code=2).err
    assert other.open().stats().nodes == 0


def test_an_export_leaves_out_what_an_import_would_refuse(box, pack, other, monkeypatch):
    monkeypatch.setattr(pack_pieces, "MAX_REQUEST_BYTES", 150)
    exported = box.cli("export", "some.forkmind", code=1)
    assert "over the limit" in exported.err
    assert "Exported 2 nodes" in exported.out
    assert other.cli("import", box.dir / "some.forkmind").out.startswith("Imported 2 nodes")


def test_records_of_an_unknown_kind_are_named_and_the_rest_imported(pack, other):
    result = other.cli("import", stdin=packed([("hologram", b"?"), *records_in(pack)]), code=1)
    assert "'hologram'" in result.err
    assert other.open().stats().nodes == 3


def test_a_packed_export_replaces_only_a_packed_export(box, pack, tmp_path):
    path = tmp_path / "all.forkmind"
    path.write_bytes(pack)
    box.cli("export", path)
    path.write_text("notes")
    assert "not a packed export" in box.cli("export", path, code=2).err
    assert path.read_text() == "notes"


def test_a_failed_export_leaves_the_old_file(box, pack, tmp_path, monkeypatch):
    def disk_full(writer):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out/all.forkmind"
    box.cli("export", path)
    monkeypatch.setattr(container.RecordWriter, "finish", disk_full)
    with pytest.raises(forkmind.ForkMindError, match="No space"):
        box.open().export_to(path)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: pack}


def test_a_folder_with_the_suffix_stays_a_folder(box, pack, tmp_path):
    (tmp_path / "old.forkmind").mkdir()
    box.cli("export", tmp_path / "old.forkmind")
    assert (tmp_path / "old.forkmind/manifest.json").exists()


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE attempts SET body = x'01' WHERE seq = 3",
        "UPDATE nodes SET layout = (SELECT layout FROM nodes WHERE seq = 1) WHERE seq = 3",
    ],
)
def test_what_is_whole_is_saved_from_a_damaged_store(box, pack, other, damage):
    with closing(sqlite3.connect(box.store / "history.db")) as raw, raw:
        raw.execute(damage)
    other.cli("import", "--trust", stdin=export_of(box, code=1))
    assert other.open().stats().nodes == 2


def test_a_store_with_a_zeroed_page_is_still_exported(box, pack, other):
    path = box.store / "history.db"
    with closing(sqlite3.connect(path)) as raw:
        raw.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        [page_size] = raw.execute("PRAGMA page_size").fetchone()
        [page] = raw.execute("SELECT rootpage FROM sqlite_master WHERE name = 'runs'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * page_size)
        file.write(bytes(page_size))
    other.cli("import", "--trust", stdin=export_of(box, code=1))
    assert other.open().stats().nodes == 3


def test_one_run_is_exported_with_the_calls_that_it_continues(box, pack, other, tmp_path):
    with Recorder(box, "run2") as record:
        record.chat(user("one"), assistant("OK"), user("aside"))
    with Recorder(box, "run3") as record:
        record.chat(user("one"), assistant("OK"), user("aside"), reply="Another answer.")
    box.cli("export", "--run", "run2", tmp_path / "run.forkmind")
    assert other.cli("import", tmp_path / "run.forkmind").out == "Imported 2 nodes, 2 attempts and 1 run.\n"
    copy = other.open()
    assert [node.turn.text for node in copy.nodes()] == ["OK", "OK"]
    assert copy.verify().ok


def test_only_a_packed_export_selects_a_run(box, pack):
    assert "packed" in box.cli("export", "--run", "run1", "run.jsonl", code=2).err


def test_a_redacted_pack_holds_what_redacted_jsonl_does(box, other, tmp_path):
    server = {"type": "mcp", "server_url": "https://tools.example", "authorization": "plain-words-only"}
    with Recorder(box, "run1") as record:
        converse(record, [f"use {KEY}", "ACME-42", "quoting plain-words-only"], tools=[server])
        record.call(CHAT, f"not json {KEY}".encode(), b"{}")
    project = box.open()
    for name in ("all.forkmind", "all.jsonl"):
        project.export_to(tmp_path / name, redact_patterns=["ACME-[0-9]+"])
    unpacked = b"".join(data for _, data in records_in((tmp_path / "all.forkmind").read_bytes()))
    assert [secret for secret in (KEY, "ACME-42", "plain-words-only") if secret.encode() in unpacked] == []
    other.cli("import", "--trust", tmp_path / "all.forkmind")
    lines = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    assert [json.loads(line) for line in other.cli("export").out.splitlines()] == lines


def test_redaction_reads_a_message_once_however_often_it_was_sent(box, tmp_path, monkeypatch):
    with Recorder(box) as record:
        converse(record, ["the opening", "b", "c", "d"])
    seen = []
    monkeypatch.setattr(Redactor, "text", lambda redactor, text: seen.append(text) or text)
    box.open().export_to(tmp_path / "all.forkmind", redact=True)
    assert seen.count("the opening") == 1


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_a_store_that_was_worked_in_moves_whole(box, upstream, other, request, engine):
    with Recorder(box, "run1") as record:
        converse(record, ["one", "two"])
    project = box.open()
    project.tag("kept")
    project.fork("kept", forkmind.Edit(hint="Be bold."), samples=2)
    project.spaces.create("s")
    project.sessions.create("one", "s")
    project.sessions.chat("one", "hi", provider="mock")
    project.checkpoints.create("one", {"title": "t"})
    if engine == "postgres":
        other.env["FORKMIND_DATABASE_URL"] = request.getfixturevalue("postgres").emptied_database()
    other.cli("import", "--trust", stdin=export_of(box))
    assert other.cli("export").out == box.cli("export").out
    for node in project.nodes():
        assert other.cli("show", node.id, "--json").out == box.cli("show", node.id, "--json").out
    assert records_in(export_of(other)) == records_in(export_of(box))


def test_the_request_before_an_edit_is_kept(box, other):
    with Recorder(box) as record:
        record.chat(user("as it was sent"))
    node = json.loads(box.cli("export").stdout)
    [attempt] = node["forkmind"]["attempts"]
    attempt["sending"]["id"] = "edited"
    attempt["originalRequest"] = {"text": '{"messages":["as it came"]}'}
    box.cli("import", stdin=json.dumps(node).encode())
    other.cli("import", "--trust", stdin=export_of(box))
    assert "as it came" in other.cli("export").out


def test_a_saved_file_of_version_1_opens(box, other):
    box.cli("import", ROOT / "tests/cases/stores/2/export.jsonl")
    other.cli("import", "--trust", ROOT / "tests/cases/packed/1.forkmind")
    assert other.cli("export").out == box.cli("export").out
