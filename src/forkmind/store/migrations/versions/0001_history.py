"""The history graph, its runs and tags, and the search index."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    row_id = BigInteger().with_variant(Integer(), "sqlite")
    op.create_table(
        "counters",
        Column("blob", BigInteger, nullable=False),
        Column("node", BigInteger, nullable=False),
        Column("attempt", BigInteger, nullable=False),
        Column("passage", BigInteger, nullable=False),
    )
    op.create_table("facts", Column("name", Text, primary_key=True), Column("value", Text, nullable=False))
    op.create_table(
        "blobs",
        Column("id", row_id, primary_key=True, autoincrement=False),
        Column("digest", LargeBinary, nullable=False),
        Column("is_group", Boolean, nullable=False),
        Column("data", LargeBinary, nullable=False),
        Index("blobs_digest", "digest", unique=True),
    )
    op.create_table(
        "nodes",
        Column("seq", row_id, primary_key=True, autoincrement=False),
        Column("key", Text, nullable=False),
        Column("id", Text, nullable=False),
        Column("parent_id", Text),
        Column("dialect", Text, nullable=False),
        Column("created_us", BigInteger, nullable=False),
        Column("prompt", Text, nullable=False),
        Column("layout", LargeBinary, nullable=False),
        Index("nodes_key", "key", unique=True),
        Index("nodes_parent", "parent_id"),
    )
    op.create_table(
        "attempts",
        Column("seq", row_id, primary_key=True, autoincrement=False),
        Column("id", Text, nullable=False),
        Column("node_seq", BigInteger, nullable=False),
        Column("started_us", BigInteger, nullable=False),
        Column("run_id", Text),
        Column("root_seq", BigInteger, nullable=False),
        Column("state", Text, nullable=False),
        Column("model", Text),
        Column("setup", BigInteger, nullable=False),
        Column("input_tokens", BigInteger),
        Column("output_tokens", BigInteger),
        Column("cached_tokens", BigInteger),
        Column("cost", Double),
        Column("tools", LargeBinary, nullable=False),
        Column("reply", Text, nullable=False),
        Column("sending", LargeBinary, nullable=False),
        Column("original_layout", LargeBinary),
        Column("body", LargeBinary, nullable=False),
        Index("attempts_id", "id", unique=True),
        Index("attempts_node", "node_seq", "started_us"),
        Index("attempts_started", "started_us"),
        Index("attempts_run", "run_id", "started_us"),
        Index("attempts_root", "root_seq", "started_us"),
        Index("attempts_state", "state", "started_us"),
        Index("attempts_model", "model", "started_us"),
    )
    op.create_table(
        "tool_uses",
        Column("name", Text, primary_key=True),
        Column("started_us", BigInteger, primary_key=True),
        Column("attempt_seq", BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "links",
        Column("key", BigInteger, primary_key=True),
        Column("attempt_seq", BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "passages",
        Column("id", row_id, primary_key=True, autoincrement=False),
        Column("key", BigInteger, nullable=False),
        Column("text", LargeBinary, nullable=False),
        Index("passages_key", "key", unique=True),
    )
    op.create_table(
        "mentions",
        Column("passage_id", BigInteger, primary_key=True),
        Column("node_seq", BigInteger, primary_key=True),
        Column("place", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        Column("id", Text, primary_key=True),
        Column("name", Text),
        Column("started_us", BigInteger, nullable=False),
        Column("record", LargeBinary, nullable=False),
        Index("runs_name", "name", "started_us"),
        Index("runs_started", "started_us"),
    )
    op.create_table(
        "tags",
        Column("name", Text, primary_key=True),
        Column("node_seq", BigInteger, nullable=False),
        Index("tags_node", "node_seq"),
    )
    op.execute("INSERT INTO counters VALUES (0, 0, 0, 0)")
    if op.get_bind().dialect.name != "sqlite":
        return
    # Text is folded before it is indexed. Positions would double the store, so hits are checked instead.
    op.execute(
        "CREATE VIRTUAL TABLE trigrams USING fts5"
        "(text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')"
    )
    op.execute("CREATE VIRTUAL TABLE trigram_terms USING fts5vocab(trigrams, instance)")
