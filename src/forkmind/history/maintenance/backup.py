"""A consistent copy of a store that is in use. It is a store itself, always on SQLite."""

import secrets
import shutil
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from forkmind.errors import ForkMindError, InputError
from forkmind.history.files import spool
from forkmind.history.models import Backup
from forkmind.history.read.listing import Where
from forkmind.history.read.stats import stats
from forkmind.store.database import Database
from forkmind.store.folder import create_folder
from forkmind.store.integrity import structural_problems

_LEFT_OUT = ("history.db*", "*.lock", "*.partial", "in-flight", "live")
_UNFINISHED = shutil.ignore_patterns(".*.partial")


def _copy_file(source: str | Path, target: str | Path) -> None:
    with suppress(FileNotFoundError):  # A spooled record that has just reached the database.
        shutil.copy2(source, target)


def _copy_files(folder: Path, target: Path) -> None:
    """Below the top are also a program's own files, whatever their names. Its links stay links."""
    for path in (path for path in folder.iterdir() if not any(map(path.match, _LEFT_OUT))):
        if path.is_dir():
            shutil.copytree(path, target / path.name, symlinks=True, ignore=_UNFINISHED, copy_function=_copy_file)
        else:
            _copy_file(path, target / path.name)


def back_up(database: Database, target: Path) -> Backup:
    """The folder appears whole, or not at all."""
    target = target.expanduser().absolute()
    if not (database.exists or database.folder.exists()):
        raise InputError(f"There is no store in {database.folder}. Run this in the project, or correct FORKMIND_DIR.")
    if target.resolve().is_relative_to(database.folder.resolve()) or (
        target.exists() and (target.is_file() or any(target.iterdir()))
    ):
        raise InputError(f"{target} is in use, or inside the store. Name a new folder elsewhere.")
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.mkdir(mode=0o700, parents=True)
        if database.folder.exists():  # Files first: whatever leaves the spool meanwhile is in the database after.
            with FileLock(database.folder / "contexts.lock"):
                _copy_files(database.folder, partial)
        create_folder(partial)
        spool.hand_to_copy(database, partial)
        if database.exists:
            database.engine.copy_to(partial)
        with closing(Database(partial)) as copy:
            with copy.read() as connection:
                problem = next(structural_problems(connection), None)
            made = stats(copy, Where())
        if problem:
            raise ForkMindError(f"The copy is damaged, so it was not kept: {problem} Run `forkmind verify`.")
        partial.replace(target)
    except OSError as error:
        raise ForkMindError(f"Cannot write the backup: {error}. Check the path and the free space.") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return Backup(str(target), made.nodes, made.totals.attempts)
