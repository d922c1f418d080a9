"""The table of runs. A run's record is opaque here."""

from sqlalchemy import Connection, select, tuple_

from forkmind.store.rows import AttemptRow
from forkmind.store.schema import attempts, runs

_NEWEST_FIRST = (runs.c.started_us.desc(), runs.c.id.desc())


def put_run(
    connection: Connection, run_id: str, name: str | None, started_us: int, record: bytes, author: str | None = None
) -> None:
    connection.execute(runs.delete().where(runs.c.id == run_id))
    connection.execute(runs.insert().values(id=run_id, name=name, started_us=started_us, record=record, author=author))


def run_with_id(connection: Connection, run_id: str) -> bytes | None:
    record: bytes | None = connection.scalar(select(runs.c.record).where(runs.c.id == run_id))
    return record


def newest_run_named(connection: Connection, name: str) -> bytes | None:
    query = select(runs.c.record).where(runs.c.name == name).order_by(*_NEWEST_FIRST)
    record: bytes | None = connection.scalar(query.limit(1))
    return record


def runs_starting_with(connection: Connection, prefix: str, limit: int) -> list[bytes]:
    query = select(runs.c.record).where(runs.c.id.startswith(prefix, autoescape=True))
    return list(connection.scalars(query.limit(limit)))


def list_runs(
    connection: Connection, before: tuple[int, str] | None, limit: int, author: str | None = None
) -> list[bytes]:
    """The records of runs, newest first. `before` is the (started_us, id) of the last one on the previous page."""
    query = select(runs.c.record).order_by(*_NEWEST_FIRST).limit(limit)
    if author is not None:
        query = query.where(runs.c.author == author)
    if before:
        query = query.where(tuple_(runs.c.started_us, runs.c.id) < before)
    return list(connection.scalars(query))


def attempts_in_run(connection: Connection, run_id: str) -> list[AttemptRow]:
    query = select(attempts).where(attempts.c.run_id == run_id).order_by(attempts.c.started_us, attempts.c.seq)
    return [AttemptRow(*row) for row in connection.execute(query)]


def sendings_in_run(connection: Connection, run_id: str) -> list[bytes]:
    """The metadata of a run's attempts, in the same order, without reading their bodies."""
    query = select(attempts.c.sending).where(attempts.c.run_id == run_id)
    return list(connection.scalars(query.order_by(attempts.c.started_us, attempts.c.seq)))
