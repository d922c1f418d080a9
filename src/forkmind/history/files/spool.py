"""The spool: attempts and runs that the database could not take in time, kept as files until it can."""

import hashlib
from pathlib import Path

from forkmind.errors import InputError
from forkmind.files import write_atomically
from forkmind.history.files.nodefile import NodeFile, decode, encode_node, encode_run
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.history.requests import RequestParser
from forkmind.history.write.append import append
from forkmind.history.write.runs import save_run
from forkmind.store.database import Database
from forkmind.store.folder import create_folder


def _ending(database: Database) -> str:
    """Return the end of a file's name. It says which database the file waits for, since one folder can have several."""
    if not database.is_remote:
        return ".json"
    database_hash = hashlib.sha256(database.engine.name.encode()).hexdigest()[:8]
    return f".{database_hash}.json"


def _files(folder: Path) -> list[Path]:
    return sorted((folder / "spool").glob("[!.]*.json"))


def _is_for(database: Database, path: Path) -> bool:
    return "".join(path.suffixes) == _ending(database)


def spooled(database: Database) -> list[Path]:
    """Return the files that wait for this database, oldest first."""
    return [path for path in _files(database.folder) if _is_for(database, path)]


def waiting_for_another(database: Database) -> str | None:
    """Return a warning if files wait for a database other than this one."""
    others = [path for path in _files(database.folder) if not _is_for(database, path)]
    if not others:
        return None
    return (
        f"Records ({len(others):,}) wait in {database.folder / 'spool'} for another database. Run any command with "
        "the FORKMIND_DATABASE_URL that they were recorded with, or `forkmind import` that folder and then remove it."
    )


def hand_to_copy(database: Database, copy: Path) -> None:
    """Rename a backup's spooled files, so that what waited for the database waits for its copy, which is on SQLite."""
    for path in _files(copy):
        if _is_for(database, path):
            record_name, _, _ = path.name.partition(".")
            path.replace(path.with_name(f"{record_name}.json"))


def put(database: Database, record: NewAttempt | RunRecord) -> None:
    """Spool one record."""
    create_folder(database.folder)
    folder = database.folder / "spool"
    folder.mkdir(exist_ok=True)
    ending = _ending(database)
    if isinstance(record, RunRecord):
        write_atomically(folder / f"run-{record.id}{ending}", encode_run(record))
    else:
        write_atomically(folder / f"{record.meta.id}{ending}", encode_node([record], record))


def drain(database: Database, patience_s: float, limit: int | None = None) -> tuple[list[NewAttempt], list[str]]:
    """Store what is spooled. Returns the attempts stored, and the files set aside as damaged."""
    parser = RequestParser()
    stored = []
    damaged = []
    for path in spooled(database)[:limit]:
        try:
            record = decode(path.read_bytes(), parser)
        except FileNotFoundError:  # Another process was faster.
            continue
        except InputError as error:
            set_aside = path.replace(path.with_suffix(".damaged"))
            damaged.append(f"{set_aside}: {error}")
            continue
        with database.write(patience_s) as connection:
            if isinstance(record, NodeFile):
                append(connection, record.attempts)
                stored.extend(record.attempts)
            elif isinstance(record, RunRecord):
                save_run(connection, record)
        path.unlink(missing_ok=True)
    return stored, damaged
