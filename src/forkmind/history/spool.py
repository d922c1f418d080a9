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


def spooled(database: Database) -> list[Path]:
    """Oldest first."""
    return sorted((database.folder / "spool").glob("[!.]*.json"))


def put(database: Database, record: Recording | RunRecord) -> None:
    create_folder(database.folder)
    folder = database.folder / "spool"
    folder.mkdir(exist_ok=True)
    if isinstance(record, RunRecord):
        write_atomically(folder / f"run-{record.id}.json", encode_run(record))
    else:
        write_atomically(folder / f"{record.sending.id}.json", encode_node([record], record))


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
