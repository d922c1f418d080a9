"""Verifying a store: everything is read back, and checked against its digests and checksums."""

import hashlib
from contextlib import suppress

from forkmind.errors import DatabaseAwayError, StoreError
from forkmind.history.files import spool
from forkmind.history.files.importing import adopt_node_files
from forkmind.history.files.nodefile import key_for
from forkmind.history.files.salvage import spare, stored_problems
from forkmind.history.models import Verification
from forkmind.history.read.nodes import read_attempt
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader, damaged_blobs
from forkmind.store.database import Connection, Database
from forkmind.store.integrity import orphans, structural_problems
from forkmind.store.raw_sql import is_sqlite
from forkmind.store.rows import NodeRow

_MAX_LISTED = 100
_BATCH = 50


def verify(database: Database, *, adopt: bool = True) -> Verification:
    """Check the whole store. If it stops being readable, that is one more problem in the result.

    With `adopt`, a sound store also takes in its spool and new node files, and those that it cannot take are problems.
    """
    verifier = _Verifier()
    try:
        verifier.check_store(database)
        if verifier.problems:
            spare(database)
        elif adopt:
            verifier.problems.extend(f"Skipped {skipped}" for skipped in _take_in_files(database))
            verifier.check_nodes(database)
    except DatabaseAwayError:  # That says nothing about the history.
        raise
    except StoreError as error:
        verifier.problems.append(str(error))
    except (AttributeError, TypeError, ValueError):
        if not verifier.problems:  # Otherwise it is a value of the wrong type, in a file that is known to be damaged.
            raise
        spare(database)
    return Verification(
        ok=not verifier.problems,
        nodes=verifier.nodes,
        attempts=verifier.attempts,
        problems=_shortened(verifier.problems),
        notes=_shortened(verifier.notes),
    )


def _take_in_files(database: Database) -> list[str]:
    """Store the spool and the new node files, as opening a store does. Returns what was skipped."""
    skipped = []
    if not database.is_remote:  # Node files are this host's own: only `import` shares them with a team.
        skipped.extend(adopt_node_files(database))
    with suppress(StoreError, OSError):  # Records that go on waiting are no damage.
        spool.drain(database, on_damaged=skipped.append)
    return skipped


class _Verifier:
    """The checks, and what they have found so far."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.nodes = 0
        self.attempts = 0
        self._last_seq = 0
        self._documents = DocumentReader()

    def check_store(self, database: Database) -> None:
        with database.read() as connection:
            self.check_tables(connection)
        self.check_nodes(database)

    def check_nodes(self, database: Database) -> None:
        """Check the nodes that have not been checked yet."""
        while True:
            with database.read() as connection:
                batch = graph.nodes_after(connection, self._last_seq, _BATCH)
                if not batch:
                    return
                for node in batch:
                    self.nodes += 1
                    self.check_request(connection, node)
                    self.check_attempts(connection, node)
            self._last_seq = batch[-1].seq

    def check_tables(self, connection: Connection) -> None:
        find_problems = stored_problems if is_sqlite(connection) else structural_problems
        self.problems.extend(find_problems(connection))
        for blob_id in damaged_blobs(connection):
            self.problems.append(f"Blob {blob_id} does not match its digest.")
        for node_id, parent_id in orphans(connection):
            self.notes.append(f"Node {node_id}'s parent {parent_id} is not stored.")

    def check_request(self, connection: Connection, node: NodeRow) -> None:
        try:
            request = self._documents.read(connection, node.layout)
        except StoreError:
            self.problems.append(f"Node {node.id}'s request cannot be read.")
            return
        parent_id = node.parent_id or ""
        digest = hashlib.sha256(request + parent_id.encode()).hexdigest()
        if key_for(node.id, digest) != node.key:
            self.problems.append(f"Node {node.id}'s request does not match its digest.")

    def check_attempts(self, connection: Connection, node: NodeRow) -> None:
        for number, row in enumerate(graph.attempts_of(connection, node.seq), 1):
            self.attempts += 1
            try:
                read_attempt(node, row)
            except (StoreError, ValueError):
                self.problems.append(f"Attempt {node.id}@{number} cannot be read.")


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_LISTED:
        return lines
    return [*lines[:_MAX_LISTED], f"And {len(lines) - _MAX_LISTED} more."]
