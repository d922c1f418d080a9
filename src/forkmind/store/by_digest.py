"""Finding a piece of a request or a file's content by its SHA-256."""

from collections.abc import Collection

from sqlalchemy import Connection

from forkmind.store.packing import unpack
from forkmind.store.raw_sql import select_in

_SOURCES = ("blobs WHERE NOT is_group AND digest IN", "file_contents WHERE digest IN")


def stored_among(connection: Connection, digests: Collection[bytes]) -> set[bytes]:
    found: set[bytes] = set()
    for source in _SOURCES:
        found.update(digest for (digest,) in select_in(connection, f"SELECT digest FROM {source}", digests))
    return found


def read(connection: Connection, digest: bytes) -> bytes | None:
    for source in _SOURCES:
        for (packed,) in select_in(connection, f"SELECT data FROM {source}", [digest]):
            return unpack(packed)
    return None
