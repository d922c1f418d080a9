"""The table of what was removed. It holds ids, and none of the text."""

from collections.abc import Collection, Iterable
from typing import Literal, get_args

from sqlalchemy import Connection

from forkmind.store.raw_sql import insert, select_in
from forkmind.store.schema import removals

Kind = Literal["run", "node", "attempt", "other-call"]
KINDS = get_args(Kind)


def add(connection: Connection, kind: Kind, ids: Collection[str], removed_us: int) -> None:
    insert(connection, removals, [(kind, removed_id, removed_us) for removed_id in ids], keep_existing=True)


def put_back(connection: Connection, rows: Iterable[tuple[str, str, int]]) -> None:
    """Store whole rows that were read from a damaged store."""
    insert(connection, removals, list(rows), keep_existing=True)


def among(connection: Connection, kind: Kind, ids: Collection[str]) -> set[str]:
    """Those of these ids that were removed once. They may have been stored again since."""
    found = select_in(connection, f"SELECT id FROM removals WHERE kind = '{kind}' AND id IN", ids)
    return {removed_id for (removed_id,) in found}
