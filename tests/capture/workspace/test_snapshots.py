"""What the snapshots of a workspace hold, what they leave out, and which step a change belongs to."""

import asyncio
import os
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from forkmind.capture.workspace import scanning, snapshots, storing, walking
from forkmind.capture.workspace.git import Git
from forkmind.capture.workspace.snapshots import Snapshots
from forkmind.capture.workspace.steps import StepTimes
from forkmind.capture.workspace.watching import WorkspaceWatcher
from forkmind.errors import StoreError
from forkmind.history.files.opening import open_database
from forkmind.history.workspace.contents import read_content
from forkmind.history.workspace.reading import read_workspace
from forkmind.history.workspace.records import digest_of
from forkmind.store.raw_sql import rows
from tests.support.workspaces import begin_step, git, stored_run

PRIVATE_KEY = "-----BEGIN " + "PRIVATE KEY-----\n" + "A" * 64


class PlayedRun:
    """A run in which the test is the program, and says when a call begins and when a snapshot is taken."""

    def __init__(self, box, database, root, **options):
        self.database = database
        self.id = stored_run(database)
        self.snapshots = Snapshots(box.settings(), database, self.id, root, **options)
        self.steps = StepTimes(lambda: None)

    def call(self):
        asyncio.run(begin_step(self.steps, self.steps.current_step + 1))

    def scan(self):
        self.snapshots.take_changes(self.steps)

    def end(self):
        self.snapshots.take_changes(self.steps, is_end=True)
        return self.workspace

    @property
    def workspace(self):
        with self.database.read() as connection:
            return read_workspace(connection, self.id)

    def tree(self, after_step=None):
        workspace = self.workspace
        with self.database.read() as connection:
            if after_step is None:
                return workspace.tree_at_start(connection)
            return workspace.tree_after(connection, after_step)

    def kinds(self):
        return {path: entry.kind for path, entry in self.tree().items()}

    def content(self, entry):
        with self.database.read() as connection:
            return read_content(connection, entry.digest)

    def statuses(self):
        by_step = self.workspace.changes_by_step().items()
        return [(step, change.path, change.status) for step, changes in by_step for change in changes if change.status]


@pytest.fixture
def database(box):
    with closing(open_database(box.settings(), to_record=True)) as opened:
        yield opened


@pytest.fixture
def start(box, database):
    """Starts a run in the project, which is a git work tree."""
    git(box, "init", "--template=", "--initial-branch=main")

    def start_run(root=box.dir, **options):
        run = PlayedRun(box, database, root, **options)
        run.snapshots.take_start()
        return run

    return start_run


@pytest.fixture
def trusted_stamps(monkeypatch):
    """Files count as settled as soon as they are written."""
    monkeypatch.setattr(scanning, "_has_settled", lambda stat, now_ns: True)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(box, folder="."):
    git(box, "-C", folder, "add", ".")
    git(box, "-C", folder, "commit", "-m", "Work")
    return git(box, "-C", folder, "rev-parse", "HEAD")


def stored_digests(database):
    with database.read() as connection:
        return {bytes(digest) for (digest,) in rows(connection, "SELECT digest FROM file_contents")}


def empty_table(database, table):
    with database.write() as connection:
        rows(connection, f"DELETE FROM {table}")


@pytest.mark.both_engines
def test_contents_modes_links_and_times_are_kept(box, start):
    script = box.dir / "go.sh"
    script.write_bytes(b"line\r\n\0")
    script.chmod(0o750)
    os.utime(script, ns=(0, 1_234_567_890_123))
    (box.dir / "empty").mkdir(mode=0o700)
    os.utime(box.dir / "empty", ns=(0, 5_000))
    os.symlink("./../home/", box.dir / "out")  # noqa: PTH211 - A Path would tidy the target.

    run = start()
    tree = run.tree()

    assert run.kinds() == {"": "folder", "empty": "folder", "go.sh": "file", "out": "link"}
    assert run.content(tree["go.sh"]) == b"line\r\n\0"
    assert tree["go.sh"].mode == 0o750
    assert tree["go.sh"].mtime_ns == 1_234_567_890_123
    assert tree["empty"].mode == 0o700
    assert tree["empty"].mtime_ns == 5_000
    assert run.content(tree["out"]) == b"./../home/"
    with run.database.read() as connection:
        assert run.end().digests(connection) == stored_digests(run.database)


