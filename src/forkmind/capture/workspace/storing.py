"""Reads files from the disk, and puts their contents into the store."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from stat import S_IMODE, S_ISLNK, S_ISREG

from forkmind.capture.workspace.key_files import holds_private_key
from forkmind.capture.workspace.walking import MAX_FILE_BYTES
from forkmind.history.workspace.records import OMITTED, Entry, digest_of
from forkmind.history.workspace.writing import save_contents
from forkmind.store.database import Database

_BATCH_BYTES = 4 << 20  # One transaction's worth. Calls are recorded between two of them.
_THREADS = 3

# A file may have become a link or a pipe since it was listed. Windows has only the last of these flags.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

_Stats = Mapping[str, os.stat_result]


def store_files(database: Database, root: Path, stats: _Stats) -> dict[str, Entry]:
    """Store these files and links, and return their entries. One that has vanished meanwhile gets none."""
    entries: dict[str, Entry] = {}
    with ThreadPoolExecutor(_THREADS, thread_name_prefix="forkmind-files") as pool:
        for stored in pool.map(partial(_store_batch, database, root), _batches(stats)):
            entries |= stored
    return entries


def _batches(stats: _Stats) -> Iterator[_Stats]:
    batch = {}
    size = 0
    for path, stat in stats.items():
        batch[path] = stat
        size += stat.st_size
        if size >= _BATCH_BYTES:
            yield batch
            batch = {}
            size = 0
    if batch:
        yield batch


def _store_batch(database: Database, root: Path, stats: _Stats) -> dict[str, Entry]:
    entries = {}
    contents = {}
    for path, stat in stats.items():
        is_link = S_ISLNK(stat.st_mode)
        location = os.path.join(root, path)  # noqa: PTH118 - A Path for each file takes as long as reading it.
        try:
            content = _read_link(location) if is_link else _read_file(location)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            content = None
        if content is None or holds_private_key(content):
            entries[path] = OMITTED
            continue
        digest = digest_of(content)
        contents[digest] = content
        entries[path] = Entry(
            kind="link" if is_link else "file",
            mode=S_IMODE(stat.st_mode),
            mtime_ns=storable_time(stat.st_mtime_ns),
            size=len(content),
            digest=digest,
        )
    save_contents(database, contents)
    return entries


def storable_time(time_ns: int) -> int:
    """The nearest time that fits in 64 bits. A file system may hold dates after the year 2262."""
    return max(-(1 << 63), min(time_ns, (1 << 63) - 1))


def _read_link(location: str) -> bytes:
    return os.readlink(os.fsencode(location))  # noqa: PTH115 - A Path would tidy the target.


def _read_file(location: str) -> bytes | None:
    """A file's content, or None if it is no longer a plain file of a size that is stored."""
    descriptor = os.open(location, _OPEN_FLAGS)
    try:
        stat = os.fstat(descriptor)
        if not S_ISREG(stat.st_mode) or stat.st_size > MAX_FILE_BYTES:
            return None
        content = os.read(descriptor, stat.st_size)
        while len(content) < stat.st_size and (more := os.read(descriptor, stat.st_size - len(content))):
            content += more
        return content
    finally:
        os.close(descriptor)
