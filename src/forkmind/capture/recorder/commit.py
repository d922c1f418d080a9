"""One commit of finished records: price them, store them, and mirror them if asked."""

import logging
from collections.abc import Sequence

from forkmind.errors import ForkMindError
from forkmind.history.clock import to_datetime
from forkmind.history.files import exporting
from forkmind.history.read.runs import save_run
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.history.write.append import append
from forkmind.providers.prices import cost_of
from forkmind.store.database import Database

log = logging.getLogger("forkmind")

Record = NewAttempt | RunRecord


def price(record: Record) -> None:
    if isinstance(record, NewAttempt) and record.meta.cost is None:
        meta, reply = record.meta, record.outcome.reply
        models = (reply.model, record.request.head.model)
        meta.cost = cost_of(reply.usage, models, meta.provider, meta.upstream, to_datetime(meta.started_us))


def commit(database: Database, records: Sequence[Record], patience_s: float) -> None:
    for record in records:
        price(record)
    with database.write(patience_s) as connection:
        append(connection, [record for record in records if isinstance(record, NewAttempt)])
        for record in records:
            if isinstance(record, RunRecord):
                save_run(connection, record)


def mirror(database: Database, records: Sequence[Record]) -> None:
    recordings = [record for record in records if isinstance(record, NewAttempt)]
    try:
        exporting.mirror(database, {node for one in recordings for node in (one.node_id, one.parent_id) if node})
        for record in records:
            if isinstance(record, RunRecord):
                exporting.write_run(database.folder, record)
    except (ForkMindError, OSError) as error:
        log.error("The JSON mirror is behind, though the calls are recorded. %s", error)
