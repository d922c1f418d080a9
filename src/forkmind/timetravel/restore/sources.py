"""Finds what a copy is made from: the run's snapshots, and the folder that is its workspace today."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from forkmind.errors import InputError
from forkmind.history.records import RunRecord
from forkmind.history.workspace.reading import RunWorkspace, read_workspace
from forkmind.history.workspace.records import Tree
from forkmind.settings import Settings, find_store
from forkmind.store.database import Database
from forkmind.timetravel.restore.git import CopyGit
from forkmind.timetravel.restore.received import clone_around
from forkmind.timetravel.restore.writing import check_paths

# "changes" undoes the run's own changes in today's files, and "all" brings back the files that it started with.
Restore = Literal["changes", "all"]


@dataclass(frozen=True, kw_only=True)
class CopySources:
    """What a copy is made from, and where its program is to see it."""

    restore: Restore | None  # None for today's files, as they are.
    workspace: RunWorkspace | None
    start: Tree
    root: Path  # The path that the program knows the workspace by.
    today: Path | None
    today_is_workspace: bool  # False if it is only the folder that the user is in, with none of the run's files.
    cwd: Path  # As the program knows it.
    ended_us: int | None = None  # When the run ended.
    received: bool = False  # The snapshots are someone else's.


def store_serves(settings: Settings, folder: Path) -> bool:
    """Whether the folder uses this store. A copy of a project has runs that still name the original's folder."""
    return folder.is_dir() and find_store(folder, settings.env).resolve() == settings.store_dir.resolve()


def find_sources(
    settings: Settings,
    database: Database,
    recorded: RunRecord,
    cwd: Path,
    *,
    restore: Restore | None,
    named: Path | None,
    is_new_command: bool,
) -> CopySources:
    """`cwd` is where a plain rerun would run, and `named` is today's folder if the user has named it.

    A new command runs where the user is, if that is in the workspace. The recorded one runs where it ran.
    """
    if named and not named.is_dir():
        raise InputError(f"The workspace {named} is not a folder. Check its path.", options=("workspace",))
    cwd = cwd.resolve()
    named = named.resolve() if named else None
    with database.read() as connection:
        workspace = read_workspace(connection, recorded.id)
        start = workspace.tree_at_start(connection) if workspace and restore else {}
    if not restore:
        folder = named or _folder_to_copy(settings, recorded, workspace, cwd)
        return CopySources(
            restore=None, workspace=None, start={}, root=folder, today=folder, today_is_workspace=True, cwd=cwd
        )

    label = recorded.name or recorded.id
    if workspace is None:
        raise InputError(
            f"Run {label} has no snapshot of its files, so they cannot be restored. "
            "Record it in a git work tree, or with `forkmind run --workspace DIR`."
        )
    check_paths(start.items())
    check_paths((change.path, change.before) for change in workspace.changes())
    root = _plain_path(workspace.root)
    recorded_cwd = _plain_path(recorded.cwd)
    if recorded.received:  # Only the user's word, or the run's commit, makes a folder here stand for the sender's.
        today = named or clone_around(CopyGit(settings.env), cwd, workspace)
        is_workspace = today is not None
        if root != recorded_cwd and root.is_relative_to(recorded_cwd):
            root = (cwd / root.relative_to(recorded_cwd)).resolve()
            recorded_cwd = cwd
    else:
        today = named or _folder_today(settings, recorded, root, cwd)
        is_workspace = bool(named) or today == root or _holds_any(today, start)
    if today and not today.is_dir():
        today = None
    if restore == "changes" and not (today and is_workspace):
        raise InputError(
            f"The workspace of run {label}, {root}, is not here, so there is nothing to undo its changes in. "
            "Restore all its files, or name the folder that it is now.",
            options=("restore_all", "workspace"),
        )
    if is_new_command and today and is_workspace and cwd.is_relative_to(today):
        cwd = root / cwd.relative_to(today)
    elif recorded_cwd.is_relative_to(root):
        cwd = recorded_cwd
    return CopySources(
        restore=restore,
        workspace=workspace,
        start=start,
        root=root,
        today=today,
        today_is_workspace=is_workspace,
        cwd=cwd,
        ended_us=recorded.ended_us,
        received=recorded.received,
    )


def _plain_path(recorded_path: str) -> Path:
    """A recorded path, without links or `..`. One from another system may not even be absolute here."""
    return Path(os.path.realpath(Path(os.sep, recorded_path.replace("\0", ""))))


def _folder_today(settings: Settings, recorded: RunRecord, root: Path, cwd: Path) -> Path:
    """The recorded workspace. For a project that was moved, copied or imported, the folder that stands for it here."""
    recorded_cwd = _plain_path(recorded.cwd)
    if store_serves(settings, recorded_cwd):
        return root
    if root.is_relative_to(recorded_cwd):
        return (cwd / root.relative_to(recorded_cwd)).resolve()
    if recorded_cwd.is_relative_to(root):
        subfolder = recorded_cwd.relative_to(root).parts
        if cwd.parts[-len(subfolder) :] == subfolder:
            return cwd.parents[len(subfolder) - 1]
    return cwd


def _holds_any(folder: Path, tree: Tree) -> bool:
    """Whether the folder has one of the tree's files. Dot files such as .gitignore are too common to tell."""
    files = (path for path, entry in tree.items() if entry.kind == "file" and not path.startswith("."))
    return any(os.path.lexists(folder / path) for path in files)


def _folder_to_copy(settings: Settings, recorded: RunRecord, workspace: RunWorkspace | None, cwd: Path) -> Path:
    """Today's workspace, for a copy in which nothing is restored."""
    folder = CopyGit(settings.env).work_tree(cwd) or cwd
    ran_here = not recorded.received and store_serves(settings, _plain_path(recorded.cwd))
    if workspace and ran_here and _plain_path(workspace.root).is_dir():
        return _plain_path(workspace.root)
    if Path.home().resolve().is_relative_to(folder):
        raise InputError(
            f"{folder} is too much to copy. Name the folder that the program works in.", options=("workspace",)
        )
    return folder
