"""The tables as they are today. `migrations/` builds them, and a test holds the two equal.

A row's `seq` is its number in the order stored. The search index, `trigrams`, differs by engine and is not declared
here. Times are microseconds since the epoch. Tables and columns marked derived can be rebuilt from the rest.
"""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

REVISION = "0006"

metadata = MetaData()

# SQLite makes a key the row id only when it is spelled INTEGER.
Id = BigInteger().with_variant(Integer(), "sqlite")


def _author_index(name: str) -> Index:
    """An index of the rows that have an author. In most stores none has, and it then costs a write nothing."""
    has_author = text("author IS NOT NULL")
    return Index(name, "author", "started_us", sqlite_where=has_author, postgresql_where=has_author)


# One row, holding the last id given out in each table. Ids are never reused and follow commit order.
counters = Table(
    "counters",
    metadata,
    Column("blob", BigInteger, nullable=False),
    Column("node", BigInteger, nullable=False),
    Column("attempt", BigInteger, nullable=False),
    Column("passage", BigInteger, nullable=False),
)

# Small named values that the store keeps for itself, such as how far an exporter has got.
facts = Table("facts", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False))

# The pieces of requests, and groups of them. blobs.py explains these, and the layouts that refer to them.
blobs = Table(
    "blobs",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, nullable=False),
    Column("is_group", Boolean, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("blobs_digest", "digest", unique=True),
)

nodes = Table(
    "nodes",
    metadata,
    Column("seq", Id, primary_key=True, autoincrement=False),
    Column("key", Text, nullable=False),  # The full digest. It starts with the id.
    Column("id", Text, nullable=False),
    Column("parent_id", Text),  # May name a node that is still in flight, or that an import lacked.
    Column("dialect", Text, nullable=False),
    Column("created_us", BigInteger, nullable=False),
    Column("prompt", Text, nullable=False),  # derived
    Column("layout", LargeBinary, nullable=False),  # The request, as references to blobs.
    Index("nodes_key", "key", unique=True),
    Index("nodes_parent", "parent_id"),
)

attempts = Table(
    "attempts",
    metadata,
    Column("seq", Id, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("node_seq", BigInteger, nullable=False),
    Column("started_us", BigInteger, nullable=False),
    Column("run_id", Text),  # This and what follows, down to `reply`, is derived.
    Column("root_seq", BigInteger, nullable=False),  # The first node of its conversation.
    Column("state", Text, nullable=False),
    Column("model", Text),
    Column("setup", BigInteger, nullable=False),  # A key for the system prompt and the model.
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("cost", Double),
    Column("tools", LargeBinary, nullable=False),
    Column("reply", Text, nullable=False),
    Column("sending", LargeBinary, nullable=False),  # An AttemptMeta, as JSON. listing.py looks for its labels.
    Column("original_layout", LargeBinary),  # The client's request, when ForkMind edited it in flight.
    Column("body", LargeBinary, nullable=False),  # The response as it was received, packed.
    Column("author", Text),  # derived: the name of the token that it was made with
    Index("attempts_id", "id", unique=True),
    Index("attempts_node", "node_seq", "started_us"),
    Index("attempts_started", "started_us"),
    Index("attempts_run", "run_id", "started_us"),
    Index("attempts_root", "root_seq", "started_us"),
    Index("attempts_state", "state", "started_us"),
    Index("attempts_model", "model", "started_us"),
    _author_index("attempts_author"),
)

tool_uses = Table(  # derived
    "tool_uses",
    metadata,
    Column("name", Text, primary_key=True),
    Column("started_us", BigInteger, primary_key=True),
    Column("attempt_seq", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

links = Table(  # derived: the keys by which a later request can recognise an attempt as its parent
    "links",
    metadata,
    Column("key", BigInteger, primary_key=True),
    Column("attempt_seq", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

passages = Table(  # derived: each distinct searchable text
    "passages",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("key", BigInteger, nullable=False),
    Column("text", LargeBinary, nullable=False),
    Index("passages_key", "key", unique=True),
)

mentions = Table(  # derived: the nodes that introduced a passage
    "mentions",
    metadata,
    Column("passage_id", BigInteger, primary_key=True),
    Column("node_seq", BigInteger, primary_key=True),
    Column("place", Text, nullable=False),
    sqlite_with_rowid=False,
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),
    Column("started_us", BigInteger, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Column("author", Text),  # derived
    Index("runs_name", "name", "started_us"),
    Index("runs_started", "started_us"),
    _author_index("runs_author"),
)

# Requests that are no turn of a conversation, such as an embedding or a web request.
other_calls = Table(
    "other_calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text),  # This and what follows, down to `cost`, is derived.
    Column("started_us", BigInteger, nullable=False),
    Column("model", Text),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cached_tokens", BigInteger),
    Column("cost", Double),
    Column("record", LargeBinary, nullable=False),
    Column("request", LargeBinary, nullable=False),  # Its body, packed.
    Column("body", LargeBinary, nullable=False),  # The response as it was received, packed.
    Column("author", Text),  # derived
    Index("other_calls_run", "run_id", "started_us"),
    _author_index("other_calls_author"),
)

# What was piped into a run's program.
run_inputs = Table(
    "run_inputs",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # Packed.
)

# A run's workspace at its start, which is number 0, and what changed from there on.
workspace_snapshots = Table(
    "workspace_snapshots",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("record", LargeBinary, nullable=False),
)

# What workspace snapshots refer to, each distinct content once.
file_contents = Table(
    "file_contents",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # Packed.
)

# What `forkmind blame` found. A report goes when one of its sources does.
blame_reports = Table(
    "blame_reports",
    metadata,
    Column("id", Text, primary_key=True),
    Column("node_id", Text, nullable=False),
    Column("created_us", BigInteger, nullable=False),
    Column("sources", Text, nullable=False),  # The ids of the attempts that it quotes, with spaces between them.
    Column("record", LargeBinary, nullable=False),  # Packed.
)

# What rm, prune and a purge took, so that a push or a pull does not bring it back. It holds no text.
removals = Table(
    "removals",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("removed_us", BigInteger, nullable=False),
)

# What has arrived of a push or a pull that is not complete yet. Any server of the database can go on with it.
staged_parts = Table(
    "staged_parts",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("staged_us", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),  # Packed.
)

# The newest token of each named user. No export holds these.
tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("digest", LargeBinary, nullable=False),  # access/tokens.py explains it.
    Column("created_us", BigInteger, nullable=False),
    Column("expires_us", BigInteger),
    Column("revoked_us", BigInteger),
)

tags = Table(
    "tags",
    metadata,
    Column("name", Text, primary_key=True),
    Column("node_seq", BigInteger, nullable=False),
    Index("tags_node", "node_seq"),
)

spaces = Table(
    "spaces",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("spaces_name", "name", unique=True),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("sessions_name", "name", unique=True),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("id", Text, primary_key=True),
    Column("space_id", Text, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("checkpoints_space", "space_id"),
)

turns = Table(
    "turns",
    metadata,
    Column("session_id", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("attempt_id", Text, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("turns_attempt", "attempt_id"),
)
