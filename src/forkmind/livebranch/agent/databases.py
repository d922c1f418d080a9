"""SQLite connections across a fork. Each child connects again, in the same object, to a copy of its own.

Swapping descriptors is not enough. SQLite also goes by path and by inode: it would refuse to write to a file
that has "moved", or delete the parent's write-ahead log on closing.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from forkmind.livebranch.agent.descriptors import Descriptor
from forkmind.livebranch.agent.heap import instances_of
from forkmind.livebranch.agent.link import BranchError

_MAGIC = b"SQLite format 3\0"
_PRAGMAS = ("busy_timeout", "cache_size", "foreign_keys", "recursive_triggers", "synchronous", "query_only")
_ATTRIBUTES = ("isolation_level", "row_factory", "text_factory", "autocommit")


class Connected(NamedTuple):
    connection: Any
    files: dict[str, str]  # By schema name.
    pragmas: dict[str, int]
    attributes: dict[str, Any]
    detect_types: int


def _start_of(one: Descriptor) -> bytes | None:
    with suppress(OSError):  # Through the descriptor, since closing a second one would drop the process's locks.
        return os.pread(one.number, len(_MAGIC), 0)
    return None


def _rows(module: Any, connection: Any, sql: str) -> list[Any]:
    cursor = module.Cursor(connection)
    cursor.row_factory = None
    return list(cursor.execute(sql))


def _detect_types(module: Any, connection: Any) -> int:
    """The setting cannot be read, so its effects are tried."""
    module.converters["FORKMIND"] = lambda value: None
    try:
        found: int = module.PARSE_COLNAMES * (_rows(module, connection, 'SELECT 1 AS "a [forkmind]"') == [(None,)])
        with suppress(module.OperationalError):
            _rows(module, connection, "CREATE TEMP TABLE forkmind_probe (a forkmind DEFAULT 1)")
            _rows(module, connection, "WITH a AS (SELECT 1) INSERT INTO forkmind_probe DEFAULT VALUES")
            found |= module.PARSE_DECLTYPES * (_rows(module, connection, "SELECT a FROM forkmind_probe") == [(None,)])
            _rows(module, connection, "DROP TABLE forkmind_probe")
        return found
    finally:
        del module.converters["FORKMIND"]


def _described(module: Any, connection: Any) -> Connected | None:
    try:
        in_transaction = connection.in_transaction
    except module.ProgrammingError:  # It is closed.
        return None
    attributes = {name: getattr(connection, name) for name in _ATTRIBUTES if hasattr(connection, name)}
    try:
        connection.text_factory = str
        files = {name: path for _, name, path in _rows(module, connection, "PRAGMA database_list") if path}
        if not files:
            return None
        if in_transaction or _rows(module, connection, "PRAGMA locking_mode") != [("normal",)] or "main" not in files:
            raise BranchError(
                f"The SQLite database {next(iter(files.values()))} is in a transaction, "
                f"locked exclusively or attached to one in memory. Commit or close it first."
            )
        pragmas = {name: _rows(module, connection, f"PRAGMA {name}")[0][0] for name in _PRAGMAS}
        return Connected(connection, files, pragmas, attributes, _detect_types(module, connection))
    except module.Error as error:
        raise BranchError(f"A SQLite connection cannot be carried into a child ({error}) Close it first.") from error
    finally:
        connection.text_factory = attributes["text_factory"]


def survey(found: list[Descriptor]) -> tuple[list[Connected], set[int]]:
    """The connections to files, and the descriptors that are theirs."""
    starts = {one: _start_of(one) for one in found if one.kind == "file" and one.flags & os.O_ACCMODE != os.O_WRONLY}
    module, connected = sys.modules.get("sqlite3"), []
    if module and {_MAGIC, b""} & set(starts.values()):
        connected = list(filter(None, (_described(module, one) for one in instances_of(module.Connection))))
    paths = {
        os.path.realpath(path) + end for one in connected for path in one.files.values() for end in ("", "-wal", "-shm")
    }
    if foreign := [
        one.path for one, start in starts.items() if start == _MAGIC and one.writes and one.path not in paths
    ]:
        raise BranchError(f"{foreign[0]} is open in a SQLite library other than `sqlite3`. Close it before branching.")
    return connected, {one.number for one in starts if one.path in paths}


def close(connected: list[Connected]) -> None:
    """Only once their descriptors are dead. Then SQLite cannot get the lock that it needs to tidy the files away."""
    for one in connected:
        sys.modules["sqlite3"].Connection.close(one.connection)


def reconnect(connected: list[Connected], own_path: Callable[[str], str]) -> None:
    for one in connected:
        connection, kind = one.connection, sys.modules["sqlite3"].Connection
        kind.__init__(connection, own_path(one.files["main"]), detect_types=one.detect_types, check_same_thread=False)
        for name, path in one.files.items():
            if name != "main":
                kind.execute(connection, "ATTACH ? AS ?", (own_path(path), name))
        for name, value in one.pragmas.items():
            kind.execute(connection, f"PRAGMA {name} = {value}").close()
        for name, value in one.attributes.items():
            setattr(connection, name, value)
