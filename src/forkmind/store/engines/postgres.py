"""PostgreSQL, for servers that share a history. Writers take turns on an advisory lock, so ids follow commit order.

A pooler such as PgBouncer may give each transaction another session. So nothing here outlasts its transaction: no
prepared statement, lock, setting or cursor.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, create_engine, select
from sqlalchemy.exc import DBAPIError

from forkmind.errors import DatabaseAwayError, InputError, StoreError
from forkmind.store import schema
from forkmind.store.engines.sqlite import PATIENCE_S, Sqlite
from forkmind.store.folder import newer_version
from forkmind.store.raw_sql import insert, rows
from forkmind.store.search.passages import index_texts

_LOCK = int.from_bytes(b"ForkMind") >> 1
_MIGRATION_PATIENCE_S = 600
_TABLES = (*schema.metadata.tables, "trigrams")
# A host that has gone is noticed within seconds. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "client_encoding": "UTF8",
    "application_name": "forkmind",
}
_TAKE_TURN = f"""
    SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = '5min';
    SELECT pg_advisory_xact_lock({_LOCK}); SET LOCAL lock_timeout = 0
"""
# An administrator may have installed pg_trgm in any schema. Only making the index needs that on the path.
_REACH_PG_TRGM = """
    SELECT set_config('search_path', current_setting('search_path') || ', ' || extnamespace::regnamespace, true)
    FROM pg_extension WHERE extname = 'pg_trgm' AND current_schema() IS NOT NULL
"""
# Hosts put this into their pooler's URL for Prisma's sake, and libpq refuses it.
_POOLER_OPTION = re.compile(r"(?<=[?&])pgbouncer=\w*(&|$)")


def _options(url: str) -> dict[str, Any]:
    """The connection options in a URL. SQLAlchemy's form of it, with `+driver`, is accepted."""
    url = _POOLER_OPTION.sub("", url.strip())
    scheme = re.match(r"postgres(ql)?(\+\w+)?://", url)
    if scheme:
        with suppress(psycopg.ProgrammingError):  # Its message would quote the password.
            return conninfo_to_dict("postgresql://" + url[scheme.end() :])
    raise InputError(
        "FORKMIND_DATABASE_URL is not a PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST/DATABASE, "
        "with any @ or / in the password percent-encoded."
    )


def _without_password(value: object) -> str:
    """A host or a database name that is safe to show. An unescaped @ or / puts part of the password into these."""
    return str(value).rpartition("@")[2]


