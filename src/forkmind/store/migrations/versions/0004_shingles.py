"""SQLite's second search index. It starts empty, and is filled while a recorder is idle."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE shingles USING fts5(text, content='', detail=none, columnsize=0, tokenize=ascii)"
        )
