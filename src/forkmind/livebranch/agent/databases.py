"""SQLite connections across a fork. Each child connects again, in the same object, to a copy of its own.

Swapping descriptors is not enough. SQLite also goes by path and by inode: it would refuse to write to a file
that has "moved", or delete the parent's write-ahead log on closing.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from forkmind.livebranch.agent.descriptors import Descriptor
from forkmind.livebranch.agent.heap import instances_of
from forkmind.livebranch.agent.link import BranchError

_MAGIC = b"SQLite format 3\0"
_PRAGMAS = ("busy_timeout", "cache_size", "foreign_keys", "recursive_triggers", "synchronous", "query_only")
_ATTRIBUTES = ("isolation_level", "row_factory", "text_factory", "autocommit")


@dataclass(frozen=True, kw_only=True)
class SqliteConnection:
    """One of the agent's open connections, with all that is needed to make it again."""

    connection: Any
    files: dict[str, str]  # By schema name.
    pragmas: dict[str, int]
    attributes: dict[str, Any]
    detect_types: int

    def real_paths(self) -> list[str]:
        return [os.path.realpath(path) for path in self.files.values()]


def survey(descriptors: list[Descriptor]) -> tuple[list[SqliteConnection], set[int]]:
    """Find the connections to database files, and the numbers of the descriptors that are theirs."""
    readable_files = [file for file in descriptors if file.kind == "file" and not file.only_writes]
    headers = {file: _header_of(file) for file in readable_files}
    may_have_database = any(header in (_MAGIC, b"") for header in headers.values())  # A new database is empty.
    connections = _open_connections() if may_have_database else []
    known_paths = set()
    for connection in connections:
        for path in connection.real_paths():
            known_paths |= {path, f"{path}-wal", f"{path}-shm"}
    foreign = [file for file in readable_files if headers[file] == _MAGIC and file.path not in known_paths]
    for file in foreign:
        if file.writes:
            raise BranchError(
                f"{file.path} is open in a SQLite library other than `sqlite3`. Close it before branching."
            )
    return connections, {file.number for file in readable_files if file.path in known_paths}


def _header_of(file: Descriptor) -> bytes | None:
    with suppress(OSError):  # Through the descriptor, since closing a second one would drop the process's locks.
        return os.pread(file.number, len(_MAGIC), 0)
    return None


def _open_connections() -> list[SqliteConnection]:
    sqlite3 = sys.modules.get("sqlite3")
    if not sqlite3:
        return []
    described = [_describe(sqlite3, connection) for connection in instances_of(sqlite3.Connection)]
    return [connection for connection in described if connection]


def _rows(sqlite3: Any, connection: Any, sql: str) -> list[Any]:
    """Run a statement, and return plain tuples whatever the connection's row factory is."""
    cursor = sqlite3.Cursor(connection)
    cursor.row_factory = None
    return list(cursor.execute(sql))


def _detect_types(sqlite3: Any, connection: Any) -> int:
    """Find out a connection's `detect_types`. It cannot be read, so a converter is tried that turns 1 into None."""
    converted = [(None,)]
    flags = 0
    sqlite3.converters["FORKMIND"] = lambda value: None
    try:
        if _rows(sqlite3, connection, 'SELECT 1 AS "a [forkmind]"') == converted:
            flags |= sqlite3.PARSE_COLNAMES
        with suppress(sqlite3.OperationalError):
            _rows(sqlite3, connection, "CREATE TEMP TABLE forkmind_probe (a forkmind DEFAULT 1)")
            # Python would open a transaction for a statement that starts with INSERT.
            _rows(sqlite3, connection, "WITH a AS (SELECT 1) INSERT INTO forkmind_probe DEFAULT VALUES")
            if _rows(sqlite3, connection, "SELECT a FROM forkmind_probe") == converted:
                flags |= sqlite3.PARSE_DECLTYPES
            _rows(sqlite3, connection, "DROP TABLE forkmind_probe")
        return flags
    finally:
        del sqlite3.converters["FORKMIND"]


def _describe(sqlite3: Any, connection: Any) -> SqliteConnection | None:
    """Note a connection's files and settings. Return None for one that is closed or only in memory."""
    try:
        in_transaction = connection.in_transaction
    except sqlite3.ProgrammingError:  # It is closed.
        return None
    attributes = {name: getattr(connection, name) for name in _ATTRIBUTES if hasattr(connection, name)}
    try:
        connection.text_factory = str
        files = {name: path for _, name, path in _rows(sqlite3, connection, "PRAGMA database_list") if path}
        if not files:
            return None
        if in_transaction or _pragma(sqlite3, connection, "locking_mode") != "normal" or "main" not in files:
            first_path = next(iter(files.values()))
            raise BranchError(
                f"The SQLite database {first_path} is in a transaction, "
                f"locked exclusively or attached to one in memory. Commit or close it first."
            )
        return SqliteConnection(
            connection=connection,
            files=files,
            pragmas={name: _pragma(sqlite3, connection, name) for name in _PRAGMAS},
            attributes=attributes,
            detect_types=_detect_types(sqlite3, connection),
        )
    except sqlite3.Error as error:
        raise BranchError(f"A SQLite connection cannot be carried into a child ({error}) Close it first.") from error
    finally:
        connection.text_factory = attributes["text_factory"]


def _pragma(sqlite3: Any, connection: Any, name: str) -> Any:
    return _rows(sqlite3, connection, f"PRAGMA {name}")[0][0]


def close(connections: list[SqliteConnection]) -> None:
    """Close the connections in a snapshot.

    Their descriptors must be dead already. Then SQLite cannot get the lock that it needs to tidy the files away.
    """
    for saved in connections:
        sys.modules["sqlite3"].Connection.close(saved.connection)


def reconnect(connections: list[SqliteConnection], own_path: Callable[[str], str]) -> None:
    """Open each connection object again in a child, on the child's own copies and with its old settings."""
    for saved in connections:
        connection = saved.connection
        base_class = sys.modules["sqlite3"].Connection  # The agent's subclass may have changed these methods.
        main_path = own_path(saved.files["main"])
        base_class.__init__(connection, main_path, detect_types=saved.detect_types, check_same_thread=False)
        for schema, path in saved.files.items():
            if schema != "main":
                base_class.execute(connection, "ATTACH ? AS ?", (own_path(path), schema))
        for name, value in saved.pragmas.items():
            base_class.execute(connection, f"PRAGMA {name} = {value}").close()
        for name, value in saved.attributes.items():
            setattr(connection, name, value)
