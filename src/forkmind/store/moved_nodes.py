"""What the store must know and do when attempts move to nodes with the same requests under other parents."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, exists, select

from forkmind.store.raw_sql import insert, select_in
from forkmind.store.removal import delete_in
from forkmind.store.schema import attempts, mentions, nodes, tags


def is_built_on(connection: Connection, root_seqs: Collection[int], run_id: str, since_us: int) -> bool:
    """Whether one of these conversations has an attempt from that time on which is not of this run, such as a fork."""
    is_outside = attempts.c.run_id.is_distinct_from(run_id) & (attempts.c.started_us >= since_us)
    return any(connection.scalar(select(exists().where(is_outside, attempts.c.root_seq == seq))) for seq in root_seqs)


def hand_over(connection: Connection, successors: Mapping[int, int]) -> None:
    """Delete those of the nodes that have no attempt left. Each one's successor gets its tags and its search entries.

    `successors` has the seq of a node with the same request, by the seq of each node that an attempt has left.
    """
    in_use = {seq for (seq,) in select_in(connection, "SELECT node_seq FROM attempts WHERE node_seq IN", successors)}
    empty = successors.keys() - in_use
    old_mentions = select_in(connection, "SELECT passage_id, node_seq, place FROM mentions WHERE node_seq IN", empty)
    new_mentions = [(passage_id, successors[seq], place) for passage_id, seq, place in old_mentions]
    insert(connection, mentions, new_mentions, keep_existing=True)
    delete_in(connection, mentions, "node_seq", empty)
    for seq in empty:
        connection.execute(tags.update().where(tags.c.node_seq == seq).values(node_seq=successors[seq]))
        connection.execute(attempts.update().where(attempts.c.root_seq == seq).values(root_seq=successors[seq]))
    delete_in(connection, nodes, "seq", empty)
