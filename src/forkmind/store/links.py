"""The index that finds a request's parent.

A link ties a lineage key to an attempt whose reply has that key. Attempts that share a key are called ties.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from forkmind.store import schema
from forkmind.store.raw_sql import insert, is_sqlite, rows, select_in

# Bounds the work per call when a great many attempts gave the same reply to the same history.
MAX_TIES = 1000

_KNOWN = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM links WHERE links.key = json_each.value)"
_KNOWN_IN_POSTGRES = """
    SELECT asked FROM unnest(?::bigint[]) AS asked WHERE EXISTS (SELECT 1 FROM links WHERE key = asked)
"""
# This and _NEWEST select the fields of a Candidate. The window decides `sole`.
_BEST = f"""
    SELECT nodes.id, attempts.id, run_id, setup, started_us, min(node_seq) OVER peers = max(node_seq) OVER peers
    FROM (SELECT attempt_seq FROM links WHERE key = ? ORDER BY attempt_seq DESC LIMIT {MAX_TIES}) AS ties
    JOIN attempts ON attempts.seq = attempt_seq JOIN nodes ON nodes.seq = node_seq
    WINDOW peers AS (PARTITION BY run_id = ?)
    ORDER BY coalesce(run_id, '') = ? DESC, setup = ? DESC, started_us DESC, attempts.seq DESC LIMIT 1
"""
_NEWEST = """
    SELECT nodes.id, attempts.id, run_id, setup, started_us, 1
    FROM links JOIN attempts ON attempts.seq = attempt_seq JOIN nodes ON nodes.seq = node_seq
    WHERE links.key = ? ORDER BY attempt_seq DESC LIMIT 1
"""
_NEWEST_TIES = """
    SELECT nodes.id, attempts.id
    FROM (SELECT attempt_seq FROM links WHERE key = ? ORDER BY attempt_seq DESC LIMIT 32) AS ties
    JOIN attempts ON attempts.seq = attempt_seq JOIN nodes ON nodes.seq = node_seq
    WHERE coalesce(run_id, '') = ? ORDER BY attempt_seq
"""
_UNANSWERED = """
    SELECT key FROM nodes
    WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE node_seq = nodes.seq AND state = 'complete') AND key IN"""
_EARLIER = f"""
    SELECT id FROM links JOIN attempts ON attempts.seq = attempt_seq WHERE key = ? AND started_us < ?
    ORDER BY attempt_seq DESC LIMIT {MAX_TIES}
"""


class Candidate(NamedTuple):
    """An attempt that may be a request's parent."""

    node_id: str
    attempt_id: str
    run_id: str | None
    setup: int
    started_us: int
    sole: bool = True  # No other node has this key; within the asking run, if that run has it.


def add_links(connection: Connection, pairs: Sequence[tuple[int, int]]) -> None:
    """Store links, each given as (key, attempt seq)."""
    insert(connection, schema.links, pairs, keep_existing=True)


def known_keys(connection: Connection, keys: Sequence[int]) -> set[int]:
    """Those of the keys that some stored reply has."""
    if not is_sqlite(connection):
        return {key for (key,) in rows(connection, _KNOWN_IN_POSTGRES, [list(keys)])}
    return {key for (key,) in rows(connection, _KNOWN, [msgspec.json.encode(keys).decode()])}


def best_candidate(connection: Connection, key: int, run_id: str | None, setup: int) -> Candidate | None:
    """The attempt with this key. Ties go to the same run, then the same setup, then the newest."""
    candidates = rows(connection, _BEST, [key, run_id, run_id or "", setup])
    return Candidate(*candidates[0]) if candidates else None


def newest_ties(connection: Connection, key: int, run_id: str | None) -> list[tuple[str, str]]:
    """(node id, attempt id) for that run's attempts among the newest 32 with this key, oldest first."""
    return rows(connection, _NEWEST_TIES, [key, run_id or ""])


def unanswered(connection: Connection, node_keys: Iterable[str]) -> list[str]:
    """The keys of those nodes that are stored and have no complete attempt."""
    return [key for (key,) in select_in(connection, _UNANSWERED, node_keys)]


def attempts_with(connection: Connection, key: int, before_us: int) -> list[str]:
    """The ids of the attempts that have this key and started before that time, newest first."""
    return [attempt_id for (attempt_id,) in rows(connection, _EARLIER, [key, before_us])]


def newest_candidate(connection: Connection, key: int) -> Candidate | None:
    """The attempt with this key that was stored last."""
    candidates = rows(connection, _NEWEST, [key])
    return Candidate(*candidates[0]) if candidates else None
