"""Reads what snapshots refer to by digest: files' contents, links' targets and the pages of a tree's listing."""

import os
from collections.abc import Collection, Iterator

from forkmind.history.workspace.records import Page, Stamps, Start, Tree, decode
from forkmind.store import workspaces
from forkmind.store.database import Connection
from forkmind.store.packing import damaged, unpack


def read_contents(connection: Connection, digests: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each distinct digest with its content, in any order. Raises if one is missing or damaged."""
    unread = set(digests)
    for digest, packed in workspaces.packed_contents(connection, set(digests)):
        unread.remove(digest)
        yield digest, unpack(packed)
    if unread:
        raise damaged()


def read_content(connection: Connection, digest: bytes) -> bytes:
    return dict(read_contents(connection, [digest]))[digest]


def read_listing(connection: Connection, start: Start) -> tuple[Tree, Stamps]:
    """The tree that a run started with, in which a folder comes before what it holds, and its files' stamps."""
    pages = dict(read_contents(connection, start.pages))
    tree: Tree = {}
    stamps: Stamps = {}
    for digest in start.pages:
        page = decode(pages[digest], Page)
        if not len(page.paths) == len(page.entries) == len(page.stamps):
            raise damaged()
        paths = [os.fsdecode(path) for path in page.paths]
        tree.update(zip(paths, page.entries, strict=True))
        stamps.update(zip(paths, page.stamps, strict=True))
    return tree, stamps
