"""The table of what has arrived of a push or a pull that is not complete yet."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, func, select

from forkmind.store.packing import pack, unpack
from forkmind.store.raw_sql import insert, slices
from forkmind.store.schema import staged_parts

LIFETIME_US = 24 * 3600 * 1_000_000

_ROW_BYTES = 200  # About what a row's other columns and its index entry take.
_SLICE = 500
_columns = staged_parts.c


def add(connection: Connection, run_id: str, parts_by_digest: Mapping[bytes, bytes], now_us: int) -> None:
    new_rows = [(run_id, digest, now_us, pack(data)) for digest, data in parts_by_digest.items()]
    insert(connection, staged_parts, new_rows, keep_existing=True)


def digests_of_run(connection: Connection, run_id: str) -> set[bytes]:
    return set(connection.scalars(select(_columns.digest).where(_columns.run_id == run_id)))


def read(connection: Connection, run_id: str, digest: bytes) -> bytes | None:
    packed = connection.scalar(select(_columns.data).where(_columns.run_id == run_id, _columns.digest == digest))
    return None if packed is None else unpack(packed)


def stored_bytes(connection: Connection) -> int:
    return int(connection.scalar(select(func.sum(func.length(_columns.data) + _ROW_BYTES))) or 0)


def remove_of_runs(connection: Connection, run_ids: Collection[str]) -> None:
    for batch in slices(list(run_ids), _SLICE):
        connection.execute(staged_parts.delete().where(_columns.run_id.in_(batch)))


def remove_expired(connection: Connection, now_us: int) -> int:
    """Returns how many parts had expired."""
    return connection.execute(staged_parts.delete().where(_columns.staged_us < now_us - LIFETIME_US)).rowcount


def remove_all(connection: Connection) -> None:
    connection.execute(staged_parts.delete())
