"""Noting what a removal takes, so that a push or a pull does not bring it back.

The record is kept small. A run's id stands for all of its calls, and calls that can be part of no run are not noted.
"""

from forkmind.history.clock import now_us
from forkmind.history.maintenance.scope import RemovalScope
from forkmind.store import removals, run_data, runless_attempts, staged_parts
from forkmind.store.database import Connection


def record_removal(connection: Connection, scope: RemovalScope, *, is_by_node: bool) -> None:
    """Call this before the rows are deleted. It also drops the unfinished transfers that may hold the same text.

    A removal `is_by_node` if the user named nodes. Those are then kept out whichever run brings them.
    """
    removed_us = now_us()
    forked_node_seqs = {node_seq for node_seq, _ in runless_attempts.made_from_others(connection)}
    attempt_ids = []
    for attempt in scope.attempts:
        may_be_sent = is_by_node or attempt.run_id or attempt.node_seq in forked_node_seqs
        if may_be_sent and attempt.run_id not in scope.run_ids:
            attempt_ids.append(attempt.id)
    call_ids = []
    for call in run_data.other_call_outlines(connection):
        if call.id in scope.other_call_ids and call.run_id and call.run_id not in scope.run_ids:
            call_ids.append(call.id)

    removals.add(connection, "run", scope.run_ids, removed_us)
    removals.add(connection, "attempt", attempt_ids, removed_us)
    removals.add(connection, "other-call", call_ids, removed_us)
    if is_by_node:
        node_ids = {attempt.node_id for attempt in scope.attempts if attempt.node_seq in scope.node_seqs}
        removals.add(connection, "node", node_ids, removed_us)
        staged_parts.remove_all(connection)
    else:
        staged_parts.remove_of_runs(connection, scope.run_ids | scope.asked_run_ids)
