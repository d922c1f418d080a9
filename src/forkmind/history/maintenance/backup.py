"""Backups: a consistent copy of a store that is in use. The copy is a store itself, always on SQLite."""

import secrets
import shutil
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from forkmind.errors import ForkMindError, InputError
from forkmind.history.files import spool
from forkmind.history.files.salvage import stored_problems
from forkmind.history.models import Backup, Stats
from forkmind.history.read.listing import Where
from forkmind.history.read.stats import stats
from forkmind.store.database import Database
from forkmind.store.engines.sqlite import DamagedStoreError
from forkmind.store.folder import create_folder

_LEFT_OUT_AT_TOP = ("history.db*", "*.lock", "*.partial", "in-flight", "live")
_UNFINISHED = shutil.ignore_patterns(".*.partial")


def back_up(database: Database, target: Path) -> Backup:
    """Copy the store into a new or empty folder, which appears whole or not at all."""
    target = target.expanduser().absolute()
    if not database.exists and not database.folder.exists():
        raise InputError(f"There is no store in {database.folder}. Run this in the project, or correct FORKMIND_DIR.")
    inside_store = target.resolve().is_relative_to(database.folder.resolve())
    if inside_store or _is_in_use(target):
        raise InputError(f"{target} is in use, or inside the store. Name a new folder elsewhere.")

    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.mkdir(mode=0o700, parents=True)
        _copy_store(database, partial)
        copied = _check_copy(partial)
        with suppress(FileNotFoundError):
            target.rmdir()  # Windows renames nothing onto a folder, even an empty one.
        partial.replace(target)
    except OSError as error:
        raise ForkMindError(f"Cannot write the backup: {error}. Check the path and the free space.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return Backup(path=str(target), nodes=copied.nodes, attempts=copied.totals.attempts)


def _is_in_use(path: Path) -> bool:
    if not path.exists():
        return False
    return path.is_file() or any(path.iterdir())


def _copy_store(database: Database, target: Path) -> None:
    """Copy the files, and then the database: whatever leaves the spool meanwhile is in the database by then."""
    if database.folder.exists():
        with FileLock(database.folder / "contexts.lock"):  # No capsule is written while it is held.
            _copy_files(database.folder, target)
    create_folder(target)
    spool.hand_to_copy(database, target)
    if database.exists:
        database.engine.copy_to(target)


def _copy_files(folder: Path, target: Path) -> None:
    """Copy all but the database and what is temporary.

    Subfolders can hold a user's program's own files, so those are copied whatever their names, and links stay links.
    """
    for path in folder.iterdir():
        if any(path.match(pattern) for pattern in _LEFT_OUT_AT_TOP):
            continue
        if path.is_dir():
            shutil.copytree(path, target / path.name, symlinks=True, ignore=_UNFINISHED, copy_function=_copy_file)
        else:
            _copy_file(path, target / path.name)


def _copy_file(source: str | Path, target: str | Path) -> None:
    with suppress(FileNotFoundError):  # A spooled record that has just reached the database.
        shutil.copy2(source, target)


def _check_copy(folder: Path) -> Stats:
    """Open the copy and count what it holds. Raises if its database is damaged."""
    with closing(Database(folder)) as copy:
        try:
            with copy.read() as connection:
                first_problem = next(stored_problems(connection), None)
        except DamagedStoreError:  # Its message names the copy, which is about to be deleted.
            first_problem = "SQLite cannot read all of it."
        if first_problem:
            raise ForkMindError(f"The copy is damaged, so it was not kept: {first_problem} Run `forkmind verify`.")
        return stats(copy, Where())
