"""A consistent copy of a store that is in use. It is a store itself, always on SQLite."""

import secrets
import shutil
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from forkmind.errors import ForkMindError, InputError
from forkmind.history.listing import Where
from forkmind.history.models import Backup
from forkmind.history.stats import stats
from forkmind.store.database import Database
from forkmind.store.folder import create_folder
from forkmind.store.integrity import structural_problems

_LEFT_OUT = shutil.ignore_patterns("history.db*", "*.lock", "*.partial", "in-flight", "live")


def _copy_file(source: str, target: str) -> None:
    with suppress(FileNotFoundError):  # A spooled record that has just reached the database.
        shutil.copy2(source, target)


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
                shutil.copytree(
                    database.folder, partial, ignore=_LEFT_OUT, copy_function=_copy_file, dirs_exist_ok=True
                )
        create_folder(partial)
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
