"""Spaces, their checkpoints, and sessions with their turns."""

from alembic import op
from sqlalchemy import BigInteger, Column, Index, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("spaces", "sessions"):
        op.create_table(
            table,
            Column("id", Text, primary_key=True),
            Column("name", Text, nullable=False),
            Column("record", LargeBinary, nullable=False),
            Index(f"{table}_name", "name", unique=True),
        )
    op.create_table(
        "checkpoints",
        Column("id", Text, primary_key=True),
        Column("space_id", Text, nullable=False),
        Column("record", LargeBinary, nullable=False),
        Index("checkpoints_space", "space_id"),
    )
    op.create_table(
        "turns",
        Column("session_id", Text, primary_key=True),
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("attempt_id", Text, nullable=False),
        Column("record", LargeBinary, nullable=False),
        Index("turns_attempt", "attempt_id"),
    )
