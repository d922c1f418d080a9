"""The spool: attempts, other calls and runs that the database could not take in time, kept as files until it can."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from forkmind.errors import InputError, StoreError
from forkmind.files import atomic_file
from forkmind.history.files.background_answers import append_and_complete
from forkmind.history.files.late_parents import append_recorded
from forkmind.history.files.nodefile import FileRecord, NodeFile, decode, encode_node, encode_run
from forkmind.history.files.other_call_file import decode_other_call_file, encode_other_call, is_other_call_file
from forkmind.history.other_calls import NewOtherCall
from forkmind.history.pieces import Document
from forkmind.history.records import NewAttempt, RunRecord
from forkmind.history.requests import RequestParser
from forkmind.history.write.runs import save_run
from forkmind.store.database import Database
from forkmind.store.folder import create_folder

_WRITE_BYTES = 1 << 20  # At most this much at once, so that a slow disk still shows progress.
_EMPTY_REQUEST = b',"request":{},'
_CONTENT_DIGEST = re.compile(rb'"contentDigest":"[0-9a-f]+",(?="dialect":)')


@dataclass(frozen=True, kw_only=True)
class SpoolFile:
    """A record that is ready to be written. The request is not copied: `content` refers to its pieces."""

    path: Path
    content: Document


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


def file_for(database: Database, record: NewAttempt | NewOtherCall | RunRecord) -> SpoolFile:
    """Encode one record, without touching the disk."""
    folder = database.folder / "spool"
    ending = _ending(database)
    if isinstance(record, RunRecord):
        return SpoolFile(path=folder / f"run-{record.id}{ending}", content=[encode_run(record)])
    content: Document = [encode_other_call(record)] if isinstance(record, NewOtherCall) else _node_file(record)
    return SpoolFile(path=folder / f"{record.meta.id}{ending}", content=content)


def _node_file(attempt: NewAttempt) -> Document:
    """Encode the attempt with an empty request, and put the request's pieces in its place."""
    document = attempt.request.document
    is_json_object = isinstance(document[0], bytes)  # Any other request is a single piece, with no brace before it.
    if not is_json_object:
        return [encode_node([attempt], attempt)]
    emptied = replace(attempt, request=replace(attempt.request, document=[b"{}"]))
    before, after = encode_node([emptied], emptied).split(_EMPTY_REQUEST, 1)
    after = _CONTENT_DIGEST.sub(b"", after)  # It is the empty request's. The node's key still guards the real one.
    return [before, b',"request":', *document, b",", after]


def write(database: Database, file: SpoolFile, on_progress: Callable[[], object]) -> None:
    """Write a file into the spool. `on_progress` is called each time that the disk has taken a part of it."""
    create_folder(database.folder)
    file.path.parent.mkdir(exist_ok=True)
    with atomic_file(file.path) as stream:
        for chunk in _chunks_of(file.content):
            for start in range(0, len(chunk), _WRITE_BYTES):
                stream.write(chunk[start : start + _WRITE_BYTES])
                on_progress()


def _chunks_of(document: Document) -> Iterator[bytes]:
    for part in document:
        if isinstance(part, bytes):
            yield part
            continue
        for index, piece in enumerate(part):
            if index:
                yield b","
            yield piece.data


def drain(
    database: Database,
    *,
    on_damaged: Callable[[str], object],
    on_stored: Callable[[Sequence[NewAttempt]], object] = lambda attempts: None,
    limit: int | None = None,
) -> None:
    """Store what is spooled, with one file in memory at a time. It waits for no other writer.

    A damaged file is set aside. One that fails for another reason of its own, such as its size, stays in the spool
    without holding up the rest, and a StoreError says so at the end.
    """
    paths = spooled(database)[:limit]
    if not paths:
        return
    with database.write(patience_s=0):  # A locked database refuses here, before a large file is read in vain.
        pass
    parser = RequestParser()
    problem = None
    for path in paths:
        try:
            on_stored(_store_file(database, path, parser))
        except (StoreError, OSError):
            raise
        except InputError as error:
            set_aside = path.replace(path.with_suffix(".damaged"))
            on_damaged(f"{set_aside}: {error}")
        except Exception as error:
            problem = f"Cannot store {path}: {error!r}. It stays there, and is tried again."
    if problem:
        raise StoreError(problem)


def read_file(path: Path, parser: RequestParser) -> FileRecord | NewOtherCall:
    """The record in a file of the spool. Raises InputError if it is damaged."""
    text = path.read_bytes()
    return decode_other_call_file(text) if is_other_call_file(text) else decode(text, parser)


def _store_file(database: Database, path: Path, parser: RequestParser) -> list[NewAttempt]:
    """Move one file's record into the database. Returns the attempts that it added or completed."""
    try:
        record = read_file(path, parser)
    except FileNotFoundError:  # Another process was faster.
        return []
    attempts = record.attempts if isinstance(record, NodeFile) else []
    with database.write(patience_s=0) as connection:
        append_recorded(connection, attempts)
        if isinstance(record, NewOtherCall):
            attempts = append_and_complete(connection, [record])
        if isinstance(record, RunRecord):
            save_run(connection, record)
    path.unlink(missing_ok=True)
    return attempts
