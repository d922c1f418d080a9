"""Text that a removal cannot reach through the database: half-written files, and calls that are not stored yet."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from forkmind.store import graph
from forkmind.store.database import Database
from forkmind.store.engines.sqlite import Sqlite
from forkmind.store.engines.sqlite_files import kept_folders
from forkmind.store.folder import IN_FLIGHT
from forkmind.wire.jsontext import as_object, loads

_FOLDERS_WITH_PROMPTS = ("spool", "nodes", "runs", IN_FLIGHT)
_RENAME_WAIT_S = 0.2  # A writer gives its file the final name right after closing it.
_LISTED_WITHIN_S = 0.35  # A recorder lists a call once it has been in flight for a quarter of a second.
_LIST_STALE_S = 5  # An older list is of a process that was killed.


def remove_abandoned_files(folder: Path) -> Iterator[str]:
    """Delete the files that a killed process left half written. Yields a note on each that is still being written."""
    sizes = {}
    for name in _FOLDERS_WITH_PROMPTS:
        for path in (folder / name).glob(".*.partial"):
            with suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
    if not sizes:
        return
    open_paths = _open_paths()
    time.sleep(_RENAME_WAIT_S)
    for path, size in sizes.items():
        with suppress(FileNotFoundError):
            if path.stat().st_size != size or str(path.resolve()) in open_paths:
                yield f"{path} is still being written, so it stays, and may hold the text."
            else:
                path.unlink()


def _open_paths() -> set[str]:
    """The files that any process has open, as far as this user may see."""
    processes = psutil.process_iter(["open_files"])
    return {file.path for process in processes for file in process.info["open_files"] or ()}


def notes_on_kept_files(folder: Path) -> Iterator[str]:
    """Name the files that were set aside for the user to look at. They are the user's to delete."""
    for path in (*kept_folders(folder), *sorted((folder / "spool").glob("*.damaged"))):
        yield f"{path} was set aside earlier, and may hold the text. Delete it if you no longer need it."


def continuing_in_flight(folder: Path, node_ids: Collection[str]) -> set[str]:
    """The ids that the calls in flight will get, for those that repeat, continue, fork or replay one of these nodes."""
    ids = set()
    with suppress(OSError):  # The folder comes and goes.
        for path in (folder / IN_FLIGHT).glob("[!.]*.json"):
            with suppress(OSError, ValueError, TypeError):
                if time.time() - path.stat().st_mtime > _LIST_STALE_S:
                    continue
                for call in map(as_object, loads(path.read_bytes())):
                    if any(call.get(field) in node_ids for field in ("id", "parentId", "origin")):
                        ids.add(str(call.get("id")))
    return ids


def continuing_since(database: Database, node_ids: Collection[str]) -> set[str]:
    """The ids of the calls that continue nodes which were just removed, whether still in flight or stored since."""
    if not isinstance(database.engine, Sqlite) or database.engine.is_open_elsewhere():
        time.sleep(_LISTED_WITHIN_S)
    ids = continuing_in_flight(database.folder, node_ids)
    with database.read() as connection:
        seqs = [seq for seq, _ in graph.children_of(connection, node_ids)]
        ids.update(node.id for node in graph.nodes_at(connection, seqs).values())
    return ids
