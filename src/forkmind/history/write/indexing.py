"""The indexing that commits leave for later. Search finds the same without it, more slowly."""

import time

from forkmind.store.database import PATIENCE_S, Database
from forkmind.store.search.shingling import Shingler, has_unshingled


class Indexer:
    def __init__(self, database: Database) -> None:
        self._database, self._shingler = database, Shingler()

    def step(self, patience_s: float) -> bool:
        """One short transaction. False when nothing was left."""
        if self._database.is_remote or not self._database.exists:
            return False
        with self._database.read() as connection:
            if not has_unshingled(connection):
                return False
        with self._database.write(patience_s) as connection:
            return self._shingler.step(connection)


def index_all(database: Database) -> None:
    indexer = Indexer(database)
    while indexer.step(PATIENCE_S):
        time.sleep(0.003)  # For another process that waits to write.
