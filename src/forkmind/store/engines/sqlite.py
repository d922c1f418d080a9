"""SQLite, the default engine. The database is made on first write; until then it reads as empty.

A damaged database can be opened, so that programs still start and calls wait in the spool. Once the damage is known,
nothing more is written to the file.
"""

import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, Engine, NullPool, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable

from forkmind.errors import StoreError
from forkmind.store import schema
from forkmind.store.engines import sqlite_files
from forkmind.store.engines.revision import is_current
from forkmind.store.engines.sqlite_files import DATABASE, LOG, LOG_INDEX, REPLACEMENT, InUseError
from forkmind.store.folder import check_format, create_folder

if TYPE_CHECKING:
    from filelock import BaseFileLock

PATIENCE_S = 30.0
NO_ROOM_TO_REWRITE = "The disk has no room to rewrite"
_SCRUB_PATIENCE_S = 10.0
_WRITER_BUSY_TIMEOUT_S = 0.004  # Writers poll for their turn, since SQLite's own back-off starves them under load.
_MERGE_STEP_PAGES = 64
_SMALLEST_FILE_BYTES = 512  # One page of the smallest size.
_SIGNS_OF_DAMAGE = ("malformed", "not a database", "vtable constructor failed", "Could not decode to UTF-8")


class DamagedStoreError(StoreError):
    """The database's file is damaged."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged: {cause}. `forkmind repair` rebuilds it from what can be read, and keeps the old file."
        )


class DiskFullError(StoreError):
    """The disk has no room for a transaction, which was rolled back."""


class _Engines(NamedTuple):
    """SQLAlchemy's two pools of connections to one file."""

    reading: Engine
    writing: Engine


