"""Verifying a store: everything is read back, and checked against its digests and checksums."""

import hashlib

from forkmind.errors import StoreError
from forkmind.history.files.importing import adopt_node_files
from forkmind.history.files.nodefile import key_for
from forkmind.history.models import Verification
from forkmind.history.read.nodes import node_rows, read_attempt
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader, damaged_blobs
from forkmind.store.database import Connection, Database
from forkmind.store.integrity import orphans, structural_problems
from forkmind.store.rows import NodeRow

_MAX_LISTED = 100


def verify(database: Database) -> Verification:
    """Check the whole store. If it stops being readable, that is one more problem in the result."""
    verifier = _Verifier()
    try:
        for skipped in adopt_node_files(database):
            verifier.problems.append(f"Skipped {skipped}")
        with database.read() as connection:
            verifier.check_tables(connection)
        for node in node_rows(database):
            verifier.nodes += 1
            with database.read() as connection:
                verifier.check_request(connection, node)
                verifier.check_attempts(connection, node)
    except StoreError as error:
        verifier.problems.append(str(error))
    return Verification(
        ok=not verifier.problems,
        nodes=verifier.nodes,
        attempts=verifier.attempts,
        problems=_shortened(verifier.problems),
        notes=_shortened(verifier.notes),
    )


class _Verifier:
    """The checks, and what they have found so far."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.nodes = 0
        self.attempts = 0
        self._documents = DocumentReader()

    def check_tables(self, connection: Connection) -> None:
        self.problems.extend(structural_problems(connection))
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
