"""Checks of the database's own structure."""

from collections.abc import Iterator

from sqlalchemy import Connection, exists, select

from forkmind.store.raw_sql import is_sqlite
from forkmind.store.schema import attempts, nodes, tags


def structural_problems(connection: Connection) -> Iterator[str]:
    for (finding,) in connection.exec_driver_sql("PRAGMA integrity_check(20)") if is_sqlite(connection) else ():
        if finding != "ok":
            yield f"SQLite reports: {finding}"
    for attempt_id in connection.scalars(
        select(attempts.c.id).where(~exists().where(nodes.c.seq == attempts.c.node_seq))
    ):
        yield f"Attempt {attempt_id} belongs to no node."
    for node_id in connection.scalars(select(nodes.c.id).where(~exists().where(attempts.c.node_seq == nodes.c.seq))):
        yield f"Node {node_id} has no attempt."
    for name in connection.scalars(select(tags.c.name).where(~exists().where(nodes.c.seq == tags.c.node_seq))):
        yield f"Tag {name} names no node."


def orphans(connection: Connection) -> list[tuple[str, str]]:
    """(node, parent) where the parent is not stored."""
    parent = nodes.alias()
    stored = exists().where(
        parent.c.id == nodes.c.parent_id, parent.c.key >= nodes.c.parent_id, parent.c.key < nodes.c.parent_id + "~"
    )
    query = select(nodes.c.id, nodes.c.parent_id).where(nodes.c.parent_id.is_not(None), ~stored)
    return [(row.id, row.parent_id) for row in connection.execute(query)]
