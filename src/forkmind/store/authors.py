"""The names of the authors in a store."""

from sqlalchemy import Connection, Table, func, select

from forkmind.store.schema import attempts, other_calls, runs


def author_names(connection: Connection, limit: int) -> list[str]:
    """The first `limit` authors of attempts, other calls and runs, in the order of their names."""
    names = {name for table in (attempts, other_calls, runs) for name in _names_in(connection, table, limit)}
    return sorted(names, key=str.casefold)[:limit]


def _names_in(connection: Connection, table: Table, limit: int) -> list[str]:
    """Steps through the index from one name to the next, where DISTINCT would read an entry for every call."""
    names: list[str] = []
    name = ""
    while len(names) < limit:
        name = connection.scalar(select(func.min(table.c.author)).where(table.c.author > name))
        if name is None:
            break
        names.append(name)
    return names
