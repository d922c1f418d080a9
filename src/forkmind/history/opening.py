"""Opening a store: refuse a newer one, and take in what other programs left beside the database."""

import logging

from forkmind.errors import StoreError
from forkmind.history import spool
from forkmind.history.importing import adopt_node_files
from forkmind.settings import Settings
from forkmind.store.database import Database

log = logging.getLogger("forkmind")


def open_database(settings: Settings) -> Database:
    database = Database(settings.store_dir, settings.database_url)
    for warning in settings.warnings:
        log.warning("%s", warning)
    if database.exists:
        with database.read():
            pass
    skipped = adopt_node_files(database)
    try:
        skipped += spool.drain(database, patience_s=0)[1]
    except (StoreError, OSError) as error:
        log.warning("%d spooled records are not stored yet. %s", len(spool.spooled(database)), error)
    for problem in skipped:
        log.warning("Skipped %s", problem)
    return database
