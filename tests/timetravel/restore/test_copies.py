"""Restored copies of a workspace: what they hold, where they are seen, and that the real folder never changes."""

import shutil
import subprocess
from pathlib import Path

import pytest

from forkmind import ForkMindError, InputError
from forkmind.capture.launch.environment import plan_redirection
from forkmind.capture.launch.runs import record_program
from forkmind.capture.launch.workspace_companion import workspace_companions
from forkmind.history.workspace.contents import read_listing
from forkmind.history.workspace.reading import read_workspace
from forkmind.history.workspace.records import Entry
from forkmind.livebranch.workspaces import why_not_overlay
from forkmind.timetravel.restore.folders import list_entries
from forkmind.timetravel.restore.writing import check_paths, write_sources
from tests.support import need
from tests.support.quick import skip_if_quick

COMMIT = "git add -A; git commit -qm"


@pytest.fixture(autouse=True)
def git_user(box, monkeypatch, tmp_path):
    skip_if_quick()
    need("git", "git")
    (box.home / ".gitconfig").write_text("[user]\nname=U\nemail=u@example.test\n[init]\ndefaultBranch=main\n")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))
    monkeypatch.chdir(box.home)


@pytest.fixture(scope="module")
def why_no_mounts():
    return why_not_overlay({})


@pytest.fixture(params=["mounted", "elsewhere"])
def is_mounted(request, box, why_no_mounts):
    if request.param == "elsewhere":
        box.env["FORKMIND_LIVE_WORKSPACES"] = "copy"
    elif why_no_mounts:
        pytest.skip(why_no_mounts)
    return request.param == "mounted"


def shell(box, script, folder=None):
    return subprocess.check_output(["sh", "-ec", script], cwd=folder or box.dir, env=box.env, text=True)


def record(box, script, folder=None, workspace=None):
    """Record a shell script as the run `base`, and return the project."""
    project = box.open()
    settings = box.settings()
    folder = folder or box.dir
    companions = workspace_companions(settings, project._database, folder, workspace)
    plan = plan_redirection(settings, folder, None, None)
    run = record_program(
        settings, project._database, ["sh", "-ec", script], folder, plan, name="base", companions=companions
    )
    assert run.exit_code == 0
    return project


def seen(project, script, run="base", **options):
    """Run a script in a copy, in place of the recorded program."""
    rerun = project.rerun(run, ["sh", "-ec", script], quiet=True, **options)
    assert rerun.ok, rerun.output
    return rerun


def state_of(folder):
    return {path: (status.st_mode, status.st_size, status.st_mtime_ns) for path, status in list_entries(folder).items()}


def test_the_runs_changes_are_undone_and_the_users_are_kept(box):
    shell(box, "git init -q; mkdir old; seq 9 | tee merged clashing fixed old/removed retyped; echo cache > .gitignore")
    project = record(
        box,
        "sed -i s/1/run/ merged clashing; rm -r old retyped; mkdir -p made/deep shared cache retyped; "
        "touch made/deep/file shared/runs cache/file retyped/file fixed",
    )
    shell(box, "sed -i s/9/fix/ merged fixed; sed -i s/run/fix/ clashing; touch shared/users")

    rerun = project.rerun("base", ["true"], restore=True, keep_workspace=True)

    copy = Path(rerun.workspace)
    files = {path for path in list_entries(copy) if not path.startswith(".git")}
    assert files == {"merged", "clashing", "fixed", "old", "old/removed", "retyped", "shared", "shared/users"}
    assert (copy / "merged").read_text().split() == [*"12345678", "fix"]
    assert (copy / "fixed").read_text().split() == [*"12345678", "fix"]
    assert (copy / "clashing").read_text().split() == [*"123456789"]
    assert (copy / "retyped").is_file()
    assert "only your change: merged." in rerun.notes[0]
    assert "without your change: clashing." in rerun.notes[1]


def test_a_fix_is_kept_or_named_in_a_note(box):
    shell(box, "git init -q; touch removed retyped; echo '*.log' > .gitignore")
    project = record(box, "rm removed retyped; mkdir retyped; touch .env run.log")
    shell(box, "echo fix | tee removed retyped/users .env; touch -d tomorrow removed .env")
    rerun = seen(project, "cat removed", restore=True)
    assert rerun.output == "fix\n"
    assert "without your change: .env, retyped/users." in rerun.notes[0]


@pytest.mark.parametrize("obstacle", ["no mounts", "no overlays"])
def test_a_commit_never_reaches_the_repository_around_a_workspace(box, monkeypatch, obstacle):
    shell(box, f"git init -q; mkdir part scratch; touch part/a; {COMMIT} first")
    project = record(box, "echo two > a", box.dir / "part", workspace=box.dir / "part")
    monkeypatch.setattr("tempfile.tempdir", str(box.dir / "scratch"))

    def why_trial_fails(command):
        has_overlays = any('"lower"' in word for word in command)
        return obstacle if has_overlays or obstacle == "no mounts" else None

    monkeypatch.setattr("forkmind.timetravel.restore.mounting.why_trial_fails", why_trial_fails)
    seen(project, "git commit --allow-empty -m second || true", restore=True)
    assert shell(box, "git log --format=%s") == "first\n"


