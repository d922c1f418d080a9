"""Verifying a store: everything is read back, and checked against its digests and checksums."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from forkmind.errors import DatabaseAwayError, InputError, StoreError
from forkmind.history.files import spool
from forkmind.history.files.importing import adopt_node_files
from forkmind.history.files.nodefile import key_for
from forkmind.history.files.salvage import spare, stored_problems
from forkmind.history.files.stored_run_data import note_on_missing_contents, read_workspace_file
from forkmind.history.models import Verification
from forkmind.history.read.nodes import read_attempt
from forkmind.history.read.other_calls import read_other_call
from forkmind.history.records import AttemptMeta
from forkmind.store import graph, run_data, run_inputs
from forkmind.store.blobs import DocumentReader, damaged_blobs
from forkmind.store.database import Connection, Database
from forkmind.store.integrity import damaged_contents, orphans, structural_problems
from forkmind.store.raw_sql import is_sqlite
from forkmind.store.rows import NodeRow
from forkmind.wire.dialects import dialect_named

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
            self.check_run_data(connection)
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
                    metas = self.check_attempts(connection, node)
                    self.check_request(connection, node, metas[0].path if metas else "")
            self._last_seq = batch[-1].seq

    def check_tables(self, connection: Connection) -> None:
        find_problems = stored_problems if is_sqlite(connection) else structural_problems
        self.problems.extend(find_problems(connection))
        for blob_id in damaged_blobs(connection):
            self.problems.append(f"Blob {blob_id} does not match its digest.")
        for node_id, parent_id in orphans(connection):
            self.notes.append(f"Node {node_id}'s parent {parent_id} is not stored.")

    def check_run_data(self, connection: Connection) -> None:
        for row in run_data.other_call_rows(connection):
            with self._reading(f"Other call {row.id}"):
                read_other_call(row)
        for run_id in sorted(run_data.runs_with_input(connection)):
            with self._reading(f"Run {run_id}'s piped input"):
                run_inputs.input_of(connection, run_id)
        for digest in damaged_contents(connection):
            self.problems.append(f"File content {digest.hex()[:12]} does not match its digest.")
        for run_id in sorted(run_data.runs_with_workspace(connection)):
            with self._reading(f"Run {run_id}'s files"):
                self.check_workspace(connection, run_id)

    def check_workspace(self, connection: Connection, run_id: str) -> None:
        by_number = run_data.numbered_snapshots(connection, run_id)
        if not by_number:  # The run has just been removed.
            return
        if max(by_number) >= len(by_number):
            raise ValueError("a snapshot is missing")
        _, missing = read_workspace_file(connection, run_id, [by_number[number] for number in sorted(by_number)])
        if missing:
            self.notes.append(note_on_missing_contents(run_id, missing))

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (StoreError, ValueError):
            self.problems.append(f"{name} cannot be read.")

    def check_request(self, connection: Connection, node: NodeRow, path: str) -> None:
        """`path` is where it was sent. Some dialects name the model there, and then the digest covers that too."""
        try:
            request = self._documents.read(connection, node.layout)
            identity = dialect_named(node.dialect).paths.identity(path)
        except (StoreError, InputError):
            self.problems.append(f"Node {node.id}'s request cannot be read.")
            return
        parent_id = node.parent_id or ""
        digest = hashlib.sha256(request + identity.encode() + parent_id.encode()).hexdigest()
        if key_for(node.id, digest) != node.key:
            self.problems.append(f"Node {node.id}'s request does not match its digest.")

    def check_attempts(self, connection: Connection, node: NodeRow) -> list[AttemptMeta]:
        """Returns the metadata of those that can be read."""
        metas = []
        for number, row in enumerate(graph.attempts_of(connection, node.seq), 1):
            self.attempts += 1
            with self._reading(f"Attempt {node.id}@{number}"):
                meta, _ = read_attempt(node, row)
                metas.append(meta)
        return metas


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_LISTED:
        return lines
    return [*lines[:_MAX_LISTED], f"And {len(lines) - _MAX_LISTED} more."]
