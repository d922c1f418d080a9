"""The tables of workspace snapshots and of the contents that they refer to. Records and contents are opaque here."""

from collections.abc import Collection, Iterator, Mapping

from sqlalchemy import Connection, select

from forkmind.store.raw_sql import insert, select_in, slices
from forkmind.store.schema import file_contents, runs, workspace_snapshots

_DIGESTS_PER_QUERY = 500

_snapshots = workspace_snapshots.c
_contents = file_contents.c


def add_snapshot(connection: Connection, run_id: str, number: int, record: bytes) -> None:
    connection.execute(workspace_snapshots.insert().values(run_id=run_id, number=number, record=record))


def snapshot_numbered(connection: Connection, run_id: str, number: int) -> bytes | None:
    query = select(_snapshots.record).where(_snapshots.run_id == run_id, _snapshots.number == number)
    record: bytes | None = connection.scalar(query)
    return record


def snapshots_of_run(connection: Connection, run_id: str) -> list[bytes]:
    """A run's records, in the order that they were taken."""
    query = select(_snapshots.record).where(_snapshots.run_id == run_id).order_by(_snapshots.number)
    return list(connection.scalars(query))


def newest_first_snapshots(connection: Connection, limit: int) -> list[tuple[str, bytes]]:
    """The id and the first record of the newest runs that have snapshots."""
    query = (
        select(_snapshots.run_id, _snapshots.record)
        .join(runs, runs.c.id == _snapshots.run_id)
        .where(_snapshots.number == 0)
        .order_by(runs.c.started_us.desc())
        .limit(limit)
    )
    return [(run_id, record) for run_id, record in connection.execute(query)]


def missing_contents(connection: Connection, digests: Collection[bytes]) -> set[bytes]:
    stored = select_in(connection, "SELECT digest FROM file_contents WHERE digest IN", digests)
    return set(digests).difference(digest for (digest,) in stored)


def add_contents(connection: Connection, packed: Mapping[bytes, bytes]) -> None:
    """Store those of these packed contents, by digest, that are not stored yet."""
    insert(connection, file_contents, list(packed.items()), keep_existing=True)


def packed_contents(connection: Connection, digests: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The digest and the packed data of those that are stored, in any order."""
    for group in slices(list(digests), _DIGESTS_PER_QUERY):
        query = select(_contents.digest, _contents.data).where(_contents.digest.in_(group))
        with connection.execute(query) as found:
            yield from ((digest, data) for digest, data in found)
