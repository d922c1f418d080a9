"""A store's database, on either engine: connections, transactions, and its own small facts."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection

from forkmind.errors import InputError
from forkmind.store import schema
from forkmind.store.engines.sqlite import PATIENCE_S, Sqlite, engine_version
from forkmind.store.folder import check_format
from forkmind.store.raw_sql import rows

__all__ = ["PATIENCE_S", "Connection", "Database", "engine_version", "get_fact", "set_fact"]


class _Engine(Protocol):
    """What SQLite and PostgreSQL each do for a Database."""

    name: str  # As it may be shown.

    @property
    def exists(self) -> bool: ...

    def read(self) -> AbstractContextManager[Connection]: ...

    def write(self, patience_s: float) -> AbstractContextManager[Connection]: ...

    def disk_bytes(self) -> int:
        """The space that it takes on disk."""

    def data_bytes(self) -> int:
        """The part of its size that removing history makes smaller."""

    def scrub(self) -> str | None:
        """Leave no trace of deleted rows. Returns a sentence on where one may remain, or None."""

    def copy_to(self, folder: Path) -> None:
        """Copy one moment of it into a SQLite database in that folder."""

    def close(self) -> None: ...


class Database:
    """The database of one store. Nothing is opened or made until it is first read or written."""

    def __init__(self, folder: Path, url: str | None = None) -> None:
        """With a URL the history is in PostgreSQL, and the folder holds only what belongs to this host."""
        check_format(folder)
        self.folder = folder
        self.is_remote = url is not None
        self.engine: _Engine = Sqlite(folder) if url is None else _postgres(url)

    @property
    def exists(self) -> bool:
        return self.engine.exists

    @property
    def passed_over(self) -> str | None:
        """A warning if the folder has a history of its own, which is not the one in use."""
        if not self.is_remote:
            return None
        local = Sqlite(self.folder)
        if not local.exists:
            return None
        return (
            f"FORKMIND_DATABASE_URL names {self.engine.name}, so {local.path} is passed over. "
            "Unset the variable to use that file, or move the file aside once you have imported it."
        )

    def read(self) -> AbstractContextManager[Connection]:
        """A connection for reading. A store that does not exist yet reads as empty."""
        return self.engine.read()

    def write(self, patience_s: float = PATIENCE_S) -> AbstractContextManager[Connection]:
        """One transaction. Writers take turns, across processes and hosts; readers never wait for them."""
        return self.engine.write(patience_s)

    def close(self) -> None:
        self.engine.close()


def _postgres(url: str) -> _Engine:
    try:
        from forkmind.store.engines.postgres import Postgres
    except ImportError as error:
        raise InputError(
            "FORKMIND_DATABASE_URL needs psycopg. Install it with `pip install 'psycopg[binary]'`."
        ) from error
    return Postgres(url)


def get_fact(connection: Connection, name: str) -> str | None:
    """One of the small named values that the store keeps for itself."""
    values = rows(connection, "SELECT value FROM facts WHERE name = ?", [name])
    return values[0][0] if values else None


def set_fact(connection: Connection, name: str, value: str) -> None:
    connection.execute(schema.facts.delete().where(schema.facts.c.name == name))
    connection.execute(schema.facts.insert().values(name=name, value=value))
