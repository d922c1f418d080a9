"""Finds the file contents that snapshots refer to. What is damaged or missing is passed over, and refers to nothing."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from forkmind.errors import StoreError
from forkmind.history.workspace.contents import read_content
from forkmind.history.workspace.records import Delta, Entry, Page, Start, decode, decode_snapshot
from forkmind.store import workspaces
from forkmind.store.database import Connection


def entries_in(snapshot: Start | Delta) -> Iterator[Entry]:
    """The entries that a snapshot holds itself, and not in the pages of its listing."""
    if snapshot.repository:
        yield from snapshot.repository.files.values()
    if isinstance(snapshot, Delta):
        for change in snapshot.changes:
            yield from (side for side in (change.before, change.after) if side)


def digests_of(entries: Iterable[Entry]) -> set[bytes]:
    return {entry.digest for entry in entries if entry.digest}


class References:
    """Gathers the contents that runs refer to. A page that several runs share is read once."""

    def __init__(self) -> None:
        self.digests: set[bytes] = set()
        self._read_pages: set[bytes] = set()  # Apart from `digests`, since a file may hold the same bytes as a page.

    def add_run(self, connection: Connection, run_id: str) -> set[bytes]:
        """Add what a run refers to. Returns the digests that no run before it had."""
        found: set[bytes] = set()
        for number, record in enumerate(workspaces.snapshots_of_run(connection, run_id)):
            with suppress(StoreError):
                snapshot = decode_snapshot(record, Delta) if number else decode_snapshot(record, Start)
                found |= digests_of(entries_in(snapshot))
                if isinstance(snapshot, Start):
                    found |= self._in_new_pages(connection, snapshot.pages)
        new = found - self.digests
        self.digests |= new
        return new

    def _in_new_pages(self, connection: Connection, pages: list[bytes]) -> set[bytes]:
        found = set(pages)
        for digest in set(pages) - self._read_pages:
            with suppress(StoreError):
                found |= digests_of(decode(read_content(connection, digest), Page).entries)
        self._read_pages.update(pages)
        return found
