"""Drops SQLite's second search index, which cost more disk and CPU than it saved. PostgreSQL never had it.

The file does not shrink here, since rewriting a large store would hold up the command that opened it. New rows take
the freed pages, and the next removal rewrites the file without them.
"""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP TABLE shingles")
        op.execute("DELETE FROM facts WHERE name = 'next_to_shingle'")
