"""Saving what is whole from a damaged SQLite store, by recording it again in a new one.

The damaged store is only read. Each request is checked against its key and each reply against its checksum, and all
that is derived from them is worked out anew. An export of any format reads through `whole_history`.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from forkmind.errors import ForkMindError, InputError, StoreError
from forkmind.history.clock import now_us
from forkmind.history.files import spool
from forkmind.history.files.nodefile import NodeFile, key_for
from forkmind.history.files.salvage_run_data import salvage_run_data
from forkmind.history.files.salvage_spaces import salvage_spaces
from forkmind.history.files.salvage_tokens import salvage_tokens
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import AttemptMeta, InputInfo, NewAttempt, RunRecord, decode_record
from forkmind.history.requests import RequestParser
from forkmind.history.write.append import append
from forkmind.history.write.other_calls import append_other_calls
from forkmind.history.write.runs import save_run
from forkmind.store import graph, removal, removals, run_data, run_inputs
from forkmind.store.blobs import DocumentReader, is_in_pieces
from forkmind.store.database import Connection, Database, set_fact
from forkmind.store.engines.sqlite import DamagedStoreError, Sqlite
from forkmind.store.engines.sqlite_remains import Remains, attempt_rows, read_remains, skip_attempt_seqs
from forkmind.store.integrity import damaged_values, structural_problems
from forkmind.store.packing import CompressedBody, unpack
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.store.runs import attempts_in_run
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import loads

_FACTS_ABOUT_OLD_FILES = ("nodes_folder_mtime_ns", "unscrubbed")
_BATCH_ATTEMPTS = 100
_BATCH_BYTES = 4 << 20


class WholeHistory(NamedTuple):
    """A database without damage, and what the store that it stands for has beyond it."""

    database: Database
    left_out: list[str]


@contextmanager
def whole_history(database: Database) -> Iterator[WholeHistory]:
    """Yield the database itself, or if it is damaged a temporary one with all that is whole, spooled calls included."""
    if database.is_remote or not _is_damaged(database):
        yield WholeHistory(database, [])
        return
    with TemporaryDirectory(prefix="forkmind-") as folder, closing(Database(Path(folder))) as copy:
        lost = rebuild(database, copy)
        _add_spooled(database, copy)
        *others, last = lost or [f"the damaged parts of {database.engine.name}, where no history was found"]
        yield WholeHistory(copy, [*others, f"{last}. `forkmind repair` rebuilds the store from the rest."])


def check_replaceable(database: Database, target: Path) -> None:
    """Refuse to export a damaged store over an earlier export, which may hold what the store has lost."""
    if database.is_remote or not target.is_file() or not target.stat().st_size:
        return
    if _is_damaged(database):
        raise InputError(
            f"{database.engine.name} is damaged, and {target} may hold what it has lost, so that file is left as it "
            "is. Export under another name to save what is whole."
        )


def stored_problems(connection: Connection) -> Iterator[str]:
    """A sentence for each fault in the file or in a stored value. The time grows with the file, not the requests."""
    yield from structural_problems(connection)
    yield from damaged_values(connection, check_record=loads)


def spare(database: Database) -> None:
    """Write nothing more to a database that was found damaged."""
    if isinstance(database.engine, Sqlite):
        database.engine.note_damage("a check found faults in it")


def _is_damaged(database: Database) -> bool:
    try:
        with database.read() as connection:
            problem = next(stored_problems(connection), None)
    except DamagedStoreError:
        return True
    if problem:
        spare(database)
    return problem is not None


def rebuild(damaged: Database, new: Database) -> list[str]:
    """Store all that is whole of one database in another, which is empty. Returns what was lost, a phrase each."""
    try:
        with (
            new.write() as target,
            TemporaryDirectory(dir=new.folder) as scratch_folder,
            closing(Database(Path(scratch_folder))) as scratch,
            scratch.write() as source,
        ):
            remains = read_remains(damaged.folder, source)
            return _Rebuilder(source, remains, target).rebuild()
    except OSError as error:
        raise ForkMindError(
            f"Cannot rebuild {damaged.engine.name}: {error}. Check the permissions and the free space."
        ) from error


class _Rebuilder:
    """Checks the remains of a store, and stores those that are whole."""

    def __init__(self, source: Connection, remains: Remains, target: Connection) -> None:
        self._source = source
        self._remains = remains
        self._target = target
        self._documents = DocumentReader()
        self._parser = RequestParser()
        self._lost: list[str] = []
        self._saved_keys: dict[int, str] = {}  # By a node's old seq.
        self._unreadable_seqs: set[int] = set()  # Of the nodes that have a damaged attempt or request.
        self._run_ids: set[str] = set()  # That the saved attempts belong to.

    def rebuild(self) -> list[str]:
        self._store_attempts()
        self._note_lost_nodes()
        self._lost.extend(salvage_run_data(self._source, self._target))
        self._store_runs()
        self._store_tags()
        self._lost.extend(salvage_spaces(self._remains, self._target))
        salvage_tokens(self._remains, self._target)
        removals.put_back(self._target, self._remains.removals)
        for name, value in self._remains.facts.items():
            if name not in _FACTS_ABOUT_OLD_FILES and "\0" not in value:
                set_fact(self._target, name, value)
        if self._remains.incomplete:
            kinds = ", ".join(self._remains.incomplete)
            self._lost.append(f"any records in the unreadable parts of these tables: {kinds}")
        return self._lost

    def _store_attempts(self) -> None:
        """Store the attempts under their old seqs, in batches of consecutive ones."""
        batch: list[NewAttempt] = []
        batch_bytes = 0
        last_seq = 0
        for row in attempt_rows(self._source):
            attempt = self._whole_attempt(row)
            if attempt is None:
                continue
            if row.seq != last_seq + 1 or len(batch) >= _BATCH_ATTEMPTS or batch_bytes >= _BATCH_BYTES:
                append(self._target, batch)
                skip_attempt_seqs(self._target, up_to=row.seq - 1)
                batch = []
                batch_bytes = 0
            batch.append(attempt)
            batch_bytes += attempt.request.size + attempt.body.size
            last_seq = row.seq
        append(self._target, batch)
        skip_attempt_seqs(self._target, up_to=self._remains.last_attempt_seq)

    def _whole_attempt(self, row: AttemptRow) -> NewAttempt | None:
        node = graph.nodes_at(self._source, [row.node_seq]).get(row.node_seq)
        if node is None:
            self._lost.append(f"attempt {row.id}: its node is gone")
            return None
        try:
            attempt = self._read_attempt(node, row)
        except (ForkMindError, ValueError, KeyError):
            self._unreadable_seqs.add(node.seq)
            self._lost.append(f"attempt {row.id} of node {node.id}: its request or its reply is damaged")
            return None
        self._saved_keys[node.seq] = node.key
        if attempt.meta.run:
            self._run_ids.add(attempt.meta.run)
        return attempt

    def _read_attempt(self, node: NodeRow, row: AttemptRow) -> NewAttempt:
        dialect = dialect_named(node.dialect)
        meta = decode_record(row.sending, AttemptMeta)
        body = self._documents.read(self._source, node.layout)
        request = self._parser.parse(dialect, body, meta.path, is_stored_in_pieces=is_in_pieces(node.layout))
        if key_for(node.id, request.key_under(node.parent_id)) != node.key:
            raise ValueError("the request does not match its key")
        attempt = NewAttempt(
            key=node.key,
            node_id=node.id,
            parent_id=node.parent_id,
            created_us=node.created_us,
            request=request,
            meta=meta,
            body=CompressedBody(unpack(row.body)),
        )
        if row.original_layout:
            try:
                original = self._documents.read(self._source, row.original_layout)
            except (StoreError, ValueError):
                self._lost.append(f"the client's own request for attempt {row.id}, from before it was edited")
            else:
                attempt.original = self._parser.parse(dialect, original, meta.path)
        return attempt

    def _note_lost_nodes(self) -> None:
        after = 0
        while batch := graph.nodes_after(self._source, after, _BATCH_ATTEMPTS):
            for node in batch:
                if node.seq not in self._saved_keys and node.seq not in self._unreadable_seqs:
                    self._lost.append(f"node {node.id}: its attempts are gone")
            after = batch[-1].seq

    def _store_runs(self) -> None:
        for record in self._remains.runs:
            try:
                save_run(self._target, decode_record(record, RunRecord))
            except ValueError:
                self._lost.append("a run whose record is damaged")
        if "runs" not in self._remains.incomplete:
            return
        run_ids = self._run_ids | run_data.runs_with_any(self._target)
        for run_id in sorted(run_ids - removal.run_ids(self._target)):
            save_run(self._target, self._stand_in_for(run_id))
            self._lost.append(f"the name and the command of run {run_id}, whose calls are kept")

    def _stand_in_for(self, run_id: str) -> RunRecord:
        """A record for a run that has lost its own, from what else is saved of it."""
        attempts = attempts_in_run(self._target, run_id)
        starts = [attempt.started_us for attempt in attempts] or [now_us()]
        record = RunRecord(id=run_id, started_us=starts[0], ended_us=starts[-1])
        if attempts:
            record.author = attempts[0].author
        if piped := run_inputs.input_of(self._target, run_id):
            record.input = InputInfo(size_bytes=len(piped))
        return record

    def _store_tags(self) -> None:
        for name, old_seq in self._remains.tags.items():
            key = self._saved_keys.get(old_seq)
            if key is None:
                self._lost.append(f"tag {name}: its node is gone")
            else:
                graph.set_tag(self._target, name, graph.node_seqs(self._target, [key])[key])


def _add_spooled(database: Database, copy: Database) -> None:
    """Add what waits for the damaged database to its copy. The files stay in the spool."""
    parser = RequestParser()
    for path in spool.spooled(database):
        try:
            record = spool.read_file(path, parser)
        except (FileNotFoundError, InputError):  # Storing the spool reports a damaged file.
            continue
        with copy.write() as connection:
            if isinstance(record, NodeFile):
                append(connection, record.attempts)
            elif isinstance(record, NewOtherCall):
                append_other_calls(connection, [record])
            elif isinstance(record, RunRecord):
                save_run(connection, record)
