"""SQL that finds an attempt's labels in the bytes of `sending`, which omits those that are unset."""

from sqlalchemy import Connection

from forkmind.store.raw_sql import is_sqlite


def has_label(connection: Connection, table: str, label: str) -> str:
    """The SQL for whether `sending` has this field. An import's own fields come last, in `extra`, and do not count."""

    def position(field: str) -> str:
        if is_sqlite(connection):
            return f"""instr({table}.sending, CAST('"{field}":' AS BLOB))"""
        return f"""position(CAST('"{field}":' AS bytea) IN {table}.sending)"""

    return f"({position(label)} > 0 AND {position('extra')} NOT BETWEEN 1 AND {position(label)})"


def is_no_probe(connection: Connection, table: str) -> str:
    """The SQL for whether a row of `attempts`, or of an alias of it, is anything but a probe."""
    return f"(NOT {has_label(connection, table, 'probe')})"


def is_unfolded(connection: Connection, table: str) -> str:
    """The SQL for whether a row of `nodes`, or of an alias of it, has an attempt that is no probe."""
    own_attempts = f"SELECT 1 FROM attempts AS own WHERE own.node_seq = {table}.seq"
    return f"EXISTS ({own_attempts} AND {is_no_probe(connection, 'own')})"
