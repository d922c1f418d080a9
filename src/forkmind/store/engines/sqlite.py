"""SQLite, the default engine. The database is made on first write; until then it reads as empty."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, Engine, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable

from forkmind.errors import StoreError
from forkmind.store import schema
from forkmind.store.engines.revision import is_current
from forkmind.store.folder import check_format, create_folder

PATIENCE_S = 30.0
_SCRUB_PATIENCE_S = 10.0
_WRITER_BUSY_TIMEOUT_S = 0.004  # Writers poll for their turn, since SQLite's own back-off starves them under load.


class _Engines(NamedTuple):
    """SQLAlchemy's two pools of connections to one file."""

    reading: Engine
    writing: Engine


class Sqlite:
    """The database in a store's folder. `Database` says what its methods do."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "history.db"
        self.name = str(self.path)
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
    def write(self, patience_s: float) -> Iterator[Connection]:
        with (
            self._explained(),
            self._open(create=True).writing.connect() as connection,
            _exclusive(connection, patience_s),
        ):
            yield connection

    def disk_bytes(self) -> int:
        size = 0
        for path in self.folder.glob(f"{self.path.name}*"):
            with suppress(FileNotFoundError):  # The log goes when its last writer does.
                size += path.stat().st_size
        return size

    def data_bytes(self) -> int:
        if not self.exists:
            return 0
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        with self.read() as connection:
            return int(connection.exec_driver_sql(sql).scalar_one())

    def scrub(self) -> str | None:
        """Rewrite the file and empty its log, since free pages and the gaps in used ones hold old text."""
        with (
            self._explained(),
            closing(sqlite3.connect(self.path, timeout=_SCRUB_PATIENCE_S, isolation_level=None)) as driver,
        ):
            driver.execute("PRAGMA secure_delete=ON")
            _retry(driver, "VACUUM", PATIENCE_S)
            if _empty_the_log(driver):
                return None
        return (
            f"Another process is reading {self.path}, so the text is still in its files. "
            "When that has finished, run `forkmind prune --older-than 1970-01-02` to rewrite them."
        )

    def checkpoint(self) -> None:
        """Moves what it can of the log into the database, and waits for nobody."""
        with self.read() as connection:
            _driver(connection).execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def copy_to(self, folder: Path) -> None:
        with self.read() as connection, closing(sqlite3.connect(folder / self.path.name)) as target:
            _driver(connection).backup(target)

    def close(self) -> None:
        with self._lock:
            self._dispose()

    def _current_inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _open(self, create: bool) -> _Engines:
        """The engines for the file that is at the path now.

        They are opened anew when it changes, so that calls are not recorded into a store that was deleted meanwhile.
        """
        with self._lock:
            inode = self._current_inode()
            must_create = create and inode is None
            if self._engines and inode == self._inode and not must_create:
                return self._engines
            self._dispose()
            check_format(self.folder)
            if inode is None and not create:
                empty = _empty_engine()
                self._engines = _Engines(reading=empty, writing=empty)
                self._inode = None
                return self._engines
            if create:
                create_folder(self.folder)
            self._engines = _Engines(
                reading=_engine_for(self.path, PATIENCE_S),
                writing=_engine_for(self.path, _WRITER_BUSY_TIMEOUT_S),
            )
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
            if is_current(connection, self.path):
                return
            _retry(_driver(connection), "PRAGMA journal_mode=WAL", PATIENCE_S)
            with _exclusive(connection, PATIENCE_S):
                has_tables = connection.exec_driver_sql("SELECT count(*) FROM sqlite_master").scalar()
                if has_tables:
                    from forkmind.store.migrations import upgrade  # Alembic is slow to import.

                    upgrade(connection)
                else:
                    _create(connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the driver's and the file system's errors into a StoreError with a remedy."""
        try:
            yield
        except (DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise StoreError(f"Cannot use {self.path}: {cause}. {_remedy(str(cause))}") from error
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise StoreError(f"Cannot use {self.path}: {error.strerror}. {_remedy('')}") from error


def _create(connection: Connection) -> None:
    """Create what the migrations would build, which a test holds equal.

    Importing Alembic to run them would delay the first call.
    """
    schema.metadata.create_all(connection, checkfirst=False)
    for statement in (
        "INSERT INTO counters VALUES (0, 0, 0, 0)",
        "CREATE VIRTUAL TABLE trigrams USING fts5"
        "(text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')",
        "CREATE VIRTUAL TABLE trigram_terms USING fts5vocab(trigrams, instance)",
        "CREATE TABLE alembic_version "
        "(version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))",
        f"INSERT INTO alembic_version VALUES ('{schema.REVISION}')",
    ):
        connection.exec_driver_sql(statement)


def _remedy(cause: str) -> str:
    if "locked" in cause:
        return "Another process is holding it; try again when that one has finished."
    if "malformed" in cause or "not a database" in cause:
        return "Restore it from a backup, or move it aside to start a new history."
    if "readonly" in cause:
        return "SQLite writes beside the file even to read it. Make the folder writable, or use a copy of it."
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
    """An engine with empty tables, for reading a store that does not exist yet.

    Each connection is a database of its own, so that no thread closes one that another is reading.
    """

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        for table in schema.metadata.tables.values():
            connection.execute(str(CreateTable(table).compile(dialect=engine.dialect)))
        return connection

    engine = create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1)
    return engine


def _retry(driver: sqlite3.Connection, statement: str, patience_s: float) -> None:
    """Run a statement, again and again while another connection holds the lock."""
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


def _empty_the_log(driver: sqlite3.Connection) -> bool:
    """Move the write-ahead log into the database, and truncate it. False if a reader keeps it in use."""
    deadline = time.monotonic() + _SCRUB_PATIENCE_S
    while True:
        is_busy, _, _ = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not is_busy:
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)


def _driver(connection: Connection) -> sqlite3.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver


@contextmanager
def _exclusive(connection: Connection, patience_s: float) -> Iterator[None]:
    """A transaction that holds the write lock from its start."""
    connection.rollback()
    with connection.begin():
        _retry(_driver(connection), "BEGIN IMMEDIATE", patience_s)
        yield


def engine_version() -> str:
    """SQLite's name and version. Raises when this Python's SQLite cannot hold the search index."""
    try:
        with closing(sqlite3.connect(":memory:")) as probe:
            probe.execute("CREATE VIRTUAL TABLE probe USING fts5(text, tokenize='trigram')")
    except sqlite3.Error as error:
        raise StoreError(f"SQLite {sqlite3.sqlite_version} has no trigram index. {_remedy('fts5')}") from error
    return f"SQLite {sqlite3.sqlite_version}"
