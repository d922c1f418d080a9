"""Copying a workspace, and keeping a child's changes."""

import os
import shutil
import subprocess
import sys

import pytest

from forkmind.livebranch.workspaces import KeepConflictError, changes, copy_tree, keep


def test_keep_carries_every_kind_of_change_and_follows_no_link(tmp_path):
    origin, base, child, elsewhere = (tmp_path / name for name in ("origin", "base", "child", "elsewhere"))
    for folder in (origin / "to-file", origin / "sub", elsewhere):
        folder.mkdir(parents=True)
    for name in ("gone", "script", "to-folder", "to-file/inner"):
        (origin / name).write_text(name)
    (origin / "link").symlink_to(origin / "script")
    for copy in (base, child):
        copy_tree(origin, copy, tmp_path, origin)
    assert (child / "link").resolve() == child / "script"
    script = (
        "rm -r gone to-folder to-file; mkdir to-folder empty; echo x | tee to-file to-folder/x sub/x; chmod +x script"
    )
    subprocess.run(["sh", "-c", script], cwd=child, env={"PATH": os.defpath}, check=True, capture_output=True)
    changed = changes(base, child, tmp_path, origin)
    (origin / "sub").rmdir()
    (origin / "sub").symlink_to(elsewhere)
    with pytest.raises(KeepConflictError, match="sub"):
        keep(changed, child, origin, force=True)
    assert (origin / "gone").exists()
    assert not list(elsewhere.iterdir())
    (origin / "sub").unlink()
    keep(changed, child, origin, force=False)
    assert changes(child, origin, tmp_path, origin) == keep(changed, child, origin, force=False) == []


def test_keep_spares_a_store_that_the_child_never_saw(tmp_path):
    origin, base, child = (tmp_path / name for name in ("origin", "base", "child"))
    (origin / "sub/.forkmind").mkdir(parents=True)
    for copy in (base, child):
        copy_tree(origin, copy, tmp_path, origin)
    shutil.rmtree(child / "sub")
    with pytest.raises(KeepConflictError, match=r"sub/\.forkmind"):
        keep(changes(base, child, tmp_path, origin), child, origin, force=False)
    assert (origin / "sub/.forkmind").exists()


def test_a_workspace_that_holds_its_own_copies_is_refused(place):
    place.cli("live", "run", "--name", "n", "--workspace", "..", "--detach", "--", sys.executable, "steps.py")
    try:
        assert "TMPDIR" in place.cli("live", "branch", "n", code=2).err
    finally:
        place.cli("live", "rm", "n")
