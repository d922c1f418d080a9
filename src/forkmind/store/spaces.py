"""The tables of spaces, sessions, checkpoints and turns. Their records are opaque here."""

from typing import Literal

from sqlalchemy import Connection, select

from forkmind.store.rows import storable
from forkmind.store.schema import checkpoints, metadata, turns

Named = Literal["spaces", "sessions"]


def put_named(connection: Connection, kind: Named, record_id: str, name: str, record: bytes) -> None:
    table = metadata.tables[kind]
    connection.execute(table.delete().where(table.c.id == record_id))
    connection.execute(table.insert().values(id=record_id, name=name, record=record))


def find_named(connection: Connection, kind: Named, by: Literal["id", "name"], value: str) -> bytes | None:
    table = metadata.tables[kind]
    record: bytes | None = connection.scalar(select(table.c.record).where(table.c[by] == storable(value)))
    return record


def all_named(connection: Connection, kind: Named) -> list[bytes]:
    table = metadata.tables[kind]
    return list(connection.scalars(select(table.c.record).order_by(table.c.id)))


def remove_named(connection: Connection, kind: Named, record_id: str) -> None:
    """Delete a space with its checkpoints, or a session with its turns."""
    if kind == "spaces":
        connection.execute(checkpoints.delete().where(checkpoints.c.space_id == record_id))
    else:
        connection.execute(turns.delete().where(turns.c.session_id == record_id))
    table = metadata.tables[kind]
    connection.execute(table.delete().where(table.c.id == record_id))


def add_checkpoint(connection: Connection, checkpoint_id: str, space_id: str, record: bytes) -> None:
    connection.execute(checkpoints.insert().values(id=checkpoint_id, space_id=space_id, record=record))


def checkpoints_starting_with(connection: Connection, prefix: str, limit: int) -> list[bytes]:
    after_any_id = prefix + "g"  # Ids are hexadecimal.
    query = select(checkpoints.c.record).where(checkpoints.c.id >= prefix, checkpoints.c.id < after_any_id)
    return list(connection.scalars(query.limit(limit)))


def checkpoints_in(connection: Connection, space_id: str) -> list[bytes]:
    return list(connection.scalars(select(checkpoints.c.record).where(checkpoints.c.space_id == space_id)))


def add_turn(connection: Connection, session_id: str, number: int, attempt_id: str, record: bytes) -> None:
    connection.execute(
        turns.insert().values(session_id=session_id, number=number, attempt_id=attempt_id, record=record)
    )


def turns_of(connection: Connection, session_id: str, after: int = 0, limit: int | None = None) -> list[bytes]:
    query = select(turns.c.record).where(turns.c.session_id == session_id, turns.c.number > after)
    return list(connection.scalars(query.order_by(turns.c.number).limit(limit)))


def turn_answered_by(connection: Connection, attempt_id: str) -> tuple[str, int] | None:
    """The session's id and the number of the turn whose reply is this attempt, if there is one."""
    query = select(turns.c.session_id, turns.c.number).where(turns.c.attempt_id == attempt_id)
    row = connection.execute(query).first()
    return (row.session_id, row.number) if row else None
