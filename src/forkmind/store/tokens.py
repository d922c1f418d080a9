"""The table of named tokens. It has one row for each name, and names that differ only in case are the same."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from forkmind.store.raw_sql import insert
from forkmind.store.schema import tokens


class TokenRow(NamedTuple):
    """A row of `tokens`. schema.py explains the columns."""

    name: str
    role: str
    digest: bytes
    created_us: int
    expires_us: int | None = None
    revoked_us: int | None = None


def all_rows(connection: Connection) -> list[TokenRow]:
    return [TokenRow(*row) for row in connection.execute(select(tokens))]


def named(connection: Connection, name: str) -> TokenRow | None:
    row = connection.execute(select(tokens).where(func.lower(tokens.c.name) == func.lower(name))).first()
    return TokenRow(*row) if row else None


def put(connection: Connection, row: TokenRow) -> None:
    """Store a row, in place of any that has its name."""
    connection.execute(tokens.delete().where(func.lower(tokens.c.name) == func.lower(row.name)))
    insert(connection, tokens, [row])
