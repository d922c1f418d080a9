"""The one rule for which of a node's attempts stands for the node: the newest of those with the best standing.

Lists apply the rule while they page, so it is SQL. It reads an attempt's labels from the bytes of `sending`, where a
label that is not set is left out.
"""

from collections.abc import Iterable
from enum import IntEnum

from sqlalchemy import Connection

from forkmind.store.raw_sql import is_sqlite, rows, select_in


class Standing(IntEnum):
    """An attempt's claim to stand for its node. The highest wins."""

    ANSWERED = 5  # A provider answered it whole, and not for a test.
    SERVED = 4  # It was given a whole recorded answer.
    FAILED = 3  # It failed or was cut short, and not in a test.
    TEST_ANSWERED = 2
    TEST_FAILED = 1
    REFUSED = 0  # ForkMind did not send it.


def standing_sql(connection: Connection, table: str) -> str:
    """The SQL for the Standing of a row of `attempts`, or of an alias of it."""
    is_complete = f"{table}.state = 'complete'"
    return f"""CASE
        WHEN {_has_label(connection, table, "unsent")} THEN {Standing.REFUSED}
        WHEN {is_complete} AND {_has_label(connection, table, "servedFrom")} THEN {Standing.SERVED}
        WHEN {_has_label(connection, table, "test")}
            THEN CASE WHEN {is_complete} THEN {Standing.TEST_ANSWERED} ELSE {Standing.TEST_FAILED} END
        WHEN {is_complete} THEN {Standing.ANSWERED}
        ELSE {Standing.FAILED} END"""


def _has_label(connection: Connection, table: str, label: str) -> str:
    """The SQL for whether `sending` has this field. An import's own fields come last, in `extra`, and do not count."""

    def position(field: str) -> str:
        if is_sqlite(connection):
            return f"""instr({table}.sending, CAST('"{field}":' AS BLOB))"""
        return f"""position(CAST('"{field}":' AS bytea) IN {table}.sending)"""

    return f"({position(label)} > 0 AND {position('extra')} NOT BETWEEN 1 AND {position(label)})"


def _best_first(connection: Connection) -> str:
    return f"ORDER BY {standing_sql(connection, 'attempts')} DESC, started_us DESC, seq DESC"


def standings(connection: Connection, node_seq: int) -> dict[int, Standing]:
    """The standing of each of a node's attempts, by its seq. They are in order of claim, the shown one first."""
    sql = f"SELECT seq, {standing_sql(connection, 'attempts')} FROM attempts WHERE node_seq = ?"
    return {seq: Standing(value) for seq, value in rows(connection, f"{sql} {_best_first(connection)}", [node_seq])}


def shown_seqs(connection: Connection, node_seqs: Iterable[int]) -> dict[int, int]:
    """The seq of the attempt that each of these nodes shows, by the node's seq."""
    best = f"SELECT seq FROM attempts WHERE node_seq = nodes.seq {_best_first(connection)} LIMIT 1"
    return dict(select_in(connection, f"SELECT seq, ({best}) FROM nodes WHERE seq IN", node_seqs))
