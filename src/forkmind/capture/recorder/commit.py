"""One commit of finished records: price them, store them, and mirror them if asked."""

import logging
from collections.abc import Sequence

from forkmind.capture.recorder.other_usage import price_other
from forkmind.configuration import OwnPrices
from forkmind.errors import ForkMindError
from forkmind.history.clock import to_datetime
from forkmind.history.files import exporting
from forkmind.history.files.background_answers import append_and_complete
from forkmind.history.files.late_parents import append_recorded
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.history.write.runs import save_run
from forkmind.providers.prices import Purchase, cost_of
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

Record = NewAttempt | NewOtherCall | RunRecord


def price(attempt: NewAttempt, own_prices: OwnPrices) -> None:
    """Fill in what the attempt cost, unless that is known already."""
    meta = attempt.meta
    if meta.cost is not None:
        return
    reply = attempt.outcome.reply
    # A stream that broke off has only its opening counts.
    has_last_counts = attempt.outcome.state == "complete" or (reply.finish_reason and not reply.pending)
    if reply.bill is None or not has_last_counts:
        return
    purchase = Purchase(
        provider=meta.provider,
        upstream=meta.upstream,
        requested_model=attempt.request.head.model,
        when=to_datetime(meta.started_us),
    )
    meta.cost = cost_of(reply.bill, purchase, own_prices or {})


def commit(database: Database, records: Sequence[Record], patience_s: float, own_prices: OwnPrices) -> list[NewAttempt]:
    """Store the records in one transaction, waiting at most `patience_s` for another writer.

    Returns the earlier attempts that polls among the records completed.
    """
    attempts, runs = _by_kind(records)
    other_calls = [record for record in records if isinstance(record, NewOtherCall)]
    for attempt in attempts:
        price(attempt, own_prices)
    for call in other_calls:
        price_other(call, own_prices)
    with database.write(patience_s) as connection:
        append_recorded(connection, attempts)
        completed = append_and_complete(connection, other_calls)
        for run in runs:
            save_run(connection, run)
    return completed


def mirror(database: Database, records: Sequence[Record]) -> None:
    """Bring the JSON files beside the database up to date. A parent's file lists its children, so it changes too."""
    attempts, runs = _by_kind(records)
    nodes = {attempt.node_id for attempt in attempts}
    parents = {attempt.parent_id for attempt in attempts if attempt.parent_id}
    try:
        exporting.mirror(database, nodes | parents)
        for run in runs:
            exporting.write_run(database.folder, run)
    except (ForkMindError, OSError) as error:
        log.error("The JSON mirror is behind, though the calls are recorded. %s", error)


def _by_kind(records: Sequence[Record]) -> tuple[list[NewAttempt], list[RunRecord]]:
    attempts = [record for record in records if isinstance(record, NewAttempt)]
    runs = [record for record in records if isinstance(record, RunRecord)]
    return attempts, runs
