"""Copying a workspace, finding what changed in it, and copying that back. Links are never followed."""

import hashlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from forkmind.errors import ForkMindError, InputError
from forkmind.livebranch.models import FileChange
from forkmind.settings import STORE_NAME

_MODE_VARIABLE = "FORKMIND_LIVE_WORKSPACES"


class KeepConflictError(ForkMindError):
    http_status = 409
    title = "conflict"


def why_not_overlay(env: Mapping[str, str]) -> str | None:
    """None when a child can have the workspace at its own path. It is tried in a process of its own."""
    if (mode := env.get(_MODE_VARIABLE) or "auto") not in ("auto", "copy"):
        raise InputError(f"{_MODE_VARIABLE} is {mode!r}. Set it to `auto` or `copy`.")
    if mode == "copy" or sys.platform != "linux":
        return f"{_MODE_VARIABLE} is copy" if mode == "copy" else "only Linux has overlay mounts"
    from forkmind.livebranch.agent.launch import command_line

    folder = tempfile.mkdtemp(prefix="forkmind-probe-")
    try:
        done = subprocess.run(command_line("probe", folder), capture_output=True, text=True, check=False)
    finally:
        remove_tree(Path(folder))
    return (done.stderr.strip().rpartition("\n")[2] or "the trial mount failed") if done.returncode else None


def remove_tree(folder: Path) -> None:
    """Overlays and agents leave folders that their owner may not read."""
    for parent, folders, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in folders):
            with suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _entries(root: Path, left_out: Path | None = None) -> dict[str, os.stat_result]:
    """Folders, files and links, parents first. Sockets, devices and ForkMind's store are left out."""
    found, waiting = {}, [""]
    while waiting:
        prefix = waiting.pop()
        with suppress(FileNotFoundError), os.scandir(root / prefix) as listing:
            for entry in (one for one in listing if one.name != STORE_NAME and one.path != str(left_out)):
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                        found[prefix + entry.name] = status
                        waiting += [f"{prefix}{entry.name}/"] if stat.S_ISDIR(status.st_mode) else []
    return found


def copy_entry(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def copy_tree(source: Path, target: Path, store: Path, named: Path) -> None:
    """A link into the workspace, which is `named`, is made relative, so that it leads into the copy."""
    target.mkdir(parents=True)
    found = _entries(source, store)
    for path, status in found.items():
        with suppress(FileNotFoundError):
            if stat.S_ISLNK(status.st_mode) and (goal := (source / path).readlink()).is_relative_to(named):
                (target / path).symlink_to(os.path.relpath(goal, (named / path).parent))
            else:
                copy_entry(source / path, target / path)
    for path, status in reversed(found.items()):
        if stat.S_ISDIR(status.st_mode):
            (target / path).chmod(status.st_mode)


def fingerprint(root: Path, path: str, named: Path | None = None) -> str | None:
    file = root / path
    if any((root / parent).is_symlink() for parent in Path(path).parents[:-1]):
        return None
    if file.is_symlink():
        inside = named and (goal := file.readlink()).is_relative_to(named)
        return f"link:{os.path.relpath(goal, (named / path).parent) if named and inside else file.readlink()}"
    if not file.is_file():
        return "folder" if file.is_dir() else None
    with file.open("rb") as stream:
        return ("executable:" if file.stat().st_mode & stat.S_IXUSR else "file:") + hashlib.file_digest(
            stream, "sha256"
        ).hexdigest()


def changes(base: Path, view: Path, store: Path, named: Path) -> list[FileChange]:
    """A file with the same size, time and mode is not read. A folder is listed only where no entry implies it."""
    old, new, found = _entries(base), _entries(view, store), []
    for path in sorted(old.keys() | new.keys()):
        marks = [
            (one.st_size, one.st_mtime_ns, one.st_mode) if (one := side.get(path)) else None for side in (old, new)
        ]
        with suppress(FileNotFoundError):
            if marks[0] != marks[1] and (before := fingerprint(base, path)) != (
                after := fingerprint(view, path, named)
            ):
                found.append(
                    FileChange(path, "added" if before is None else "changed" if after else "removed", before, after)
                )
    implied = {str(parent) for one in found for parent in Path(one.path).parents}
    return [one for one in found if not (one.path in implied and (one.before, one.after) == (None, "folder"))]


def keep(changed: list[FileChange], files: Path, origin: Path, force: bool) -> list[FileChange]:
    """Applies all the changes, or none if the workspace has since changed at one of their paths."""
    now, own = {one.path: fingerprint(origin, one.path, origin) for one in changed}, {one.path for one in changed}
    pending = [one for one in changed if now[one.path] != one.after]
    conflicts = [one.path for one in pending if now[one.path] != one.before]
    for one in pending:
        if now[one.path] == "folder":  # It is to go, and may hold what the child never saw, such as a store.
            inside = (str(inner.relative_to(origin)) for inner in (origin / one.path).rglob("*"))
            conflicts += [path for path in inside if path not in own]
        if one.after and fingerprint(files, one.path, origin) != one.after:
            raise ForkMindError(f"{files / one.path} is missing or was changed, so nothing was kept. Spawn it again.")
    parents = {str(parent) for one in pending if one.after for parent in Path(one.path).parents[:-1]} - own
    blocked = [parent for parent in parents if fingerprint(origin, parent) not in (None, "folder")]
    if blocked or (conflicts and not force):
        remedy = "Move those aside." if blocked else "Settle them by hand, or overwrite them with --force."
        raise KeepConflictError(
            f"Nothing was kept, because {origin} has changed since the snapshot at: "
            f"{', '.join(sorted({*conflicts, *blocked})[:20])}. {remedy}"
        )
    for one in reversed(pending):
        if now[one.path] == "folder":
            shutil.rmtree(origin / one.path)
        elif now[one.path] and one.after in (None, "folder"):
            (origin / one.path).unlink()
    for one in (one for one in pending if one.after):
        partial = (origin / one.path).with_name(f".forkmind-{os.getpid()}.partial")
        copy_entry(files / one.path, partial)
        partial.replace(origin / one.path)
    return pending
