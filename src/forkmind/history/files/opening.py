"""Opening a store: refuse a newer one, and take in what other programs left beside the database."""

import logging

from forkmind.errors import DatabaseAwayError, InputError, StoreError
from forkmind.history.files import spool
from forkmind.history.files.importing import adopt_node_files
from forkmind.settings import Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")


def open_database(settings: Settings, *, to_record: bool = False) -> Database:
    """`to_record` goes on without a database that is away, since attempts wait in the spool."""
    database = Database(settings.store_dir, settings.database_url)
    for warning in filter(None, (*settings.warnings, database.passed_over, spool.waiting_for_another(database))):
        log.warning("%s", warning)
    try:
        if database.exists:
            with database.read():
                pass
    except DatabaseAwayError:
        if not to_record:
            raise
        return database
    # Node files are this host's own: only `import` shares them with a team.
    skipped = [] if database.is_remote else adopt_node_files(database)
    try:
        skipped += spool.drain(database, patience_s=0)[1]
    except (StoreError, OSError) as error:
        log.warning("%d spooled records are not stored yet. %s", len(spool.spooled(database)), error)
    for problem in skipped:
        log.warning("Skipped %s", problem)
    return database


def require_history(database: Database) -> None:
    """For what would succeed in the wrong folder, with nothing done."""
    if not database.exists:
        raise InputError(f"There is no history in {database.folder}. Run this in the project, or correct FORKMIND_DIR.")
