"""Which folder `forkmind run` and `forkmind.record()` snapshot, and that no call waits for a snapshot."""

import os
import threading
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest

import forkmind
from forkmind.capture.workspace.snapshots import Snapshots
from forkmind.capture.workspace.watching import choose_workspace
from forkmind.errors import InputError
from forkmind.history.read.runs import find_run
from forkmind.history.workspace.reading import read_workspace
from forkmind.store.database import Database
from tests.support import user
from tests.support.sandbox import CHAT
from tests.support.workspaces import git

AGENT = """
import json, os, urllib.request
for step in ("one", "two"):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": step}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})).read()
    open(step, "w").close()
"""


def last_workspace(box):
    with closing(Database(box.store)) as database, database.read() as connection:
        return read_workspace(connection, find_run(connection, "last").id)


def files_by_step(box):
    by_step = last_workspace(box).changes_by_step()
    return [(step, change.path) for step, changes in by_step.items() for change in changes if change.status]


def test_a_run_in_a_work_tree_has_the_files_of_each_step(box):
    git(box, "init")
    box.python(AGENT)

    assert files_by_step(box) == [(1, "one"), (2, "two")]
    assert last_workspace(box).is_complete


def test_files_can_be_left_out(box):
    git(box, "init")
    box.cli("run", "--no-workspace", "--", "true")

    assert last_workspace(box) is None


def test_a_workspace_above_the_limit_is_left_out_with_a_note(box):
    box.configure_project("workspace.max_mib = 1")
    (box.dir / "data").write_bytes(bytes(2 << 20))

    result = box.python(AGENT, "--workspace", ".")

    assert f"recorded without its files. {box.dir} holds more than 1 MiB" in result.err
    assert "2 calls" in result.err
    assert last_workspace(box) is None


@pytest.mark.parametrize(
    ("is_work_tree", "setting", "choice", "expected"),
    [
        (True, "true", None, "."),
        (True, "true", False, None),
        (True, "false", None, None),
        (True, "false", True, "."),
        (True, "false", Path(), "inner"),
        (False, "true", None, None),
        (False, "true", True, "inner"),
        (False, "true", Path(".."), "."),
    ],
)
def test_the_choice_of_a_workspace(box, is_work_tree, setting, choice, expected):
    (box.dir / "inner").mkdir()
    box.configure_project(f"workspace.record = {setting}")
    if is_work_tree:
        git(box, "init", "--template=")

    assert choose_workspace(box.settings(), box.dir / "inner", choice) == (expected and box.dir / expected)


def test_a_repository_that_git_will_not_open_gives_a_note(box, caplog):
    (box.dir / ".git").write_text("gitdir: gone")

    assert choose_workspace(box.settings(), box.dir, None) is None
    assert "without its files. git failed" in caplog.text


def test_a_workspace_must_be_a_folder(box):
    with pytest.raises(InputError, match="missing is not a folder"):
        choose_workspace(box.settings(), box.dir, Path("missing"))


def test_calls_go_on_while_a_snapshot_hangs(box, monkeypatch):
    has_begun = threading.Event()
    may_finish = threading.Event()
    take_changes = Snapshots.take_changes

    def hanging(*arguments, **options):
        has_begun.set()
        may_finish.wait()
        take_changes(*arguments, **options)

    monkeypatch.setattr(Snapshots, "take_changes", hanging)
    with patch.dict(os.environ, box.env, clear=True), forkmind.record(workspace=box.dir) as run:
        try:
            for step in ("one", "two"):
                httpx.post(run.url + CHAT, json={"model": "m", "messages": [user(step)]}).raise_for_status()
                assert has_begun.wait(30)
                (box.dir / step).touch()
        finally:
            may_finish.set()

    assert files_by_step(box) == [(1, "one"), (2, "two")]
