"""Storing blame's reports, and reading them back."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from forkmind.blame.models import BlameReport
from forkmind.errors import InputError, NotFoundError
from forkmind.history.clock import now_us
from forkmind.history.read.refs import resolve
from forkmind.store import blame_reports, graph
from forkmind.store.database import Database
from forkmind.store.rows import storable
from forkmind.wire.jsontext import dumps, loads


def store_report(database: Database, report: BlameReport, sources: Collection[str]) -> None:
    """Store a report, unless one of the attempts that it quotes was removed while blame ran."""
    with database.write() as connection:
        if graph.stored_attempt_ids(connection, sources) == set(sources):
            blame_reports.add(
                connection,
                report_id=report.id,
                node_id=report.node,
                created_us=now_us(),
                sources=sources,
                record=dumps(report),
            )


def get_report(database: Database, report_id: str) -> BlameReport:
    with database.read() as connection:
        record = blame_reports.with_id(connection, storable(report_id))
    if record is None:
        raise NotFoundError("report", f"No blame report has the id {report_id!r}. Run the blame again.")
    return _decoded(record)


def reports_of(database: Database, ref: str | None = None, limit: int = 50) -> list[BlameReport]:
    """Return the reports on a node, or on any, newest first."""
    with database.read() as connection:
        node_id = resolve(connection, ref).node.id if ref else None
        records = blame_reports.newest(connection, node_id, limit)
    reports = []
    for record in records:
        with suppress(InputError):  # One that was imported must not hide the others.
            reports.append(_decoded(record))
    return reports


def _decoded(record: bytes) -> BlameReport:
    try:
        return msgspec.convert(loads(record), BlameReport)
    except ValueError as error:
        raise InputError(f"That blame report cannot be read ({error}). Run the blame again.") from error
