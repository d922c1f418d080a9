"""The files of a SQLite store: who has them open, and how a new database takes the old one's place.

Each connection holds a shared lock on the store's folder, so whoever gets the exclusive lock is alone. Windows has no
such lock and needs none, since it does not replace a file that is open.
"""

import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from forkmind.errors import StoreError

if sys.platform != "win32":
    import fcntl

DATABASE = "history.db"
LOG = f"{DATABASE}-wal"
LOG_INDEX = f"{DATABASE}-shm"
REPLACEMENT = f"{DATABASE}.repaired"  # A whole new database. It has this name only while it is being put in place.
_KEPT_PREFIX = f"{DATABASE}.before-repair-"

# The bytes that SQLite locks for as long as it has a database open: https://sqlite.org/fileformat2.html, section 1.4.
_LOCK_START = 0x40000000
_LOCK_BYTES = 512


class InUseError(StoreError):
    """Another connection to the store stands in the way."""


class FolderLock:
    """A lock on a store's folder, which lasts until it is released or its process ends."""

    def __init__(self, folder: Path, *, exclusive: bool) -> None:
        """Raises BlockingIOError if another lock stands in the way."""
        self._descriptor: int | None = None
        if sys.platform == "win32":
            return
        self._descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except OSError as error:
            self.release()
            if exclusive or isinstance(error, BlockingIOError):  # A file system without locks can still be used.
                raise

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    __del__ = release


class _LockingConnection(sqlite3.Connection):
    """A connection that holds its store's shared lock."""

    lock: FolderLock

    def close(self) -> None:
        super().close()
        self.lock.release()


def connect(path: Path, *, read_only: bool = False, **options: Any) -> sqlite3.Connection:
    """Connect to a store's database, unless it is being replaced."""
    try:
        lock = FolderLock(path.parent, exclusive=False)
    except BlockingIOError as error:
        raise InUseError(f"{path} is being rewritten by another process. Try again when that has finished.") from error
    except FileNotFoundError as error:
        raise StoreError(f"Cannot use {path}: its folder is gone. Try again.") from error
    address = f"{path.absolute().as_uri()}?mode=ro" if read_only else path
    connection = sqlite3.connect(address, uri=read_only, isolation_level=None, factory=_LockingConnection, **options)
    connection.lock = lock
    return connection


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep every connection out for the length of the block. Raises if there is one already."""
    try:
        lock = FolderLock(folder, exclusive=True)
        _check_other_programs(folder / DATABASE)
    except BlockingIOError as error:
        raise InUseError(
            f"{folder / DATABASE} is open elsewhere, so it is left as it is. "
            "Stop the servers and programs that use it, and try again. The calls that they have spooled are kept."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _check_other_programs(path: Path) -> None:
    """Raise BlockingIOError if a program that does not lock the folder, such as SQLite's shell, has the file open."""
    if sys.platform == "win32":
        return
    with suppress(FileNotFoundError, PermissionError), path.open("r+b") as file:  # Locking needs that mode.
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, _LOCK_BYTES, _LOCK_START)
        except PermissionError as error:  # What some systems say of a lock that is taken.
            raise BlockingIOError from error


def keep_old_files(folder: Path) -> Path:
    """Give the database and its log a second name each, in a new folder, which is returned."""
    kept = folder / f"{_KEPT_PREFIX}{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
    kept.mkdir(mode=0o700)
    for name in (DATABASE, LOG):
        if not (folder / name).exists():
            continue
        try:
            os.link(folder / name, kept / name)
        except OSError:  # This file system has no hard links.
            shutil.copy2(folder / name, kept / name)
            _sync(kept / name)
    _sync(kept)
    return kept


def kept_folders(folder: Path) -> list[Path]:
    """The folders that `keep_old_files` has made, oldest first."""
    return sorted(folder.glob(f"{_KEPT_PREFIX}*"))


def replace_database(folder: Path, new: Path) -> None:
    """Put a closed database in the place of the store's own. The caller has sole use.

    The old log must never meet the new file, and the two cannot change in one step. So the new file first takes a name
    that keeps everyone from opening the store, and `finish_replacing` can go on from any point after that.
    """
    _sync(new)
    new.replace(folder / REPLACEMENT)
    _sync(folder)
    finish_replacing(folder)


def finish_replacing(folder: Path) -> None:
    """Complete `replace_database`, if it was begun."""
    if not (folder / REPLACEMENT).exists():
        return
    (folder / LOG).unlink(missing_ok=True)
    (folder / LOG_INDEX).unlink(missing_ok=True)
    _sync(folder)
    (folder / REPLACEMENT).replace(folder / DATABASE)
    _sync(folder)


def _sync(path: Path) -> None:
    """Make a file's content or a folder's names outlive a power cut."""
    if sys.platform == "win32":  # It opens no folder, and syncs no file that is open for reading.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
