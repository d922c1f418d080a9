"""Removing, backing up, verifying and repairing the files, piped input and other calls of runs."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

from forkmind.history.workspace.writing import save_contents
from forkmind.store import run_data
from forkmind.store.engines.sqlite import DiskFullError
from tests.support import assistant, user
from tests.support.damage import pages_of, zero_first, zero_page
from tests.support.recording import Recorder
from tests.support.run_data import (
    NO_RUN_DATA,
    SHARED,
    add_other_call,
    add_whole_run,
    noise,
    opened,
    recording_files,
    run_data_of,
    texts_of,
)
from tests.support.sandbox import Sandbox

DAY_US = 86_400_000_000


@pytest.fixture
def two_runs(box):
    """`old` has two steps, and `new` has none."""
    add_whole_run(box, "old")
    add_whole_run(box, "new", started_us=10 * DAY_US)
    with Recorder(box, "old") as record:
        record.chat(user("one"))
        record.chat(user("one"), assistant("OK"), user("two"))
    return box


def texts_left(box, texts):
    stored = b"".join(path.read_bytes() for path in box.store.rglob("*") if path.is_file())
    return [text for text in texts if text in stored]


def execute(box, sql, *values):
    with closing(sqlite3.connect(box.store / "history.db")) as raw, raw:
        raw.execute(sql, values)


@pytest.mark.both_engines
def test_removing_a_run_keeps_what_another_shares(two_runs):
    kept = run_data_of(two_runs, "new")
    project = two_runs.open()
    planned = project.prune(run="old", dry_run=True)
    removed = project.prune(run="old")
    assert (removed.runs, removed.other_calls, removed.inputs, removed.workspaces) == (1, 1, 1, 1)
    assert planned.workspaces == 1
    assert run_data_of(two_runs, "old") == NO_RUN_DATA
    assert run_data_of(two_runs, "new") == kept
    assert project.verify().notes == []

    assert project.prune(max_size=0).runs == 1
    assert project.stats().file_bytes == 0


@pytest.mark.parametrize("command", ["prune --run old", "rm HEAD~1 -r --yes", "context save --from-node HEAD --purge"])
def test_no_byte_of_a_removed_run_is_left(two_runs, command):
    assert texts_left(two_runs, texts_of("old")) == texts_of("old")
    two_runs.cli(*command.split())
    assert texts_left(two_runs, texts_of("old")) == []
    assert texts_left(two_runs, [SHARED]) == [SHARED]


def test_the_refusal_of_rm_says_what_would_go_with_the_run(two_runs):
    refusal = two_runs.cli("rm", "HEAD~1", "-r", code=2).err
    assert "1 run, with 1 other call, the input of 1 run and the files of 1 run." in refusal


def test_a_purge_says_that_no_capsule_holds_the_run_data(two_runs):
    assert "no capsule holds those" in two_runs.cli("context", "save", "--from-node", "HEAD", "--purge").err


@pytest.mark.parametrize("command", ["prune --run old", "context save --from-node HEAD --purge"])
def test_a_run_that_stays_keeps_its_data_and_is_named(two_runs, command):
    before = run_data_of(two_runs, "old")
    two_runs.open().tag("good", "HEAD~1")
    assert "other calls, which may hold the text: old." in two_runs.cli(*command.split()).err
    assert run_data_of(two_runs, "old") == before


def test_pruning_by_age_leaves_a_tagged_run_whole(two_runs):
    before = run_data_of(two_runs, "old")
    project = two_runs.open()
    project.tag("good")
    assert project.prune(older_than="0s").runs == 1
    assert run_data_of(two_runs, "old") == before


@pytest.mark.both_engines
def test_other_calls_are_pruned_by_age_and_a_newer_one_keeps_its_run(box):
    add_whole_run(box, "long")
    add_other_call(box, "late", "long", started_us=10 * DAY_US)
    add_other_call(box, "old-without-run")
    add_other_call(box, "new-without-run", started_us=10 * DAY_US)
    project = box.open()
    removed = project.prune(older_than="1970-01-05")
    assert removed.other_calls == 2
    assert removed.runs == 0
    assert project.remove("new-without-run").other_calls == 1
    assert project.stats().other_calls == 1


def test_the_first_reply_of_a_background_call_goes_with_its_attempt(box):
    with Recorder(box) as record:
        attempt = record.chat(user("in the background"))
    add_other_call(box, attempt.meta.id)
    project = box.open()
    assert project.prune(older_than="1970-01-05").other_calls == 0
    removed = project.remove("HEAD")
    assert removed.other_calls == 1
    assert "The polls of a background call" in removed.notes[0]


def test_pruning_to_a_size_counts_files_and_takes_the_oldest_runs(box):
    for number in range(3):
        add_whole_run(box, f"run{number}", started_us=number * DAY_US, first=noise(number, 400_000))
    with Recorder(box) as record:
        record.chat(user("small and recent"))
    project = box.open()
    project.prune(max_size="800kB")
    assert [run.id for run in project.runs().items] == ["run2"]
    assert project.stats().nodes == 1


def test_removal_during_a_recording_keeps_what_that_has_in_common(two_runs):
    project = two_runs.open()
    with recording_files(two_runs, "live") as folder:
        (folder / "copy.txt").write_bytes(b"first-old")
        project.prune(run="old")
        project.prune(run="new")
    contents = run_data_of(two_runs, "live")["contents"].values()
    assert SHARED in contents
    assert b"first-old" in contents


def test_contents_that_a_killed_recording_left_go_with_the_next_removal(two_runs):
    with opened(two_runs) as database:
        save_contents(database, {hashlib.sha256(b"never listed").digest(): b"never listed"})
    two_runs.open().prune(run="new")
    assert texts_left(two_runs, [b"never listed"]) == []


def test_contents_go_in_portions_on_a_full_disk(two_runs, monkeypatch):
    remove_contents = run_data.remove_contents

    def remove_at_most_one(connection, digests):
        if len(digests) > 1:
            raise DiskFullError("The disk is full.")
        remove_contents(connection, digests)

    monkeypatch.setattr(run_data, "remove_contents", remove_at_most_one)
    assert two_runs.open().prune(run="old").notes == []
    assert texts_left(two_runs, texts_of("old")) == []


@pytest.mark.both_engines
def test_a_backup_holds_the_run_data(two_runs, tmp_path, upstream):
    with Sandbox(tmp_path / "restored", upstream.url) as restored:
        two_runs.cli("backup", restored.store)
        assert run_data_of(restored, "old") == run_data_of(two_runs, "old")
        assert "2 other calls" in restored.cli("stats").out


@pytest.mark.parametrize(
    ("sql", "problem", "loss", "lost_parts"),
    [
        ("UPDATE other_calls SET body = x'0001' WHERE run_id = 'old'", "Other call call-old", "call-old", ["calls"]),
        (
            "UPDATE run_inputs SET data = x'0001' WHERE run_id = 'old'",
            "old's piped input",
            "input of run old",
            ["input"],
        ),
        (
            "DELETE FROM workspace_snapshots WHERE run_id = 'old' AND number = 0",
            "old's files",
            "the files of run old",
            ["workspace", "contents"],
        ),
    ],
)
def test_damage_is_found_and_costs_only_that_part(two_runs, sql, problem, loss, lost_parts):
    before = {run: run_data_of(two_runs, run) for run in ("old", "new")}
    execute(two_runs, sql)
    assert problem in " ".join(two_runs.json("verify", code=1)["problems"])
    assert loss in two_runs.cli("export", "rest.forkmind", code=1).err
    [lost] = two_runs.json("repair", code=0)["lost"]
    assert loss in lost
    assert run_data_of(two_runs, "old") == before["old"] | {part: NO_RUN_DATA[part] for part in lost_parts}
    assert run_data_of(two_runs, "new") == before["new"]
    two_runs.cli("verify")


def test_snapshots_after_a_damaged_one_are_not_kept(two_runs):
    execute(two_runs, "UPDATE workspace_snapshots SET number = 2 WHERE run_id = 'old' AND number = 1")
    two_runs.cli("verify", code=1)
    assert "later snapshots of run old" in two_runs.json("repair")["lost"][0]
    assert not run_data_of(two_runs, "old")["workspace"].is_complete


def test_a_content_that_a_repair_lost_is_named_until_an_import_brings_it_back(box):
    add_whole_run(box, "big", first=noise(0, 20_000))
    before = run_data_of(box, "big")
    box.cli("export", "earlier.forkmind")
    zero_page(box.store, pages_of(box.store, "file_contents", "overflow")[-1][0])
    assert "does not match its digest" in " ".join(box.json("verify", code=1)["problems"])
    assert box.json("repair")["lost"] == ["1 of the file contents of run big"]
    assert "lack 1 of their contents" in box.json("verify")["notes"][0]
    box.cli("import", "earlier.forkmind")
    assert run_data_of(box, "big") == before


def test_a_run_without_steps_that_lost_its_record_can_still_be_removed(two_runs):
    zero_first(two_runs.store, "runs")
    two_runs.cli("repair")
    assert two_runs.json("prune", "--run", "new")["workspaces"] == 1
