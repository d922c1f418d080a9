"""Stored rows, read back as whole nodes."""

from collections.abc import Iterator

from msgspec.structs import asdict

from forkmind.history.clock import to_iso
from forkmind.history.models import Attempt, Meta, Node, Turn
from forkmind.history.read.refs import Located, is_probe, locate, resolve
from forkmind.history.records import AttemptMeta, decode_record
from forkmind.store import graph
from forkmind.store.blobs import DocumentReader
from forkmind.store.database import Connection, Database
from forkmind.store.packing import unpack
from forkmind.store.rows import AttemptRow, NodeRow
from forkmind.wire.dialects import dialect_named
from forkmind.wire.jsontext import loads_or_text
from forkmind.wire.neutral import Reasoning, Refusal, calls_in, text_of
from forkmind.wire.replies import ReplyOutcome

_BATCH = 50


def turn_of(outcome: ReplyOutcome) -> Turn:
    """A reply as users see it, in no dialect."""
    parts = outcome.reply.parts
    usage = outcome.reply.usage
    return Turn(
        state=outcome.state,
        text=text_of(parts),
        reasoning="\n\n".join(part.text for part in parts if isinstance(part, Reasoning) and part.text),
        refusal="".join(part.text for part in parts if isinstance(part, Refusal)),
        tool_calls=calls_in(parts),
        input_tokens=usage.input,
        output_tokens=usage.output,
        cached_tokens=usage.cached,
        reasoning_tokens=usage.reasoning,
        finish_reason=outcome.reply.finish_reason,
        error=outcome.problem,
    )


def read_attempt(node: NodeRow, row: AttemptRow) -> tuple[AttemptMeta, ReplyOutcome]:
    """Decode a stored attempt's metadata, and parse its response."""
    attempt_meta = decode_record(row.sending, AttemptMeta)
    return attempt_meta, attempt_meta.outcome(dialect_named(node.dialect), unpack(row.body))


def _public_meta(attempt_meta: AttemptMeta, row: AttemptRow, number: int) -> Meta:
    shared = {name: value for name, value in asdict(attempt_meta).items() if name in Meta.__struct_fields__}
    return Meta(**shared, number=number, timestamp=to_iso(attempt_meta.started_us), model=row.model)


def read_node(connection: Connection, located: Located, documents: DocumentReader | None = None) -> Node:
    """The whole node, showing the located attempt. Pass `documents` when reading many nodes.

    Probes are left out of its attempts and children, unless the located attempt is one.
    """
    node = located.node
    documents = documents or DocumentReader()
    with_probes = is_probe(located.attempt)
    attempts = []
    for number, row in enumerate(located.attempts, 1):
        if not with_probes and is_probe(row):
            continue
        attempt_meta, outcome = read_attempt(node, row)
        meta = _public_meta(attempt_meta, row, number)
        turn = turn_of(outcome)
        attempts.append(Attempt(**asdict(meta), turn=turn))
        if row.seq == located.attempt.seq:
            shown_meta = meta
            shown_turn = turn
            shown_response = outcome.response
    return Node(
        id=node.id,
        parent_id=node.parent_id,
        timestamp=to_iso(node.created_us),
        request=loads_or_text(documents.read(connection, node.layout)),
        response=shown_response,
        meta=shown_meta,
        children=graph.child_ids(connection, node.id, with_probes=with_probes),
        dialect=node.dialect,
        tags=graph.tags_of(connection, [node.seq]).get(node.seq, []),
        turn=shown_turn,
        attempts=attempts,
    )


def get_node(database: Database, ref: str) -> Node:
    with database.read() as connection:
        return read_node(connection, resolve(connection, ref))


def node_rows(database: Database) -> Iterator[NodeRow]:
    """Every node in the order stored, without holding the database between them."""
    after = 0
    while True:
        with database.read() as connection:
            batch = graph.nodes_after(connection, after, _BATCH)
        if not batch:
            return
        yield from batch
        after = batch[-1].seq


def all_nodes(database: Database) -> Iterator[Node]:
    """Every node that has an attempt other than a probe."""
    documents = DocumentReader()
    for row in node_rows(database):
        with database.read() as connection:
            located = locate(connection, row)
            if is_probe(located.attempt):
                continue
            node = read_node(connection, located, documents)
        yield node


def newest_cursor(database: Database) -> int:
    """The cursor from which `arrivals` gives only what is stored from now on."""
    with database.read() as connection:
        return graph.last_attempt_seq(connection)


def arrivals(database: Database, cursor: int) -> Iterator[tuple[int, Node]]:
    """For each attempt stored after the cursor by any process, the next cursor and its node."""
    documents = DocumentReader()
    while True:
        with database.read() as connection:
            batch = graph.arrivals_after(connection, cursor, _BATCH)
        if not batch:
            return
        for cursor, node_seq in batch:
            with database.read() as connection:
                row = graph.node_at(connection, node_seq)
                node = read_node(connection, locate(connection, row), documents)
            yield cursor, node