class Sqlite:
    """The database in a store's folder. `Database` says what its methods do."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / DATABASE
        self.name = str(self.path)
        self._lock = threading.Lock()
        self._engines: _Engines | None = None
        self._inode: int | None = None
        self._damage: object = None  # What is wrong with the open file, once that is known.

    @property
    def exists(self) -> bool:
        return self._status() is not None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with ExitStack() as stack:
            try:
                with self._explained():
                    connection = self._open(create=False).reading.connect()
            except (DamagedStoreError, InUseError) as error:
                connection = stack.enter_context(_failing_connection(error))
            else:
                stack.enter_context(self._explained())
                stack.enter_context(connection)
            yield connection

    @contextmanager
    def write(self, patience_s: float) -> Iterator[Connection]:
        with self._explained():
            engines = self._open(create=True)
            if self._damage:
                raise DamagedStoreError(self.path, self._damage)
            with engines.writing.connect() as connection, _exclusive(connection, patience_s):
                yield connection

    def note_damage(self, cause: object) -> None:
        """Write nothing more to the file that is open now."""
        self._damage = cause

    def disk_bytes(self) -> int:
        size = 0
        for name in (DATABASE, LOG, LOG_INDEX):
            with suppress(FileNotFoundError, NotADirectoryError):  # The log goes when its last writer does.
                size += (self.folder / name).stat().st_size
        return size

    def data_bytes(self) -> int:
        if not self.exists:
            return 0
        sql = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        with self._explained(), self._open(create=False).reading.connect() as connection:
            return int(connection.exec_driver_sql(sql).scalar_one())

    def scrub(self) -> str | None:
        """Rewrite the file and empty its log, since free pages and the gaps in used ones hold old text."""
        is_merged = self._merge_search_index()
        needed_bytes = self.data_bytes()
        has_room = is_merged and shutil.disk_usage(self.folder).free > needed_bytes
        is_rewritten = has_room and (self._rewrite_in_place() or self._rewrite_beside())
        is_log_empty = self.empty_log(_SCRUB_PATIENCE_S)
        again = "run `forkmind prune --older-than 1970-01-02`"
        if not is_rewritten:
            return (
                f"{NO_ROOM_TO_REWRITE} {self.path}, so it keeps its size and may keep traces of the text. "
                f"New calls reuse its space. Remove more, or free {needed_bytes / 1e6:,.0f} MB, stop the servers and "
                f"{again}."
            )
        if not is_log_empty:
            return (
                f"Another process is reading {self.path}, so the text is still in its files. "
                f"When that has finished, {again} to rewrite them."
            )
        return None

    def empty_log(self, patience_s: float) -> bool:
        """Move the write-ahead log into the database, and give its space back. False if a reader keeps it in use."""
        with self._explained(), closing(sqlite_files.connect(self.path, timeout=_SCRUB_PATIENCE_S)) as driver:
            driver.execute("SELECT count(*) FROM sqlite_master").fetchall()
            driver.execute(f"PRAGMA busy_timeout={int(patience_s * 1000)}")
            return _empty_the_log(driver, patience_s)

    def is_open_elsewhere(self) -> bool:
        """Whether another process, or another `Sqlite` in this one, is connected."""
        self.close()
        try:
            sqlite_files.FolderLock(self.folder, exclusive=True).release()
        except OSError:
            return True
        return os.name == "nt"  # It cannot tell.

    def _merge_search_index(self) -> bool:
        """Merge the index into one segment, which drops the terms of deleted texts. False if the disk is too full.

        Each step is a transaction, to keep the log small: https://sqlite.org/fts5.html#the_merge_command.
        """
        pages = -_MERGE_STEP_PAGES  # A negative number begins the merge, and a positive one goes on with it.
        try:
            while True:
                self.empty_log(patience_s=0)
                with self.write(PATIENCE_S) as connection:
                    driver = _driver(connection)
                    driver.execute("PRAGMA secure_delete=ON").fetchall()
                    changes_before = driver.total_changes
                    driver.execute("INSERT INTO trigrams (trigrams, rank) VALUES ('merge', ?)", [pages])
                    is_done = driver.total_changes - changes_before < 2
                if is_done:
                    return True
                pages = _MERGE_STEP_PAGES
        except DiskFullError:
            return False

    def _rewrite_in_place(self) -> bool:
        """Others can stay connected, but it takes room for two copies: a temporary one, and one in the log."""
        try:
            with (
                self._explained(),
                closing(sqlite_files.connect(self.path, timeout=_SCRUB_PATIENCE_S)) as driver,
            ):
                driver.execute("PRAGMA secure_delete=ON")
                _retry(driver, "VACUUM", PATIENCE_S)
        except DiskFullError:
            self.empty_log(patience_s=0)
            return False
        return True

    def _rewrite_beside(self) -> bool:
        """It takes room for one copy, but nobody else may be connected."""
        copy = self.folder / f"{DATABASE}.partial"
        self.close()
        try:
            with self._explained(), sqlite_files.sole_use(self.folder):
                try:
                    copy.unlink(missing_ok=True)
                    with closing(sqlite3.connect(self.path, isolation_level=None)) as driver:
                        driver.execute("VACUUM INTO ?", [str(copy)])
                    with closing(sqlite3.connect(copy, isolation_level=None)) as driver:
                        driver.execute("PRAGMA journal_mode=WAL")
                    shutil.copymode(self.path, copy)
                    sqlite_files.replace_database(self.folder, copy)
                finally:
                    copy.unlink(missing_ok=True)
        except (DiskFullError, InUseError):
            return False
        return True

    def checkpoint(self) -> None:
        """Moves what it can of the log into the database, and waits for nobody."""
        if self._damage:
            return
        with self.read() as connection:
            _driver(connection).execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def copy_to(self, folder: Path) -> None:
        with (
            self._explained(),
            self._open(create=False).reading.connect() as connection,
            closing(sqlite3.connect(folder / self.path.name)) as target,
        ):
            _driver(connection).backup(target)

    def close(self) -> None:
        with self._lock:
            self._dispose()

    def _status(self) -> os.stat_result | None:
        try:
            return self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _open(self, create: bool) -> _Engines:
        """The engines for the file that is at the path now.

        They are opened anew when it changes, so that calls are not recorded into a store that was deleted meanwhile.
        """
        with self._lock:
            status = self._status()
            if status and status.st_size < _SMALLEST_FILE_BYTES:
                status = self._status_once_made()
            inode = status.st_ino if status else None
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
            if inode is None:
                self._make_file()
            else:
                self._check_before_opening()
            self._engines = _Engines(
                reading=_engine_for(self.path, PATIENCE_S),
                writing=_engine_for(self.path, _WRITER_BUSY_TIMEOUT_S),
            )
            try:
                with self._explained():
                    self._migrate(self._engines.reading)
            except BaseException:
                self._dispose()
                raise
            status = self._status()
            self._inode = status.st_ino if status else None
            return self._engines

    def _making(self) -> "BaseFileLock":
        """The lock that is held while a new file is still empty."""
        from filelock import FileLock  # Slow to import, and seldom needed.

        return FileLock(self.folder / f"{DATABASE}.lock")

    def _make_file(self) -> None:
        """Make the file with its first page, so that an empty one is always one that was cut."""
        with self._making():
            if self.exists:
                return
            try:
                with closing(sqlite_files.connect(self.path, timeout=PATIENCE_S)) as driver:
                    _retry(driver, "PRAGMA journal_mode=WAL", PATIENCE_S)
            except sqlite3.Error:
                if (status := self._status()) and status.st_size < _SMALLEST_FILE_BYTES:
                    self.path.unlink()
                raise

    def _status_once_made(self) -> os.stat_result | None:
        """Refuse a file that stays empty. SQLite would take it for a new database, and delete its log."""
        with self._making():
            status = self._status()
        if status and status.st_size < _SMALLEST_FILE_BYTES:
            raise DamagedStoreError(self.path, "it is not a database, having been cut to nothing or nearly so")
        return status

    def _check_before_opening(self) -> None:
        if (self.folder / REPLACEMENT).exists():
            raise DamagedStoreError(self.path, "it was being replaced when that was interrupted")
        if self._has_log():  # A connection that can write would move it into the file, even after failing.
            with closing(sqlite_files.connect(self.path, read_only=True, timeout=PATIENCE_S)) as reader:
                try:
                    reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
                except sqlite3.Error as error:
                    if _is_damage(error):
                        raise DamagedStoreError(self.path, error) from error

    def _has_log(self) -> bool:
        try:
            return (self.folder / LOG).stat().st_size > 0
        except OSError:
            return False

    def _dispose(self) -> None:
        with ExitStack() as stack:
            if self._engines and self._damage and self._has_log():
                # The last connection to close moves the log into the file, unless it can only read.
                with suppress(sqlite3.Error, StoreError):
                    reader = stack.enter_context(closing(sqlite_files.connect(self.path, read_only=True)))
                    reader.execute("SELECT count(*) FROM sqlite_master").fetchall()
            for engine in self._engines or ():
                engine.dispose()
        self._engines = None
        self._damage = None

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
            if _is_damage(cause):
                self.note_damage(cause)
                raise DamagedStoreError(self.path, cause) from error
            kind = DiskFullError if "disk is full" in str(cause) else StoreError
            raise kind(f"Cannot use {self.path}: {cause}. {_remedy(str(cause))}") from error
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


def _is_damage(error: object) -> bool:
    return any(sign in str(error) for sign in _SIGNS_OF_DAMAGE)


@contextmanager
def _failing_connection(reason: StoreError) -> Iterator[Connection]:
    """A connection to a database without tables, whose every query fails for that reason."""
    try:
        with create_engine("sqlite://", poolclass=NullPool).connect() as connection:
            yield connection
    except (DBAPIError, sqlite3.Error):
        raise reason from reason.__cause__


def _remedy(cause: str) -> str:
    if "locked" in cause:
        return "Another process is holding it; try again when that one has finished."
    if "readonly" in cause:
        return "SQLite writes beside the file even to read it. Make the folder writable, or use a copy of it."
    if "fts5" in cause or "tokenizer" in cause:
        return "Use a Python whose SQLite is 3.34 or newer and has FTS5."
    return "Check the free space and the folder's permissions, or set FORKMIND_DIR to another folder."


def _engine_for(path: Path, busy_timeout_s: float) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite_files.connect(path, timeout=busy_timeout_s, check_same_thread=False, cached_statements=512)
        # NORMAL syncs at checkpoints only: a commit survives kill -9, and a power cut cannot corrupt.
        try:
            _retry(connection, "PRAGMA synchronous=NORMAL", PATIENCE_S)
        except sqlite3.Error:
            connection.close()
            raise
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


def _empty_the_log(driver: sqlite3.Connection, patience_s: float) -> bool:
    deadline = time.monotonic() + patience_s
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
