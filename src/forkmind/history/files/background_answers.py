"""Completes the attempt of a background call with the final answer that a poll brings.

The attempt keeps its id, its run and its step, so it is one call with one bill. What it was answered at first is kept
as an other call, since a rerun must give that to the program again.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from forkmind.history.files.stored_attempts import read_attempts
from forkmind.history.lineage_keys import key_of
from forkmind.history.other_calls import NewOtherCall, OtherCallMeta
from forkmind.history.read.refs import Located
from forkmind.history.records import AttemptMeta, NewAttempt, decode_record
from forkmind.history.requests import RequestParser
from forkmind.history.write.append import append
from forkmind.history.write.other_calls import append_other_calls
from forkmind.history.write.reply_keys import keys_for
from forkmind.store import graph, links
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection
from forkmind.store.rows import AttemptRow
from forkmind.wire.other_endpoints import POLL

_COMPLETED_BY_POLL = "The answer came later, to a request that polled for it."


def append_and_complete(connection: Connection, calls: Sequence[NewOtherCall]) -> list[NewAttempt]:
    """Store other calls that were recorded here. Returns the attempts that the polls among them completed."""
    append_other_calls(connection, calls)
    completed = []
    for call in calls:
        if waiting := _attempt_waiting_for(connection, call.meta):
            completed.append(_complete(connection, waiting, call))
    return completed


def _attempt_waiting_for(connection: Connection, poll: OtherCallMeta) -> AttemptRow | None:
    """The unfinished attempt that began the response: that of the poll's own run, or else the one that was sent."""
    if not poll.finishes:
        return None
    attempt_ids = links.attempts_with(connection, key_of("response", poll.finishes), poll.started_us)
    rows = [row for attempt_id in attempt_ids if (row := graph.attempt_with_id(connection, attempt_id))]
    candidates = [row for row in rows if row.run_id == poll.run]
    if not candidates and not poll.served_from:
        candidates = [row for row in rows if not decode_record(row.sending, AttemptMeta).served_from]
    if candidates and candidates[0].state == "incomplete":
        return candidates[0]
    return None


def _complete(connection: Connection, row: AttemptRow, poll: NewOtherCall) -> NewAttempt:
    """Store the attempt anew, so that whoever follows the store's cursor sees its answer."""
    located = Located(node=graph.node_at(connection, row.node_seq), attempts=[row], attempt=row)
    [waiting] = read_attempts(connection, located, RequestParser(), DocumentReader())
    completed = replace(waiting, meta=finished_meta(waiting.meta, poll), body=poll.body)
    old_keys = keys_for(waiting.client_request, waiting.outcome.reply, waiting.outcome.state, waiting.parent_id)
    with graph.replacing_attempt(connection, row, old_keys):
        append(connection, [completed])
    append_other_calls(connection, [_first_reply_of(waiting)])
    return completed


def finished_meta(waiting: AttemptMeta, poll: NewOtherCall) -> AttemptMeta:
    """What is known of an attempt once the poll's body is its response. It lasted until the poll ended."""
    waited_ms = (poll.meta.started_us - waiting.started_us) / 1000
    return msgspec.structs.replace(
        waiting,
        status=poll.meta.status,
        response_headers=poll.meta.response_headers,
        stream=poll.meta.outcome(POLL.dialect, bytes(poll.body)).streamed,
        ending=poll.meta.ending,
        ttft_ms=waiting.ttft_ms if waiting.stream else None,
        duration_ms=round(waited_ms + (poll.meta.duration_ms or 0), 1),
        cost=0.0 if waiting.served_from else poll.meta.finished_cost,
        notes=[*waiting.notes, _COMPLETED_BY_POLL],
    )


def _first_reply_of(waiting: NewAttempt) -> NewOtherCall:
    attempt = waiting.meta
    meta = OtherCallMeta(
        id=attempt.id,
        started_us=attempt.started_us,
        kind="provider",
        run=attempt.run,
        author=attempt.author,
        method="POST",
        path=attempt.path,
        status=attempt.status,
        response_headers=attempt.response_headers,
        ending=attempt.ending,
        first_reply_of=attempt.id,
    )
    return NewOtherCall(meta=meta, body=waiting.body)
