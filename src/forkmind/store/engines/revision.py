"""Which schema a database has."""

from sqlalchemy import Connection, inspect

from forkmind.store import schema
from forkmind.store.folder import newer_version


def is_current(connection: Connection, name: object) -> bool:
    """Whether the database has this version's schema. Raises if a newer version wrote it, calling it `name`."""
    if not inspect(connection).has_table("alembic_version"):
        return False
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or ""
    if revision > schema.REVISION:
        raise newer_version(name)
    return revision == schema.REVISION
