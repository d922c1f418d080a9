"""Gives a copy a git repository of its own, so that what a rerun commits never reaches the user's."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from forkmind.history.workspace.reading import RunWorkspace
from forkmind.history.workspace.records import REPOSITORY_STATE, Entry, Repository
from forkmind.store.database import Connection
from forkmind.timetravel.restore.git import CopyGit
from forkmind.timetravel.restore.layout import PathSource, parent_of
from forkmind.timetravel.restore.writing import check_paths, write_sources

# They can be large, and are never edited in place.
_BULK_FOLDERS = ("objects", "lfs")
# They lead to the user's other work trees, or belong to a git command that is running.
_NOT_COPIED = (*_BULK_FOLDERS, "worktrees", "commondir", "gitdir", "locked", "index.lock")
_SHARED_STATE = ("refs", "packed-refs", "reftable")


@dataclass(frozen=True, kw_only=True)
class GitFolders:
    """Where a work tree's repository is. The two differ for a linked work tree."""

    own: Path
    shared: Path


def git_folders(top: Path) -> GitFolders | None:
    """Follow a folder's `.git`, which may be a folder, a link, or a file that names a folder."""
    own = top / ".git"
    if own.is_file():
        own = top / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    if not os.path.isfile(own / "HEAD"):  # noqa: PTH113  Unlike Path's, it takes any text as a name.
        return None
    shared = own
    if (own / "commondir").is_file():
        shared = own / os.fsdecode((own / "commondir").read_bytes()).strip()
    return GitFolders(own=own.resolve(), shared=shared.resolve())


def repository_around(folder: Path) -> Path | None:
    """The repository that git would find from a folder, and that a commit made there would go to."""
    for top in (folder, *folder.parents):
        if folders := git_folders(top):
            return folders.shared
    return None


def copy_repository(git: CopyGit, folders: GitFolders, target: Path) -> dict[Path, Path]:
    """Make `target` an ordinary `.git`. Its large folders are left empty, and returned, each with its original."""
    _copy_git_folder(folders.shared, target, left_out=())
    is_linked = folders.own != folders.shared
    if is_linked:
        _remove_state(target, kept=_SHARED_STATE)
        _copy_git_folder(folders.own, target, left_out=("reftable",))
    for config in (target / "config", target / "config.worktree"):
        if not config.is_file():
            continue
        if is_linked:
            git.set_config(config, "core.bare", "false")
        if b"worktree" in config.read_bytes().lower():
            git.set_config(config, "core.worktree", "..")
    bulk = {target / name: (folders.shared / name).resolve() for name in _BULK_FOLDERS}
    bulk = {copy: original for copy, original in bulk.items() if original.is_dir()}
    for copy in bulk:
        copy.mkdir()
    return bulk


def _copy_git_folder(source: Path, target: Path, *, left_out: tuple[str, ...]) -> None:
    """Links are followed, since git would write through them."""

    def unwanted(folder: str, names: list[str]) -> list[str]:
        own_names = (*_NOT_COPIED, *left_out) if Path(folder) == source else ()
        special = [name for name in names if not (Path(folder, name).is_file() or Path(folder, name).is_dir())]
        return [*own_names, *special]

    shutil.copytree(source, target, ignore=unwanted, dirs_exist_ok=True)


def lend_objects(objects: Path, original: Path, *, is_overlaid: bool) -> None:
    """Let a copy's repository find the objects that the original borrows.

    From outside its namespace an overlaid folder looks empty, so there it borrows the original's own too.
    """
    lenders = [original] if is_overlaid else []
    alternates = Path("info", "alternates")
    if (original / alternates).is_file():
        lines = os.fsdecode((original / alternates).read_bytes()).splitlines()
        lenders += [original / line for line in lines if line and not line.startswith("#")]
    if lenders and not (objects / "info").is_symlink():
        (objects / "info").mkdir(exist_ok=True)
        (objects / alternates).unlink(missing_ok=True)
        (objects / alternates).write_bytes(b"".join(os.fsencode(lender) + b"\n" for lender in lenders))


def run_changed_state(workspace: RunWorkspace, commit_today: str | None) -> bool:
    """Whether undoing the run means going back to its first HEAD, refs and index.

    Even `git status` rewrites the index, so a change to that alone counts only while HEAD is where it was.
    """
    start = workspace.start.repository
    end = workspace.repository_at_end
    if start is None or end is None:
        return start is not None
    names = start.files.keys() | end.files.keys()
    changed = {name for name in names if _digest(start, name) != _digest(end, name)}
    if changed == {b"index"}:
        return commit_today == start.commit
    return bool(changed)


def _digest(repository: Repository, name: bytes) -> bytes | None:
    entry = repository.files.get(name)
    return entry.digest if entry else None


def restore_state(connection: Connection, repository: Repository, git_folder: Path) -> None:
    """Put the recorded HEAD, refs and index into a copy's `.git`. No other name is taken from the snapshot."""
    files = {os.fsdecode(name): entry for name, entry in repository.files.items()}
    check_paths(files.items())
    sources: dict[str, PathSource] = {name: Entry(kind="folder") for name in ("refs", "refs/heads", "refs/tags")}
    for name, entry in files.items():
        top_name = Path(name.partition("/")[0])
        if name and entry.kind == "file" and any(top_name.match(pattern) for pattern in REPOSITORY_STATE):
            sources[name] = entry
    for name in list(sources):
        while name := parent_of(name):
            sources[name] = Entry(kind="folder")
    _remove_state(git_folder, kept=())
    write_sources(connection, sources, None, git_folder)


def _remove_state(git_folder: Path, *, kept: tuple[str, ...]) -> None:
    for pattern in set(REPOSITORY_STATE) - set(kept):
        for path in git_folder.glob(pattern):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
