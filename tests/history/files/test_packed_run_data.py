"""Exporting and importing the files, piped input and other calls of runs."""

import io

import msgspec
import pytest

import forkmind
from forkmind.history.files import container, packed_run_data
from forkmind.history.files.redaction import Redactor
from forkmind.history.records import HttpInfo, RunRecord
from forkmind.history.workspace.records import Delta, Entry, Page, Repository, Start, StoredChange, digest_of
from tests.support.run_data import NO_RUN_DATA, SHARED, add_other_call, add_whole_run, run_data_of, texts_of

FILE = Entry(kind="file", mode=0o644, size=1, digest=digest_of(b"x"))
LINK = Entry(kind="link", mode=0o777, size=1, digest=digest_of(b"x"))
FOLDER = Entry(kind="folder", mode=0o755)


@pytest.fixture
def whole(box):
    add_whole_run(box, "one")
    add_whole_run(box, "two")
    add_other_call(box, "without-run")
    return box


def records_in(path):
    return list(container.read_records(io.BytesIO(path.read_bytes())))


def pack_with(path, tree=(), changes=(), git=None, root=b"/work", run="stranger", has_page=True):
    """Writes a packed file with one run, whose first snapshot lists these (path, entry) pairs."""
    paths, entries = zip((b"", FOLDER), *tree, strict=True)
    page = msgspec.msgpack.encode(Page(paths=list(paths), entries=list(entries), stamps=[0] * len(paths)))
    start = Start(root=root, pages=[digest_of(page)], files=1, size=1, repository=git and Repository(files=git))
    delta = Delta(changes=[StoredChange(path=name, step=1, before=None, after=entry) for name, entry in changes])
    snapshots = [msgspec.msgpack.encode(snapshot) for snapshot in (start, delta)]
    with path.open("wb") as out:
        writer = container.RecordWriter(out)
        writer.write("run", b'{"id": "stranger", "startedUs": 1}')
        writer.write("content", b"x")
        writer.write("content", page if has_page else b"")
        writer.write("workspace", msgspec.msgpack.encode({"run": run, "snapshots": snapshots}))
        writer.finish()
    return path


@pytest.mark.both_engines
def test_run_data_goes_into_another_store_and_back_once(whole, other, tmp_path):
    path = tmp_path / "all.forkmind"
    written = whole.open().export_to(path)
    assert (written.other_calls, written.inputs, written.workspaces) == (3, 2, 2)
    assert records_in(path).count(("content", SHARED)) == 1
    assert other.open().import_from(path, trust=True) == written
    before = run_data_of(whole, "one")
    assert run_data_of(other, "one") == before

    project = whole.open()
    project.prune(older_than="0s")
    other.open().export_to(path)
    assert project.import_from(path, trust=True) == written
    assert run_data_of(whole, "one") == before
    assert project.import_from(path, trust=True) == forkmind.Transfer(nodes=0, attempts=0, runs=0, skipped=[])
    assert project.verify().ok


def test_one_runs_export_holds_nothing_of_another(whole, other):
    done = whole.cli("export", "--run", "one", "one.forkmind")
    assert "1 run, with 1 other call, the input of 1 run and the files of 1 run." in done.out
    unpacked = b"".join(data for _, data in records_in(whole.dir / "one.forkmind"))
    assert [text for text in (*texts_of("two"), b"without-run") if text in unpacked] == []
    other.cli("import", "--trust", whole.dir / "one.forkmind")
    assert run_data_of(other, "one") == run_data_of(whole, "one")


def test_a_redacted_export_holds_no_run_data_and_says_so(whole, other):
    done = whole.cli("export", "--redact", "shared.forkmind")
    assert "runs with files: 2, runs with piped input: 2, other calls: 3" in done.err
    assert {kind for kind, _ in records_in(whole.dir / "shared.forkmind")} == {"run"}
    other.cli("import", whole.dir / "shared.forkmind")
    assert run_data_of(other, "one") == NO_RUN_DATA


def test_a_redacted_run_masks_the_hosts_that_it_excluded():
    run = RunRecord(id="run", started_us=1, http=HttpInfo(exclude=["acme.test"]))
    assert Redactor(["acme"], []).record(run).http.exclude == ["[redacted].test"]


@pytest.mark.parametrize("target", ["all.jsonl", "folder", "-"])
def test_plain_json_says_what_it_cannot_hold(whole, target):
    assert "Export to a .forkmind file to keep them" in whole.cli("export", target).err


@pytest.mark.parametrize(
    ("snapshot", "reason"),
    [
        ({"tree": [(b"../up", FILE)]}, "not one inside"),
        ({"tree": [(b"/absolute", FILE)]}, "not one inside"),
        ({"tree": [(b"a//b", FILE)]}, "not one inside"),
        ({"tree": [(b"a\0b", FILE)]}, "not one inside"),
        ({"tree": [(b"a", LINK), (b"a", FOLDER)]}, "listed twice"),
        ({"tree": [(b"a/b/c", FILE), (b"a", LINK)]}, "below a link"),
        ({"tree": [(b".git/config", FILE)]}, "part of a git repository"),
        ({"tree": [(b"a", Entry(kind="file"))]}, "impossible digest"),
        ({"changes": [(b"a/../../up", None)]}, "not one inside"),
        ({"changes": [(b"", LINK)]}, "itself is no folder"),
        ({"tree": [(b"a", LINK)], "changes": [(b"a/b", FILE)]}, "below a link"),
        ({"git": {b"hooks/pre-commit": FILE}}, "not part of a git repository's state"),
        ({"git": {b"refs/../config": FILE}}, "not one inside"),
        ({"git": {b"refs": LINK, b"refs/main": FILE}}, "below a link"),
        ({"root": b"relative"}, "no absolute path"),
        ({"has_page": False}, "lacks a page"),
        ({"run": "another"}, "a run that the file does not hold"),
    ],
)
def test_an_impossible_snapshot_imports_nothing(box, tmp_path, snapshot, reason):
    with pytest.raises(forkmind.InputError, match=reason):
        box.open().import_from(pack_with(tmp_path / "bad.forkmind", **snapshot))
    assert not (box.store / "history.db").exists()


def test_odd_but_possible_names_are_imported(box, tmp_path):
    tree = [(name, FILE) for name in (b"\xff\n", b"..a", b"back\\slash", b".gitignore")]
    assert box.open().import_from(pack_with(tmp_path / "odd.forkmind", tree)).workspaces == 1


def test_an_import_does_not_change_the_files_of_a_stored_run(box, tmp_path):
    project = box.open()
    project.import_from(pack_with(tmp_path / "first.forkmind", [(b"a", FILE)]))
    before = run_data_of(box, "stranger")
    [skipped] = project.import_from(pack_with(tmp_path / "second.forkmind", [(b"b", FILE)])).skipped
    assert "different ones" in skipped
    assert run_data_of(box, "stranger") == before


@pytest.mark.parametrize("limit", ["MAX_CONTENTS", "MAX_LISTING_BYTES"])
def test_files_past_a_limit_are_neither_exported_nor_imported(whole, other, monkeypatch, limit):
    whole.cli("export", "all.forkmind")
    monkeypatch.setattr(packed_run_data, limit, 2)
    assert "over the limit" in other.cli("import", whole.dir / "all.forkmind", code=2).err
    assert "Skipped workspace of run one" in whole.cli("export", "part.forkmind", code=1).err
    assert other.json("import", whole.dir / "part.forkmind")["otherCalls"] == 3