def test_any_name_is_kept_and_can_be_ignored(box, start):
    names = ["two\nlines", "-rf", "naïve ☕", 'a"b\\c', os.fsdecode(b"latin\xe9"), " "]
    write(box.dir, {".gitignore": "*.log"} | dict.fromkeys(names, "") | {f"{name}.log": "" for name in names})

    kinds = start().kinds()

    assert {kinds[name] for name in names} == {"file"}
    assert {kinds[f"{name}.log"] for name in names} == {"omitted"}


def test_ignored_and_secret_files_are_named_but_not_stored(box, database, start):
    secret_names = [".env", "app/.env.local", "prod.env", "tls/Server.PEM", "id_rsa", "logs/a.log", "excluded"]
    secret_names += [".env~", "#.env#", "prod.env.bak", ".flaskenv"]
    secrets = {name: f"secret of {name}" for name in [*secret_names, ".ssh/config", "build/deep/out"]}
    secrets |= {"deploy": PRIVATE_KEY, "account.json": '{"private_key": "' + PRIVATE_KEY.replace("\n", "\\n")}
    harmless = {".env.example": "KEY=", "parse.py": PRIVATE_KEY[:27], "tracked.log": "", ".gitignore": "*.log\nbuild/"}
    write(box.dir, secrets | harmless | {".git/info/exclude": "excluded"})
    git(box, "add", "--force", "tracked.log", ".env")
    os.mkfifo(box.dir / "pipe")

    kinds = start().kinds()

    omitted = {path for path, kind in kinds.items() if kind == "omitted"}
    assert omitted == {*secret_names, ".ssh", "build", "deploy", "account.json", "pipe"}
    assert {path for path, kind in kinds.items() if kind == "file"} == harmless.keys()
    assert kinds["logs"] == "folder"
    assert not stored_digests(database) & {digest_of(text.encode()) for text in secrets.values()}


def test_our_own_keys_are_not_stored(box, start):
    box.env["FORKMIND_KEY_DIR"] = str(box.dir / "vault")
    write(box.dir, {"vault/master": "secret"})

    assert start().kinds() == {"": "folder", "vault": "omitted"}


def test_an_ignored_file_that_appears_during_a_scan_is_not_stored(box, start, monkeypatch):
    write(box.dir, {".gitignore": "cache/"})
    run = start()
    ask_git = Git.ignored

    def ask_and_then_write(self, folder):
        ignored = ask_git(self, folder)
        write(box.dir, {"cache/token": "secret"})
        return ignored

    monkeypatch.setattr(Git, "ignored", ask_and_then_write)
    run.end()

    assert run.tree(after_step=0)["cache"].kind == "omitted"
    assert digest_of(b"secret") not in stored_digests(run.database)


@pytest.mark.parametrize("place", ["../elsewhere", "package", "scratch", "scratch/deeper"])
def test_a_folder_that_is_no_top_of_a_work_tree_has_its_ignore_rules(box, start, place):
    write(box.dir, {".gitignore": "scratch/"})
    root = (box.dir / place).resolve()
    write(root, {".gitignore": "*.log", "a.log": "", "a.py": ""})

    assert start(root).kinds() == {"": "folder", ".gitignore": "file", "a.log": "omitted", "a.py": "file"}


def test_submodules_and_nested_repositories_follow_their_own_rules(box, start):
    for folder in (box.home / "library", box.dir / "nested"):
        write(folder, {".gitignore": "*.o", "a.c": ""})
        git(box, "init", "--template=", folder)
        commit(box, folder)
    git(box, "submodule", "add", box.home / "library", "module")
    write(box.dir, {"module/a.o": "", "nested/a.o": ""})

    kinds = start().kinds()

    for folder in ("module", "nested"):
        assert kinds[f"{folder}/a.c"] == "file"
        assert kinds[f"{folder}/a.o"] == "omitted"
        assert kinds[f"{folder}/.git"] == "omitted"


def test_head_refs_and_index_are_kept_from_before_a_commit(box, start):
    write(box.dir, {"a": "one"})
    first = commit(box)
    index = (box.dir / ".git/index").read_bytes()
    run = start()
    write(box.dir, {"a": "two"})
    second = commit(box)

    workspace = run.end()
    files = workspace.start.repository.files

    assert workspace.commit == first
    assert workspace.start.repository.branch == "main"
    assert workspace.repository_at_end.commit == second
    assert files.keys() == {b"HEAD", b"index", b"refs/heads/main"}
    assert run.content(files[b"index"]) == index
    assert run.content(files[b"refs/heads/main"]).decode().strip() == first


