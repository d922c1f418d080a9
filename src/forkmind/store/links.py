"""The index that finds a request's parent."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from forkmind.store import schema
from forkmind.store.raw_sql import insert, is_sqlite, rows, select_in

# Bounds the work per call when a great many attempts gave the same reply to the same history.
MAX_TIES = 1000

_KNOWN = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM links WHERE links.key = json_each.value)"
_KNOWN_IN_POSTGRES = "SELECT one FROM unnest(?::bigint[]) AS one WHERE EXISTS (SELECT 1 FROM links WHERE key = one)"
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
    node_id: str
    attempt_id: str
    run_id: str | None
    setup: int
    started_us: int
    sole: bool = True  # No other node has this key; within the asking run, if that run has it.


def add_links(connection: Connection, pairs: Sequence[tuple[int, int]]) -> None:
    insert(connection, schema.links, pairs, keep_existing=True)


def known_keys(connection: Connection, keys: Sequence[int]) -> set[int]:
    if not is_sqlite(connection):
        return {key for (key,) in rows(connection, _KNOWN_IN_POSTGRES, [list(keys)])}
    return {key for (key,) in rows(connection, _KNOWN, [msgspec.json.encode(keys).decode()])}


def best_candidate(connection: Connection, key: int, run_id: str | None, setup: int) -> Candidate | None:
    """Ties go to the same run, then the same setup, then the newest."""
    found = rows(connection, _BEST, [key, run_id, run_id or "", setup])
    return Candidate(*found[0]) if found else None


def newest_ties(connection: Connection, key: int, run_id: str | None) -> list[tuple[str, str]]:
    """A few of that run's nodes and attempts with this key, oldest first."""
    return rows(connection, _NEWEST_TIES, [key, run_id or ""])


def unanswered(connection: Connection, node_keys: Iterable[str]) -> list[str]:
    """Those that are stored, without a complete attempt."""
    return [key for (key,) in select_in(connection, _UNANSWERED, node_keys)]


def attempts_with(connection: Connection, key: int, before_us: int) -> list[str]:
    """The ids of the attempts that have this key, newest first."""
    return [found for (found,) in rows(connection, _EARLIER, [key, before_us])]


def newest_candidate(connection: Connection, key: int) -> Candidate | None:
    found = rows(connection, _NEWEST, [key])
    return Candidate(*found[0]) if found else None
