"""Listing and removing copies of a workspace, and finding out if they can be mounted. Links are never followed."""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path

from forkmind.errors import InputError
from forkmind.settings import STORE_NAME

_MODE_VARIABLE = "FORKMIND_LIVE_WORKSPACES"
_COPIED_KINDS = (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)


def list_entries(root: Path, store: Path | None = None, *, unopened: Container[str] = ()) -> dict[str, os.stat_result]:
    """List folders, files and links by relative path, parents first. Sockets, devices and stores are left out.

    The folders in `unopened` are listed without what they hold.
    """
    entries = {}
    unlisted_folders = [""]
    while unlisted_folders:
        prefix = unlisted_folders.pop()
        with suppress(FileNotFoundError), os.scandir(root / prefix) as listing:
            for entry in listing:
                if entry.name == STORE_NAME or entry.path == str(store):
                    continue
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                if stat.S_IFMT(status.st_mode) in _COPIED_KINDS:
                    entries[prefix + entry.name] = status
                if stat.S_ISDIR(status.st_mode) and prefix + entry.name not in unopened:
                    unlisted_folders.append(f"{prefix}{entry.name}/")
    return entries


def remove_tree(folder: Path) -> None:
    """Remove a folder, even if overlays or agents have left folders in it that their owner may not read."""
    for parent, names, _ in os.walk(folder):
        for name in names:
            subfolder = Path(parent, name)
            with suppress(OSError):
                if not subfolder.is_symlink():
                    subfolder.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def why_never_mount(env: Mapping[str, str]) -> str | None:
    """Why no mount is even tried here, or None if one may work."""
    mode = env.get(_MODE_VARIABLE) or "auto"
    if mode not in ("auto", "copy"):
        raise InputError(f"{_MODE_VARIABLE} is {mode!r}. Set it to `auto` or `copy`.")
    if mode == "copy":
        return f"{_MODE_VARIABLE} is copy"
    if sys.platform != "linux":
        return "only Linux has overlay mounts"
    return None


def why_trial_fails(command: list[str]) -> str | None:
    """Run a command that tries some mounts. Returns why they failed, or None if they work."""
    trial = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False, start_new_session=True
    )
    if trial.returncode == 0:
        return None
    last_line = trial.stderr.strip().rpartition("\n")[2]
    return last_line or "the trial mount failed"
