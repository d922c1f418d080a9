"""Finds the key files whose secrets a run may have read."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from forkmind.capture.workspace.key_files import has_secret_name
from forkmind.errors import StoreError
from forkmind.history.records import RunRecord, decode_record
from forkmind.history.workspace.reading import read_workspace
from forkmind.settings import Settings
from forkmind.sharing.workspace import is_key_path
from forkmind.store import runs
from forkmind.store.database import Connection, Database


def key_files_near(settings: Settings, database: Database, run: RunRecord) -> list[tuple[str, Path]]:
    """The key files of a run's workspace, of its folder and of this project, each with its name there.

    A rerun's copy is gone, so the runs that it came from count too. The project's folder stands for one that has moved.
    """
    found: dict[Path, str] = {}
    folders = []
    with database.read() as connection:
        for recorded in _with_originals(connection, run):
            if recorded.cwd and not recorded.received:  # Someone else's run must not choose what is read here.
                found |= _in_workspace(connection, recorded)
                folders.append(Path(recorded.cwd))
    for folder in (*folders, settings.store_dir.parent):
        with suppress(OSError, ValueError):
            for path in folder.iterdir():
                if has_secret_name(path.name):
                    found.setdefault(path, path.name)
    return [(name, path) for path, name in found.items()]


def _with_originals(connection: Connection, run: RunRecord) -> Iterator[RunRecord]:
    """The run, the one that it is a rerun or a branch of, and so on."""
    seen_ids = set()
    while run.id not in seen_ids:
        seen_ids.add(run.id)
        yield run
        if record := runs.run_with_id(connection, run.rerun_of or run.branch_of or ""):
            run = decode_record(record, RunRecord)


def _in_workspace(connection: Connection, run: RunRecord) -> dict[Path, str]:
    with suppress(StoreError):  # Its files may be damaged, and left out.
        if workspace := read_workspace(connection, run.id):
            paths = [*workspace.tree_at_start(connection), *(change.path for change in workspace.changes())]
            return {Path(workspace.root, path): path for path in paths if is_key_path(path)}
    return {}
