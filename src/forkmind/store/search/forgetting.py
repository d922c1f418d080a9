"""Takes removed history out of the search index.

On SQLite a deletion is one more list of the text's terms, until scrubbing merges the index. Merging here would put the
whole index into one transaction's log, for which a full disk has no room.
"""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from forkmind.store import schema
from forkmind.store.raw_sql import rows
from forkmind.store.removal import delete_in
from forkmind.store.rows import storable
from forkmind.store.search.passages import _FORGET_MENTION, _UNMENTIONED, Passage, _delete_texts, _key


def forget_mentions(connection: Connection, node_seqs: Collection[int], passages: Sequence[Passage]) -> None:
    """Delete every mention by those nodes, and these single ones. A text that nothing mentions is deleted too."""
    delete_in(connection, schema.mentions, "node_seq", node_seqs)
    for passage in passages:
        key = _key(storable(passage.text).encode())
        rows(connection, _FORGET_MENTION, [passage.node_seq, key])

    last_deleted_id = 0
    while unmentioned := rows(connection, _UNMENTIONED, [last_deleted_id]):
        _delete_texts(connection, unmentioned)
        last_deleted_id, _ = unmentioned[-1]
