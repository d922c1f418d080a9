"""Reads everything back and checks it against its digests and checksums."""

import hashlib

from forkmind.errors import StoreError
from forkmind.history.files.importing import adopt_node_files
from forkmind.history.files.nodefile import key_for
from forkmind.history.models import Verification
from forkmind.history.read.nodes import node_rows, read_attempt
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader, damaged_blobs
from forkmind.store.database import Database
from forkmind.store.integrity import orphans, structural_problems

_MAX_LISTED = 100


def verify(database: Database) -> Verification:
    problems: list[str] = []
    notes: list[str] = []
    nodes = attempts = 0
    documents = DocumentReader()
    try:
        problems += (f"Skipped {problem}" for problem in adopt_node_files(database))
        with database.read() as connection:
            problems += structural_problems(connection)
            problems += (f"Blob {blob_id} does not match its digest." for blob_id in damaged_blobs(connection))
            notes += (f"Node {node}'s parent {parent} is not stored." for node, parent in orphans(connection))
        for node in node_rows(database):
            nodes += 1
            with database.read() as connection:
                try:
                    body = documents.read(connection, node.layout)
                    if key_for(node.id, hashlib.sha256(body + (node.parent_id or "").encode()).hexdigest()) != node.key:
                        problems.append(f"Node {node.id}'s request does not match its digest.")
                except StoreError:
                    problems.append(f"Node {node.id}'s request cannot be read.")
                for number, row in enumerate(graph.attempts_of(connection, node.seq), 1):
                    attempts += 1
                    try:
                        read_attempt(node, row)
                    except (StoreError, ValueError):
                        problems.append(f"Attempt {node.id}@{number} cannot be read.")
    except StoreError as error:
        problems.append(str(error))
    return Verification(not problems, nodes, attempts, _shortened(problems), _shortened(notes))


def _shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MAX_LISTED else [*lines[:_MAX_LISTED], f"And {len(lines) - _MAX_LISTED} more."]
