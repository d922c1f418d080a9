"""Writes that have reached the disk when they return."""

import os
import sys
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """Flush a folder's list of names, so that a new or renamed file outlives a power cut."""
    if sys.platform == "win32":  # It cannot open a folder.
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Make a folder and its missing parents, each open only to its owner."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_folder(folder.parent)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_private(path: Path, data: bytes) -> None:
    """Write a file that only its owner can read."""
    with open(path, "wb", opener=_open_private) as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def replace_private(path: Path, data: bytes) -> None:
    """Replace a file, so that readers see the old one or the whole new one.

    The temporary name is fixed. Writers hold the lock, so what a killed one left there is simply written over.
    """
    partial = path.with_name(f".{path.name}.partial")
    try:
        write_private(partial, data)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)
