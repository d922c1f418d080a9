"""Opening a store: refuse a newer one, and take in what other programs left beside the database."""

import logging

from forkmind.errors import DatabaseAwayError, InputError, StoreError
from forkmind.history.files import spool
from forkmind.history.files.importing import adopt_node_files
from forkmind.settings import Settings
from forkmind.store.database import Database
from forkmind.store.engines.sqlite import DamagedStoreError

log = logging.getLogger("forkmind")


def open_database(settings: Settings, *, to_record: bool = False) -> Database:
    """Open the store's database, and add any new node files and spooled records to it.

    With `to_record`, a database that cannot be reached is no error, since attempts can wait in the spool.
    """
    database = Database(settings.store_dir, settings.database_url)
    for warning in (*settings.warnings, database.passed_over, spool.waiting_for_another(database)):
        if warning:
            log.warning("%s", warning)
    try:
        _check_readable(database)
    except DatabaseAwayError:
        if to_record:
            return database
        raise

    skipped = []
    if not database.is_remote:  # Node files are this host's own: only `import` shares them with a team.
        try:
            skipped.extend(adopt_node_files(database))
        except DamagedStoreError as error:  # A program must still run, and what is whole must still be exported.
            log.warning("%s", error)
    try:
        spool.drain(database, on_damaged=skipped.append)
    except (StoreError, OSError) as error:
        log.warning("%d spooled records are not stored yet. %s", len(spool.spooled(database)), error)
    for problem in skipped:
        log.warning("Skipped %s", problem)
    return database


def _check_readable(database: Database) -> None:
    """Connect once, which fails if the database is away or newer than this code."""
    if database.exists:
        with database.read():
            pass


def require_history(database: Database) -> None:
    """Refuse a store that does not exist, for commands that would otherwise succeed in the wrong folder."""
    if not database.exists:
        raise InputError(f"There is no history in {database.folder}. Run this in the project, or correct FORKMIND_DIR.")
