"""Checks that a run's snapshots describe a folder that can exist, with every path inside it."""

import os
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath, PureWindowsPath

from forkmind.history.workspace.reading import RunWorkspace
from forkmind.history.workspace.records import REPOSITORY_STATE, Entry, Page, Repository, decode

MAX_PATHS = 1_000_000
_DIGEST_BYTES = 32
_PERMISSION_BITS = 0o7777
_SHOWN_CHARACTERS = 200


def check_workspace(workspace: RunWorkspace, read_page: Callable[[bytes], bytes]) -> None:
    """Raise ValueError with the reason for an impossible snapshot, and StoreError for one that cannot be read."""
    root = workspace.root
    if "\0" in root or not (PurePosixPath(root).is_absolute() or PureWindowsPath(root).is_absolute()):
        raise ValueError(f"its folder {_shown(workspace.start.root)} is no absolute path")
    _check_repository(workspace.start.repository)

    kinds: dict[bytes, str] = {}  # By path, as of the snapshot that is being checked.
    for digest in workspace.start.pages:
        page = decode(read_page(digest), Page)
        if not page.paths or not len(page.paths) == len(page.entries) == len(page.stamps):
            raise ValueError("a page of its listing is not whole")
        for path, entry in zip(page.paths, page.entries, strict=True):
            if path in kinds:
                raise ValueError(f"the path {_shown(path)} is listed twice")
            _check_entry(path, entry)
            kinds[path] = entry.kind
        _check_count(kinds)
    _check_ancestors(kinds, kinds)

    for delta in workspace.deltas:
        _check_repository(delta.repository)
        for change in delta.changes:
            _check_entry(change.path, change.before)
            _check_entry(change.path, change.after)
            if change.after:
                kinds[change.path] = change.after.kind
            else:
                kinds.pop(change.path, None)
        _check_count(kinds)
        _check_ancestors([change.path for change in delta.changes if change.after], kinds)


def _check_entry(path: bytes, entry: Entry | None) -> None:
    names = path.split(b"/") if path else []
    if b"\0" in path or any(name in (b"", b".", b"..") for name in names):
        raise ValueError(f"the path {_shown(path)} is not one inside the workspace")
    if entry is None or entry.kind == "omitted":
        return
    if b".git" in names:
        raise ValueError(f"the path {_shown(path)} is part of a git repository")
    if not path and entry.kind != "folder":
        raise ValueError("the workspace itself is no folder")
    digest_bytes = 0 if entry.kind == "folder" else _DIGEST_BYTES
    if len(entry.digest or b"") != digest_bytes or not 0 <= entry.mode <= _PERMISSION_BITS or entry.size < 0:
        raise ValueError(f"the path {_shown(path)} has an impossible digest, mode or size")


def _check_ancestors(paths: Iterable[bytes], kinds: dict[bytes, str]) -> None:
    """Nothing lies below a file, or below a link, which could lead anywhere."""
    for path in paths:
        ancestor = path.rpartition(b"/")[0]
        while ancestor:
            if kinds.get(ancestor) in ("file", "link"):
                raise ValueError(f"the path {_shown(path)} is below a {kinds[ancestor]}")
            ancestor = ancestor.rpartition(b"/")[0]


def _check_repository(repository: Repository | None) -> None:
    """Only HEAD, the index and the refs are recorded. A configuration or a hook could run a program."""
    if repository is None:
        return
    for path, entry in repository.files.items():
        _check_entry(path, entry)
        first_name = os.fsdecode(path).partition("/")[0]
        if not any(fnmatchcase(first_name, pattern) for pattern in REPOSITORY_STATE):
            raise ValueError(f"{_shown(path)} is not part of a git repository's state")
    _check_ancestors(repository.files, {path: entry.kind for path, entry in repository.files.items()})


def _check_count(kinds: dict[bytes, str]) -> None:
    if len(kinds) > MAX_PATHS:
        raise ValueError(f"it is over the limit of {MAX_PATHS:,} paths")


def _shown(path: bytes) -> str:
    return repr(os.fsdecode(path)[:_SHOWN_CHARACTERS])
