"""Stores a source's calls as a run, each marked as reconstructed. Storing a run again adds only its new calls."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from forkmind.capture.recorder.commit import price
from forkmind.configuration import OwnPrices
from forkmind.history.clock import now_us
from forkmind.history.files.late_parents import stored_reply
from forkmind.history.read.runs import LAST, steps_of
from forkmind.history.records import AttemptMeta, NewAttempt, Reconstructed, RunRecord, decode_record
from forkmind.history.requests import ID_LENGTH, Request, RequestParser
from forkmind.history.write.append import append
from forkmind.history.write.lineage import NoParentCache, Parent, ParentFinder
from forkmind.history.write.pending_replies import PendingReplies
from forkmind.reconstruct.late_calls import put_in_order
from forkmind.reconstruct.source import SourceCall, SourceRun
from forkmind.store import graph, runs
from forkmind.store.database import Connection, Database
from forkmind.store.packing import CompressedBody
from forkmind.store.rows import storable_author
from forkmind.wire.jsontext import dumps
from forkmind.wire.neutral import Head

_BATCH_CALLS = 100  # Small transactions leave gaps for a proxy that records into the same store.
_LATEST_US = 200_000_000_000_000_000  # No later time can be shown as a date.
_MAX_NAME_CHARACTERS = 100


class StoredRun(NamedTuple):
    """What storing one run added. A run without calls is not stored."""

    id: str
    is_new: bool
    nodes: int
    attempts: int


def store_run(
    database: Database,
    source: str,
    run: SourceRun,
    own_prices: OwnPrices | None = None,
    *,
    author: str | None = None,
    on_batch: Callable[[int], None] = lambda attempts: None,
) -> StoredRun:
    """Store the calls that the run does not have yet. `source` is the name of the kind of source.

    A run keeps the `author` of its first calls. `on_batch` is told how many attempts each transaction added.
    """
    writer = _RunWriter(database, source, run, own_prices, author, on_batch)
    for call in run.calls:
        writer.add(call)
    stored = writer.finish()
    if run.may_be_late and stored.attempts and not stored.is_new:
        put_in_order(database, stored.id)
    return stored


def is_recorded(database: Database, attempt_id: str) -> bool:
    """Whether the store has an attempt with this id, which may be any text."""
    if not attempt_id or not attempt_id.isprintable():
        return False
    with database.read() as connection:
        return bool(graph.stored_attempt_ids(connection, [attempt_id]))


def _digest(*names: str) -> str:
    return hashlib.sha256(dumps(names)).hexdigest()


def _run_name(wanted: str | None) -> str | None:
    """The nearest name that a run may have."""
    printable = "".join(character if character.isprintable() else " " for character in wanted or "")
    name = printable.strip()[:_MAX_NAME_CHARACTERS]
    return None if name in ("", LAST) else name


class _RunWriter:
    """Turns one run's calls into attempts, and stores them in batches."""

    def __init__(
        self,
        database: Database,
        source: str,
        run: SourceRun,
        own_prices: OwnPrices | None,
        author: str | None,
        on_batch: Callable[[int], None],
    ) -> None:
        self._author = author
        self._on_batch = on_batch
        self._database = database
        self._source = source
        self._run = run
        self._run_id = _digest(source, run.id)[:ID_LENGTH]
        self._own_prices = own_prices
        self._parser = RequestParser()
        self._batch: list[NewAttempt] = []
        self._is_new = False
        self._nodes = 0
        self._attempts = 0
        with database.read() as connection:
            steps = steps_of(connection, self._run_id)
        self._node_ids = {attempt.id: node.id for node, attempt in steps}  # By the id of each attempt of the run.
        self._previous_us: int | None = None  # When the call before started.

    def add(self, call: SourceCall) -> None:
        attempt_id = self._attempt_id(call.id)
        if attempt_id in self._node_ids:
            return
        response = dumps(call.response)
        named_model = call.model or call.dialect.reader.head(call.request).model
        model = named_model or call.dialect.reader.reply(call.response).model
        path = call.dialect.paths.make(Head(model=model))
        request = self._parser.parse(call.dialect, dumps(call.request), path)
        parent = self._parent_by_content(request) if call.find_parent else self._named_parent(call)
        meta = AttemptMeta(
            id=attempt_id,
            started_us=self._start_of(call),
            provider=call.provider,
            path=path,
            headers=dict(call.headers),
            status=call.status,
            duration_ms=call.duration_ms,
            run=self._run_id,
            author=self._author,
            step=len(self._node_ids) + 1,
            parent_rule=parent.rule,
            parent_attempt=parent.attempt_id,
            reconstructed=Reconstructed(source=self._source, lacks=call.lacks),
            notes=list(call.notes),
        )
        key = request.key_under(parent.node_id)
        attempt = NewAttempt(
            key=key,
            node_id=key[:ID_LENGTH],
            parent_id=parent.node_id,
            created_us=meta.started_us,
            request=request,
            meta=meta,
            body=CompressedBody(response),
        )
        if attempt.outcome.reply.usage.input is not None:
            price(attempt, self._own_prices or {})
        self._node_ids[attempt_id] = attempt.node_id
        self._batch.append(attempt)
        if len(self._batch) >= _BATCH_CALLS:
            self._store_batch()

    def finish(self) -> StoredRun:
        self._store_batch()
        return StoredRun(id=self._run_id, is_new=self._is_new, nodes=self._nodes, attempts=self._attempts)

    def _attempt_id(self, call_id: str) -> str:
        return _digest(self._run_id, call_id)[:24]

    def _start_of(self, call: SourceCall) -> int:
        """A call without a usable time follows the one before it, or else has the time of the import."""
        if call.started_us is not None and 0 <= call.started_us < _LATEST_US:
            self._previous_us = call.started_us
        elif self._previous_us is None:
            self._previous_us = now_us()
        else:
            self._previous_us += 1
        return self._previous_us

    def _named_parent(self, call: SourceCall) -> Parent:
        attempt_id = None if call.parent is None else self._attempt_id(call.parent)
        if attempt_id is None or attempt_id not in self._node_ids:
            return Parent()
        return Parent(self._node_ids[attempt_id], attempt_id, "prefix")

    def _parent_by_content(self, request: Request) -> Parent:
        self._store_batch()  # The parent may be in it.
        with self._database.read() as connection:
            finder = ParentFinder(connection, PendingReplies(), NoParentCache(), request, self._run_id, stored_reply)
            return finder.find()

    def _store_batch(self) -> None:
        if not self._batch:
            return
        with self._database.write() as connection:
            self._save_record(connection)
            nodes, attempts = append(connection, self._batch)
        self._nodes += nodes
        self._attempts += attempts
        self._batch = []
        self._on_batch(attempts)

    def _save_record(self, connection: Connection) -> None:
        """Store the run's record, or widen its times to cover the batch."""
        metas = [attempt.meta for attempt in self._batch]
        started_us = min(meta.started_us for meta in metas)
        ended_us = min(max(meta.started_us + int((meta.duration_ms or 0) * 1000) for meta in metas), _LATEST_US)
        if stored := runs.run_with_id(connection, self._run_id):
            record = decode_record(stored, RunRecord)
        else:
            self._is_new = True
            name = _run_name(self._run.name)
            record = RunRecord(
                id=self._run_id,
                started_us=started_us,
                name=name,
                cwd=self._run.cwd,
                imported_from=self._source,
                author=self._author,
            )
        record.started_us = min(record.started_us, started_us)
        record.ended_us = max(record.ended_us or 0, ended_us)
        runs.put_run(
            connection, record.id, record.name, record.started_us, dumps(record), storable_author(record.author)
        )
