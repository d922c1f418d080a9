"""The stored form of a run's workspace.

A run has one `Start`, which names the whole tree, and then a `Delta` for each later scan that found a change.
Contents are stored apart, each once, under their SHA-256. So is the listing of the tree, in pages, so that two runs
share the pages in which nothing differs.

Paths are relative to the workspace, with `/` between names. They are stored as bytes, since a name need not be UTF-8.
"""

import hashlib
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from forkmind.store.packing import damaged, pack, unpack

# An omitted path was there, but is not stored: it is ignored, secret, too large, unreadable or a device.
Kind = Literal["file", "link", "folder", "omitted"]


class Entry(Struct, frozen=True, kw_only=True, array_like=True, gc=False):
    """What is at one path."""

    kind: Kind
    mode: int = 0  # The permission bits.
    mtime_ns: int = 0
    size: int = 0
    digest: bytes | None = None  # Of a file's content, or of a link's target.


OMITTED = Entry(kind="omitted")

Tree = dict[str, Entry]  # By path. The workspace's own folder is at "".

# By path, a number that changes whenever the file is touched. It spares a later scan from reading the file again.
Stamps = dict[str, int]

# The files and folders in `.git` that say what is checked out, staged and being merged. These are glob patterns.
REPOSITORY_STATE = (
    "HEAD",
    "ORIG_HEAD",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "index",
    "sharedindex.*",
    "packed-refs",
    "refs",
    "reftable",
)


class Repository(Struct, kw_only=True, omit_defaults=True):
    """The state of a git repository at one moment, without its objects and its configuration."""

    commit: str | None = None  # None before the first commit.
    branch: str | None = None  # None if HEAD is detached.
    # By their path in an ordinary `.git`: HEAD, the index and the refs. Empty if the workspace is only a subfolder.
    files: dict[bytes, Entry] = {}


class Page(Struct, kw_only=True, array_like=True):
    """A part of a tree's listing. The three lists are in step."""

    paths: list[bytes]
    entries: list[Entry]
    stamps: list[int]


class Start(Struct, kw_only=True, omit_defaults=True, tag="start"):
    """The workspace before the program started."""

    root: bytes  # The workspace's absolute path.
    pages: list[bytes]  # Their digests.
    files: int
    size: int  # Of all stored files, before compression.
    has_stamps: bool = False
    has_store: bool = False  # The program saw a store's folder, which no page lists.
    repository: Repository | None = None


class StoredChange(Struct, kw_only=True, array_like=True):
    """One path's change. A side is None if nothing was at the path."""

    path: bytes
    step: int  # The last call that had begun when the change was made, or 0 before the first.
    before: Entry | None
    after: Entry | None


class Delta(Struct, kw_only=True, omit_defaults=True, tag="delta"):
    """What one scan found changed since the scan before it."""

    changes: list[StoredChange]
    is_end: bool = False  # The program had ended.
    repository: Repository | None = None  # Only at the end.


_Stored = TypeVar("_Stored", Start, Delta, Page)


def digest_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def encode_snapshot(snapshot: Start | Delta) -> bytes:
    return pack(msgspec.msgpack.encode(snapshot))


def decode_snapshot(record: bytes, kind: type[_Stored]) -> _Stored:
    """Read a stored record. A run's first is a `Start`, and the others are each a `Delta`."""
    return decode(unpack(record), kind)


def decode(data: bytes, kind: type[_Stored]) -> _Stored:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise damaged() from error
