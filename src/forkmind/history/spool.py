"""Attempts and runs that the database could not take in time, kept as files until it can."""

from pathlib import Path

from forkmind.errors import InputError
from forkmind.files import write_atomically
from forkmind.history.append import append
from forkmind.history.nodefile import NodeFile, decode, encode_node, encode_run
from forkmind.history.records import Recording, RunRecord
from forkmind.history.requests import RequestParser
from forkmind.history.runs import save_run
from forkmind.store.database import Database
from forkmind.store.folder import create_folder

# Marks what waits for PostgreSQL, so that a command which opens the folder's own history leaves it alone.
_SHARED = ".shared.json"


def spooled(database: Database) -> list[Path]:
    """Oldest first."""
    found = (database.folder / "spool").glob("[!.]*.json")
    return sorted(path for path in found if path.name.endswith(_SHARED) == database.is_remote)


def make_local(folder: Path) -> None:
    """For a copy of a shared history, which is on SQLite."""
    for path in list((folder / "spool").glob(f"*{_SHARED}")):
        path.replace(path.with_name(path.name.removesuffix(_SHARED) + ".json"))


def put(database: Database, record: Recording | RunRecord) -> None:
    create_folder(database.folder)
    folder = database.folder / "spool"
    folder.mkdir(exist_ok=True)
    ending = _SHARED if database.is_remote else ".json"
    if isinstance(record, RunRecord):
        write_atomically(folder / f"run-{record.id}{ending}", encode_run(record))
    else:
        write_atomically(folder / f"{record.sending.id}{ending}", encode_node([record], record))


def drain(database: Database, patience_s: float, limit: int | None = None) -> tuple[list[Recording], list[str]]:
    """Store what is spooled. Returns the attempts stored, and the files set aside as damaged."""
    parser, stored, damaged = RequestParser(), [], []
    for path in spooled(database)[:limit]:
        try:
            record = decode(path.read_bytes(), parser)
        except FileNotFoundError:  # Another process was faster.
            continue
        except InputError as error:
            damaged.append(f"{path.replace(path.with_suffix('.damaged'))}: {error}")
            continue
        with database.write(patience_s) as connection:
            if isinstance(record, NodeFile):
                append(connection, record.recordings)
                stored += record.recordings
            elif isinstance(record, RunRecord):
                save_run(connection, record)
        path.unlink(missing_ok=True)
    return stored, damaged
