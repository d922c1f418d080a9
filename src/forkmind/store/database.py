"""Connections and transactions. The database is made on first write; until then it reads as empty."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, Engine, QueuePool, create_engine, inspect, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable

from forkmind.errors import StoreError
from forkmind.store import schema
from forkmind.store.folder import check_format, create_folder, newer_version

__all__ = ["Connection", "Database", "engine_version", "get_fact", "set_fact"]

PATIENCE_S = 30.0


class _Engines(NamedTuple):
    reading: Engine
    writing: Engine


class Database:
    def __init__(self, folder: Path) -> None:
        check_format(folder)
        self.folder = folder
        self.path = folder / "history.db"
        self._lock = threading.Lock()
        self._engines: _Engines | None = None
        self._inode: int | None = None

    @property
    def exists(self) -> bool:
        return self._current_inode() is not None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained(), self._open(create=False).reading.connect() as connection:
            yield connection

    @contextmanager
    def write(self, patience_s: float = PATIENCE_S) -> Iterator[Connection]:
        """One transaction. Writers take turns, across processes; readers never wait for them."""
        with (
            self._explained(),
            self._open(create=True).writing.connect() as connection,
            _exclusive(connection, patience_s),
        ):
            yield connection

    def close(self) -> None:
        with self._lock:
            self._dispose()

    def _current_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _open(self, create: bool) -> _Engines:
        """Follows the file, so that calls are not recorded into a store that was deleted meanwhile."""
        with self._lock:
            inode = self._current_inode()
            if self._engines and inode == self._inode and (inode is not None or not create):
                return self._engines
            self._dispose()
            check_format(self.folder)
            if inode is None and not create:
                empty = _empty_engine()
                self._engines, self._inode = _Engines(empty, empty), None
                return self._engines
            if create:
                create_folder(self.folder)
            # Writers poll for their turn, since SQLite's own back-off starves them under load.
            self._engines = _Engines(_engine_for(self.path, PATIENCE_S), _engine_for(self.path, 0.004))
            try:
                self._migrate(self._engines.reading)
            except BaseException:
                self._dispose()
                raise
            self._inode = self._current_inode()
            return self._engines

    def _dispose(self) -> None:
        for engine in self._engines or ():
            engine.dispose()
        self._engines = None

    def _migrate(self, engine: Engine) -> None:
        with engine.connect() as connection:
            revision = _revision(connection)
            if revision == schema.REVISION:
                return
            if revision > schema.REVISION:
                raise newer_version(self.path)
            from forkmind.store.migrations import upgrade

            _when_free(connection, "PRAGMA journal_mode=WAL", PATIENCE_S)
            with _exclusive(connection, PATIENCE_S):
                upgrade(connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise StoreError(f"Cannot use {self.path}: {cause}. {_remedy(str(cause))}") from error
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise StoreError(f"Cannot use {self.path}: {error.strerror}. {_remedy('')}") from error


def _remedy(cause: str) -> str:
    if "locked" in cause:
        return "Another process is holding it; try again when that one has finished."
    if "malformed" in cause or "not a database" in cause:
        return "Restore it from a backup, or move it aside to start a new history."
    if "fts5" in cause or "tokenizer" in cause:
        return "Use a Python whose SQLite is 3.34 or newer and has FTS5."
    return "Check the free space and the folder's permissions, or set FORKMIND_DIR to another folder."


def _engine_for(path: Path, busy_timeout_s: float) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=busy_timeout_s, isolation_level=None, check_same_thread=False, cached_statements=512
        )
        # NORMAL syncs at checkpoints only: a commit survives kill -9, and a power cut cannot corrupt.
        _retry(connection, "PRAGMA synchronous=NORMAL", PATIENCE_S)
        connection.execute("PRAGMA journal_size_limit=33554432")
        connection.execute("PRAGMA wal_autocheckpoint=6000")
        connection.execute("PRAGMA cache_size=-8000")
        connection.execute("PRAGMA temp_store=MEMORY")
        return connection

    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1, pool_use_lifo=True)


def _empty_engine() -> Engine:
    """Each connection is a database of its own, so that no thread closes one that another is reading."""

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        for table in schema.metadata.tables.values():
            connection.execute(str(CreateTable(table).compile(dialect=engine.dialect)))
        return connection

    engine = create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1)
    return engine


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("alembic_version"):
        return ""
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or ""


def _retry(driver: sqlite3.Connection, statement: str, patience_s: float) -> None:
    deadline = time.monotonic() + patience_s
    while True:
        try:
            driver.execute(statement)
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() >= deadline:
                raise
            time.sleep(0.002)
        else:
            return


def _when_free(connection: Connection, statement: str, patience_s: float) -> None:
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    _retry(driver, statement, patience_s)


@contextmanager
def _exclusive(connection: Connection, patience_s: float) -> Iterator[None]:
    connection.rollback()
    with connection.begin():
        _when_free(connection, "BEGIN IMMEDIATE", patience_s)
        yield


def get_fact(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(schema.facts.c.value).where(schema.facts.c.name == name))
    return value


def set_fact(connection: Connection, name: str, value: str) -> None:
    connection.execute(schema.facts.delete().where(schema.facts.c.name == name))
    connection.execute(schema.facts.insert().values(name=name, value=value))


def engine_version() -> str:
    """Raises when this Python's SQLite cannot hold the search index."""
    try:
        with closing(sqlite3.connect(":memory:")) as probe:
            probe.execute("CREATE VIRTUAL TABLE probe USING fts5(text, tokenize='trigram')")
    except sqlite3.Error as error:
        raise StoreError(f"SQLite {sqlite3.sqlite_version} has no trigram index. {_remedy('fts5')}") from error
    return f"SQLite {sqlite3.sqlite_version}"
