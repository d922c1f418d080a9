"""Copying a workspace, finding what changed in it, and copying that back.

Links are never followed. `seen_at` is the path at which the agent sees the workspace, and so the one that its
absolute links name.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from forkmind.errors import ForkMindError
from forkmind.livebranch.models import FileChange
from forkmind.timetravel.restore.folders import list_entries, why_never_mount, why_trial_fails

_FOLDER = "folder"  # The fingerprint of every folder.
_LISTED_CONFLICTS = 20


class KeepConflictError(ForkMindError):
    """The real workspace has changed where a child's changes would go. Nothing was copied."""

    http_status = 409
    title = "conflict"


class CopiesGoneError(ForkMindError):
    """The saved copies of a child's files are missing or were changed. Nothing was copied."""

    http_status = 410
    title = "files gone"


def why_not_overlay(env: Mapping[str, str]) -> str | None:
    """Return why a child cannot have the workspace at its own path, or None if it can.

    It is found out by a trial mount, in a process of its own.
    """
    if reason := why_never_mount(env):
        return reason
    from forkmind.livebranch.agent.launch import command_line

    return why_trial_fails(command_line("probe", None))


def copy_entry(source: Path, target: Path) -> None:
    """Copy a file, a link, or a folder without its contents."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def copy_database(source: Path, target: Path) -> None:
    """Copy a SQLite database, with its write-ahead log if it has one."""
    shutil.copyfile(source, target)
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{source}-wal", f"{target}-wal")


def _relative_link(root: Path, path: str, seen_at: Path) -> str | None:
    """Return a link's destination as a relative path, if it is an absolute one within the workspace."""
    destination = (root / path).readlink()
    if not destination.is_relative_to(seen_at):
        return None
    return os.path.relpath(destination, (seen_at / path).parent)


def copy_tree(source: Path, target: Path, store: Path, seen_at: Path) -> None:
    """Copy a workspace. A link into the workspace is made relative, so that it leads into the copy."""
    target.mkdir(parents=True)
    entries = list_entries(source, store)
    for path, status in entries.items():
        with suppress(FileNotFoundError):
            relative_link = _relative_link(source, path, seen_at) if stat.S_ISLNK(status.st_mode) else None
            if relative_link:
                (target / path).symlink_to(relative_link)
            else:
                copy_entry(source / path, target / path)
    for path, status in reversed(entries.items()):  # Last, since a folder may be read-only.
        if stat.S_ISDIR(status.st_mode):
            (target / path).chmod(status.st_mode)


def _parents(path: str) -> list[str]:
    """Return the folders that lead to a relative path, without the root."""
    return [str(parent) for parent in Path(path).parents[:-1]]


def fingerprint(root: Path, path: str, seen_at: Path | None = None) -> str | None:
    """Return a text that changes when the entry does, or None if there is none or it lies behind a link."""
    entry = root / path
    if any((root / parent).is_symlink() for parent in _parents(path)):
        return None
    if entry.is_symlink():
        relative_link = _relative_link(root, path, seen_at) if seen_at else None
        return f"link:{relative_link or entry.readlink()}"
    if not entry.is_file():
        return _FOLDER if entry.is_dir() else None
    with entry.open("rb") as stream:
        kind = "executable" if entry.stat().st_mode & stat.S_IXUSR else "file"
        return f"{kind}:{hashlib.file_digest(stream, 'sha256').hexdigest()}"


def changes(base: Path, view: Path, store: Path, seen_at: Path) -> list[FileChange]:
    """List how the workspace at `view` differs from its copy at `base`.

    A file with the same size, time and mode is not read. A new folder is listed only where no other change implies it.
    """
    old_entries = list_entries(base)
    new_entries = list_entries(view, store)
    changed = []
    for path in sorted(old_entries.keys() | new_entries.keys()):
        if _looks_unchanged(old_entries.get(path), new_entries.get(path)):
            continue
        with suppress(FileNotFoundError):
            before = fingerprint(base, path)
            after = fingerprint(view, path, seen_at)
            if before != after:
                changed.append(FileChange(path=path, op=_operation(before, after), before=before, after=after))
    implied_folders = {parent for change in changed for parent in _parents(change.path)}

    def is_implied(change: FileChange) -> bool:
        return change.op == "added" and change.after == _FOLDER and change.path in implied_folders

    return [change for change in changed if not is_implied(change)]


def _looks_unchanged(old: os.stat_result | None, new: os.stat_result | None) -> bool:
    if old is None or new is None:
        return False
    return old.st_size == new.st_size and old.st_mtime_ns == new.st_mtime_ns and old.st_mode == new.st_mode


def _operation(before: str | None, after: str | None) -> Literal["added", "changed", "removed"]:
    if before is None:
        return "added"
    if after is None:
        return "removed"
    return "changed"


def keep(
    changed: list[FileChange],
    files: Path,
    origin: Path,
    force: bool,
    announce: Callable[[dict[str, str | None]], None] | None = None,
) -> list[FileChange]:
    """Apply a child's changes to the real workspace, and return those that it did not have yet.

    `files` holds the child's saved files. If the workspace has since changed at one of the paths, nothing is applied.
    Before anything is written, `announce` is given the fingerprint that each absolute path will have.
    """
    current = {change.path: fingerprint(origin, change.path, origin) for change in changed}
    pending = [change for change in changed if current[change.path] != change.after]
    _check_saved_files(pending, files, origin)
    _check_conflicts(pending, current, origin, force)
    if announce:
        announce({str(origin / change.path): change.after for change in pending})
    for change in reversed(pending):
        if current[change.path] == _FOLDER:
            shutil.rmtree(origin / change.path)
        elif current[change.path] and change.after in (None, _FOLDER):
            (origin / change.path).unlink()
    for change in pending:
        if change.after:
            partial = (origin / change.path).with_name(f".forkmind-{os.getpid()}.partial")
            copy_entry(files / change.path, partial)
            partial.replace(origin / change.path)
    return pending


def _check_saved_files(pending: list[FileChange], files: Path, origin: Path) -> None:
    if not files.exists() and any(change.after for change in pending):
        raise CopiesGoneError(
            "Nothing was kept, because this agent was removed, and its files with it. "
            "Spawn it again, and keep its changes before you remove it."
        )
    for change in pending:
        if change.after and fingerprint(files, change.path, origin) != change.after:
            raise CopiesGoneError(
                f"{files / change.path} is missing or was changed, so nothing was kept. Spawn it again."
            )


def _check_conflicts(pending: list[FileChange], current: dict[str, str | None], origin: Path, force: bool) -> None:
    """Refuse to overwrite the user's own changes. `current` has a fingerprint for each path that the child changed."""
    conflicts = {change.path for change in pending if current[change.path] != change.before}
    for change in pending:
        if current[change.path] == _FOLDER:  # It is to go, and may hold what the child never saw, such as a store.
            contents = {str(entry.relative_to(origin)) for entry in (origin / change.path).rglob("*")}
            conflicts |= contents - current.keys()
    needed_folders = {parent for change in pending if change.after for parent in _parents(change.path)}
    # A file or a link where a folder is needed is never overwritten, even by force.
    blocked = {path for path in needed_folders - current.keys() if fingerprint(origin, path) not in (None, _FOLDER)}
    paths = ", ".join(sorted(conflicts | blocked)[:_LISTED_CONFLICTS])
    cause = f"Nothing was kept, because {origin} has changed since the snapshot at: {paths}."
    if blocked:
        raise KeepConflictError(f"{cause} Move those aside.")
    if conflicts and not force:
        raise KeepConflictError(f"{cause} Settle them by hand, or overwrite them by force.", options=("force",))
