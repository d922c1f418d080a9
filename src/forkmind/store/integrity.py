"""Checks of the database's own structure."""

from collections.abc import Iterator

from sqlalchemy import Connection, exists, select

from forkmind.store.raw_sql import is_sqlite
from forkmind.store.schema import attempts, nodes, tags


def structural_problems(connection: Connection) -> Iterator[str]:
    """A sentence for each fault in the database's file, and for each row that lacks the row it belongs with."""
    if is_sqlite(connection):
        for (finding,) in connection.exec_driver_sql("PRAGMA integrity_check(20)"):
            if finding != "ok":
                yield f"SQLite reports: {finding}"

    has_node = exists().where(nodes.c.seq == attempts.c.node_seq)
    for attempt_id in connection.scalars(select(attempts.c.id).where(~has_node)):
        yield f"Attempt {attempt_id} belongs to no node."

    has_attempt = exists().where(attempts.c.node_seq == nodes.c.seq)
    for node_id in connection.scalars(select(nodes.c.id).where(~has_attempt)):
        yield f"Node {node_id} has no attempt."

    names_a_node = exists().where(nodes.c.seq == tags.c.node_seq)
    for name in connection.scalars(select(tags.c.name).where(~names_a_node)):
        yield f"Tag {name} names no node."


def orphans(connection: Connection) -> list[tuple[str, str]]:
    """(node id, parent id) for each node whose parent is not stored."""
    parent = nodes.alias()
    # The range of keys adds no condition, but keys have an index and ids have none.
    stored = exists().where(
        parent.c.id == nodes.c.parent_id, parent.c.key >= nodes.c.parent_id, parent.c.key < nodes.c.parent_id + "~"
    )
    query = select(nodes.c.id, nodes.c.parent_id).where(nodes.c.parent_id.is_not(None), ~stored)
    return [(row.id, row.parent_id) for row in connection.execute(query)]
