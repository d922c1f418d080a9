"""Run data on its way into a store, from a packed file or from a damaged store. What is already stored stays."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from forkmind.errors import InputError
from forkmind.store import run_data, run_inputs, workspaces
from forkmind.store.database import Connection
from forkmind.store.packing import pack, unpack

_BATCH_BYTES = 4 << 20


@dataclass(frozen=True, kw_only=True)
class InputFile:
    """What was piped into a run's program."""

    run_id: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class WorkspaceFile:
    """A run's snapshots. The contents are read one at a time, since they can be far larger than memory."""

    run_id: str
    snapshots: list[bytes]  # In order, and not packed.
    digests: Collection[bytes]  # Of those contents that the snapshots refer to and that can be read.
    read_content: Callable[[bytes], bytes]


def add_input(connection: Connection, file: InputFile) -> bool:
    """Store a run's input. Returns whether it is new."""
    if run_data.has_input(connection, file.run_id):
        return False
    run_inputs.put_input(connection, file.run_id, file.data)
    return True


def add_workspace(connection: Connection, file: WorkspaceFile) -> bool:
    """Store the snapshots and the contents that the store lacks. Returns whether there were any.

    They go in together, since a removal deletes the contents that no snapshot refers to.
    """
    stored = [unpack(record) for record in workspaces.snapshots_of_run(connection, file.run_id)]
    if any(ours != theirs for ours, theirs in zip(stored, file.snapshots, strict=False)):
        raise InputError(f"the files of run {file.run_id}: it already has different ones here")
    for number in range(len(stored), len(file.snapshots)):
        workspaces.add_snapshot(connection, file.run_id, number, pack(file.snapshots[number]))

    missing = workspaces.missing_contents(connection, file.digests)
    batch: dict[bytes, bytes] = {}
    batch_bytes = 0
    for digest in missing:
        batch[digest] = pack(file.read_content(digest))
        batch_bytes += len(batch[digest])
        if batch_bytes >= _BATCH_BYTES:
            workspaces.add_contents(connection, batch)
            batch = {}
            batch_bytes = 0
    workspaces.add_contents(connection, batch)
    return bool(missing) or len(file.snapshots) > len(stored)
