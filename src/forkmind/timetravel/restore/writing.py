"""Writes a copy's files.

A snapshot may come from a stranger. So an entry is only ever made new, and only in a folder that was made here,
which keeps every write inside the copy whatever paths and links the snapshot holds.
"""

import errno
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from forkmind.errors import InputError
from forkmind.history.workspace.contents import read_contents
from forkmind.history.workspace.records import Entry
from forkmind.store.database import Connection
from forkmind.timetravel.restore.folders import list_entries
from forkmind.timetravel.restore.layout import MergedFile, PathSource, is_folder, parent_of

_PERMISSIONS = 0o777


def check_paths(entries: Iterable[tuple[str, Entry | None]]) -> None:
    """Refuse a snapshot that no recording can have made. A `.git` could hold settings that make git run a program."""
    for path, entry in entries:
        if entry is None or (path == "" and entry.kind == "folder"):
            continue
        names = path.split("/")
        stored_names = names[:-1] if entry.kind == "omitted" and len(names) > 1 else names
        has_git = any(name.casefold() == ".git" for name in stored_names)
        if has_git or not all(map(_is_plain_name, names)):
            raise InputError(
                f"The run's snapshot holds the path {path[:200]!a}, which cannot be restored. Record the run again."
            )


def _is_plain_name(name: str) -> bool:
    return name not in ("", ".", "..") and "\0" not in name and PurePath(name).name == name


def write_sources(
    connection: Connection, sources: Mapping[str, PathSource], today: Path | None, copy: Path
) -> set[str]:
    """Write the sources into the empty folder `copy`, and return the folders. `finish_folders` must follow."""
    folders = {""}
    stored: dict[bytes, list[tuple[Path, Entry]]] = defaultdict(list)
    for path, source in sorted(sources.items()):
        if path == "" or parent_of(path) not in folders:
            continue
        if is_folder(source):
            (copy / path).mkdir()
            folders.add(path)
        elif isinstance(source, MergedFile):
            _write_new(copy / path, source.content, source.mode)
        elif not isinstance(source, Entry):
            assert today
            _copy_new(today / path, copy / path)
        elif source.digest:
            stored[source.digest].append((copy / path, source))
    for digest, content in read_contents(connection, stored.keys()):
        for target, entry in stored[digest]:
            _write_stored(target, entry, content)
    return folders


def finish_folders(sources: Mapping[str, PathSource], folders: Iterable[str], copy: Path) -> None:
    """Give folders their modes and times. That comes last, since a write changes the time and needs the mode."""
    for path in sorted(folders, reverse=True):
        source = sources.get(path)
        if isinstance(source, Entry):
            _set_mode_and_time(copy / path, source.mode, source.mtime_ns)
        elif isinstance(source, os.stat_result):
            _set_mode_and_time(copy / path, source.st_mode, source.st_mtime_ns)


def copy_contents(source: Path, target: Path) -> None:
    """Copy what a folder holds into an empty one."""
    listing = list_entries(source)
    folders = []
    for path, status in listing.items():
        if stat.S_ISDIR(status.st_mode):
            (target / path).mkdir()
            folders.append(path)
        else:
            _copy_new(source / path, target / path)
    finish_folders(listing, folders, target)


def _copy_new(source: Path, target: Path) -> None:
    if os.path.lexists(target):  # Where names ignore case, two paths can be one.
        raise FileExistsError(errno.EEXIST, "Two paths have the same name on this system", str(target))
    with suppress(FileNotFoundError):  # It was removed since it was listed.
        shutil.copy2(source, target, follow_symlinks=False)


def _write_new(target: Path, content: bytes, mode: int) -> None:
    with target.open("xb") as stream:
        stream.write(content)
    target.chmod(mode & _PERMISSIONS)


def _write_stored(target: Path, entry: Entry, content: bytes) -> None:
    times = (entry.mtime_ns, entry.mtime_ns)
    if entry.kind == "file":
        _write_new(target, content, entry.mode)
        os.utime(target, ns=times)
        return
    target.symlink_to(os.fsdecode(content))
    if os.utime in os.supports_follow_symlinks:
        os.utime(target, ns=times, follow_symlinks=False)


def _set_mode_and_time(folder: Path, mode: int, mtime_ns: int) -> None:
    folder.chmod(mode & (_PERMISSIONS | stat.S_ISGID | stat.S_ISVTX))
    os.utime(folder, ns=(mtime_ns, mtime_ns))
