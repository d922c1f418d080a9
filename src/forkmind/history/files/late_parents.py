"""Finds the parent of an attempt whose call was made while the store could not be read, now that it can be.

The client already has the node's id, and later calls may name it. So the id stays, and only the key follows the new
parent, as with an imported node.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from forkmind.history.files.nodefile import key_for
from forkmind.history.read.nodes import read_attempt
from forkmind.history.records import NewAttempt
from forkmind.history.write.append import append
from forkmind.history.write.lineage import NoParentCache, Parent, ParentFinder
from forkmind.history.write.pending_replies import PendingReplies
from forkmind.store import graph
from forkmind.store.blobs import check_document
from forkmind.store.database import Connection
from forkmind.store.links import Candidate
from forkmind.wire.neutral import Reply

# An attempt has this note for as long as its parent is a guess. Spool files hold it, so its wording must stay.
GUESSED_PARENT = "The store could not be read, so the parent may be wrong."


def append_recorded(connection: Connection, attempts: Sequence[NewAttempt]) -> None:
    """Store attempts that were recorded here, and look again for each parent that is a guess."""
    batch: list[NewAttempt] = []
    for attempt in attempts:
        if GUESSED_PARENT in attempt.meta.notes:
            _append_checked(connection, batch)  # Its parent may be among these.
            batch = [_placed_again(connection, attempt)]
        else:
            batch.append(attempt)
    _append_checked(connection, batch)


def _append_checked(connection: Connection, attempts: Sequence[NewAttempt]) -> None:
    """Store attempts, but raise if one joins a stored node whose request is damaged, since it would be lost with it."""
    new_nodes, _ = append(connection, attempts)
    if new_nodes == len(attempts):
        return
    node_seqs = graph.node_seqs(connection, {attempt.key for attempt in attempts})
    for node in graph.nodes_at(connection, list(node_seqs.values())).values():
        check_document(connection, node.layout)


def _placed_again(connection: Connection, attempt: NewAttempt) -> NewAttempt:
    """The attempt under the parent that the store shows. If the store knows no better, it keeps its guess and note."""
    parent = _stored_parent(connection, attempt)
    if parent is None:
        return attempt
    key = attempt.key
    if parent.node_id != attempt.parent_id:
        if graph.node_seqs(connection, [attempt.key]):  # A second node with this id would make the id ambiguous.
            return attempt
        key = key_for(attempt.node_id, attempt.request.key_under(parent.node_id))
    notes = [note for note in attempt.meta.notes if note != GUESSED_PARENT]
    meta = msgspec.structs.replace(attempt.meta, parent_rule=parent.rule, parent_attempt=parent.attempt_id, notes=notes)
    return replace(attempt, key=key, parent_id=parent.node_id, meta=meta)


def _stored_parent(connection: Connection, attempt: NewAttempt) -> Parent | None:
    meta = attempt.meta
    if meta.parent_rule == "header":
        return None
    # The guess is a reply that has not reached the store, which could only offer an older one.
    if meta.parent_attempt and graph.attempt_with_id(connection, meta.parent_attempt) is None:
        return None
    finder = ParentFinder(connection, PendingReplies(), NoParentCache(), attempt.client_request, meta.run, stored_reply)
    parent = finder.find()
    row = graph.attempt_with_id(connection, parent.attempt_id) if parent.attempt_id else None
    if row is None or row.started_us > meta.started_us:  # A later call cannot be what this one continued.
        return None
    return parent


def stored_reply(connection: Connection, attempt_id: str) -> tuple[Candidate, Reply] | None:
    """The stored attempt with this id, as lineage compares it. None if it has been removed."""
    attempt = graph.attempt_with_id(connection, attempt_id)
    if attempt is None:
        return None
    node = graph.node_at(connection, attempt.node_seq)
    _, outcome = read_attempt(node, attempt)
    candidate = Candidate(
        node_id=node.id,
        attempt_id=attempt.id,
        run_id=attempt.run_id,
        setup=attempt.setup,
        started_us=attempt.started_us,
    )
    return candidate, outcome.reply
