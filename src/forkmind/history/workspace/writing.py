"""Stores a run's snapshots, and the contents that they refer to.

Contents are stored first. Removing runs deletes those that no snapshot refers to yet, so the transaction that stores a
snapshot checks that they are all still there.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from forkmind.errors import NotFoundError, StoreError
from forkmind.history.records import RunRecord, decode_record
from forkmind.history.workspace.contents import read_listing
from forkmind.history.workspace.records import (
    Delta,
    Entry,
    Page,
    Repository,
    Stamps,
    Start,
    Tree,
    decode_snapshot,
    digest_of,
    encode_snapshot,
)
from forkmind.store import runs, workspaces
from forkmind.store.database import Connection, Database
from forkmind.store.packing import pack

_PATIENCE_S = 5  # The program waits for its first snapshot, so a locked store is given up sooner than usual.
_PATHS_PER_PAGE = 128  # On average.
_RUNS_SEARCHED = 20


class ContentsRemovedError(StoreError):
    """Contents were removed from the store before the snapshot that refers to them was stored."""


def save_contents(database: Database, contents: Mapping[bytes, bytes]) -> None:
    """Store those of these contents, by digest, that are new."""
    with database.read() as connection:
        new_digests = workspaces.missing_contents(connection, contents)
    if not new_digests:
        return
    packed = {digest: pack(contents[digest]) for digest in new_digests}
    with database.write(_PATIENCE_S) as connection:
        workspaces.add_contents(connection, packed)


def newest_listing(database: Database, root: Path) -> tuple[Tree, Stamps]:
    """The tree and the stamps that a recent run in this folder started with. They are empty if there is none."""
    try:
        with database.read() as connection:
            for run_id, record in workspaces.newest_first_snapshots(connection, _RUNS_SEARCHED):
                start = decode_snapshot(record, Start)
                if start.root == os.fsencode(root) and start.has_stamps and not _is_received(connection, run_id):
                    return read_listing(connection, start)
    except StoreError:
        pass  # A damaged run must not keep later ones from being recorded.
    return {}, {}


def _is_received(connection: Connection, run_id: str) -> bool:
    """Someone else's listing may name any folder, and says nothing of the files that are in it here."""
    record = runs.run_with_id(connection, run_id)
    return record is not None and decode_record(record, RunRecord).received


def save_start(
    database: Database,
    run_id: str,
    *,
    root: Path,
    tree: Tree,
    stamps: Stamps,
    repository: Repository | None,
    has_store: bool,
) -> None:
    """Store the tree that a run starts with. Its files' contents are stored already."""
    pages = {digest_of(page): page for page in _pages(tree, stamps)}
    save_contents(database, pages)
    files = [entry for entry in tree.values() if entry.digest]
    start = Start(
        root=os.fsencode(root),
        pages=list(pages),
        files=len(files),
        size=sum(entry.size for entry in files),
        has_stamps=bool(stamps),
        has_store=has_store,
        repository=repository,
    )
    with database.write(_PATIENCE_S) as connection:
        _check_stored(connection, _digests(files, repository).union(pages))
        workspaces.add_snapshot(connection, run_id, 0, encode_snapshot(start))


def save_delta(database: Database, run_id: str, number: int, delta: Delta) -> None:
    """Store a run's next changes. Their contents are stored already."""
    with database.write(_PATIENCE_S) as connection:
        if workspaces.snapshot_numbered(connection, run_id, number - 1) is None:
            raise NotFoundError("run", "The run was removed while it was being recorded.")
        _check_stored(connection, _digests((change.after for change in delta.changes), delta.repository))
        workspaces.add_snapshot(connection, run_id, number, encode_snapshot(delta))


def _digests(entries: Iterable[Entry | None], repository: Repository | None) -> set[bytes]:
    state_files = repository.files.values() if repository else ()
    return {entry.digest for entry in (*entries, *state_files) if entry and entry.digest}


def _check_stored(connection: Connection, digests: set[bytes]) -> None:
    if workspaces.missing_contents(connection, digests):
        raise ContentsRemovedError("History was being removed at the same moment. Record the run again.")


def _pages(tree: Tree, stamps: Stamps) -> Iterator[bytes]:
    """The listing, cut into pages. The paths themselves decide where one ends, so a new file changes only its own."""
    page = Page(paths=[], entries=[], stamps=[])
    for path in sorted(tree):
        stored_path = os.fsencode(path)
        page.paths.append(stored_path)
        page.entries.append(tree[path])
        page.stamps.append(stamps.get(path, 0))
        if zlib.crc32(stored_path) % _PATHS_PER_PAGE == 0:
            yield msgspec.msgpack.encode(page)
            page = Page(paths=[], entries=[], stamps=[])
    if page.paths:
        yield msgspec.msgpack.encode(page)
