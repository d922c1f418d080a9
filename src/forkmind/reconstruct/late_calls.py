"""Puts a stored run in order again, when a call has arrived after calls that followed it.

The later calls get the steps, parents and node ids that they would have had, had the spans come in order.
"""

from dataclasses import replace

from msgspec import structs

from forkmind.history.files.late_parents import stored_reply
from forkmind.history.files.stored_attempts import read_attempts
from forkmind.history.read.refs import Located
from forkmind.history.records import AttemptMeta, NewAttempt, decode_record
from forkmind.history.requests import ID_LENGTH, RequestParser
from forkmind.history.write.append import append
from forkmind.history.write.lineage import NoParentCache, Parent, ParentFinder
from forkmind.history.write.pending_replies import PendingReplies
from forkmind.history.write.reply_keys import keys_for
from forkmind.store import graph, moved_nodes, runs
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection, Database
from forkmind.store.rows import AttemptRow


def put_in_order(database: Database, run_id: str) -> None:
    """A run stays as it is once a fork or another run builds on its later calls, since those name their nodes."""
    with database.read() as connection:
        metas = [decode_record(sending, AttemptMeta) for sending in runs.sendings_in_run(connection, run_id)]
    since_us = _start_of_first_late_call(metas)
    if since_us is None:
        return
    with database.write() as connection:
        rows = [row for row in runs.attempts_in_run(connection, run_id) if row.started_us >= since_us]
        if not moved_nodes.is_built_on(connection, {row.root_seq for row in rows}, run_id, since_us):
            _store_again(connection, rows)


def _start_of_first_late_call(metas: list[AttemptMeta]) -> int | None:
    """A call is late if it had ended when an earlier step started. Calls that overlap keep their order of arrival."""
    late_starts_us = []
    latest_start_us = 0
    for meta in sorted(metas, key=lambda meta: meta.step or 0):
        if meta.started_us + (meta.duration_ms or 0) * 1000 < latest_start_us:
            late_starts_us.append(meta.started_us)
        latest_start_us = max(latest_start_us, meta.started_us)
    return min(late_starts_us, default=None)


def _store_again(connection: Connection, rows: list[AttemptRow]) -> None:
    """The rows are in order of their start, so each parent has moved before its children look for it."""
    steps = sorted(decode_record(row.sending, AttemptMeta).step or 0 for row in rows)
    parser = RequestParser()
    documents = DocumentReader()
    successors = {}
    for row, step in zip(rows, steps, strict=True):
        located = Located(node=graph.node_at(connection, row.node_seq), attempts=[row], attempt=row)
        [old] = read_attempts(connection, located, parser, documents)
        new = _placed(old, _parent_of(connection, old), step)
        if new.key == old.key and new.meta == old.meta:
            continue
        old_keys = keys_for(old.request, old.outcome.reply, old.outcome.state, old.parent_id)
        with graph.replacing_attempt(connection, row, old_keys):
            append(connection, [new])
        successors[row.node_seq] = graph.node_seqs(connection, [new.key])[new.key]
    moved_nodes.hand_over(connection, successors)


def _parent_of(connection: Connection, attempt: NewAttempt) -> Parent:
    meta = attempt.meta
    parent = ParentFinder(connection, PendingReplies(), NoParentCache(), attempt.request, meta.run, stored_reply).find()
    for attempt_id, rule in ((parent.attempt_id, parent.rule), (meta.parent_attempt, meta.parent_rule)):
        row = graph.attempt_with_id(connection, attempt_id) if attempt_id else None
        if row and row.started_us <= meta.started_us and row.id != meta.id:  # A later call may have had the same reply.
            return Parent(graph.node_at(connection, row.node_seq).id, row.id, rule)
    return Parent()


def _placed(attempt: NewAttempt, parent: Parent, step: int) -> NewAttempt:
    meta = structs.replace(attempt.meta, step=step, parent_rule=parent.rule, parent_attempt=parent.attempt_id)
    key = attempt.request.key_under(parent.node_id)
    return replace(attempt, key=key, node_id=key[:ID_LENGTH], parent_id=parent.node_id, meta=meta)