class Postgres:
    """A PostgreSQL database, migrated on first use. `Database` says what its methods do."""

    exists = True

    def __init__(self, url: str) -> None:
        options = _DEFAULTS | _options(url)
        host = _without_password(options.get("host", "localhost"))
        database_name = _without_password(options.get("dbname", ""))
        self.name = f"the PostgreSQL database {database_name} at {host}"
        pool: dict[str, Any] = {
            "creator": lambda: psycopg.connect(**options, prepare_threshold=None),  # type: ignore[arg-type]
            "pool_pre_ping": True,
            "pool_use_lifo": True,
            "pool_size": 4,
            "max_overflow": -1,
        }
        self._reading = create_engine("postgresql+psycopg://", isolation_level="AUTOCOMMIT", **pool)
        self._writing = create_engine("postgresql+psycopg://", isolation_level="READ COMMITTED", **pool)
        self._migrating = threading.Lock()
        self._migrated = False

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained(), self._reading.connect() as connection, _dropped_if_broken(connection):
            yield connection

    @contextmanager
    def write(self, patience_s: float) -> Iterator[Connection]:
        with self._explained(), self._in_turn(patience_s) as connection:
            yield connection

    @contextmanager
    def _in_turn(self, patience_s: float) -> Iterator[Connection]:
        """A transaction that holds the writers' lock from its start."""
        with (
            self._writing.begin() as connection,
            _dropped_if_broken(connection),
            connection.connection.cursor() as cursor,  # type: ignore[attr-defined]
        ):
            lock_timeout_ms = max(100, patience_s * 1000)  # To PostgreSQL, 0 means for ever.
            cursor.execute(_TAKE_TURN % lock_timeout_ms)
            yield connection

    def _migrate(self) -> None:
        with self._migrating:
            with self._reading.connect() as connection:
                current = self._migrated or self._is_current(connection)
                [(encoding,)] = rows(connection, "SHOW server_encoding")
            if encoding != "UTF8":
                raise StoreError(f"Cannot use {self.name}: it is in {encoding}. Create it with ENCODING 'UTF8'.")
            if not current:
                from forkmind.store.migrations import upgrade

                with self._in_turn(_MIGRATION_PATIENCE_S) as connection:
                    version_table = _version_table(connection)
                    rows(connection, _REACH_PG_TRGM)
                    upgrade(connection, version_table)  # Nothing is left to do for whoever comes second.
            self._migrated = True

    def _is_current(self, connection: Connection) -> bool:
        """Whether the database has this version's schema. Raises if a newer version wrote it."""
        version_table = _version_table(connection)
        if not _has_table(connection, version_table):
            return False
        [(revision,)] = rows(connection, f"SELECT coalesce(max(version_num), '') FROM {version_table}")
        if revision > schema.REVISION:
            raise newer_version(self.name.capitalize())
        return bool(revision == schema.REVISION)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Migrate if that is still to do, and turn the driver's errors into a StoreError with a remedy."""
        try:
            if not self._migrated:
                self._migrate()
            yield
        except (DBAPIError, psycopg.Error) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            first_line = str(cause).strip().partition("\n")[0].rstrip(".")
            error_type = DatabaseAwayError if isinstance(cause, psycopg.OperationalError) else StoreError
            raise error_type(f"Cannot use {self.name}: {first_line}. {_remedy(cause)}") from None

    def disk_bytes(self) -> int:
        return self._total("SELECT pg_total_relation_size('{}')")

    def data_bytes(self) -> int:
        """The size of the rows, since PostgreSQL's files never shrink."""
        return self._total("SELECT coalesce(sum(pg_column_size(whole_row)), 0) FROM {} AS whole_row")

    def _total(self, sql: str) -> int:
        """The sum of a query's one value over all tables. `{}` stands for the table."""
        with self.read() as connection:
            return sum(int(rows(connection, sql.format(table))[0][0]) for table in _TABLES)

    def scrub(self) -> str | None:
        with self.read() as connection:
            connection.exec_driver_sql(f"VACUUM {', '.join(_TABLES)}")
        return "PostgreSQL may keep the text in free pages, its write-ahead log and its backups."

    def copy_to(self, folder: Path) -> None:
        with (
            self._explained(),
            self._writing.connect().execution_options(isolation_level="REPEATABLE READ", yield_per=200) as source,
            closing(Sqlite(folder)) as copy,
            copy.write(PATIENCE_S) as target,
        ):
            target.execute(schema.counters.delete())
            for table in schema.metadata.tables.values():
                for batch in source.execute(select(table)).partitions():
                    insert(target, table, batch)
                    if table is schema.passages:
                        index_texts(target, [(row.id, row.text) for row in batch])

    def close(self) -> None:
        self._reading.dispose()
        self._writing.dispose()


@contextmanager
def _dropped_if_broken(connection: Connection) -> Iterator[None]:
    """Tell SQLAlchemy when a raw statement loses the connection. Otherwise its rollback fails, with a traceback."""
    driver_connection: Any = connection.connection.driver_connection
    try:
        yield
    finally:
        if driver_connection.closed:
            connection.invalidate()


def _version_table(connection: Connection) -> str:
    """The table that holds the schema's revision.

    Alembic's usual name is left to other applications, except in a history that was made under that name.
    """
    # Asked in this order, since another server may make both tables between the two questions.
    has_history = _has_table(connection, "tool_uses") and _has_table(connection, "mentions")
    if has_history and not _has_table(connection, "forkmind_version"):
        return "alembic_version"
    return "forkmind_version"


def _has_table(connection: Connection, name: str) -> bool:
    sql = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
    return bool(rows(connection, sql, [name]))


def _remedy(cause: BaseException | None) -> str:
    if isinstance(cause, psycopg.errors.LockNotAvailable):
        return "Another process is holding it; try again when that one has finished."
    if "gin_trgm_ops" in str(cause):
        return "Have its administrator grant ForkMind's user USAGE on the schema that holds pg_trgm."
    if "pg_trgm" in str(cause):
        return "Have its administrator run CREATE EXTENSION pg_trgm there."
    if isinstance(cause, psycopg.errors.InsufficientPrivilege | psycopg.errors.DuplicateTable):
        return "Give ForkMind an empty database that its user owns."
    return "Check FORKMIND_DATABASE_URL, and that the server is running."
