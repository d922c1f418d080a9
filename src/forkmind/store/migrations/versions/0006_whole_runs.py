"""What a run holds beside its steps: its other calls, piped input, workspace snapshots and blame reports.

Also what a push or a pull needs, named tokens, and the authors of calls and runs.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Index, LargeBinary, Text, text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "other_calls",
        Column("id", Text, primary_key=True),
        Column("run_id", Text),
        Column("started_us", BigInteger, nullable=False),
        Column("model", Text),
        Column("input_tokens", BigInteger),
        Column("output_tokens", BigInteger),
        Column("cached_tokens", BigInteger),
        Column("cost", Double),
        Column("record", LargeBinary, nullable=False),
        Column("request", LargeBinary, nullable=False),
        Column("body", LargeBinary, nullable=False),
        Index("other_calls_run", "run_id", "started_us"),
    )
    op.create_table(
        "run_inputs",
        Column("run_id", Text, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "workspace_snapshots",
        Column("run_id", Text, primary_key=True),
        Column("number", BigInteger, primary_key=True, autoincrement=False),
        Column("record", LargeBinary, nullable=False),
    )
    op.create_table(
        "file_contents",
        Column("digest", LargeBinary, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "blame_reports",
        Column("id", Text, primary_key=True),
        Column("node_id", Text, nullable=False),
        Column("created_us", BigInteger, nullable=False),
        Column("sources", Text, nullable=False),
        Column("record", LargeBinary, nullable=False),
    )
    op.create_table(
        "removals",
        Column("kind", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("removed_us", BigInteger, nullable=False),
    )
    op.create_table(
        "staged_parts",
        Column("run_id", Text, primary_key=True),
        Column("digest", LargeBinary, primary_key=True),
        Column("staged_us", BigInteger, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("name", Text, primary_key=True),
        Column("role", Text, nullable=False),
        Column("digest", LargeBinary, nullable=False),
        Column("created_us", BigInteger, nullable=False),
        Column("expires_us", BigInteger),
        Column("revoked_us", BigInteger),
    )
    # Neither engine rewrites a table for a column without a default, and the indexes start empty.
    has_author = text("author IS NOT NULL")
    for table in ("attempts", "other_calls", "runs"):
        op.add_column(table, Column("author", Text))
        op.create_index(
            f"{table}_author", table, ["author", "started_us"], sqlite_where=has_author, postgresql_where=has_author
        )
