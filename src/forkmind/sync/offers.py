"""Describing a run by its ids, and choosing from its records those that the other side wants."""

from collections.abc import Iterable

from forkmind.errors import InputError
from forkmind.history.files.blame_file import BlameFile
from forkmind.history.files.nodefile import NodeFile
from forkmind.history.files.packfile import PackRecord
from forkmind.history.files.run_data_file import InputFile, WorkspaceFile
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import AttemptMeta, RunRecord, decode_record
from forkmind.sharing.selection import RunSelection
from forkmind.store import graph, run_data
from forkmind.store.database import Connection
from forkmind.sync.messages import Offer, OfferedCall, Wanted


def offer_of_selection(connection: Connection, selection: RunSelection, *, files: bool) -> Offer:
    """What a sender offers. No request and no file is read for it."""
    run = selection.run
    calls = []
    for node in selection.nodes:
        for row in graph.attempts_of(connection, node.seq):
            if role := selection.roles.get(row.id):
                meta = decode_record(row.sending, AttemptMeta)
                calls.append(_offered_call(meta, node.id, node.parent_id, is_step=role == "step"))
    return Offer(
        run=run.id,
        has_ended=run.ended_us is not None,
        calls=calls,
        other_calls=[call.id for call in run_data.other_call_outlines(connection) if call.run_id == run.id],
        has_input=run_data.has_input(connection, run.id),
        snapshots=len(run_data.numbered_snapshots(connection, run.id)) if files else 0,
        reports={report.id: list(report.sources) for report in selection.reports},
    )


def offer_of_records(run_id: str, records: Iterable[PackRecord]) -> Offer:
    """What has really arrived, whatever was offered. Raises if it is anything but that one run."""
    remaining = iter(records)
    run = next(remaining, None)
    if not isinstance(run, RunRecord) or run.id != run_id:
        raise InputError(f"it does not start with run {run_id}")
    offer = Offer(run=run_id, has_ended=run.ended_us is not None)
    for record in remaining:
        if isinstance(record, NodeFile) and all(attempt.meta.run in (None, run_id) for attempt in record.attempts):
            for attempt in record.attempts:
                is_step = attempt.meta.run is not None
                offer.calls.append(_offered_call(attempt.meta, attempt.node_id, attempt.parent_id, is_step=is_step))
        elif isinstance(record, NewOtherCall) and record.meta.run == run_id:
            offer.other_calls.append(record.meta.id)
        elif isinstance(record, InputFile):
            offer.has_input = True
        elif isinstance(record, WorkspaceFile):
            offer.snapshots = len(record.snapshots)
        elif isinstance(record, BlameFile):
            offer.reports[record.id] = record.sources
        else:
            raise InputError(f"it holds something that is no part of run {run_id}")
    return offer


def _offered_call(meta: AttemptMeta, node_id: str, parent_id: str | None, *, is_step: bool) -> OfferedCall:
    return OfferedCall(
        id=meta.id,
        node=node_id,
        is_step=is_step,
        earlier_nodes=list(filter(None, (parent_id, meta.fork_of, meta.replay_of))),
        earlier_attempts=list(filter(None, (meta.parent_attempt, meta.source_attempt, meta.probe))),
    )


def wanted_part(record: PackRecord, wanted: Wanted) -> PackRecord | None:
    """As much of a record as is wanted. The run's own record always goes, since the others belong to it."""
    if isinstance(record, NodeFile):
        attempts = [attempt for attempt in record.attempts if attempt.meta.id in wanted.attempts]
        return NodeFile(attempts=attempts, tags=record.tags) if attempts else None
    if isinstance(record, NewOtherCall):
        is_wanted = record.meta.id in wanted.other_calls
    elif isinstance(record, InputFile):
        is_wanted = wanted.input
    elif isinstance(record, WorkspaceFile):
        is_wanted = wanted.workspace
    elif isinstance(record, BlameFile):
        is_wanted = record.id in wanted.reports
    else:
        is_wanted = isinstance(record, RunRecord)
    return record if is_wanted else None
