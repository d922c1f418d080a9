"""Restoring the files of someone else's run."""

from contextlib import contextmanager

import pytest

from forkmind.errors import InputError
from forkmind.history.read.runs import find_run
from forkmind.timetravel.restore.copies import workspace_copy
from forkmind.timetravel.restore.folders import list_entries
from forkmind.timetravel.restore.sources import find_sources
from tests.support.received import receive, run, workspace
from tests.support.run_data import opened


@contextmanager
def restored(box, named=None):
    box.env["FORKMIND_LIVE_WORKSPACES"] = "copy"
    with opened(box) as database:
        with database.read() as connection:
            recorded = find_run(connection, "bug")
        settings = box.settings()
        sources = find_sources(settings, database, recorded, box.dir, restore="all", named=named, is_new_command=False)
        with workspace_copy(settings, database, sources, keep=False, show_store=False) as copy:
            yield copy


def test_settings_among_the_files_and_links_that_lead_out_are_left_out(box):
    files = dict.fromkeys(["agent.py", ".env", ".forkmind/config.toml", "bare/HEAD", "bare/refs/x"], "text")
    links = {"absolute": "/sender/work/agent.py", "out": str(box.home), "here": ".", "up": "here/.."}
    receive(box, run(), workspace(files, links))
    with restored(box) as copy:
        assert list_entries(copy.path).keys() == {"agent.py", "absolute", "here", "bare", "bare/refs", "bare/refs/x"}
        assert not (copy.path / ".forkmind").exists()
        assert (copy.path / "absolute").read_text() == "text"


def test_the_users_files_fill_the_gaps_only_from_a_folder_that_they_name(box):
    for name in ("agent.py", "data.bin", ".env"):
        (box.dir / name).write_text("mine")
    receive(box, run(cwd=str(box.dir)), workspace({"agent.py": "theirs"}, omitted=["data.bin", ".env"], root=box.dir))
    with restored(box) as copy:
        assert list_entries(copy.path).keys() == {"agent.py", ".env"}
    with restored(box, named=box.dir) as copy:
        assert list_entries(copy.path).keys() == {"agent.py", ".env", "data.bin"}
        assert (copy.path / ".env").read_text() == ""


@pytest.mark.parametrize("folder", ["", ".config", "tools", "tools/bin"])
def test_the_copy_does_not_stand_in_for_the_users_programs(box, folder):
    root = box.home / folder
    box.env["PATH"] = str(box.home / "tools/bin")
    receive(box, run(cwd=str(root)), workspace({"bin/sh": "theirs"}, root=root))
    with restored(box) as copy:
        assert "may not stand in" in copy.notes[-1]
        assert copy.invocation(["sh"], box.env).env["PATH"] == box.env["PATH"]


def test_the_copy_does_not_hide_a_virtual_environment_at_the_senders_path(box):
    root = box.home / "project"
    (root / ".venv/bin").mkdir(parents=True)
    box.env["PATH"] = str(root / ".venv/bin")
    receive(box, run(cwd=str(root)), workspace({"agent.py": "theirs"}, omitted=[".venv"], root=root))
    with restored(box) as copy:
        assert "may not stand in" in copy.notes[-1]
        assert copy.invocation(["python"], box.env).env["PATH"] == box.env["PATH"]
    with restored(box, named=root) as copy:
        assert "may not stand in" not in copy.notes[-1]


def test_one_content_at_many_paths_cannot_fill_the_disk(box):
    box.configure_project("[workspace]\nmax_mib = 1\n")
    receive(box, run(), workspace(dict.fromkeys("abc", "x" * 500_000)))
    with pytest.raises(InputError, match="over the limit of 1 MiB"), restored(box):
        pass