def test_a_copy_looks_as_the_start_did_and_nothing_reaches_the_real_folder(box, is_mounted, tmp_path):
    shell(
        box,
        "git init -q; mkdir src heavy; echo one > src/a; chmod 750 src/a; printf 'heavy\n.env\n' > .gitignore; "
        "(cd heavy; touch $(seq 400)); echo KEY=1 > .env; ln -s $PWD/src/a absolute; "
        "ln -s ../project/src/a around; "
        f"ln -s $PWD/.env heavy/link; {COMMIT} first; "
        "truncate -s 21M .git/objects/info/filler; touch -d 2001-02-03 src/a src",
    )
    look = "stat -c '%n %a %Y %h' src src/a; cat src/a .env; ls heavy | wc -l"
    look += "; git log --oneline; git branch; git status -s"
    at_start = shell(box, look)
    project = record(box, f"echo two > src/a; touch src/b; git checkout -qb work; {COMMIT} second")
    real = state_of(box.dir)
    damage = (
        f"echo x | tee absolute around heavy/link heavy/1 {box.dir}/src/a; rm heavy/2; "
        f"{COMMIT} third; git clean -qfdxe heavy"
    )

    for how in ("restore", "restore_all"):
        rerun = seen(project, f"{look}; pwd; ({damage}) > /dev/null", check="git log | grep -q third", **{how: True})
        assert rerun.output.startswith(at_start)
        assert rerun.output.endswith(f"\n{box.dir}\n") == is_mounted
        assert any("The copy is at" in note for note in rerun.notes) != is_mounted
        assert state_of(box.dir) == real
    assert not list((tmp_path / "temporary").iterdir())
    assert seen(project, look, run=rerun.run, restore_all=True, workspace=box.dir).output.startswith(at_start)


def test_a_linked_work_tree_gets_a_repository_of_its_own(box, is_mounted):
    main = box.home / "main"
    linked = box.home / "linked"
    shell(box, f"git init -q {main}; cd {main}; echo one > a; {COMMIT} first; git worktree add -q -b side {linked}")
    project = record(box, f"echo two > a; {COMMIT} second", linked)
    real = state_of(main)
    rerun = seen(
        project, f"echo three > a; {COMMIT} third; git log --format=%s; git branch --show-current", restore=True
    )
    assert rerun.output.split() == ["third", "first", "side"]
    assert state_of(main) == real
    assert (linked / "a").read_text() == "two\n"


def test_a_workspace_below_the_working_folder_is_copied_too(box, is_mounted):
    shell(box, f"git init -q; mkdir work; echo one > work/a; echo beside > b; {COMMIT} first")
    project = record(box, "cat work/a b; echo two >> work/a", workspace=Path("work"))
    real = state_of(box.dir)
    rerun = project.rerun("base", restore=True, quiet=True, check=f"echo x > work/a; {COMMIT} second")
    assert rerun.output.startswith("one\nbeside\n")
    assert rerun.check.passed == is_mounted
    assert state_of(box.dir) == real


def test_a_run_is_restored_when_its_folder_is_gone(box, is_mounted):
    folder = box.dir / "deep/gone"
    folder.mkdir(parents=True)
    (box.dir / "neighbour").write_text("still here\n")
    shell(
        box,
        f"git init -q; echo 'cat a {box.dir}/neighbour; git status -s' > go; chmod +x go; echo one > a; {COMMIT} first",
        folder,
    )
    project = record(box, f"{folder}/go; echo two > a", folder)
    shutil.rmtree(box.dir / "deep")

    rerun = project.rerun("base", restore_all=True, quiet=True, check="grep two a; pwd")

    assert rerun.output.startswith("one\nstill here\ntwo\n")
    assert rerun.output.endswith(f"\n{folder}\n") == is_mounted
    assert "git history is not here" in rerun.notes[0]
    assert not (box.dir / "deep").exists()
    with pytest.raises(InputError, match="is not here"):
        project.rerun("base", restore=True)


def test_a_moved_project_stands_for_the_recorded_one(box, is_mounted, monkeypatch):
    old = box.home / "old"
    moved = box.home / "moved"
    shell(box, f"git init -q {old}; echo one > {old}/a")
    project = record(box, "cat a; echo two > a", old)
    old.rename(moved)
    monkeypatch.chdir(moved)
    assert project.rerun("base", restore=True, quiet=True, check=f"echo three > {moved}/a").output == "one\n"
    assert (moved / "a").read_text() == "two\n"


def test_a_run_without_snapshots_cannot_be_restored(box):
    project = record(box, "true")
    with pytest.raises(ForkMindError, match="no snapshot"):
        project.rerun("base", restore=True)
    with pytest.raises(InputError, match="Choose one"):
        project.rerun("base", restore=True, restore_all=True)
    assert len(project.runs().items) == 1


@pytest.mark.parametrize("path", ["../out", "/etc/out", "a//b", "a/./b", ".git", "a/.GIT/config", "a\0", ""])
def test_a_path_that_no_recording_makes_is_refused(path):
    with pytest.raises(InputError, match="cannot be restored"):
        check_paths([(path, Entry(kind="file"))])


def test_nothing_is_written_through_a_snapshots_link(box, tmp_path):
    outside = tmp_path / "outside"
    copy = tmp_path / "copy"
    outside.mkdir()
    copy.mkdir()
    (box.dir / "link").symlink_to(outside)
    (box.dir / "file").write_text("text")
    project = record(box, "true", workspace=box.dir)
    with project._database.read() as connection:
        tree, _ = read_listing(connection, read_workspace(connection, project.run("base").id).start)
        write_sources(connection, tree | {"link/file": tree["file"], "link/folder": tree[""]}, None, copy)
    assert sorted(list_entries(copy)) == ["file", "link"]
    assert not list_entries(outside)
