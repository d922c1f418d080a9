"""Nodes, attempts and tags: adding them, and finding them by what they are called."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, func, select

from forkmind.store.labels import is_no_probe, is_unfolded
from forkmind.store.raw_sql import insert, rows, select_in
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.store.schema import attempts, links, nodes, tags, tool_uses

AFTER_ANY_KEY = "\U0010ffff"  # Added to a prefix, it sorts after every key that starts with the prefix.


def node_seqs(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    """The seq of each of these nodes that is stored, by its key."""
    return dict(select_in(connection, "SELECT key, seq FROM nodes WHERE key IN", keys))


def stored_attempt_ids(connection: Connection, ids: Iterable[str]) -> set[str]:
    return {attempt_id for (attempt_id,) in select_in(connection, "SELECT id FROM attempts WHERE id IN", ids)}


def add(
    connection: Connection,
    new_nodes: Sequence[NodeRow],
    new_attempts: Sequence[AttemptRow],
    uses: Iterable[tuple[str, AttemptRow]],
) -> None:
    """Insert nodes and attempts. `uses` pairs a tool's name with an attempt that called it."""
    insert(connection, nodes, new_nodes)
    insert(connection, attempts, new_attempts)
    insert(connection, tool_uses, [(name, row.started_us, row.seq) for name, row in uses], keep_existing=True)


@contextmanager
def replacing_attempt(connection: Connection, old: AttemptRow, link_keys: Iterable[int]) -> Iterator[None]:
    """Free an attempt's id for the one that the block adds, and then delete the old row and its index entries.

    The old row stays until then, since it alone may say which conversation its node is in.
    """
    connection.execute(attempts.update().where(attempts.c.seq == old.seq).values(id=f"{old.id} (replaced)"))
    yield
    connection.execute(attempts.delete().where(attempts.c.seq == old.seq))
    connection.execute(links.delete().where(links.c.key.in_(link_keys), links.c.attempt_seq == old.seq))
    connection.execute(tool_uses.delete().where(tool_uses.c.attempt_seq == old.seq))


def root_of(connection: Connection, node_id: str) -> int | None:
    """The seq of the first node of the conversation that a node is in. None if the node is not stored."""
    sql = "SELECT root_seq FROM nodes JOIN attempts ON node_seq = nodes.seq WHERE key >= ? AND key < ? LIMIT 1"
    roots = rows(connection, sql, [node_id, node_id + AFTER_ANY_KEY])
    return roots[0][0] if roots else None


def children_of(connection: Connection, node_ids: Iterable[str]) -> list[tuple[int, str]]:
    """(seq, parent id) for each stored child of these nodes."""
    return select_in(connection, "SELECT seq, parent_id FROM nodes WHERE parent_id IN", node_ids)


def adopt_early_children(connection: Connection, children: Iterable[tuple[int, str]]) -> None:
    """Move children, each given as (seq, parent id), into their parents' conversations.

    A child that was stored before its parent began a conversation of its own.
    """
    for seq, parent_id in children:
        if root_seq := root_of(connection, parent_id):
            connection.execute(attempts.update().where(attempts.c.root_seq == seq).values(root_seq=root_seq))


def nodes_starting_with(connection: Connection, prefix: str, limit: int) -> list[NodeRow]:
    # This and `attempts_of` run for every step of a path, where building the statement would cost the most.
    sql = "SELECT * FROM nodes WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"
    return [NodeRow(*row) for row in rows(connection, sql, [prefix, prefix + AFTER_ANY_KEY, limit])]


def node_at(connection: Connection, seq: int) -> NodeRow:
    return NodeRow(*connection.execute(select(nodes).where(nodes.c.seq == seq)).one())


def nodes_at(connection: Connection, seqs: Iterable[int]) -> dict[int, NodeRow]:
    return {row[0]: NodeRow(*row) for row in select_in(connection, "SELECT * FROM nodes WHERE seq IN", seqs)}


def nodes_after(connection: Connection, seq: int, limit: int) -> list[NodeRow]:
    query = select(nodes).where(nodes.c.seq > seq).order_by(nodes.c.seq).limit(limit)
    return [NodeRow(*row) for row in connection.execute(query)]


def all_node_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(nodes.c.id)))


def child_ids(connection: Connection, node_id: str, *, with_probes: bool = False) -> list[str]:
    """A node's children, oldest first. Those that only probes were sent to are left out, unless asked for."""
    sql = "SELECT id FROM nodes WHERE parent_id = ?"
    if not with_probes:
        sql += f" AND {is_unfolded(connection, 'nodes')}"
    return [child_id for (child_id,) in rows(connection, f"{sql} ORDER BY created_us, seq", [node_id])]


def attempts_of(connection: Connection, node_seq: int) -> list[AttemptRow]:
    """A node's attempts, oldest first."""
    sql = "SELECT * FROM attempts WHERE node_seq = ? ORDER BY started_us, seq"
    return [AttemptRow(*row) for row in rows(connection, sql, [node_seq])]


def attempt_at(connection: Connection, seq: int) -> AttemptRow | None:
    row = connection.execute(select(attempts).where(attempts.c.seq == seq)).first()
    return AttemptRow(*row) if row else None


def attempt_with_id(connection: Connection, attempt_id: str) -> AttemptRow | None:
    row = connection.execute(select(attempts).where(attempts.c.id == attempt_id)).first()
    return AttemptRow(*row) if row else None


def last_attempt_seq(connection: Connection) -> int:
    return connection.scalar(select(func.max(attempts.c.seq))) or 0


def arrivals_after(connection: Connection, seq: int, limit: int) -> list[tuple[int, int]]:
    """(attempt seq, node seq) for the attempts stored after that one, in commit order. Probes are left out."""
    sql = f"SELECT seq, node_seq FROM attempts WHERE seq > ? AND {is_no_probe(connection, 'attempts')}"
    return rows(connection, f"{sql} ORDER BY seq LIMIT ?", [seq, limit])


def tagged_node_seq(connection: Connection, name: str) -> int | None:
    seq: int | None = connection.scalar(select(tags.c.node_seq).where(tags.c.name == name))
    return seq


def tags_of(connection: Connection, node_seqs: Iterable[int]) -> dict[int, list[str]]:
    names: dict[int, list[str]] = {}
    for seq, name in sorted(select_in(connection, "SELECT node_seq, name FROM tags WHERE node_seq IN", node_seqs)):
        names.setdefault(seq, []).append(name)
    return names


def tags_after(connection: Connection, name: str, limit: int) -> list[tuple[str, str]]:
    """(tag, node id) for the tags that sort after that name."""
    query = select(tags.c.name, nodes.c.id).join(nodes, nodes.c.seq == tags.c.node_seq).where(tags.c.name > name)
    return [(row.name, row.id) for row in connection.execute(query.order_by(tags.c.name).limit(limit))]


def set_tag(connection: Connection, name: str, node_seq: int) -> None:
    remove_tag(connection, name)
    connection.execute(tags.insert().values(name=name, node_seq=node_seq))


def remove_tag(connection: Connection, name: str) -> bool:
    """Delete a tag. Returns whether it existed."""
    return connection.execute(tags.delete().where(tags.c.name == name)).rowcount > 0
