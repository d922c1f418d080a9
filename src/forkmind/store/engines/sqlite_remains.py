"""The remains of a damaged SQLite store: every row that can still be read, sorted back into its table.

A page does not say which table it belongs to, so the types of a row's values decide. Derived tables are left behind.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Column, Connection, Table, select

from forkmind.store import removals, schema
from forkmind.store.engines.sqlite_files import DATABASE, REPLACEMENT
from forkmind.store.engines.sqlite_pages import Row, open_pages
from forkmind.store.folder import newer_version
from forkmind.store.raw_sql import insert, paged
from forkmind.store.rows import AttemptRow
from forkmind.store.tokens import TokenRow

_LARGE_TABLES = (schema.blobs, schema.nodes, schema.attempts)
_RUN_DATA_TABLES = (schema.other_calls, schema.run_inputs, schema.workspace_snapshots, schema.file_contents)
_RUN_DATA_REVISION = "0006"  # The first to have those tables.
_STORED_TYPES = {bool: (int,), float: (int, float)}  # Where they are not the column's own type.
_CONTENTS = {
    "blobs": "messages",
    "nodes": "nodes",
    "attempts": "attempts",
    "runs": "runs",
    "tags": "tags",
    "spaces": "spaces",
    "sessions": "sessions",
    "checkpoints": "checkpoints",
    "turns": "chat turns",
}
_RUN_DATA_CONTENTS = {
    "other_calls": "other calls",
    "run_inputs": "piped input",
    "workspace_snapshots": "snapshots of files",
    "file_contents": "file contents",
    "tokens": "named tokens",
    "removals": "records of removals",
}


@dataclass(kw_only=True)
class Remains:
    """The rows of the small tables, and what is known about the rows that are gone."""

    runs: list[bytes] = field(default_factory=list)
    tags: dict[str, int] = field(default_factory=dict)  # Each one's node seq.
    facts: dict[str, str] = field(default_factory=dict)
    space_records: list[bytes] = field(default_factory=list)  # Spaces, sessions and checkpoints have the same columns.
    turns: list[tuple[str, bytes]] = field(default_factory=list)  # (session id, record)
    tokens: list[TokenRow] = field(default_factory=list)
    removals: list[tuple[str, str, int]] = field(default_factory=list)  # Whole rows.
    last_attempt_seq: int = 0
    incomplete: list[str] = field(default_factory=list)  # The kinds of record of which some may be gone without trace.


def read_remains(folder: Path, scratch: Connection) -> Remains:
    """Read a store's file. Its blobs, nodes, attempts and run data go into the empty `scratch`, unchecked."""
    path = folder / REPLACEMENT if (folder / REPLACEMENT).exists() else folder / DATABASE
    remains = Remains()
    roots = {}  # The first page of each table.
    contents = _CONTENTS | _RUN_DATA_CONTENTS
    with open_pages(path) as pages:
        for row in pages.rows():
            match row.values:
                case ["table", str(name), str(), int(root), str()]:
                    roots[name] = root
                case [str(revision)] if revision.isdigit() and revision > schema.REVISION:
                    raise newer_version(path)
                case [str(revision)] if revision.isdigit() and revision < _RUN_DATA_REVISION:
                    contents = _CONTENTS
                case [None, *_]:
                    _keep_large_row(scratch, row)
                case _:
                    _keep_small_row(remains, row.values)
                    _keep_run_data_row(scratch, row.values)
        for name, content in contents.items():
            if name not in roots or not pages.is_whole(roots[name]):
                remains.incomplete.append(content)
    return remains


def _keep_large_row(scratch: Connection, row: Row) -> None:
    values = [row.rowid, *row.values[1:]]
    for table in _LARGE_TABLES:
        if _is_row_of(table, values):
            insert(scratch, table, [_with_author(table, values)], keep_existing=True)


def _keep_run_data_row(scratch: Connection, values: list[Any]) -> None:
    for table in _RUN_DATA_TABLES:
        if _is_row_of(table, values):
            insert(scratch, table, [_with_author(table, values)], keep_existing=True)


def _keep_small_row(remains: Remains, values: list[Any]) -> None:
    if _is_row_of(schema.runs, values):
        _, _, _, record, _ = _with_author(schema.runs, values)
        remains.runs.append(record)
    elif _is_row_of(schema.tokens, values):
        remains.tokens.append(TokenRow(*values))
    elif _is_row_of(schema.removals, values) and values[0] in removals.KINDS:
        remains.removals.append((values[0], values[1], values[2]))
    elif _is_row_of(schema.tags, values):
        remains.tags[values[0]] = values[1]
    elif _is_row_of(schema.facts, values):
        remains.facts[values[0]] = values[1]
    elif _is_row_of(schema.spaces, values):
        remains.space_records.append(values[-1])
    elif _is_row_of(schema.turns, values):
        remains.turns.append((values[0], values[-1]))
    elif _is_row_of(schema.counters, values):
        _, _, remains.last_attempt_seq, _ = values


def _with_author(table: Table, values: Sequence[Any]) -> Sequence[Any]:
    """The values of a row. One that was stored before its table got the last column, `author`, ends without it."""
    if "author" in table.columns and len(values) == len(table.columns) - 1:
        return [*values, None]
    return values


def _is_row_of(table: Table, values: Sequence[object]) -> bool:
    values = _with_author(table, values)
    return len(values) == len(table.columns) and all(map(_fits, table.columns, values))


def _fits(column: Column[Any], value: object) -> bool:
    if value is None:
        return bool(column.nullable)
    kind = column.type.python_type
    return isinstance(value, _STORED_TYPES.get(kind, kind))


def attempt_rows(connection: Connection) -> Iterator[AttemptRow]:
    """Every attempt in the order stored, one in memory at a time."""
    for (seq,) in paged(connection, select(schema.attempts.c.seq), schema.attempts.c.seq):
        yield AttemptRow(*connection.execute(select(schema.attempts).where(schema.attempts.c.seq == seq)).one())


def skip_attempt_seqs(connection: Connection, up_to: int) -> None:
    """Give out no attempt seq up to that one. Readers keep seqs as cursors, so a rebuilt store keeps the old ones."""
    connection.execute(schema.counters.update().where(schema.counters.c.attempt < up_to).values(attempt=up_to))
