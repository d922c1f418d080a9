"""Repairing a SQLite store: a new database is built from what can be read, and takes the old one's place.

The old files are kept as they are. A repair that is cut off has either changed nothing, or is finished by the next one.
"""

import logging
import shutil
from contextlib import closing
from pathlib import Path

from forkmind.errors import ForkMindError, InputError, StoreError
from forkmind.history.files import spool
from forkmind.history.files.importing import adopt_node_files
from forkmind.history.files.opening import require_history
from forkmind.history.files.salvage import rebuild, spare
from forkmind.history.models import Model
from forkmind.history.read.listing import Where
from forkmind.history.read.stats import stats
from forkmind.store.changes import note_removal
from forkmind.store.database import Database
from forkmind.store.engines import sqlite_files

log = logging.getLogger("forkmind")

_WORK_FOLDER = f"{sqlite_files.DATABASE}.rebuilding"
_LIST_OF_LOSSES = "lost.txt"


class Repair(Model, frozen=True):
    """What a rebuilt store holds, what could not be read, and the folder that keeps the old database."""

    nodes: int
    attempts: int
    lost: list[str]
    kept: str


def repair(database: Database) -> Repair:
    """Rebuild the store, and add the calls that wait in its spool or have node files."""
    if database.is_remote:
        raise InputError(
            f"The history is in {database.engine.name}, and only SQLite files are repaired here. Restore PostgreSQL "
            "from its own backups, or save what can be read with `forkmind export` and `forkmind import` that into an "
            "empty database, which also works out search, tokens and lineage anew."
        )
    require_history(database)
    spare(database)
    database.close()
    try:
        with sqlite_files.sole_use(database.folder):
            kept = _replace_database(database)
        lost = (kept / _LIST_OF_LOSSES).read_text(encoding="utf-8").splitlines()
        lost.extend(adopt_node_files(database))
    except OSError as error:
        raise ForkMindError(
            f"The repair stopped: {error}. The old database is kept. Check the permissions and the free space, and "
            "repair again."
        ) from error
    try:
        spool.drain(database, on_damaged=lost.append)
    except (StoreError, OSError) as error:  # Such as a server that has gone on recording, and stores them itself.
        log.warning("%d spooled records are not stored yet. %s", len(spool.spooled(database)), error)
    counts = stats(database, Where())
    return Repair(nodes=counts.nodes, attempts=counts.totals.attempts, lost=lost, kept=str(kept))


def _replace_database(database: Database) -> Path:
    """Build the new database and put it in place. Returns the folder with the old one and the list of losses."""
    folder = database.folder
    work = folder / _WORK_FOLDER
    shutil.rmtree(work, ignore_errors=True)  # Of a repair that was killed.
    if (folder / sqlite_files.REPLACEMENT).exists():
        sqlite_files.finish_replacing(folder)
        earlier = sqlite_files.kept_folders(folder)
        if earlier and (earlier[-1] / _LIST_OF_LOSSES).exists():
            return earlier[-1]
    try:
        with closing(Database(work)) as new:
            lost = rebuild(database, new)
            with new.write() as connection:
                note_removal(connection)  # So that an open dashboard reads everything again.
        if (work / sqlite_files.LOG).exists():  # Closing moves the log into the file, and does not say if it fails.
            raise OSError("the new database could not be written whole")
        kept = sqlite_files.keep_old_files(folder)
        (kept / _LIST_OF_LOSSES).write_text("".join(f"{loss}\n" for loss in lost), encoding="utf-8")
        sqlite_files.replace_database(folder, work / sqlite_files.DATABASE)
    finally:
        shutil.rmtree(work, ignore_errors=True)
    return kept