def test_a_linked_work_tree_has_its_own_head_and_the_shared_refs(box, start):
    write(box.dir, {"a": "one"})
    commit(box)
    git(box, "worktree", "add", "-b", "side", box.home / "side")

    run = start(box.home / "side")
    files = run.workspace.start.repository.files

    assert run.kinds() == {"": "folder", "a": "file"}
    assert run.content(files[b"HEAD"]) == b"ref: refs/heads/side\n"
    assert {b"index", b"refs/heads/main", b"refs/heads/side"} <= files.keys()


def test_the_repository_is_not_written_to(box, start):
    def state():
        return {path: path.stat().st_ctime_ns for path in (box.dir / ".git").rglob("*")}

    write(box.dir, {"a": "one"})
    commit(box)
    os.utime(box.dir / "a", (1, 1))  # `git status` would now rewrite the index.
    before = state()

    start().end()

    assert state() == before


@pytest.mark.parametrize("scans_keep_up", [True, False])
def test_a_change_belongs_to_the_last_call_that_had_begun(box, start, scans_keep_up):
    write(box.dir, {"edited": "old", "old/deleted": "", "made_runnable": "", "touched": ""})
    run = start()
    for act in (
        lambda: write(box.dir, {"early": ""}),
        lambda: write(box.dir, {"edited": "new"}),
        (box.dir / "old/deleted").unlink,
        lambda: (box.dir / "made_runnable").chmod(0o755),
        (box.dir / "touched").touch,
    ):
        act()
        run.call()
        if scans_keep_up:
            run.scan()
    write(box.dir, {"last": ""})
    run.end()

    assert run.statuses() == [
        (0, "early", "added"),
        (1, "edited", "modified"),
        (2, "old/deleted", "deleted"),
        (3, "made_runnable", "modified"),
        (5, "last", "added"),
    ]
    assert run.content(run.tree(after_step=0)["edited"]) == b"old"
    assert run.content(run.tree(after_step=1)["edited"]) == b"new"


@pytest.mark.parametrize("deleted", ["folder/file", "folder"])
def test_a_deletion_during_a_scan_belongs_to_its_own_step(box, start, monkeypatch, deleted):
    write(box.dir, {"folder/file": ""})
    run = start()
    run.call()
    scandir = os.scandir

    def take_a_step_first(path):
        if path == box.dir / "folder":
            monkeypatch.undo()
            run.call()
            (box.dir / "folder/file").unlink()
            if deleted == "folder":
                path.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", take_a_step_first)
    run.scan()

    assert run.statuses() == [(2, "folder/file", "deleted")]


def test_a_change_that_is_undone_shows_in_its_steps_only(box, start):
    run = start()
    for act in (lambda: write(box.dir, {"draft": "text"}), (box.dir / "draft").unlink):
        run.call()
        act()
        run.scan()

    assert run.end().changed_files() == []
    assert run.statuses() == [(1, "draft", "added"), (2, "draft", "deleted")]


def test_a_file_can_become_a_folder(box, start):
    write(box.dir, {"a": "text"})
    run = start()
    (box.dir / "a").unlink()
    write(box.dir, {"a/b": "text"})
    run.end()

    assert run.statuses() == [(0, "a", "deleted"), (0, "a/b", "added")]


@pytest.mark.usefixtures("trusted_stamps")
def test_a_later_run_reads_only_what_changed_even_if_its_size_and_time_did_not(box, start, monkeypatch):
    write(box.dir, {"same": "one", "edited": "one"})
    start().call()
    before = (box.dir / "edited").stat()
    write(box.dir, {"edited": "two"})
    os.utime(box.dir / "edited", ns=(before.st_atime_ns, before.st_mtime_ns))
    read_names = []
    read_file = storing._read_file
    monkeypatch.setattr(storing, "_read_file", lambda path: read_names.append(Path(path).name) or read_file(path))

    run = start()

    assert read_names == ["edited", "HEAD"]
    assert run.content(run.tree()["edited"]) == b"two"


