"""Guards against removing more than was meant, and against exporting or backing up less."""

import random

import pytest

from forkmind import InputError
from tests.support import assistant, user
from tests.support.recording import Recorder
from tests.support.sandbox import CURL


@pytest.fixture
def retried(box):
    """A node with two replies in run r1, and a later call that continues the first."""
    with Recorder(box, "r1") as record:
        parent, _ = (record.chat(user("a"), reply=reply).node_id for reply in ("first", "second"))
    with Recorder(box) as record:
        return parent, record.chat(user("a"), assistant("first"), user("b")).node_id


def replies(project):
    return [attempt.turn.text for node in project.nodes() for attempt in node.attempts]


def test_an_ancestor_keeps_the_reply_that_was_continued(project, retried):
    project.prune(run="r1")
    assert replies(project) == ["first", "OK"]


def test_an_attempt_goes_only_with_the_calls_that_repeat_it(project, retried):
    with pytest.raises(InputError, match="recursive"):
        project.remove(f"{retried[0]}@1")
    assert project.remove(f"{retried[0]}@2", recursive=True, dry_run=True).attempts == 1
    project.remove(f"{retried[0]}@1", recursive=True)
    assert replies(project) == ["second"]
    assert project.verify().ok


def test_only_the_command_line_names_the_flag_that_a_removal_needs(box, project, retried):
    with pytest.raises(InputError) as refused:
        project.remove(retried[0])
    assert "--" not in str(refused.value)
    assert "--recursive" in box.cli("rm", retried[0], "--yes", code=2).err


def test_a_slip_prunes_nothing(project, retried):
    for slip, says in [({"max_size": "500"}, "no unit"), ({"older_than": "6m"}, "months")]:
        with pytest.raises(InputError, match=says):
            project.prune(**slip)
    assert len(replies(project)) == 3


@pytest.mark.both_engines
def test_max_size_stops_when_one_large_call_was_enough(box, project):
    with Recorder(box) as record:
        record.chat(user(random.Random(0).randbytes(300_000).hex()))
        small = [record.chat(user(f"small {number}")).node_id for number in range(10)]
    project.prune(max_size=project._database.engine.data_bytes() // 2)
    assert [node.id for node in project.nodes()] == small


def test_a_backup_has_a_result_whatever_its_files_are_called(box, project, retried):
    files = box.store / "results/one/files/live"
    files.mkdir(parents=True)
    (files / "uv.lock").write_text("kept")
    (files / "loop").symlink_to("..")
    project.backup(box.home / "backup")
    copied = box.home / "backup/results/one/files/live"
    assert (copied / "uv.lock").read_text() == "kept"
    assert (copied / "loop").is_symlink()


def test_a_removal_names_the_tags_that_go_with_it(project, retried):
    project.tag("precious", retried[1])
    assert project.remove(retried[0], recursive=True, dry_run=True).notes == ["That includes what is tagged precious."]


def test_a_removal_names_the_command_line_that_stays(box, project):
    box.cli("run", "sh", "-c", f"{CURL}; {CURL.replace('hi', 'a secret prompt')}", "a secret prompt")
    [note] = project.remove("HEAD").notes
    assert f"command lines: {project.run('last').id}" in note
    assert project.remove("HEAD").notes == []


@pytest.mark.parametrize("command", [["export"], ["prune", "--older-than", "30d"]], ids=" ".join)
def test_a_nightly_job_in_the_wrong_folder_fails(box, command):
    assert "There is no history" in box.cli(*command, code=2).err
