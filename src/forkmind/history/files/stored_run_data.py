"""Reading run data out of a store, for an export or a repair. Each part is checked, so that an import takes it."""

from functools import partial

from forkmind.history.files.run_data_file import WorkspaceFile
from forkmind.history.workspace.checking import check_workspace
from forkmind.history.workspace.contents import read_content
from forkmind.history.workspace.reading import decode_workspace
from forkmind.history.workspace.records import digest_of
from forkmind.store import run_data, workspaces
from forkmind.store.database import Connection
from forkmind.store.packing import damaged, unpack

# A file may be an archive, and an embedding's input may be token ids.
WHY_NOT_REDACTED = "Secrets cannot be found reliably in those, so a redacted export never holds them."
WHY_NOT_PLAIN = "Plain JSON cannot hold them. Export to a .forkmind file to keep them."


def read_workspace_file(connection: Connection, run_id: str, records: list[bytes]) -> tuple[WorkspaceFile, int]:
    """A run's snapshots, from their stored records, and how many of their contents the store lacks.

    Raises StoreError or ValueError if they are damaged. The contents can be read while the connection is open.
    """
    read = partial(_read_whole_content, connection)
    workspace = decode_workspace(records)
    check_workspace(workspace, read_page=read)
    digests = workspace.digests(connection)
    missing = workspaces.missing_contents(connection, digests)
    snapshots = [unpack(record) for record in records]
    return WorkspaceFile(run_id=run_id, snapshots=snapshots, digests=digests - missing, read_content=read), len(missing)


def _read_whole_content(connection: Connection, digest: bytes) -> bytes:
    content = read_content(connection, digest)
    if digest_of(content) != digest:
        raise damaged()
    return content


def note_on_missing_contents(run_id: str, missing: int) -> str:
    return (
        f"Run {run_id}'s files lack {missing:,} of their contents, so a restore that needs those fails. "
        "Import an earlier packed export to bring them back."
    )


def notes_on_left_out(connection: Connection, why: str, run_id: str | None = None) -> list[str]:
    """Say what run data an export of the store, or of one run, does not hold."""
    calls = run_data.other_call_outlines(connection)
    owners: dict[str, list[str | None]] = {
        "runs with files": list(run_data.runs_with_workspace(connection)),
        "runs with piped input": list(run_data.runs_with_input(connection)),
        "other calls": [call.run_id for call in calls],
    }
    counts = {name: len(ids) if run_id is None else ids.count(run_id) for name, ids in owners.items()}
    listed = ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
    return [f"Files, piped input and other calls are left out ({listed}). {why}"] if listed else []
