"""Listing, sizing and deleting run data: what a run holds beside its steps.

That is its other calls, its piped input, its workspace's snapshots, and the file contents that those refer to.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from forkmind.store.other_calls import OtherCallRow
from forkmind.store.raw_sql import paged, slices
from forkmind.store.schema import file_contents, other_calls, run_inputs, workspace_snapshots

_SLICE = 500


class OtherCallOutline(NamedTuple):
    """An other call, without what was sent and received."""

    id: str
    run_id: str | None
    started_us: int
    stored_bytes: int


def other_call_outlines(connection: Connection) -> list[OtherCallOutline]:
    """Every other call, oldest first."""
    columns = other_calls.c
    stored_bytes = func.length(columns.record) + func.length(columns.request) + func.length(columns.body)
    query = select(columns.id, columns.run_id, columns.started_us, stored_bytes)
    outlines = [OtherCallOutline(*row) for row in paged(connection, query, columns.id)]
    return sorted(outlines, key=lambda call: call.started_us)


def other_call_rows(connection: Connection, run_id: str | None = None) -> Iterator[OtherCallRow]:
    """The other calls of that run, or all of them. They come oldest first, with one in memory at a time."""
    for call in other_call_outlines(connection):
        if run_id in (None, call.run_id):
            for row in connection.execute(select(other_calls).where(other_calls.c.id == call.id)).all():
                yield OtherCallRow(*row)


def has_input(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(run_inputs.c.run_id).where(run_inputs.c.run_id == run_id)) is not None


def numbered_snapshots(connection: Connection, run_id: str) -> dict[int, bytes]:
    columns = workspace_snapshots.c
    query = select(columns.number, columns.record).where(columns.run_id == run_id)
    return {row.number: row.record for row in connection.execute(query)}


def runs_with_input(connection: Connection) -> set[str]:
    return set(connection.scalars(select(run_inputs.c.run_id)))


def runs_with_workspace(connection: Connection) -> set[str]:
    return set(connection.scalars(select(workspace_snapshots.c.run_id).distinct()))


def runs_with_any(connection: Connection) -> set[str]:
    """The ids of the runs that have other calls, input or a workspace."""
    with_calls = connection.scalars(select(other_calls.c.run_id).where(other_calls.c.run_id.is_not(None)).distinct())
    return set(with_calls) | runs_with_input(connection) | runs_with_workspace(connection)


def bytes_by_run(connection: Connection) -> Counter[str]:
    """The stored size of each run's input and snapshots, without the contents that those refer to."""
    stored_bytes = Counter[str]()
    for column in (run_inputs.c.data, workspace_snapshots.c.record):
        run_id = column.table.c.run_id
        for row in connection.execute(select(run_id, func.sum(func.length(column))).group_by(run_id)):
            stored_bytes[row[0]] += int(row[1])
    return stored_bytes


def content_sizes(connection: Connection) -> Iterator[tuple[bytes, int]]:
    """The digest and the stored size of every file content."""
    query = select(file_contents.c.digest, func.length(file_contents.c.data))
    return paged(connection, query, file_contents.c.digest)


def sizes(connection: Connection) -> dict[str, int]:
    """How many other calls, inputs and workspaces the store has, and the stored size of their files."""
    counted = {
        "other_calls": select(func.count()).select_from(other_calls),
        "inputs": select(func.count()).select_from(run_inputs),
        "workspaces": select(func.count(workspace_snapshots.c.run_id.distinct())),
        "file_bytes": select(func.sum(func.length(file_contents.c.data))),
    }
    return {name: int(connection.scalar(query) or 0) for name, query in counted.items()}


def remove_of_runs(connection: Connection, run_ids: Collection[str]) -> None:
    """Delete these runs' input and snapshots. The file contents stay, since other runs may share them."""
    for table in (run_inputs, workspace_snapshots):
        for batch in slices(list(run_ids), _SLICE):
            connection.execute(table.delete().where(table.c.run_id.in_(batch)))


def remove_other_calls(connection: Connection, ids: Collection[str]) -> None:
    for batch in slices(list(ids), _SLICE):
        connection.execute(other_calls.delete().where(other_calls.c.id.in_(batch)))


def remove_contents(connection: Connection, digests: Collection[bytes]) -> None:
    for batch in slices(list(digests), _SLICE):
        connection.execute(file_contents.delete().where(file_contents.c.digest.in_(batch)))
