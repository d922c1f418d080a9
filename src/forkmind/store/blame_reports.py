"""The table of blame's reports."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select

from forkmind.store.packing import pack, unpack
from forkmind.store.schema import blame_reports


class ReportOutline(NamedTuple):
    """A report, without what it says."""

    id: str
    node_id: str
    created_us: int
    sources: list[str]


def outlines(connection: Connection) -> list[ReportOutline]:
    """Every report, oldest first."""
    columns = blame_reports.c
    query = select(columns.id, columns.node_id, columns.created_us, columns.sources).order_by(columns.created_us)
    return [
        ReportOutline(row.id, row.node_id, row.created_us, row.sources.split()) for row in connection.execute(query)
    ]


def add(
    connection: Connection, *, report_id: str, node_id: str, created_us: int, sources: Collection[str], record: bytes
) -> None:
    """Store a report. `sources` are the ids of the attempts that it quotes."""
    row = {"id": report_id, "node_id": node_id, "created_us": created_us, "sources": " ".join(sorted(sources))}
    connection.execute(blame_reports.insert().values(**row, record=pack(record)))


def with_id(connection: Connection, report_id: str) -> bytes | None:
    packed = connection.scalar(select(blame_reports.c.record).where(blame_reports.c.id == report_id))
    return None if packed is None else unpack(packed)


def newest(connection: Connection, node_id: str | None, limit: int) -> list[bytes]:
    """The newest reports on a node, or on any."""
    query = select(blame_reports.c.record).order_by(blame_reports.c.created_us.desc()).limit(limit)
    if node_id is not None:
        query = query.where(blame_reports.c.node_id == node_id)
    return [unpack(packed) for packed in connection.scalars(query)]


def remove_quoting(connection: Connection, attempt_ids: set[str]) -> None:
    """Delete the reports that quote any of these attempts."""
    reports = connection.execute(select(blame_reports.c.id, blame_reports.c.sources)).all()
    for report in reports:
        if attempt_ids.intersection(report.sources.split()):
            connection.execute(blame_reports.delete().where(blame_reports.c.id == report.id))
