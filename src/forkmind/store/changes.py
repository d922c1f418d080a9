"""What a watcher compares, to notice changes to a store that add no attempt."""

import secrets

from forkmind.store.database import Connection, get_fact, set_fact
from forkmind.store.raw_sql import rows

_LAST_REMOVAL = "last_removal"
_WATCHED_RUNS = 30


def note_removal(connection: Connection) -> None:
    """Leave a mark that history was removed. Counting what is left would take a watcher too long in a large store."""
    set_fact(connection, _LAST_REMOVAL, secrets.token_hex(8))


def changeable_state(connection: Connection) -> list[object]:
    """Values that differ once a tag has changed, history was removed, or one of the newest runs has begun or ended."""
    tags = rows(connection, "SELECT name, node_seq FROM tags ORDER BY name")
    runs = rows(connection, "SELECT record FROM runs ORDER BY started_us DESC, id LIMIT ?", [_WATCHED_RUNS])
    return [tags, runs, get_fact(connection, _LAST_REMOVAL)]