@pytest.mark.usefixtures("trusted_stamps")
def test_a_second_run_of_an_unchanged_workspace_adds_no_content(box, database, start):
    write(box.dir, {"a": "one"})
    start().end()
    digests = stored_digests(database)

    start().end()

    assert stored_digests(database) == digests


def test_a_file_that_has_only_just_changed_is_read_again(box):
    write(box.dir, {"a": ""})
    stat = (box.dir / "a").stat()

    assert not scanning._has_settled(stat, stat.st_ctime_ns + 1_000_000)
    assert scanning._has_settled(stat, time.time_ns() + 3_000_000_000)


def test_a_copy_is_stored_under_the_path_that_it_stands_for(box, start):
    assert start(stored_as=Path("/the/original")).workspace.root == "/the/original"


def test_files_that_vanish_or_become_pipes_during_a_scan_do_not_stop_it(box, start, monkeypatch):
    write(box.dir, {"vanishes": "", "becomes_pipe": "", "stays": ""})
    walk = walking.Walker.walk

    def walk_and_then_change(self):
        listing = walk(self)
        (box.dir / "vanishes").unlink()
        (box.dir / "becomes_pipe").unlink()
        os.mkfifo(box.dir / "becomes_pipe")
        return listing

    monkeypatch.setattr(walking.Walker, "walk", walk_and_then_change)

    assert start().kinds() == {"": "folder", "becomes_pipe": "omitted", "stays": "file"}


@pytest.mark.parametrize(("function", "locked"), [("open", "folder/file"), ("scandir", "folder")])
def test_what_cannot_be_read_is_omitted(box, start, monkeypatch, function, locked):
    """The refusal is injected, since permissions do not stop root."""
    write(box.dir, {"folder/file": "", "other": ""})
    real = getattr(os, function)

    def refusing(path, *arguments, **options):
        if str(path) == str(box.dir / locked):
            raise PermissionError
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, function, refusing)
    kinds = start().kinds()

    assert kinds[locked] == "omitted"
    assert kinds["other"] == "file"


def test_a_very_large_file_is_omitted_with_a_note(box, start, caplog):
    write(box.dir, {"weights.bin": ""})
    os.truncate(box.dir / "weights.bin", walking.MAX_FILE_BYTES + 1)

    assert start().kinds()["weights.bin"] == "omitted"
    assert "Files over 50 MiB are not recorded: 'weights.bin'." in caplog.text


def test_a_run_that_has_written_too_much_still_has_its_end(box, start):
    box.configure_project("workspace.max_mib = 1")
    run = start()
    for letter in "abcd":
        run.call()
        write(box.dir, {"big": letter * 600_000})
        run.scan()

    assert run.end().is_complete
    assert [step for step, _, _ in run.statuses()] == [1, 2, 4]


def test_contents_that_are_removed_before_their_snapshot_are_stored_again(box, database, start, monkeypatch):
    write(box.dir, {"a": "text"})
    save_start = snapshots.save_start

    def remove_and_then_save(*arguments, **options):
        monkeypatch.undo()
        empty_table(database, "file_contents")
        save_start(*arguments, **options)

    monkeypatch.setattr(snapshots, "save_start", remove_and_then_save)
    run = start()

    assert run.content(run.tree()["a"]) == b"text"


def test_a_run_that_was_removed_gets_no_more_snapshots(box, database, caplog):
    run = PlayedRun(box, database, box.dir)
    with WorkspaceWatcher().watching(run.snapshots):
        empty_table(database, "workspace_snapshots")

    assert run.workspace is None
    assert "removed while it was being recorded" in caplog.text


@contextmanager
def failing_store(database, monkeypatch):
    def refuse(patience_s):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(database, "write", refuse)
        yield


def test_a_failing_store_does_not_fail_the_run(box, database, monkeypatch, caplog):
    run = PlayedRun(box, database, box.dir)
    with failing_store(database, monkeypatch), WorkspaceWatcher().watching(run.snapshots):
        pass

    assert run.workspace is None
    assert "This run is recorded without its files. The disk is full." in caplog.text


def test_the_next_snapshot_has_the_changes_of_one_that_failed(box, database, start, monkeypatch):
    run = start()
    run.call()
    write(box.dir, {"a": "text"})
    run.call()
    with failing_store(database, monkeypatch), pytest.raises(StoreError):
        run.scan()
    run.end()

    assert run.statuses() == [(1, "a", "added")]
