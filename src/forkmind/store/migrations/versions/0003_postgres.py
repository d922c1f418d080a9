"""PostgreSQL's search index, and text that sorts by code point there too. Nothing changes in SQLite."""

from alembic import op

revision = "0003"
down_revision = "0002"

_SORTED = {
    "nodes": ("key", "id", "parent_id"),
    "attempts": ("id", "run_id", "state", "model"),
    "tool_uses": ("name",),
    "runs": ("id", "name"),
    "tags": ("name",),
    "checkpoints": ("id",),
}


def upgrade() -> None:
    if op.get_bind().dialect.name != "postgresql":
        return
    for table, columns in _SORTED.items():
        for column in columns:
            op.execute(f'ALTER TABLE {table} ALTER COLUMN {column} TYPE text COLLATE "C"')
    op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
    op.execute("CREATE TABLE trigrams (rowid bigint PRIMARY KEY, text text NOT NULL)")
    op.execute("CREATE INDEX trigrams_text ON trigrams USING gin (text gin_trgm_ops)")
