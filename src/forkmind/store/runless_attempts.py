"""Finding the attempts that belong to no run, and that ForkMind made from another attempt."""

from sqlalchemy import Connection

from forkmind.store.labels import has_label
from forkmind.store.raw_sql import rows

_LABELS = ("sourceAttempt", "forkOf", "replayOf", "probe")


def made_from_others(connection: Connection) -> list[tuple[int, bytes]]:
    """The node's seq and the metadata of each fork, replayed step and probe outside a run, oldest first."""
    has_any_label = " OR ".join(has_label(connection, "attempts", label) for label in _LABELS)
    sql = f"SELECT node_seq, sending FROM attempts WHERE run_id IS NULL AND ({has_any_label}) ORDER BY started_us, seq"
    return rows(connection, sql, [])
