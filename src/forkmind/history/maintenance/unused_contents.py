"""Deleting the file contents that no snapshot refers to.

They are found and deleted in one transaction, so whatever a stored snapshot refers to at that moment stays.
"""

from forkmind.history.workspace.references import References
from forkmind.store import removal, run_data
from forkmind.store.database import Database
from forkmind.store.engines.sqlite import DiskFullError, Sqlite

_LOG_PATIENCE_S = 10.0


def remove_unused_contents(database: Database) -> None:
    """Delete them all. On a disk that is nearly full they go in portions, whose log it has room for."""
    portion: int | None = None
    while True:
        unused: list[bytes] = []
        try:
            with database.write() as connection:
                references = References()
                for run_id in run_data.runs_with_workspace(connection):
                    references.add_run(connection, run_id)
                unused = [
                    digest for digest, _ in run_data.content_sizes(connection) if digest not in references.digests
                ]
                removal.overwrite_deleted(connection)
                run_data.remove_contents(connection, unused[:portion])
        except DiskFullError:
            portion = len(unused[:portion]) // 2
            if not portion:
                raise
        else:
            if portion is None or portion >= len(unused):
                return
        if isinstance(database.engine, Sqlite):
            database.engine.empty_log(_LOG_PATIENCE_S)
